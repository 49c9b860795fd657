"""Looking up a cluster that the stack does not own, and checking that Substrate can run on it."""

from collections.abc import Iterator
from typing import NamedTuple

import pulumi
import pulumi_gcp as gcp

from substrate_infra.component import reported
from substrate_infra.config.problems import Problem, SettingsError
from substrate_infra.config.settings import Settings
from substrate_infra.facts import gke


class Access(NamedTuple):
    identifier: str
    host: str
    ca: str | None


def look_up(settings: Settings, parent: pulumi.Resource) -> pulumi.Output[Access]:
    # A cluster that exists has its API on, so this look-up need not wait for anything.
    found = gcp.container.get_cluster_output(
        name=settings.cluster_name,
        project=settings.project,
        location=settings.location,
        opts=pulumi.InvokeOptions(parent=parent),
    )
    return found.apply(lambda cluster: _access(cluster, settings))


def _access(cluster: "gcp.container.GetClusterResult", settings: Settings) -> Access:
    if problems := [Problem("cluster.existing", *fault) for fault in _faults(cluster, settings)]:
        with reported():
            raise SettingsError(problems, f"stack {pulumi.get_stack()}")
    dns = cluster.control_plane_endpoints_configs[0].dns_endpoint_configs[0]
    if dns.allow_external_traffic:
        return Access(dns.endpoint, dns.endpoint, None)
    return Access(dns.endpoint, cluster.endpoint, cluster.master_auths[0].cluster_ca_certificate)


def _faults(
    cluster: "gcp.container.GetClusterResult", settings: Settings
) -> Iterator[tuple[str, str]]:
    name, line = settings.cluster_name, settings.line
    update = f"Run `gcloud container clusters update {name}"
    rebuild = "That is fixed at creation, so use another cluster."
    minor = gke.minor_of(cluster.master_version) or 0

    if cluster.enable_autopilot:
        yield f"{name} is an Autopilot cluster, which refuses Substrate's node agents.", rebuild
    if cluster.datapath_provider != gke.DATAPLANE_V2:
        yield f"{name} does not use Dataplane V2.", rebuild
    if minor < gke.OLDEST_MINOR or minor > (line.newest_gke_minor or minor):
        yield (
            f"{name} runs GKE {cluster.master_version}, which Substrate {line.name} cannot use.",
            f"Use a cluster on 1.{gke.OLDEST_MINOR} or 1.{gke.OLDEST_MINOR + 1}.",
        )
    enabled = {api for block in cluster.enable_k8s_beta_apis or () for api in block.enabled_apis}
    if minor <= line.needs_beta_apis_through and not enabled.issuperset(gke.BETA_APIS):
        yield (
            f"{name} does not serve the certificate beta APIs.",
            f"{update} --enable-kubernetes-unstable-apis={','.join(gke.BETA_APIS)}`.",
        )
    if any(block.channel == "UNSPECIFIED" for block in cluster.release_channels or ()):
        yield (
            f"{name} is in no release channel, so GKE refuses to hold back its pools' upgrades.",
            f"{update} --release-channel=regular`.",
        )
    pool = gke.workload_pool(settings.project)
    if pool not in [block.workload_pool for block in cluster.workload_identity_configs or ()]:
        yield f"{name} has Workload Identity off.", f"{update} --workload-pool={pool}`."
    prometheus = [
        each for block in cluster.monitoring_configs for each in block.managed_prometheuses
    ]
    if not any(each.enabled for each in prometheus):
        yield (
            f"{name} has managed Prometheus off, and Substrate installs a PodMonitoring.",
            f"{update} --enable-managed-prometheus`.",
        )
