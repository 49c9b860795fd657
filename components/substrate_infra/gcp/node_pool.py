"""One autoscaled node pool: the system pool, a workers' pool or Agent Sandbox's."""

import math

import pulumi
import pulumi_gcp as gcp

from substrate_infra.component import Component
from substrate_infra.config.settings import Settings
from substrate_infra.facts import gke
from substrate_infra.facts import substrate as ate

# The node account's roles are the limit, so the scope need not be.
SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
SHIELDED: "gcp.container.NodePoolNodeConfigShieldedInstanceConfigArgsDict" = {
    "enable_secure_boot": True,
    "enable_integrity_monitoring": True,
}
# Compute Engine has no Shielded VM on x86 bare metal, and the provider's default asks for it.
_BARE_METAL: "gcp.container.NodePoolNodeConfigShieldedInstanceConfigArgsDict" = {
    "enable_secure_boot": False,
    "enable_integrity_monitoring": False,
}

# Above roughly 800 sandboxes, a node runs out of neighbour entries and inotify watches.
_DENSITY_SYSCTLS = {
    "net.ipv4.neigh.default.gc_thresh1": "4096",
    "net.ipv4.neigh.default.gc_thresh2": "16384",
    "net.ipv4.neigh.default.gc_thresh3": "32768",
    "fs.inotify.max_user_instances": "65536",
    "fs.inotify.max_user_watches": "1048576",
}

# The provider calls a change to these an update, and GKE then recreates every node.
RECREATES_NODES = (
    "version",
    "nodeLocations",
    "nodeConfig.machineType",
    "nodeConfig.diskType",
    "nodeConfig.diskSizeGb",
    "nodeConfig.bootDisk",
    "nodeConfig.imageType",
    "nodeConfig.linuxNodeConfig",
    "nodeConfig.kubeletConfig",
    "nodeConfig.gvnic",
    "nodeConfig.resourceLabels",
)
VERSION_LABEL_PATH = f'nodeConfig.labels["{ate.VERSION_LABEL}"]'


class NodePool(Component):
    """`pool` is a key of `nodePools`, or `substrate-system`, or `agent-sandbox`."""

    def __init__(
        self,
        name: str,
        settings: Settings,
        *,
        pool: str,
        cluster: pulumi.Input[str],
        node_account: pulumi.Input[str],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("NodePool", name, settings, opts)
        workers = settings.node_pools.get(pool)
        built_in = {
            ate.SYSTEM_POOL: settings.system_pool,
            ate.SANDBOX_POOL: settings.agent_sandbox.pool,
        }
        shape = workers or built_in[pool]

        labels = {ate.POOL_LABEL: pool}
        config: gcp.container.NodePoolNodeConfigArgsDict = {
            "machine_type": shape.machine_type,
            "disk_type": shape.disk_type,
            "disk_size_gb": shape.disk_size_gb,
            "image_type": "COS_CONTAINERD",
            "service_account": node_account,
            "oauth_scopes": SCOPES,
            "shielded_instance_config": _BARE_METAL if shape.machine.metal else SHIELDED,
            "workload_metadata_config": {"mode": "GKE_METADATA"},
        }
        if workers:
            labels |= workers.labels | {ate.VERSION_LABEL: settings.worker_version(pool)}
            config["linux_node_config"] = {"sysctls": _DENSITY_SYSCTLS}
            config["taints"] = [
                {"key": taint.key, "value": taint.value, "effect": gke.TAINT_EFFECTS[taint.effect]}
                for taint in workers.all_taints
            ]
            if workers.sandbox_class == "microvm":
                labels[ate.KVM_LABEL] = "4096"
                if not workers.machine.metal:
                    # The provider demands `threads_per_core`, and 0 leaves it unset.
                    config["advanced_machine_features"] = {
                        "enable_nested_virtualization": True,
                        "threads_per_core": 0,
                    }
        elif pool == ate.SYSTEM_POOL:
            labels[ate.VERSION_LABEL] = settings.substrate.node_agents.version
        else:
            # GKE adds the label and the taint that keep every other pod away.
            config["sandbox_config"] = {"type": gke.SANDBOX_RUNTIME.upper()}
        config["labels"] = labels

        # Together with `protect`, a demand for replacement makes the engine refuse the edit.
        guarded = bool(workers and not workers.retire and settings.deletion_protection)
        refused = [*RECREATES_NODES, *[VERSION_LABEL_PATH] * settings.line.atelet_per_version]
        zones = settings.zone_count(shape)

        self.resource = gcp.container.NodePool(
            name,
            project=settings.project,
            name=pool,
            location=settings.location,
            cluster=cluster,
            version=shape.node_version,
            node_locations=sorted(set(shape.zones)) or None,
            node_config=config,
            network_config={"enable_private_nodes": True},
            # This count is for each zone: start at the minimum, without passing the maximum.
            initial_node_count=min(math.ceil(shape.min_nodes / zones), shape.max_nodes // zones),
            autoscaling={
                "total_min_node_count": shape.min_nodes,
                "total_max_node_count": shape.max_nodes,
                "location_policy": "BALANCED",
            },
            # A channel demands auto-upgrade. An exclusion is what holds it back.
            management={"auto_repair": True, "auto_upgrade": True},
            # This one holds in a cluster that has none. It takes effect only at creation.
            maintenance_policies=(
                None
                if pool == ate.SYSTEM_POOL
                else [{"exclusion_until_end_of_supports": [{"enabled": True}]}]
            ),
            upgrade_settings={"max_surge": 1, "max_unavailable": 0},
            node_drain_configs=[{"respect_pdb_during_node_pool_deletion": True}],
            opts=self.child(
                stateful=guarded,
                replace_on_changes=refused if guarded else None,
                # A new minimum changes it, and that would replace the pool.
                ignore_changes=["initialNodeCount"],
                # Draining one node can take an hour, and the provider gives up after two.
                custom_timeouts=pulumi.CustomTimeouts(update="3h", delete="3h"),
            ),
        )
        self.register_outputs({})
