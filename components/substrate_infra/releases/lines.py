"""The two Substrate release lines. Components ask these rows and never compare versions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from substrate_infra.facts import substrate as ate
from substrate_infra.releases.ax import AX_ON_POSTGRES, AX_ON_REDIS, AxRelease


class CaPool(NamedTuple):
    name: str
    namespace: str
    algorithm: Literal["ED25519", "ECDSA"]


class Flag(NamedTuple):
    """An argument that upstream's installer adds to a container. `{names}` are filled in."""

    file: str
    deployment: str
    container: str
    text: str


class Flow(NamedTuple):
    """A port of an `ate-system` pod, and the `ate-system` pods that call it."""

    app: str
    port: int
    callers: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Line:
    name: str
    default_version: str
    registry: str
    crd_api_version: str
    worker_images: Mapping[str, str]
    """The image of each sandbox class that this package supports on the line."""

    node_agent_files: tuple[str, ...]
    control_plane_files: tuple[str, ...]
    flags: tuple[Flag, ...]

    needs_beta_apis_through: int
    """The last GKE minor on which the line cannot run without the beta APIs."""
    newest_gke_minor: int | None
    atelet_per_version: bool
    """Each version has its own atelet DaemonSet, which selects nodes by the version label."""
    lists_sandbox_classes: bool
    """A WorkerPool has `sandboxClasses`, a list, instead of `sandboxClass`."""

    ca_pools: tuple[CaPool, ...]
    jwt_key_id: str | None
    """None stands for the fingerprint of the public key."""
    api_env: Mapping[str, str]
    api_secret_env: Mapping[str, str]
    config_maps: Mapping[str, Mapping[str, str]]
    authentication: Mapping[str, str]
    database_script: str

    transfer_account: bool
    """Snapshots move under a transfer account. Otherwise atelet holds the bucket roles."""
    authorizes_clients: bool
    """The API has owners, the router an allowlist, and the egress a credential provider."""
    router_url: str
    router_port: int
    """Where the router's pod serves that URL."""
    flows: tuple[Flow, ...]
    """What our NetworkPolicies admit. Empty where the release ships its own."""
    metrics_ports: Mapping[str, tuple[int, ...]]

    ax: AxRelease


def _install(*names: str) -> tuple[str, ...]:
    return tuple(f"manifests/ate-install/{name}.yaml" for name in names)


SIGNER_FILE, ATELET_FILE, GVISOR_FILE = _install(
    "pod-certificate-controller", "atelet", "sandboxconfig-gvisor"
)
API_FILE, CONTROLLER_FILE, IDP_FILE, ROUTER_FILE, EGRESS_FILE = _install(
    ate.API, ate.CONTROLLER, ate.IDP, ate.ROUTER, ate.EGRESS
)
PROVIDER_FILE = f"manifests/egress-credential-injection/{ate.CREDENTIAL_PROVIDER}.yaml"

_COMMON_FILES = (
    *_install(
        "generated/ate.dev_workerpools",
        "generated/ate.dev_sandboxconfigs",
        "generated/ate.dev_csidriverconfigs",
        "generated/role",
        "sandboxconfig-validation",
        "ate-otel-config",
        "atenet-router-monitoring",
    ),
    GVISOR_FILE,
    API_FILE,
    CONTROLLER_FILE,
    ROUTER_FILE,
    EGRESS_FILE,
)
_COMMON_CA_POOLS = (
    CaPool("service-dns-ca-pool", ate.SIGNER_NAMESPACE, "ED25519"),
    CaPool("pod-identity-ca-pool", ate.SIGNER_NAMESPACE, "ED25519"),
)

# The proxy sidecar on the loopback address encrypts the connection and logs in through IAM.
_DSN = "user={database_user} host=127.0.0.1 port=5432 dbname=" + ate.DATABASE + " sslmode=disable"
_ACTOR_ISSUER = f"https://idp.{ate.NAMESPACE}.svc"
_PROVIDER_HOST = f"{ate.CREDENTIAL_PROVIDER}.{ate.NAMESPACE}.svc"
PROVIDER_PORT = 50051

LINE_1 = Line(
    name="1.x",
    default_version="v1.0.1",
    registry="ghcr.io/agent-substrate/substrate",
    crd_api_version="ate.dev/v1",
    worker_images={"gvisor": "ateworker-gvisor", "microvm": "ateworker-microvm"},
    node_agent_files=(SIGNER_FILE, ATELET_FILE),
    control_plane_files=(
        *_COMMON_FILES,
        *_install("ate-system-networkpolicies"),
        IDP_FILE,
        PROVIDER_FILE,
    ),
    flags=(
        Flag(API_FILE, ate.API, ate.API, "--authz-bootstrap-owners={owners}"),
        Flag(IDP_FILE, ate.IDP, ate.IDP, f"--issuer={_ACTOR_ISSUER}"),
        Flag(ROUTER_FILE, ate.ROUTER, ate.ROUTER, "--ingress-allowed-spiffe-ids={router_clients}"),
        *(
            Flag(EGRESS_FILE, ate.EGRESS, "ext-proc", f"--credential-provider-{text}")
            for text in (
                "name=k8s.io",
                f"address={_PROVIDER_HOST}:{PROVIDER_PORT}",
                f"server-name={_PROVIDER_HOST}",
                "ca-file=/run/servicedns.podcert.ate.dev/trust-bundle.pem",
                "client-cert=/run/podidentity.podcert.ate.dev/credential-bundle.pem",
            )
        ),
    ),
    needs_beta_apis_through=36,
    newest_gke_minor=None,
    atelet_per_version=False,
    lists_sandbox_classes=True,
    ca_pools=(
        *_COMMON_CA_POOLS,
        # The signer mounts this one even though Cloud SQL makes no use of it.
        CaPool("postgres-ca-pool", ate.SIGNER_NAMESPACE, "ED25519"),
        CaPool(ate.ACTOR_CA_POOL, ate.NAMESPACE, "ECDSA"),
        CaPool("egress-mitm-ca-pool", ate.NAMESPACE, "ECDSA"),
    ),
    jwt_key_id=None,
    api_env={
        "ATE_API_POSTGRES_READ_WRITE_ROLE": "substrate_readwrite",
        "ATE_API_POSTGRES_OWNER_ROLE": "substrate_owner",
        "ATE_API_ACTOR_JWT_ISSUER": _ACTOR_ISSUER,
        "ATE_API_SNAPSHOT_LOCATION": "{snapshot_location}",
        "ATE_API_SNAPSHOT_TRANSFER_SERVICE_ACCOUNT": "{transfer_account}",
    },
    api_secret_env={
        "ATE_API_POSTGRES_READ_WRITE_CONNECTION_STRING": _DSN,
        "ATE_API_POSTGRES_OWNER_CONNECTION_STRING": _DSN,
        "ATE_API_POSTGRES_SCHEMA": "substrate",
    },
    config_maps={"ate-api-config": {"apiconfig.textproto": 'logging: { level: "info" }\n'}},
    authentication={},
    database_script="roles.sql",
    transfer_account=True,
    authorizes_clients=True,
    router_url=f"https://{ate.ROUTER}.{ate.NAMESPACE}.svc:443",
    router_port=8443,
    flows=(),
    metrics_ports={},
    ax=AX_ON_POSTGRES,
)

LINE_0_2 = Line(
    name="0.2",
    default_version="v0.2.0-gke.0",
    registry="us-docker.pkg.dev/gke-substrate-release/substrate",
    crd_api_version="ate.dev/v1alpha1",
    worker_images={"gvisor": "ateom-gvisor"},
    node_agent_files=(ATELET_FILE,),
    control_plane_files=(SIGNER_FILE, *_COMMON_FILES),
    # An unknown flag stops the process, and this line knows none of the flags of 1.x.
    flags=(),
    needs_beta_apis_through=37,
    newest_gke_minor=37,
    atelet_per_version=True,
    lists_sandbox_classes=False,
    ca_pools=(*_COMMON_CA_POOLS, CaPool(ate.ACTOR_CA_POOL, ate.NAMESPACE, "ED25519")),
    jwt_key_id="1",
    api_env={},
    api_secret_env={
        "ATE_API_POSTGRES_CONNECTION_STRING": _DSN,
        "ATE_API_POSTGRES_SCHEMA": "public",
    },
    config_maps={},
    authentication={"actorIdentityJWTProvider": "kubernetes"},
    database_script="public_schema.sql",
    transfer_account=False,
    authorizes_clients=False,
    router_url=f"http://{ate.ROUTER}.{ate.NAMESPACE}.svc:80",
    router_port=8080,
    flows=(
        Flow(ate.API, 443, (ate.ATELET, ate.CONTROLLER, ate.ROUTER, ate.EGRESS)),
        Flow(ate.ATELET, 8085, (ate.API,)),
    ),
    metrics_ports={
        ate.API: (9090,),
        ate.ATELET: (9090,),
        ate.CONTROLLER: (8080,),
        ate.ROUTER: (9090, 9901),
        ate.EGRESS: (9090,),
    },
    ax=AX_ON_REDIS,
)

LINES = (LINE_1, LINE_0_2)
