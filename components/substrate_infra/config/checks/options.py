"""Checks of AX and Agent Sandbox."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from substrate_infra.config.checks.pools import too_big
from substrate_infra.config.problems import Problem
from substrate_infra.config.values import amount
from substrate_infra.facts import gke
from substrate_infra.releases.lines import LINES

if TYPE_CHECKING:
    from substrate_infra.config.settings import Settings

_PAIRS = "; ".join(
    f"Substrate {line.name} with AX {line.ax.version} on {line.ax.store}" for line in LINES
)
_VERSION = ("substrate.version",)


def ax_suits_the_line(settings: Settings) -> Iterator[Problem]:
    ax, release = settings.ax, settings.line.ax
    if not ax.enabled:
        return
    foreign = {
        "ax.version": ax.version not in (None, release.version),
        "ax.redis": release.store != "redis" and ax.redis.model_fields_set,
        "ax.images.controller": release.store != "redis" and ax.images.controller,
    }
    for key in filter(foreign.get, foreign):
        yield Problem(
            key,
            f"Substrate {settings.line.name} goes with AX {release.version}. This is for another.",
            f"Remove it, or change substrate.version. The valid pairs: {_PAIRS}.",
            reads=_VERSION,
        )
    if release.server_image is None:
        for name, image in ax.images:
            if image is None:
                yield Problem(
                    f"ax.images.{name}",
                    f"AX {release.version} has no published images.",
                    "Run `pulumi up` with registry.create on and AX off, build and push the "
                    "image, and name it here.",
                    reads=_VERSION,
                )
    if not any(
        workers.replicas and pool and pool.sandbox_class == "gvisor"
        for workers in settings.workers.values()
        for pool in [settings.node_pools.get(workers.node_pool)]
    ):
        yield Problem(
            "workerPools",
            "AX runs its tasks on gVisor workers, and there are none.",
            "Give a gVisor node pool a worker pool with one replica or more.",
            reads=("nodePools",),
        )


def redis_has_room(settings: Settings) -> Iterator[Problem]:
    if not settings.ax.enabled or settings.line.ax.store != "redis":
        return
    redis, pool = settings.ax.redis, settings.system_pool
    for _, most in too_big({"cpu": "0", "memory": redis.memory}, pool.machine):
        yield Problem(
            "ax.redis.memory",
            f"{redis.memory} does not fit on a {pool.machine_type} node.",
            f"Use less than {most}, or a larger systemPool.machineType.",
            reads=("systemPool.machineType",),
        )
    # The log doubles before it is rewritten, and the rewrite is a further copy.
    if amount(redis.storage) < 2 * amount(redis.memory):
        yield Problem(
            "ax.redis.storage",
            f"{redis.storage} cannot hold the log of a Redis with {redis.memory} of memory.",
            "Use twice the memory or more.",
            reads=("ax.redis.memory",),
        )


def sandboxes_can_be_installed(settings: Settings) -> Iterator[Problem]:
    sandbox = settings.agent_sandbox
    if not sandbox.enabled:
        return
    if sandbox.addon and settings.cluster.existing:
        yield Problem(
            "agentSandbox.install",
            "The add-on is a setting of the cluster, which this stack does not own.",
            "Use release.",
        )
    if sandbox.addon and gke.is_older(settings.cluster.version, gke.SANDBOX_ADDON_SINCE):
        yield Problem(
            "cluster.version",
            f"The Agent Sandbox add-on needs {gke.SANDBOX_ADDON_SINCE} or later.",
            "Use a bare minor, or agentSandbox.install: release.",
        )
    if sandbox.addon:
        for field in sorted(sandbox.model_fields_set & {"version", "sha256"}):
            yield Problem(
                f"agentSandbox.{field}",
                "GKE chooses the add-on's version.",
                "Remove it, or use install: release.",
            )
    for name, template in sandbox.templates.items():
        limits = {"cpu": template.cpu, "memory": template.memory}
        for resource, most in too_big(limits, sandbox.pool.machine):
            yield Problem(
                f"agentSandbox.templates.{name}.{resource}",
                f"{limits[resource]} does not fit on a {sandbox.pool.machine_type} node.",
                f"Use at most {most}, or a larger agentSandbox.pool.machineType.",
                reads=("agentSandbox.pool.machineType",),
            )


CHECKS = (ax_suits_the_line, redis_has_room, sandboxes_can_be_installed)
