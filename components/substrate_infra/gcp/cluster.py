"""The GKE cluster, and how to connect to it."""

from typing import Any

import pulumi
import pulumi_gcp as gcp

from substrate_infra.component import Component, once_ready
from substrate_infra.config.settings import Settings
from substrate_infra.facts import gke
from substrate_infra.gcp import existing_cluster
from substrate_infra.gcp.kubeconfig import kubeconfig
from substrate_infra.gcp.node_pool import SCOPES, SHIELDED


class Cluster(Component):
    """Creates a cluster with no nodes or, with `cluster.existing`, looks one up and checks it."""

    # The last four take the cluster's logs, metrics and traces.
    APIS = ("container", "logging", "monitoring", "cloudtrace", "telemetry")

    name: pulumi.Output[str]
    workload_pool: pulumi.Output[str]
    kubeconfig: pulumi.Output[str]
    identifier: pulumi.Output[str]
    """Changes when the cluster is rebuilt, which its id and name do not, and at no other time."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        *,
        network: pulumi.Input[str],
        subnet: pulumi.Input[str],
        pod_range_name: str | None,
        service_range_name: str | None,
        node_account: pulumi.Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("Cluster", name, settings, opts)
        context = f"gke_{settings.project}_{settings.location}_{settings.cluster_name}"
        self.get_credentials = (
            f"gcloud container clusters get-credentials {settings.cluster_name} "
            f"--project {settings.project} --location {settings.location}"
        )

        if settings.cluster.existing:
            found = existing_cluster.look_up(settings, self)
            # Known even in a plan, yet no pool is added until the cluster has passed its checks.
            checked: pulumi.Output[Any] = pulumi.Output.from_input(found.is_known())
            self.name = checked.apply(lambda _: settings.cluster_name)
            self.workload_pool = pulumi.Output.from_input(gke.workload_pool(settings.project))
            self.identifier = found.apply(lambda access: access.identifier)
            self.kubeconfig = found.apply(
                lambda access: kubeconfig(context, access.host, access.ca)
            )
        else:
            ranges: gcp.container.ClusterIpAllocationPolicyArgsDict = {
                "cluster_secondary_range_name": pod_range_name,
                "services_secondary_range_name": service_range_name,
            }
            cluster = self._create(name, network, subnet, ranges, node_account)
            self.name = once_ready(settings.cluster_name, cluster)
            self.workload_pool = once_ready(gke.workload_pool(settings.project), cluster)
            # The id is unknown until the cluster exists, even where a preview echoes the block.
            endpoints: pulumi.Output[Any] = cluster.control_plane_endpoints_config
            self.identifier = cluster.id.apply(lambda _: endpoints.dns_endpoint_config.endpoint)
            self.kubeconfig = self.identifier.apply(lambda host: kubeconfig(context, host))
            self.get_credentials += " --dns-endpoint"
        self.register_outputs({})

    def _create(
        self,
        name: str,
        network: pulumi.Input[str],
        subnet: pulumi.Input[str],
        ranges: "gcp.container.ClusterIpAllocationPolicyArgsDict",
        node_account: pulumi.Input[str],
    ) -> "gcp.container.Cluster":
        settings = self.settings
        has_beta_apis = settings.cluster.minor <= gke.LAST_MINOR_WITH_BETA_APIS
        return gcp.container.Cluster(
            name,
            project=settings.project,
            name=settings.cluster_name,
            location=settings.location,
            deletion_protection=settings.deletion_protection,
            min_master_version=settings.cluster.version,
            release_channel={"channel": settings.cluster.channel.upper()},
            # At creation, since nodes that are older than the switch cannot mount certificates.
            enable_k8s_beta_apis={"enabled_apis": gke.BETA_APIS} if has_beta_apis else None,
            maintenance_policy={
                "daily_maintenance_window": {"start_time": settings.cluster.maintenance_start},
                # A node upgrade crashes the actors on it. Control plane patches still arrive.
                "maintenance_exclusions": [
                    {
                        "exclusion_name": "hold-node-upgrades",
                        # Required, and constant so that a second `up` changes nothing.
                        "start_time": "2027-01-01T00:00:00Z",
                        "exclusion_options": {
                            "scope": "NO_MINOR_OR_NODE_UPGRADES",
                            "end_time_behavior": "UNTIL_END_OF_SUPPORT",
                        },
                    }
                ],
            },
            network=network,
            subnetwork=subnet,
            networking_mode="VPC_NATIVE",
            ip_allocation_policy=ranges,
            # It enforces NetworkPolicy itself, and GKE refuses the Calico switch beside it.
            datapath_provider=gke.DATAPLANE_V2,
            private_cluster_config={"enable_private_nodes": True},
            # IAM alone then decides who reaches the API, from anywhere and with no bastion.
            control_plane_endpoints_config={
                "dns_endpoint_config": {"allow_external_traffic": True},
                "ip_endpoints_config": {"enabled": False},
            },
            workload_identity_config={"workload_pool": gke.workload_pool(settings.project)},
            enable_shielded_nodes=True,
            security_posture_config={"mode": "BASIC"},
            # Upstream's manifests send to this collector and hold a PodMonitoring.
            managed_opentelemetry_config={"scope": "COLLECTION_AND_INSTRUMENTATION_COMPONENTS"},
            monitoring_config={
                "enable_components": ["SYSTEM_COMPONENTS"],
                "managed_prometheus": {"enabled": True},
            },
            addons_config={
                # Substrate brings its own Filestore driver.
                "gcp_filestore_csi_driver_config": {"enabled": False},
                "gce_persistent_disk_csi_driver_config": {"enabled": True},
                # Sent when off too, since leaving it out would not switch it off again.
                "agent_sandbox_config": {"enabled": settings.agent_sandbox.addon},
            },
            # GKE boots a first pool even though it is then removed, so it needs our account too.
            remove_default_node_pool=True,
            initial_node_count=1,
            node_config={
                "service_account": node_account,
                "oauth_scopes": SCOPES,
                "shielded_instance_config": {**SHIELDED},
                "workload_metadata_config": {"mode": "GKE_METADATA"},
            },
            opts=self.child(
                stateful=True,
                # GKE reports another pool's `nodeConfig` once the first is gone, and dropping a
                # beta API from the list would replace the cluster.
                ignore_changes=["nodeConfig", "enableK8sBetaApis"],
            ),
        )
