"""The few facts about a plan that a reader wants first."""

from collections import Counter
from collections.abc import Iterator

from substrate_cli.plan import Plan
from substrate_cli.tree import short_type
from substrate_infra.config.pools import PoolSettings
from substrate_infra.config.settings import Settings
from substrate_infra.facts import substrate as ate

Row = tuple[str, list[str]]


def summary(plan: Plan) -> Iterator[Row]:
    custom = [each for each in plan.resources if each.custom]
    for settings in plan.platforms.values():
        yield from _of_settings(settings)
    guarded = [each.type for each in custom if each.options.get("protect")]
    kinds = Counter(map(short_type, sorted(guarded)))
    protected = ", ".join(kind + f"({count})" * (count > 1) for kind, count in kinds.items())
    yield "Protected", [protected or "nothing: `pulumi destroy` deletes all data"]
    yield "Resources", [str(len(custom))]
    if plan.left_out:
        reasons = [f"the objects of {release}: {why}" for release, why in plan.left_out.items()]
        yield "Left out", [*reasons, "`pulumi up` never leaves them out."]
    if plan.config.has_environment:
        yield "Not read", ["the values from the stack's `environment`, which need Pulumi ESC"]


def _of_settings(settings: Settings) -> Iterator[Row]:
    cluster, substrate, versions = settings.cluster, settings.substrate, settings.versions
    place = f"{'zonal' if cluster.zone else 'regional'} in {settings.location}"
    source = "existing" if cluster.existing else f"GKE {cluster.version}, {cluster.channel} channel"
    yield "Cluster", [f"{settings.cluster_name} in {settings.project}: {source}, {place}"]

    parts = [f"Substrate {substrate.version}"]
    if versions["nodeAgents"] != substrate.version:
        parts.append(f"node agents {versions['nodeAgents']}")
    if settings.ax.enabled:
        parts.append(f"AX {versions['ax']} on {settings.line.ax.store}")
    if settings.agent_sandbox.enabled:
        parts.append(f"Agent Sandbox {versions['agentSandbox']}")
    yield "Versions", [", ".join(parts)]

    pools = [_pool(ate.SYSTEM_POOL, settings.system_pool)]
    for name, pool in settings.node_pools.items():
        retiring = ", retiring" if pool.retire else ""
        pools.append(
            f"{_pool(name, pool)}, {pool.sandbox_class} {versions['workers'][name]}{retiring}"
        )
    if settings.agent_sandbox.enabled:
        pools.append(_pool(ate.SANDBOX_POOL, settings.agent_sandbox.pool))
    yield "Node pools", pools

    workers = []
    for name, each in settings.workers.items():
        size = each.limits(settings.node_pools[each.node_pool].machine)
        workers.append(
            f"{name}: {each.replicas} of {size['cpu']} CPU and {size['memory']} on {each.node_pool}"
        )
    yield "Workers", workers or ["none"]

    standby = "with a standby" if settings.database.high_availability else "in one zone"
    yield "Database", [f"{settings.database.tier} {standby}"]


def _pool(name: str, pool: PoolSettings) -> str:
    return f"{name}: {pool.min_nodes} to {pool.max_nodes} {pool.machine_type}"
