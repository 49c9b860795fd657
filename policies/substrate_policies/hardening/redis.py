"""Redis, in the cluster or as Memorystore. It is AX's only copy of its state."""

import re
from collections.abc import Callable

from substrate_infra.facts.kubernetes import quantity
from substrate_policies.model import Resource
from substrate_policies.rules import Faults, Found, Severity, Topic, kind
from substrate_policies.stack import Stack
from substrate_policies.unknowns import Unknown, apart, either, some
from substrate_policies.views.pods import variable
from substrate_policies.views.redis import MEMORYSTORE, Server, servers

topic = Topic("Redis")
_SIZE = re.compile(r"([0-9]{1,18})([kmg]?)(b?)")


def _each(stack: Stack, check: Callable[[Server], Faults]) -> Found:
    for server in servers(stack):
        with apart():
            yield from ((server.pod, fault) for fault in check(server))


def _rule(
    id: str, severity: Severity, reason: str, fix: str
) -> Callable[[Callable[[Server], Faults]], None]:
    """A stack rule, since a server's settings may sit in a ConfigMap."""
    add = topic.stack(id, severity, reason, fix)
    return lambda check: add(lambda stack: _each(stack, check))


@_rule(
    "redis-password",
    "critical",
    "Whoever can write to Redis can run any task under AX's identity.",
    "Pass --requirepass, with a variable that comes from a Secret.",
)
def _(server: Server) -> Faults:
    def from_image() -> object:
        # Bitnami's images read the variable themselves, and the official one does not.
        bitnami = "bitnami" in server.container["image"].text()
        return bitnami and variable(server.stack, server.pod, server.container, "REDIS_PASSWORD")

    if not either(lambda: server.option("requirepass") or server.option("aclfile"), from_image):
        yield "It has no password."


@_rule(
    "redis-persistent",
    "critical",
    "Without a log on a lasting volume, a restart of Redis loses every task.",
    "Set appendonly to yes, and mount a PersistentVolumeClaim at its dir.",
)
def _(server: Server) -> Faults:
    with apart():
        if (server.option("appendonly") or "").lower() != "yes":
            yield "It keeps no append-only log."
    mount = server.mount_at(server.option("dir") or "/data")
    templates = server.pod.resource["spec.volumeClaimTemplates"].items()
    if mount is None or not either(
        lambda: (volume := server.volume(mount)) and volume["persistentVolumeClaim"].known(),
        lambda: some(templates, lambda each: each["metadata.name"].text() == mount["name"].text()),
    ):
        yield "Its data is on no volume that outlives the pod."


@_rule(
    "redis-no-eviction",
    "high",
    "AX's records have no other copy, so an evicted key is a lost task.",
    "Set maxmemory-policy to noeviction.",
)
def _(server: Server) -> Faults:
    if (server.option("maxmemory-policy") or "noeviction").lower() != "noeviction":
        yield "It evicts keys when it is full."


@_rule(
    "redis-memory",
    "medium",
    "AX never trims its stream, and Redis is killed if it reaches the pod's limit first.",
    "Set maxmemory to about half of the container's memory limit.",
)
def _(server: Server) -> Faults:
    size = _SIZE.fullmatch((server.option("maxmemory") or "0").lower())
    if size is None:
        raise Unknown(server.pod, "Its maxmemory is set when it starts.")
    most = int(size[1]) * (1024 if size[3] else 1000) ** " kmg".index(size[2] or " ")
    limit = quantity(server.container["resources.limits.memory"].text())
    if not most:
        yield "It has no maxmemory."
    elif limit and most >= limit:
        yield "Its maxmemory is not below its memory limit."


@topic.resource(
    "memorystore-safe",
    "critical",
    kind(MEMORYSTORE),
    "By default Memorystore has no password, saves nothing and evicts keys.",
    "Set authEnabled, RDB persistence, and maxmemory-policy noeviction in redisConfigs.",
)
def _(instance: Resource) -> Faults:
    for path, wanted, fault in (
        ("authEnabled", "true", "It has no password."),
        ("persistenceConfig.persistenceMode", "RDB", "It saves nothing to disk."),
        ("redisConfigs.maxmemory-policy", "noeviction", "It evicts keys when it is full."),
    ):
        with apart():
            if instance[path].text() != wanted:
                yield fault
