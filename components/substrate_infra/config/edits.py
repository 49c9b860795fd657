"""Edits that are wrong only in view of what is running: the record of an `up`, and its rules."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from substrate_infra.config.problems import Problem
from substrate_infra.config.settings import Settings
from substrate_infra.config.values import amount
from substrate_infra.releases.substrate import COMMITS, Version, line_of, parse_version

# GKE recreates every node of a pool at once for these, though a preview calls it an update.
_NODE_SHAPE = (
    "machine_type",
    "disk_type",
    "disk_size_gb",
    "node_version",
    "sandbox_class",
    "zones",
)

_SECOND_POOL = "Add a second pool, move the workers to it, then retire and remove this one."
_UNPROTECT = "To delete it, first run `pulumi up` with deletionProtection off."


class _Stored(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, defer_build=True)


class PoolRecord(_Stored):
    version: str
    protected: bool
    shape: dict[str, str]


class Record(_Stored):
    """What the last finished `up` deployed. It is a stack output, and so stored data."""

    format: Literal[1] = 1
    protected: bool
    places: dict[str, str]
    """The settings that say where state is kept, by key."""
    gke_minor: int | None = None
    """None for a cluster that the stack does not own."""
    control_plane: str
    node_agents: str
    schema_version: str
    """The newest control plane that ever ran. Its migrations are never undone."""
    node_pools: dict[str, PoolRecord]
    protected_worker_pools: list[str]
    ax: bool
    redis_storage: str | None = None
    agent_sandbox: str
    """`release`, `addon` or `off`."""

    @classmethod
    def of(cls, settings: Settings, last: Self | None) -> Self:
        protected, version = settings.deletion_protection, settings.substrate.version
        sandbox, cluster = settings.agent_sandbox, settings.cluster
        has_redis = settings.ax.enabled and settings.line.ax.store == "redis"
        return cls(
            protected=protected,
            places=_places(settings),
            gke_minor=None if cluster.existing else cluster.minor,
            control_plane=version,
            node_agents=settings.substrate.node_agents.version,
            schema_version=max(version, last.schema_version if last else version, key=_order),
            node_pools={
                name: PoolRecord(
                    version=settings.worker_version(name),
                    protected=protected and not pool.retire,
                    shape={to_camel(field): _shown(getattr(pool, field)) for field in _NODE_SHAPE},
                )
                for name, pool in settings.node_pools.items()
            },
            protected_worker_pools=sorted(
                name for name, pool in settings.workers.items() if protected and not pool.retire
            ),
            ax=settings.ax.enabled,
            redis_storage=settings.ax.redis.storage if has_redis else None,
            agent_sandbox=sandbox.install if sandbox.enabled else "off",
        )

    @property
    def workers(self) -> dict[str, str]:
        return {name: pool.version for name, pool in self.node_pools.items()}


def _places(settings: Settings) -> dict[str, str]:
    existing, ranges = settings.network.existing, settings.network.ranges
    # The nodes' range can be widened in place.
    ranges.pop("nodeRange", None)
    places = {
        "gcp:project": settings.project,
        "gcp:region": settings.region,
        "name": settings.name,
        "snapshots.bucket": settings.snapshot_bucket,
        "cluster.zone": settings.cluster.zone,
        "cluster.existing": settings.cluster.existing,
        "network.existing": existing and "/".join(filter(None, dict(existing).values())),
        **{f"network.{key}": value for key, value in ranges.items()},
    }
    return {key: _shown(value) for key, value in places.items()}


def output_name(platform: str) -> str:
    """Of the stack output that holds a `Platform`'s record."""
    return f"{platform}Deployed"


def refusals(settings: Settings, last: Record) -> list[Problem]:
    """Why going from the last `up` to these settings in one step is not safe."""
    now = Record.of(settings, last)
    if line_of(last.control_plane) is not settings.line:
        what = f"{last.control_plane} is running, and {now.control_plane} is on another line."
        fix = "No upgrade crosses lines. Install it in a new stack, or destroy this one first."
        return [Problem("substrate.version", what, fix)]
    if now.protected and (moved := next(_moves(last, now), None)):
        return [moved]
    # The next stage of a refused upgrade already says what to do about a relabelled pool.
    versions = [*_skew(last, now, settings)] or [*_relabels(last, now, settings)]
    return [*versions, *_gke(last, now), *_pools(last, now, settings), *_options(last, now)]


def _moves(last: Record, now: Record) -> Iterator[Problem]:
    """The engine would let these through in the very run that turns protection on."""
    for key, before, after in _differences(last.places, now.places):
        what = f"Going from {before} to {after} would replace something that holds state."
        fix = f"Keep it {before}, or first run `pulumi up` with deletionProtection off."
        yield Problem(key, what, fix)


def _differences(last: dict[str, str], now: dict[str, str]) -> Iterator[tuple[str, str, str]]:
    """A key that only one side records has not changed."""
    return ((key, was, now[key]) for key, was in last.items() if now.get(key, was) != was)


def _gke(last: Record, now: Record) -> Iterator[Problem]:
    if last.gke_minor is None or now.gke_minor is None:
        return
    if now.gke_minor < last.gke_minor:
        what = f"The control plane is on 1.{last.gke_minor}, and cannot go back."
        yield Problem("cluster.version", what, f'Use "1.{last.gke_minor}".')
    elif now.gke_minor > last.gke_minor + 1:
        what = f"From 1.{last.gke_minor}, this skips a minor, which GKE refuses."
        yield Problem(
            "cluster.version", what, f'First run `pulumi up` with "1.{last.gke_minor + 1}".'
        )


def _skew(last: Record, now: Record, settings: Settings) -> Iterator[Problem]:
    # Parts change side by side within one `up`, so the rule has to hold for any mix of old and new.
    agents = [_order(last.node_agents), _order(now.node_agents)]
    workers = [_order(version) for each in (last, now) for version in each.workers.values()]
    control = [_order(last.control_plane), _order(now.control_plane)]
    schema, oldest = _order(last.schema_version), min(control)

    if oldest.minor < schema.minor - 1:
        yield Problem(
            "substrate.version",
            f"{last.schema_version} has migrated the database, and rollback goes back one minor.",
            f"Use a v{schema.major}.{schema.minor - 1} release or later.",
        )
    elif max(agents).minor > oldest.minor + 1:
        yield Problem(
            "substrate.version",
            f"From {last.control_plane}, this skips a minor release.",
            f"First bring every part to a v{oldest.major}.{oldest.minor + 1} release.",
        )
    elif max(workers) > min(agents) or max(control) > min(workers):
        yield Problem(
            "substrate.version",
            "In one step, this would run a worker newer than its node agent, or an API newer "
            "than a worker.",
            f"Next stage: {_next_stage(last, now, settings)}",
        )


def _next_stage(last: Record, now: Record, settings: Settings) -> str:
    """Upgrades go node agents, workers, control plane. A rollback goes the other way."""
    version, agents = last.control_plane, last.node_agents
    workers = {name: last.workers.get(name, version) for name in now.workers}
    action, wait = "run `pulumi up`", ""
    if _order(now.control_plane) < _order(version):
        version = now.control_plane
    elif _order(now.node_agents) > _order(agents):
        agents = now.node_agents
    elif stuck := _relabelled(last, now, settings):
        action = (
            f"add a pool with substrateVersion {now.workers[stuck[0]]}, move the workers to it, "
            f"and retire and remove nodePools.{stuck[0]}, all"
        )
    else:
        workers = now.workers
    if workers == now.workers != last.workers:
        # A WorkerPool's status does not say which version is ready, so `up` cannot wait for it.
        wait = " and wait until `substrate-infra doctor` passes"

    lines = (f"\n    {key}: {value}" for key, value in _edits(settings, version, agents, workers))
    return f"{action} with these settings{wait}. Then undo them and try again.{''.join(lines)}"


def _edits(
    settings: Settings, version: str, agents: str, workers: dict[str, str]
) -> Iterator[tuple[str, str]]:
    """The keys that have to change for these settings to run those versions."""
    substrate = settings.substrate
    commits = {
        each.version: each.commit for each in (substrate.control_plane, substrate.node_agents)
    }

    def commit(key: str, release: str, written: str | None) -> Iterator[tuple[str, str]]:
        if release in COMMITS:
            if written not in (None, COMMITS[release]):
                yield key, "(remove this key)"
        elif (needed := commits.get(release) or f"(the commit of {release})") != written:
            yield key, needed

    if substrate.version != version:
        yield "substrate.version", version
        yield from commit("substrate.commit", version, substrate.commit)
    if (substrate.node_agent_version or version) != agents:
        yield "substrate.nodeAgentVersion", agents
    if agents != version:
        yield from commit("substrate.nodeAgentCommit", agents, substrate.node_agent_commit)
    for name, pool in settings.node_pools.items():
        if (pool.substrate_version or version) != workers[name]:
            yield f"nodePools.{name}.substrateVersion", workers[name]


def _relabelled(last: Record, now: Record, settings: Settings) -> list[str]:
    """The protected pools whose version label would change, where that label selects atelet."""
    return [
        name
        for name, pool in now.node_pools.items()
        if settings.line.atelet_per_version
        and pool.protected
        and last.workers.get(name, pool.version) != pool.version
    ]


def _relabels(last: Record, now: Record, settings: Settings) -> Iterator[Problem]:
    for name in _relabelled(last, now, settings):
        what = f"Relabelling from {last.workers[name]} would swap atelet under running workers."
        yield Problem(f"nodePools.{name}.substrateVersion", what, _SECOND_POOL)


def _pools(last: Record, now: Record, settings: Settings) -> Iterator[Problem]:
    retire = "Set `retire: true` on it and run `pulumi up`, then remove it."
    for name, was in last.node_pools.items():
        key, pool = f"nodePools.{name}", now.node_pools.get(name)
        if pool is None:
            if was.protected:
                yield Problem(key, "Removing this pool would evict its actors.", retire)
        elif pool.protected:
            for field, before, after in _differences(was.shape, pool.shape):
                what = f"Going from {before} to {after} would recreate the pool's nodes."
                yield Problem(f"{key}.{field}", what, _SECOND_POOL)

    for name in last.protected_worker_pools:
        # A default worker pool goes with its node pool, which is reported above.
        with_node_pool = name in last.node_pools and name not in now.node_pools
        if name not in settings.workers and not (
            with_node_pool and last.node_pools[name].protected
        ):
            yield Problem(
                f"workerPools.{name}", "Removing this pool would evict its actors.", retire
            )


def _options(last: Record, now: Record) -> Iterator[Problem]:
    if last.protected and last.ax and not now.ax:
        yield Problem("ax.enabled", "Turning AX off deletes all of its tasks.", _UNPROTECT)
    was, storage = last.redis_storage, now.redis_storage
    if was and storage and amount(storage) < amount(was):
        what = f"Kubernetes cannot shrink a volume from {was} to {storage}."
        yield Problem("ax.redis.storage", what, f"Use {was} or more.")
    if last.agent_sandbox in ("off", now.agent_sandbox):
        return
    if now.agent_sandbox != "off":
        # Pulumi deletes last, and both installs have the same CRDs.
        yield Problem(
            "agentSandbox.install",
            "Removing the running install would take the new one's CRDs with it.",
            "First run `pulumi up` with agentSandbox.enabled off, which deletes every sandbox."
            + " Then delete the CRDs and the admission policy that the add-on leaves behind."
            * (last.agent_sandbox == "addon"),
        )
    elif last.protected:
        what = "Turning Agent Sandbox off deletes every sandbox."
        yield Problem("agentSandbox.enabled", what, _UNPROTECT)


def _order(version: str) -> Version:
    parsed = parse_version(version)
    assert parsed is not None
    return parsed


def _shown(value: Any) -> str:
    return (
        ", ".join(sorted(set(value))) if isinstance(value, list) else str(value or "")
    ) or "unset"
