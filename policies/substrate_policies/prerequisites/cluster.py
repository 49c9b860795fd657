"""The cluster."""

from substrate_infra.facts import gke
from substrate_policies.model import Resource
from substrate_policies.rules import Faults, Found, Topic, kind
from substrate_policies.stack import Stack
from substrate_policies.unknowns import Unknown, apart, named, some
from substrate_policies.views.install import line
from substrate_policies.views.pools import CLUSTER, all_pools, clusters_of

topic = Topic("Cluster")
_clusters = kind(CLUSTER)
_BETA_FIX = f"List {' and '.join(gke.BETA_APIS)} in enableK8sBetaApis.enabledApis."


@topic.stack(
    "cluster-declared",
    "critical",
    "The cluster rules can judge only a cluster that the stack declares.",
    "Declare it. For one made elsewhere, run `substrate-infra doctor` and waive this.",
)
def _(stack: Stack) -> Found:
    if not all_pools(stack) and not stack.of(CLUSTER):
        yield named(CLUSTER), "The stack has neither a cluster nor a node pool."
    for pool in all_pools(stack):
        with apart():
            if clusters_of(stack, pool):
                continue
            if stack.of(CLUSTER):
                yield pool, "It belongs to a cluster other than the stack's."
            else:
                why = "The cluster is not in this stack. Check it with `substrate-infra doctor`."
                raise Unknown(named(CLUSTER), why)


@topic.resource(
    "cluster-standard-mode",
    "critical",
    _clusters,
    "Autopilot refuses the host access that atelet and the workers need.",
    "Remove enableAutopilot.",
)
def _(cluster: Resource) -> Faults:
    if cluster["enableAutopilot"].flag():
        yield "It is an Autopilot cluster."


@topic.resource(
    "cluster-version",
    "critical",
    _clusters,
    f"Substrate needs the pod certificates of GKE 1.{gke.OLDEST_MINOR} or later.",
    f'Set minMasterVersion to "1.{gke.OLDEST_MINOR}" or later.',
)
def _(cluster: Resource) -> Faults:
    if (minor := _minor(cluster)) is None:
        yield "It names no version, so GKE would choose one."
    elif minor < gke.OLDEST_MINOR:
        yield f"It asks for GKE 1.{minor}."


@topic.resource(
    "cluster-beta-apis",
    "critical",
    _clusters,
    f"GKE 1.{gke.OLDEST_MINOR} serves pod certificates and trust bundles only as beta APIs, "
    "and only to nodes made after they are switched on.",
    _BETA_FIX,
)
def _(cluster: Resource) -> Faults:
    for api in gke.BETA_APIS:
        with apart():
            if not _serves(cluster, api) and (_minor(cluster) or 0) <= gke.OLDEST_MINOR:
                yield f"It does not enable {api}."


@topic.stack(
    "cluster-suits-release",
    "critical",
    "An older Substrate release speaks only the beta certificate APIs, on any GKE version.",
    f"Use a GKE version that the release supports. {_BETA_FIX}",
)
def _(stack: Stack) -> Found:
    for cluster in stack.of(CLUSTER):
        with apart():
            minor, row = _minor(cluster) or 0, line(stack)
            if minor > (row.newest_gke_minor or minor):
                yield cluster, f"Substrate {row.name} does not run on GKE 1.{minor}."
            elif gke.OLDEST_MINOR < minor <= row.needs_beta_apis_through:
                for api in gke.BETA_APIS:
                    if not _serves(cluster, api):
                        yield cluster, f"Substrate {row.name} needs {api} on GKE 1.{minor} too."


@topic.resource(
    "cluster-channel",
    "high",
    _clusters,
    "The Extended channel refuses beta APIs, and GKE is withdrawing clusters with no channel.",
    f"Set releaseChannel.channel to one of {', '.join(gke.CHANNELS)}.",
)
def _(cluster: Resource) -> Faults:
    if cluster["releaseChannel.channel"].text("REGULAR") not in gke.CHANNELS:
        yield "It is on no usable channel."


@topic.resource(
    "cluster-workload-identity",
    "critical",
    _clusters,
    "Pods reach the bucket and the database through Workload Identity.",
    f"Set workloadIdentityConfig.workloadPool to {gke.workload_pool('PROJECT')}.",
)
def _(cluster: Resource) -> Faults:
    pool, project = cluster["workloadIdentityConfig.workloadPool"].text(), cluster["project"].hint()
    if not pool.endswith(gke.workload_pool("")):
        yield "Workload Identity is off."
    elif project and not project.isdigit() and pool != gke.workload_pool(project):
        yield "Its workload pool is that of another project."


@topic.resource(
    "cluster-dataplane-v2",
    "critical",
    _clusters,
    "Substrate's isolation rests on the NetworkPolicies that Dataplane V2 enforces.",
    f"Set datapathProvider to {gke.DATAPLANE_V2}, and leave networkPolicy out.",
)
def _(cluster: Resource) -> Faults:
    with apart():
        if cluster["datapathProvider"].text() != gke.DATAPLANE_V2:
            yield "It uses the legacy dataplane."
    if cluster["networkPolicy.enabled"].flag():
        yield "It switches on Calico, which GKE refuses beside Dataplane V2."


@topic.stack(
    "cluster-reaches-registries",
    "high",
    "Private nodes can pull Substrate's images and gVisor only through Cloud NAT.",
    "Add a compute.RouterNat. Waive this if every image comes from a mirror in Google Cloud.",
)
def _(stack: Stack) -> Found:
    # A network that the stack does not make may well have a NAT of its own.
    if stack.of("compute.Network") and not stack.of("compute.RouterNat"):
        for cluster in stack.of(CLUSTER):
            with apart():
                if cluster["privateClusterConfig.enablePrivateNodes"].flag():
                    yield cluster, "Its nodes are private, and the stack's network has no NAT."


@topic.stack(
    "cluster-managed-prometheus",
    "high",
    "Substrate's manifests hold a PodMonitoring, a kind that only managed Prometheus provides.",
    "Set monitoringConfig.managedPrometheus.enabled to true.",
)
def _(stack: Stack) -> Found:
    for cluster in stack.of(CLUSTER):
        with apart():
            if not cluster["monitoringConfig.managedPrometheus.enabled"].flag(True):
                if stack.of("PodMonitoring"):
                    yield cluster, "Managed Prometheus is off."
                else:
                    stack.confirm_absence("substrate")


def _minor(cluster: Resource) -> int | None:
    return gke.minor_of(cluster["minMasterVersion"].text())


def _serves(cluster: Resource, api: str) -> bool:
    return some(cluster["enableK8sBetaApis.enabledApis"].items(), lambda each: each.text() == api)
