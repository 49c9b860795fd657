"""Edits that are wrong only in view of what is running: the record of an `up`, and its rules."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from substrate_infra.config.problems import Problem
from substrate_infra.config.settings import Settings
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
    control_plane: str
    node_agents: str
    schema_version: str
    """The newest control plane that ever ran. Its migrations are never undone."""
    node_pools: dict[str, PoolRecord]
    protected_worker_pools: list[str]
    ax: bool
    agent_sandbox: str
    """`release`, `addon` or `off`."""

    @classmethod
    def of(cls, settings: Settings, last: Self | None) -> Self:
        protected, version = settings.deletion_protection, settings.substrate.version
        sandbox = settings.agent_sandbox
        return cls(
            protected=protected,
            control_plane=version,
            node_agents=settings.substrate.node_agents.version,
            schema_version=max(version, last.schema_version if last else version, key=_order),
            node_pools={
                name: PoolRecord(
                    version=settings.worker_version(name),
                    protected=protected and not pool.retire,
                    shape={to_camel(field): _text(getattr(pool, field)) for field in _NODE_SHAPE},
                )
                for name, pool in settings.node_pools.items()
            },
            protected_worker_pools=sorted(
                name for name, pool in settings.workers.items() if protected and not pool.retire
            ),
            ax=settings.ax.enabled,
            agent_sandbox=sandbox.install if sandbox.enabled else "off",
        )

    @property
    def workers(self) -> dict[str, str]:
        return {name: pool.version for name, pool in self.node_pools.items()}


def refusals(settings: Settings, last: Record) -> list[Problem]:
    """Why going from the last `up` to these settings in one step is not safe."""
    now = Record.of(settings, last)
    if line_of(last.control_plane) is not settings.line:
        what = f"{last.control_plane} is running, and {now.control_plane} is on another line."
        fix = "No upgrade crosses lines. Install it in a new stack, or destroy this one first."
        return [Problem("substrate.version", what, fix)]
    return [
        *_skew(last, now, settings.line.atelet_per_version),
        *_pools(last, now, settings),
        *_options(last, now),
    ]


def _skew(last: Record, now: Record, second_pool: bool) -> Iterator[Problem]:
    # Parts change side by side within one `up`, so the rule has to hold for any mix of old and new.
    agents = [_order(last.node_agents), _order(now.node_agents)]
    workers = [_order(version) for each in (last, now) for version in each.workers.values()]
    control = [_order(last.control_plane), _order(now.control_plane)]

    if max(agents).minor - min(control).minor > 1:
        yield Problem(
            "substrate.version",
            f"From {last.control_plane}, this skips a minor release.",
            "Take every part through each minor in turn.",
        )
    elif _order(now.control_plane).minor < _order(last.schema_version).minor - 1:
        yield Problem(
            "substrate.version",
            f"{last.schema_version} has migrated the database, and rollback goes back one minor.",
            f"Stay on {last.control_plane}.",
        )
    elif max(workers) > min(agents) or max(control) > min(workers):
        yield Problem(
            "substrate.version",
            "In one step, this would run a worker newer than its node agent, or an API newer "
            "than a worker.",
            f"Next stage: {_next_stage(last, now, second_pool)}",
        )


def _next_stage(last: Record, now: Record, second_pool: bool) -> str:
    """Upgrades go node agents, workers, control plane. A rollback goes the other way."""
    version, agents, workers = last.control_plane, last.node_agents, last.workers
    if _order(now.control_plane) < _order(version):
        version = now.control_plane
    elif _order(now.node_agents) > _order(agents):
        agents = now.node_agents
    else:
        rising = _order(now.control_plane) > _order(version)
        target = now.control_plane if rising else now.node_agents
        if second_pool:
            return (
                f"keep substrate.version at {version} and substrate.nodeAgentVersion at {agents}, "
                f"add a pool with substrateVersion {target}, move the workers, and remove the rest."
            )
        workers = dict.fromkeys(workers, target)

    edits = {"substrate.version": version, "substrate.nodeAgentVersion": agents}
    edits |= {
        f"nodePools.{name}.substrateVersion": held
        for name, held in workers.items()
        if held != version
    }
    if version not in COMMITS:
        edits["substrate.commit"] = f"the commit of {version}"
    if agents not in (*COMMITS, version):
        edits["substrate.nodeAgentCommit"] = f"the commit of {agents}"
    lines = (f"\n    {key}: {value}" for key, value in edits.items())
    return f"run `pulumi up` with these settings.{''.join(lines)}"


def _pools(last: Record, now: Record, settings: Settings) -> Iterator[Problem]:
    retire = "Set `retire: true` on it and run `pulumi up`, then remove it."
    for name, was in last.node_pools.items():
        key, pool = f"nodePools.{name}", now.node_pools.get(name)
        if pool is None:
            if was.protected:
                yield Problem(key, "Removing this pool would evict its actors.", retire)
        elif pool.protected:
            for field, before in was.shape.items():
                if (after := pool.shape.get(field, before)) != before:
                    what = f"Going from {before} to {after} would recreate the pool's nodes."
                    yield Problem(f"{key}.{field}", what, _SECOND_POOL)
            if settings.line.atelet_per_version and pool.version != was.version:
                what = f"Relabelling from {was.version} would swap atelet under running workers."
                yield Problem(f"{key}.substrateVersion", what, _SECOND_POOL)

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
    if not last.protected:
        return
    if last.ax and not now.ax:
        yield Problem("ax.enabled", "Turning AX off deletes all of its tasks.", _UNPROTECT)
    if last.agent_sandbox not in ("off", now.agent_sandbox):
        key = "agentSandbox.enabled" if now.agent_sandbox == "off" else "agentSandbox.install"
        yield Problem(key, "Removing the running install deletes every sandbox.", _UNPROTECT)


def _order(version: str) -> Version:
    parsed = parse_version(version)
    assert parsed is not None
    return parsed


def _text(value: Any) -> str:
    return (
        ", ".join(sorted(set(value))) if isinstance(value, list) else str(value or "")
    ) or "unset"
