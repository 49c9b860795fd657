"""Node pools, whether they are resources, inline in a cluster, or the cluster's default."""

from collections.abc import Iterator
from dataclasses import dataclass

from substrate_infra.facts import gke, machines
from substrate_infra.facts import substrate as ate
from substrate_policies.model import Resource, Value
from substrate_policies.stack import Stack, once
from substrate_policies.unknowns import Subject, Unknown, either, some

CLUSTER, NODE_POOL = "container.Cluster", "container.NodePool"


@dataclass(eq=False)
class Pool(Subject):
    spec: Value
    name: Value

    @property
    def config(self) -> Value:
        return self.spec["nodeConfig"]

    def node_label(self, key: str) -> Value:
        return self.config["labels"].key(key)

    @property
    def machine_type(self) -> str:
        return self.config["machineType"].text(gke.DEFAULT_MACHINE_TYPE)

    @property
    def machine(self) -> machines.Machine:
        found = machines.machine(self.machine_type)
        if found is None:
            raise Unknown(self, "Its machine type is of no series that these rules know.")
        return found

    @property
    def sandboxed(self) -> bool:
        """A GKE Sandbox pool. The provider has had two names for the field."""
        names = ("sandboxConfig.type", "sandboxConfig.sandboxType")
        return some(names, lambda name: self.config[name].text())

    @property
    def system(self) -> bool:
        """Marked, in our way or upstream's, as a pool for the control plane alone."""
        return either(
            lambda: self.node_label(ate.POOL_LABEL).text() == ate.SYSTEM_POOL,
            lambda: self.node_label(ate.WORKLOAD_TYPE_LABEL).text() in ate.SYSTEM_WORKLOAD_TYPES,
        )

    @property
    def for_workers(self) -> bool:
        return not either(lambda: self.sandboxed, lambda: self.system)

    @property
    def can_have_nodes(self) -> bool:
        scaling = self.spec["autoscaling"]
        if not scaling.given:
            return some(("nodeCount", "initialNodeCount"), lambda key: self.spec[key].number(0) > 0)
        return some(("maxNodeCount", "totalMaxNodeCount"), lambda key: scaling[key].number(0) > 0)

    @property
    def has_kvm(self) -> bool:
        nested = self.config["advancedMachineFeatures.enableNestedVirtualization"]
        return either(nested.flag, lambda: self.machine.metal) and self.machine.runs_microvms


def pools_of(resource: Resource) -> Iterator[Pool]:
    if resource.kind == NODE_POOL:
        yield Pool(resource.label, resource.urn, resource.inputs, resource["name"])
    elif resource.kind == CLUSTER and resource["enableAutopilot"].hint() != "true":
        inline = resource["nodePools"].items()
        removed = resource["removeDefaultNodePool"]
        for index, spec in enumerate(inline):
            name = spec["name"].hint() or str(index)
            if name != gke.DEFAULT_POOL or removed.hint() != "true":
                yield Pool(f"{resource.label}/{name}", resource.urn, spec, spec["name"])
        if not inline and removed.hint() != "true":
            # If we cannot tell whether the pool stays, we can tell nothing about it.
            spec = removed if removed.unknown else resource.inputs
            default = resource["name"].replaced(gke.DEFAULT_POOL)
            yield Pool(f"{resource.label}/{gke.DEFAULT_POOL}", resource.urn, spec, default)


@once
def all_pools(stack: Stack) -> list[Pool]:
    return [pool for resource in stack.of(CLUSTER, NODE_POOL) for pool in pools_of(resource)]


def clusters_of(stack: Stack, pool: Pool) -> list[Resource]:
    """The pool's cluster, if the stack declares it."""
    owner = pool.spec.owner
    if owner.kind == CLUSTER:
        return [owner]
    return [each for each in stack.of(CLUSTER) if stack.refers(owner["cluster"], each, last_part)]


def last_part(path: str) -> str:
    return path.rpartition("/")[2]
