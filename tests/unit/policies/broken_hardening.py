"""For each rule of the hardening pack, cases that break it: a base, then its edits."""

from substrate_cli.plan import UNKNOWN
from tests.unit.policies.cases import (
    AX_ACCOUNT,
    ENFORCE,
    FENCE,
    MEMBER,
    NET,
    NO_EXCLUSIONS,
    REDIS,
    admit,
    bind_ax,
    command,
    conf,
    env,
    exclusion,
    expiry,
    on_ax,
    on_dev,
    patch,
    whole_namespace,
)
from tests.unit.policies.editing import (
    API,
    ATELET,
    BUCKET,
    CLUSTER,
    MAIN,
    NODES,
    POD,
    SQL,
    WORKERS,
    add,
    add_object,
    drop,
    put,
)

HARDENING = {
    "cluster-private-nodes": on_dev(put(CLUSTER, "privateClusterConfig", None)),
    "cluster-control-plane-access": on_dev(put(CLUSTER, "controlPlaneEndpointsConfig", None)),
    "cluster-no-legacy-auth": on_dev(
        put(CLUSTER, "enableLegacyAbac", True),
        put(CLUSTER, "masterAuth.clientCertificateConfig.issueClientCertificate", True),
    ),
    "cluster-shielded-nodes": on_dev(put(CLUSTER, "enableShieldedNodes", False)),
    "cluster-vpc-native": on_dev(put(CLUSTER, "networkingMode", "ROUTES")),
    "cluster-logging": on_dev(
        put(CLUSTER, "loggingService", "none"),
        put(CLUSTER, "monitoringConfig.enableComponents", []),
    ),
    "cluster-maintenance-window": on_dev(put(CLUSTER, "maintenancePolicy", None)),
    "cluster-security-posture": on_dev(put(CLUSTER, "securityPostureConfig.mode", "DISABLED")),
    "workers-not-spot": on_dev(
        put(NODES, "nodeConfig.spot", True), put(NODES, "nodeConfig.preemptible", True)
    ),
    "workers-upgrades-held": [
        ("dev", *NO_EXCLUSIONS),
        (
            "dev",
            NO_EXCLUSIONS[0],
            exclusion("exclusionOptions.endTimeBehavior", None),
            exclusion("endTime", "2020-01-01T00:00:00Z"),
        ),
        ("dev", NO_EXCLUSIONS[0], exclusion("startTime", "2999-01-01T00:00:00Z")),
    ],
    "workers-off-system-pools": on_dev(put(WORKERS, "spec.template.nodeSelector", None)),
    "pool-private-nodes": on_dev(put(NODES, "networkConfig.enablePrivateNodes", False)),
    "pool-own-account": on_dev(
        put(NODES, "nodeConfig.serviceAccount", None),
        put(NODES, "nodeConfig.serviceAccount", "1-compute@developer.gserviceaccount.com"),
    ),
    "pool-no-auto-provisioning": on_dev(put(CLUSTER, "clusterAutoscaling.enabled", True)),
    "pool-verified-boot": on_dev(
        put(NODES, "nodeConfig.shieldedInstanceConfig", None),
        put(NODES, "nodeConfig.shieldedInstanceConfig.enableIntegrityMonitoring", False),
    ),
    "pool-cos-image": on_dev(put(NODES, "nodeConfig.imageType", "UBUNTU_CONTAINERD")),
    "pool-managed": on_dev(put(NODES, "management.autoRepair", False)),
    "bucket-keeps-snapshots": on_dev(expiry(age=30), expiry(createdBefore="2030-01-01")),
    "bucket-not-public": on_dev(put(BUCKET, "publicAccessPrevention", None)),
    "bucket-uniform-access": on_dev(put(BUCKET, "uniformBucketLevelAccess", None)),
    "database-private": on_dev(
        put(SQL, "settings.ipConfiguration", None),
        put(SQL, "settings.ipConfiguration.privateNetwork", None),
    ),
    "database-encrypted": on_dev(put(SQL, "settings.ipConfiguration.sslMode", None)),
    "database-backed-up": on_dev(
        put(SQL, "settings.backupConfiguration", None),
        put(SQL, "settings.backupConfiguration.pointInTimeRecoveryEnabled", False),
    ),
    "iam-no-primitive-roles": on_dev(
        add(MEMBER, role="roles/editor"),
        add(MEMBER, role="roles/writer"),
        add(
            "gcp:projects/iAMPolicy:IAMPolicy", policyData='{"bindings": [{"role": "roles/owner"}]}'
        ),
    ),
    "iam-no-project-storage": on_dev(add(MEMBER, role="roles/storage.objectViewer")),
    "iam-not-public": on_dev(put("storage.*Member/*-api-bucketViewer", "member", "allUsers")),
    "iam-no-default-account": on_dev(
        add(MEMBER, member="serviceAccount:1-compute@developer.gserviceaccount.com")
    ),
    "iam-additive": on_dev(
        add("gcp:storage/bucketIAMBinding:BucketIAMBinding"),
        add("gcp:artifactregistry/repositoryIamPolicy:RepositoryIamPolicy"),
    ),
    "iam-no-account-keys": on_dev(add("gcp:serviceaccount/key:Key")),
    "ax-own-secrets-only": [
        (
            "ax",
            put("ClusterRole/*:atelet", "rules.0.resources", ["secrets"]),
            put("ClusterRoleBinding/*:atelet", "subjects.0.namespace", "ax-system"),
        ),
        *on_ax(
            bind_ax("RoleBinding", "ate-system", AX_ACCOUNT),
            bind_ax(
                "ClusterRoleBinding",
                None,
                {"kind": "Group", "name": "system:serviceaccounts:ax-system"},
            ),
        ),
    ],
    "no-exposed-service": on_ax(
        put("Service/*/ax-server", "spec.type", "LoadBalancer"),
        put("Service/*/atenet-router", "spec.type", "NodePort"),
        add_object("ServicePatch", "ate-system", spec={"type": "LoadBalancer"}),
        add_object("Service", "x", spec={"externalIPs": ["192.0.2.1"], "selector": {"a": "redis"}}),
    ),
    "no-ingress": on_dev(
        add_object("Ingress", "ax-system", NET),
        add_object(
            "Ingress", UNKNOWN, NET, spec={"defaultBackend": {"service": {"name": "ax-server"}}}
        ),
        add_object(
            "HTTPRoute",
            "web",
            "gateway.networking.k8s.io/v1",
            spec={"rules": [{"backendRefs": [{"namespace": "ate-system"}]}]},
        ),
    ),
    "default-deny": on_ax(
        drop("NetworkPolicy/*:ax-system/default-deny-ingress"),
        put("NetworkPolicy/*:ate-system/default-deny-ingress", "spec.policyTypes", ["Egress"]),
    ),
    "no-open-ingress": on_ax(
        admit("ax-system"),
        admit("ax-system", whole_namespace("agent-sandboxes")),
        admit("ax-system", whole_namespace("ate-workers")),
        admit("ate-system", {"namespaceSelector": {}}),
        admit("ax-system", {"ipBlock": {"cidr": "0.0.0.0/0"}}),
        admit(
            "ax-system",
            {
                "namespaceSelector": {},
                "podSelector": {"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]},
            },
        ),
    )
    + on_dev(admit("ate-system"))
    + [
        (
            "ax",
            put(WORKERS, "metadata.namespace", "ate-system"),
            admit("ate-system", {"podSelector": {}}),
        )
    ],
    "egress-fenced": on_dev(
        drop(FENCE),
        put(FENCE, "spec.egress", [{}]),
        put(FENCE, "spec.egress", [{"to": [{"ipBlock": {"cidr": "0.0.0.0/0"}}]}]),
        put(
            FENCE,
            "spec.egress",
            [{"to": [{"ipBlock": {"cidr": "0.0.0.0/0", "except": ["169.254.0.0/16"]}}]}],
        ),
    ),
    "sandboxes-fenced": on_ax(drop("NetworkPolicy/*/baseline")),
    "redis-password": [
        *on_ax(
            put(REDIS, f"{MAIN}.command", lambda words: words[:2]),
            command("sh", "-c", 'redis-server --requirepass "$MISSPELT"', on=REDIS),
            command("sh", "-c", 'redis-server --requirepass ""', on=REDIS),
            command("redis-server", "--requirepass", "--appendonly", "yes", on=REDIS),
            command("redis-server", "--requirepass", "$REDISCLI_AUTH", on=REDIS),
        ),
        (
            "ax",
            put(REDIS, f"{MAIN}.command", lambda words: words[:2]),
            conf("appendonly yes", "requirepass hunter2"),
        ),
    ],
    "redis-persistent": on_ax(
        conf("appendonly yes", ""),
        conf("dir /data", "dir /tmp"),
        put(REDIS, f"{POD}.volumes.1", {"name": "data", "emptyDir": {}}),
    ),
    "redis-no-eviction": on_ax(
        conf("noeviction", "allkeys-lru"),
        put(REDIS, f"{MAIN}.args", ["--maxmemory-policy", "volatile-lru"]),
        command(
            "redis-server", "--maxmemory-policy", "allkeys-lru", "--requirepass", UNKNOWN, on=REDIS
        ),
    ),
    "redis-memory": on_ax(
        conf("maxmemory ", "# "), put(REDIS, f"{MAIN}.args", ["--maxmemory 99gb"])
    ),
    "memorystore-safe": on_dev(add("gcp:redis/instance:Instance")),
    "no-plain-credentials": on_dev(
        env("PGPASSWORD", "hunter2"),
        env("GEMINI_API_KEY", "hunter2"),
        env("AX_STORE", "postgres://ax:hunter2@db/ax"),
        put(API, f"{MAIN}.args", ["--redis-password=hunter2"]),
        command("sh", "-c", "redis-server --requirepass hunter2"),
        command("sh", "-c", "PGPASSWORD=hunter2 psql"),
        env("REDIS_ARGS", "--requirepass hunter2"),
        env("NO_REPLY_PASSWORD", "hunter2"),
        env("GOOGLE_CREDENTIALS", '{"private_key": "-----BEGIN PRIVATE KEY-----hunter2"}'),
        put(API, f"{MAIN}.livenessProbe.exec.command", ["redis-cli", "--pass", "hunter2"]),
        command("redis-cli", "-a", "hunter2", "ping"),
        put(
            API,
            f"{MAIN}.env",
            [{"name": "PGPASSWORD", "valueFrom": {"configMapKeyRef": {"key": "a"}}}],
        ),
    ),
    "no-host-access": on_dev(
        put(API, f"{MAIN}.securityContext.privileged", True),
        put(API, f"{POD}.hostPID", True),
        put(ATELET, "metadata.namespace", "default"),
        patch({"securityContext": {"privileged": True}}),
    ),
    "ax-pod-security": on_ax(put("Namespace/*:ax-system", ENFORCE, None)),
    "sandboxes-under-gvisor": on_ax(
        put("SandboxTemplate/*", "spec.podTemplate.spec.runtimeClassName", None)
    ),
    "images-pinned": on_dev(
        *(
            put(API, f"{MAIN}.image", each)
            for each in ("a", "host:5000/a", "a:7", "a:1.2.3-latest")
        ),
        put(WORKERS, "spec.workerImage", "ateworker-gvisor:latest"),
        put(API, f"{POD}.volumes", [{"name": "tools", "image": {"reference": "a:latest"}}]),
        patch({"image": "python:3.12"}),
    ),
    "no-flawed-release": [
        ("ax",),
        ("dev", put(API, f"{MAIN}.image", "example.test/ateapi:v1.0.0")),
    ],
}
