"""For each rule, edits of a shipped stack that break it: its base, then the edits."""

from tests.unit.policies.editing import (
    API,
    API_ENV,
    ATELET,
    BUCKET,
    CLUSTER,
    MAIN,
    NODES,
    POD,
    SQL,
    SYSTEM,
    VERSION,
    WORKERS,
    add,
    add_object,
    drop,
    put,
)

NET = "networking.k8s.io/v1"
MEMBER = "gcp:projects/iAMMember:IAMMember"
TAINT = {"key": "team", "value": "red", "effect": "NO_SCHEDULE"}
AX_SERVER, AX_CONTROLLER = "Deployment/*/ax-server", "Deployment/*/ax-controller"
REDIS, REDIS_CONF = "StatefulSet/*", ("data", "redis.conf")
FENCE, VMS = "NetworkPolicy/*ate-system/egress-fence", "container.NodePool/*:vms"
API_ACCOUNT = "ServiceAccount/*/ate-api-server"
DSN = "stringData.ATE_API_POSTGRES_OWNER_CONNECTION_STRING"
ENFORCE = ("metadata", "labels", "pod-security.kubernetes.io/enforce")
NO_EXCLUSIONS = (
    put(NODES, "maintenancePolicies", None),
    put(CLUSTER, "maintenancePolicy.maintenanceExclusions", None),
)


def conf(old, new):
    return put("ConfigMap/*/ax-redis", REDIS_CONF, lambda text: text.replace(old, new))


def without(word):
    return lambda listed: [each for each in listed if word not in str(each)]


def env(name, value):
    return put(API, f"{MAIN}.env", [{"name": name, "value": value}])


def admit(namespace, *peers):
    spec = {"podSelector": {}, "ingress": [{"from": list(peers)}]}
    return add_object("NetworkPolicy", namespace, NET, spec=spec)


def expiry(**condition):
    return put(BUCKET, "lifecycleRules", [{"action": {"type": "Delete"}, "condition": condition}])


def on_dev(*edits):
    return [("dev", edit) for edit in edits]


def on_ax(*edits):
    return [("ax", edit) for edit in edits]


PREREQUISITES = {
    "cluster-declared": [("dev", drop("container.*")), ("dev", put(NODES, "cluster", "other"))],
    "cluster-standard-mode": on_dev(put(CLUSTER, "enableAutopilot", True)),
    "cluster-version": on_dev(
        *(put(CLUSTER, "minMasterVersion", each) for each in ("1.35.9-gke.1", "latest", None))
    ),
    "cluster-beta-apis": on_dev(
        put(CLUSTER, "enableK8sBetaApis", None),
        put(CLUSTER, "enableK8sBetaApis.enabledApis.0", None),
        put(CLUSTER, "enableK8sBetaApis.enabledApis.1", None),
    ),
    "cluster-suits-release": [
        ("ax", put(CLUSTER, "minMasterVersion", "1.38")),
        ("ax", put(CLUSTER, "minMasterVersion", "1.37"), put(CLUSTER, "enableK8sBetaApis", None)),
    ],
    "cluster-channel": on_dev(
        *(put(CLUSTER, "releaseChannel.channel", each) for each in ("EXTENDED", "UNSPECIFIED"))
    ),
    "cluster-workload-identity": on_dev(
        put(CLUSTER, "workloadIdentityConfig", None),
        put(CLUSTER, "workloadIdentityConfig.workloadPool", "other.svc.id.goog"),
    ),
    "cluster-dataplane-v2": on_dev(
        put(CLUSTER, "datapathProvider", None), put(CLUSTER, "networkPolicy.enabled", True)
    ),
    "cluster-reaches-registries": on_dev(drop("compute.RouterNat/*")),
    "cluster-managed-prometheus": on_dev(
        put(CLUSTER, "monitoringConfig.managedPrometheus.enabled", False)
    ),
    "pool-version-label": on_dev(
        put(NODES, VERSION, None),
        put(SYSTEM, VERSION, "latest"),
        put(CLUSTER, "removeDefaultNodePool", None),
        put(CLUSTER, "nodePools", [{"name": "inline"}]),
    ),
    "pool-has-atelet": on_ax(put(NODES, VERSION, "v0.2.1-gke.0")),
    "pool-node-version": on_dev(put(NODES, "version", "1.35.1-gke.1")),
    "pool-workload-identity": on_dev(
        put(NODES, "nodeConfig.workloadMetadataConfig.mode", "GCE_METADATA")
    ),
    "pool-worker-machine": on_dev(
        *(
            put(NODES, "nodeConfig.machineType", each)
            for each in ("e2-standard-8", "c4a-standard-8", "n2-standard-2", None)
        )
    ),
    "pool-boot-disk": on_dev(put(NODES, "nodeConfig.diskType", "pd-standard")),
    "pool-nested-virtualization": [
        ("all", put(VMS, "nodeConfig.advancedMachineFeatures", None)),
        ("all", put(VMS, "nodeConfig.machineType", "n2d-standard-8")),
    ],
    "workers-declared": on_dev(drop(WORKERS)),
    "workers-schedulable": on_dev(
        put(WORKERS, "spec.template.nodeSelector", {"team": "blue"}),
        put(WORKERS, "spec.template.nodeSelector", None),
        put(WORKERS, "spec.template.resources.requests.cpu", "64"),
        put(WORKERS, "spec.sandboxClasses.0.name", "microvm"),
        put(NODES, "nodeConfig.taints", [TAINT]),
        put(NODES, "nodeConfig.sandboxConfig.type", "GVISOR"),
        put(NODES, "autoscaling.totalMaxNodeCount", 0),
    ),
    "workers-reach-atelet": [
        ("dev", put(ATELET, f"{POD}.nodeSelector", {"team": "blue"})),
        ("all", put(ATELET, f"{POD}.tolerations", without("example.com/team"))),
    ],
    "workers-runtime": on_dev(
        drop("SandboxConfig/*"),
        put(WORKERS, "spec.workerImage", "example.test/ateworker-microvm:v1.0.1"),
        put(WORKERS, "spec.sandboxClasses.0.name", "runc"),
    ),
    "snapshot-bucket": on_dev(
        drop(BUCKET),
        put(API_ENV, "data.ATE_API_SNAPSHOT_LOCATION", "gs://other/"),
        put(API_ENV, "data.ATE_API_SNAPSHOT_LOCATION", lambda old: old.removeprefix("gs://")),
    )
    + on_ax(put(BUCKET, "name", "other")),
    "snapshot-grants": on_dev(
        put("storage.BucketIAMMember/*-api-objectAdmin", "role", "roles/storage.objectViewer"),
        put("storage.BucketIAMMember/*-transfer-objectAdmin", "bucket", "other"),
        put("storage.BucketIAMMember/*-api-bucketViewer", "member", "user:a@example.test"),
    )
    + on_ax(
        drop("storage.BucketIAMMember/*-atelet-objectAdmin"),
        put("storage.*Member/*-atelet-*", "member", lambda old: old.replace("acme", "other")),
    ),
    "snapshot-transfer": on_dev(
        drop("serviceaccount.IAMMember/*-transfer"),
        put(API_ENV, "data.ATE_API_SNAPSHOT_TRANSFER_SERVICE_ACCOUNT", "nobody"),
    ),
    "microvm-assets": [("all", drop("storage.BucketIAMMember/*-assets-atelet-*"))],
    "database-declared": on_dev(
        drop(SQL),
        put(SQL, "databaseVersion", "MYSQL_8_0"),
        put(SQL, "region", "europe-west1"),
        put(API_ENV, "data.ATE_API_POSTGRES_CLOUDSQL_INSTANCE", None),
    ),
    "database-iam-login": on_dev(
        put(SQL, "settings.databaseFlags", None), put(SQL, "settings.databaseFlags.0.value", "off")
    ),
    "database-edition": on_dev(
        put(SQL, "settings.edition", None), put(SQL, "settings.tier", "db-perf-optimized-N-2")
    ),
    "database-peering": on_dev(drop("servicenetworking.Connection/*")),
    "database-login": on_dev(
        put("sql.User/*-api", "type", None),
        put("sql.User/*-api", "name", lambda old: f"{old}.gserviceaccount.com"),
        put("sql.Database/*", "name", "other"),
        put("projects.IAMMember/*-client", "project", "other"),
        put(API_ACCOUNT, "metadata.annotations", None),
        put("Secret/*-secret-envvars", DSN, "user=postgres"),
    ),
    "database-proxy": on_dev(put(API, f"{POD}.initContainers", None)),
    "database-privileges": on_dev(drop("Job/*")),
    "substrate-one-line": on_dev(
        put(NODES, VERSION, "v0.2.0-gke.0"),
        put(WORKERS, "spec.workerImage", "example.test/ateom-gvisor:v0.2.0"),
        add_object("WorkerPool", "ate-workers", "ate.dev/v1alpha1"),
    ),
    "substrate-namespaces": on_dev(
        drop("Namespace/*:ate-system"), put("Namespace/*:ate-workers", ENFORCE, "baseline")
    ),
    "substrate-keys": on_dev(
        drop("Secret/*/postgres-ca-pool"),
        put("Secret/*/actor-id-jwt-pool", "stringData.pool", None),
    ),
    "substrate-settings": on_dev(
        drop("ConfigMap/*/ate-api-config"),
        put(API_ENV, "data.ATE_API_SNAPSHOT_LOCATION", None),
        put("Secret/*-secret-envvars", DSN, None),
    ),
    "substrate-components": on_dev(drop(ATELET), put(API, "spec.replicas", 0)),
    "substrate-flags": on_dev(put(API, f"{MAIN}.args", [])),
    "pods-can-start": on_dev(drop("ConfigMap/*/ate-otel-config"), drop(SYSTEM))
    + on_ax(drop("PersistentVolumeClaim/*"), drop("Secret/*/ax-redis")),
    "ax-components": on_ax(
        drop("Namespace/*:ax-system"),
        drop(AX_CONTROLLER),
        drop("Service/*/ax-server"),
        put(AX_SERVER, f"{MAIN}.image", "example.test/ax-server:v0.4.0"),
    ),
    "ax-store": on_ax(drop(REDIS), put(AX_SERVER, f"{MAIN}.env", without("REDIS_ADDR")))
    + [("all", drop(each)) for each in ("sql.User/*-ax", "sql.Database/*-ax")],
    "ax-snapshot-location": on_ax(put(AX_CONTROLLER, f"{MAIN}.env", without("SNAPSHOTS"))),
    "ax-admitted": [
        ("all", put("Namespace/*:ax-system", "metadata.labels", None)),
        ("all", put(API, f"{MAIN}.args", ["--authz-bootstrap-owners=someone"])),
    ],
    "ax-workers": on_ax(put(WORKERS, "spec.replicas", 0)),
    "sandbox-pool": on_ax(drop("container.NodePool/*:agent-sandbox")),
    "sandbox-controller": on_ax(
        drop("Deployment/*/agent-sandbox-controller"),
        put(CLUSTER, "addonsConfig.agentSandboxConfig.enabled", True),
    ),
}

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
            put(
                CLUSTER,
                "maintenancePolicy.maintenanceExclusions.0.exclusionOptions.endTimeBehavior",
                None,
            ),
            put(
                CLUSTER, "maintenancePolicy.maintenanceExclusions.0.endTime", "2020-01-01T00:00:00Z"
            ),
        ),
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
    "database-private": on_dev(put(SQL, "settings.ipConfiguration", None)),
    "database-encrypted": on_dev(put(SQL, "settings.ipConfiguration.sslMode", None)),
    "database-backed-up": on_dev(
        put(SQL, "settings.backupConfiguration", None),
        put(SQL, "settings.backupConfiguration.pointInTimeRecoveryEnabled", False),
    ),
    "iam-no-primitive-roles": on_dev(
        add(MEMBER, role="roles/editor"),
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
        )
    ],
    "no-exposed-service": on_ax(
        put("Service/*/ax-server", "spec.type", "LoadBalancer"),
        put("Service/*/atenet-router", "spec.type", "NodePort"),
        add_object("Service", "x", spec={"externalIPs": ["192.0.2.1"], "selector": {"a": "redis"}}),
    ),
    "no-ingress": on_dev(
        add_object("Ingress", "ax-system", NET),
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
        admit("ate-system", {"namespaceSelector": {}}),
        admit("ax-system", {"ipBlock": {"cidr": "0.0.0.0/0"}}),
        admit(
            "ax-system",
            {
                "namespaceSelector": {},
                "podSelector": {"matchExpressions": [{"key": "a", "operator": "DoesNotExist"}]},
            },
        ),
    ),
    "egress-fenced": on_dev(
        drop(FENCE),
        put(FENCE, "spec.egress", [{}]),
        put(FENCE, "spec.egress", [{"to": [{"ipBlock": {"cidr": "0.0.0.0/0"}}]}]),
    ),
    "sandboxes-fenced": on_ax(drop("NetworkPolicy/*/baseline")),
    "redis-password": on_ax(put(REDIS, f"{MAIN}.command", lambda words: words[:2])),
    "redis-persistent": on_ax(
        conf("appendonly yes", ""),
        conf("dir /data", "dir /tmp"),
        put(REDIS, f"{POD}.volumes.1", {"name": "data", "emptyDir": {}}),
    ),
    "redis-no-eviction": on_ax(
        conf("noeviction", "allkeys-lru"),
        put(REDIS, f"{MAIN}.args", ["--maxmemory-policy", "volatile-lru"]),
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
        put(API, f"{MAIN}.command", ["sh", "-c", "redis-server --requirepass hunter2"]),
    ),
    "no-host-access": on_dev(
        put(API, f"{MAIN}.securityContext.privileged", True),
        put(API, f"{POD}.hostPID", True),
        put(ATELET, "metadata.namespace", "default"),
    ),
    "sandboxes-under-gvisor": on_ax(
        put("SandboxTemplate/*", "spec.podTemplate.spec.runtimeClassName", None)
    ),
    "images-pinned": on_dev(
        *(
            put(API, f"{MAIN}.image", each)
            for each in ("a", "host:5000/a", "a:7", "a:1.2.3-latest")
        ),
        put(WORKERS, "spec.workerImage", "ateworker-gvisor:latest"),
    ),
    "no-flawed-release": [
        ("ax",),
        ("dev", put(API, f"{MAIN}.image", "example.test/ateapi:v1.0.0")),
    ],
}
