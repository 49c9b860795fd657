"""Node pools."""

from substrate_infra.facts import gke, machines
from substrate_infra.facts import substrate as ate
from substrate_infra.releases.substrate import line_of
from substrate_policies.rules import Faults, Found, Topic
from substrate_policies.stack import Stack
from substrate_policies.unknowns import apart, both, either, some
from substrate_policies.views.install import line, parts
from substrate_policies.views.pools import Pool, all_pools, pools_of

topic = Topic("Node pools")


@topic.resource(
    "pool-version-label",
    "critical",
    pools_of,
    "A label in the pool's definition is the only kind that new and repaired nodes also get.",
    f"Set {ate.VERSION_LABEL} in nodeConfig.labels to the Substrate version of its nodes.",
)
def _(pool: Pool) -> Faults:
    label = pool.node_label(ate.VERSION_LABEL)
    if not either(lambda: pool.sandboxed, lambda: line_of(label.text())):
        yield (
            f"Its {ate.VERSION_LABEL} label names no supported Substrate release."
            if label.given
            else f"It has no {ate.VERSION_LABEL} label."
        )


@topic.stack(
    "pool-has-atelet",
    "critical",
    "Where each version has its own atelet, a node whose label matches none of them runs no actor.",
    f"Make {ate.VERSION_LABEL} the version of an installed atelet, or install that version's.",
)
def _(stack: Stack) -> Found:
    if not line(stack).atelet_per_version:
        return
    selected = [pod.spec["nodeSelector"].key(ate.VERSION_LABEL) for pod in parts(stack, ate.ATELET)]

    def is_served(pool: Pool) -> bool:
        version = pool.node_label(ate.VERSION_LABEL)
        return some(selected, lambda each: not each.given or each.text() == version.text())

    for pool in all_pools(stack):
        with apart():
            if not pool.sandboxed and not is_served(pool):
                yield pool, "No atelet DaemonSet selects its version."


@topic.resource(
    "pool-node-version",
    "critical",
    pools_of,
    "An older kubelet cannot mount pod certificates.",
    f"Leave the pool's version out, or use 1.{gke.OLDEST_MINOR} or later.",
)
def _(pool: Pool) -> Faults:
    for field in ("version", "nodeVersion"):
        minor = gke.minor_of(pool.spec[field].text())
        if minor is not None and minor < gke.OLDEST_MINOR:
            yield f"Its nodes run GKE 1.{minor}."


@topic.resource(
    "pool-workload-identity",
    "critical",
    pools_of,
    "Without GKE's metadata server, pods act as the node and not as themselves.",
    "Set nodeConfig.workloadMetadataConfig.mode to GKE_METADATA.",
)
def _(pool: Pool) -> Faults:
    # Left out, the mode follows the cluster, which has a rule of its own.
    mode = pool.config["workloadMetadataConfig.mode"].text("GKE_METADATA")
    if mode not in ("GKE_METADATA", "MODE_UNSPECIFIED"):
        yield "It exposes the node's own metadata server."


@topic.resource(
    "pool-worker-machine",
    "critical",
    pools_of,
    f"Workers need an x86 machine of {machines.SMALLEST_WORKER_CPUS} vCPUs or more, and not E2.",
    "Use a machine such as c3-standard-4. Label a pool that runs no workers "
    f"{ate.POOL_LABEL}={ate.SYSTEM_POOL}.",
)
def _(pool: Pool) -> Faults:
    if both(lambda: pool.for_workers, lambda: not pool.machine.runs_workers):
        yield f"{pool.machine_type} cannot run Substrate workers."


@topic.resource(
    "pool-boot-disk",
    "high",
    pools_of,
    "A machine series boots only from some disk types, and GKE finds out when it makes the nodes.",
    "Leave the disk type out, and GKE chooses one that fits.",
)
def _(pool: Pool) -> Faults:
    for field in ("diskType", "bootDisk.diskType"):
        disk = pool.config[field].text()
        if disk in machines.DISK_TYPES and disk not in pool.machine.disks:
            yield f"{pool.machine_type} cannot boot from {disk}."


@topic.resource(
    "pool-nested-virtualization",
    "critical",
    pools_of,
    "microVM workers need KVM, which a pool can be given only when it is created.",
    "Set nodeConfig.advancedMachineFeatures.enableNestedVirtualization, on a series such as C3.",
)
def _(pool: Pool) -> Faults:
    def for_microvms() -> bool:
        return either(
            lambda: pool.node_label(ate.KVM_LABEL).text(),
            lambda: pool.node_label(ate.SANDBOX_CLASS_TAINT).text() == "microvm",
            lambda: some(
                pool.config["taints"].items(),
                lambda taint: (
                    (taint["key"].text(), taint["value"].text())
                    == (ate.SANDBOX_CLASS_TAINT, "microvm")
                ),
            ),
        )

    if both(for_microvms, lambda: not pool.has_kvm):
        yield "It is marked for microVM workers, and its nodes have no KVM."
