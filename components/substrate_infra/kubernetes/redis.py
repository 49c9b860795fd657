"""Redis for AX v0.3, which keeps its only copy of everything there."""

import pulumi

from substrate_infra.config.settings import Settings
from substrate_infra.config.values import amount
from substrate_infra.facts import substrate as ate
from substrate_infra.facts.kubernetes import Object
from substrate_infra.kubernetes import network_policies as net
from substrate_infra.kubernetes import pods
from substrate_infra.kubernetes.objects import config_map, new, secret, service
from substrate_infra.releases import images

PORT = 6379
_NAME, _NAMESPACE = ate.AX_REDIS, ate.AX_NAMESPACE
_LABELS = {ate.AX_NAME_LABEL: _NAME}
_REDIS_USER = 999

_CONFIG = """\
port {port}
dir /data
# The log is the store, and a write is acknowledged only once it is on disk.
appendonly yes
appendfsync always
save ""
# When full, refuse writes: an evicted key would be a lost task.
maxmemory {maxmemory}
maxmemory-policy noeviction
"""


def client_env() -> list[Object]:
    return [
        *pods.env({"REDIS_ADDR": f"{_NAME}.{_NAMESPACE}.svc.cluster.local:{PORT}"}),
        pods.env_from_secret("REDIS_PASSWORD", _NAME, "password"),
    ]


def redis_objects(settings: Settings, password: pulumi.Input[str]) -> list[Object]:
    redis = settings.ax.redis
    # Rewriting the log forks the process, which at worst doubles its memory.
    config = _CONFIG.format(port=PORT, maxmemory=int(amount(redis.memory)) // 2)
    server = pods.container(
        "redis",
        images.REDIS,
        memory=redis.memory,
        memory_limit=redis.memory,
        command=["redis-server", "/etc/redis/redis.conf", "--requirepass", "$(REDISCLI_AUTH)"],
        env=[pods.env_from_secret("REDISCLI_AUTH", _NAME, "password")],
        ports=[{"name": "redis", "containerPort": PORT}],
        # No liveness probe, which could kill it while it replays a long log.
        readinessProbe={"exec": {"command": ["redis-cli", "-e", "ping"]}, "timeoutSeconds": 5},
        volumeMounts=[
            pods.mount("config", "/etc/redis"),
            pods.mount("data", "/data", writable=True),
        ],
    )
    volumes = [
        {"name": "config", "configMap": {"name": _NAME}},
        {"name": "data", "persistentVolumeClaim": {"claimName": _NAME}},
    ]
    claim = {
        "accessModes": ["ReadWriteOnce"],
        # GKE's class that picks whichever disk type the node's series takes.
        "storageClassName": "dynamic-rwo",
        "resources": {"requests": {"storage": redis.storage}},
    }
    stateful_set = {
        "serviceName": _NAME,
        "replicas": 1,
        "selector": net.labelled(_LABELS),
        "template": pods.pod(settings, _LABELS, _REDIS_USER, containers=[server], volumes=volumes),
    }
    clients = {"podSelector": net.any_of(ate.AX_NAME_LABEL, [ate.AX_SERVER, ate.AX_CONTROLLER])}
    return [
        secret(_NAME, _NAMESPACE, {"password": password}),
        config_map(_NAME, _NAMESPACE, {"redis.conf": config}),
        # A claim of its own, unlike one from a template, can be protected and can grow.
        new("v1", "PersistentVolumeClaim", _NAME, _NAMESPACE, spec=claim),
        service(_NAME, _NAMESPACE, _LABELS, {"redis": PORT}),
        new("apps/v1", "StatefulSet", _NAME, _NAMESPACE, spec=stateful_set),
        net.policy(
            _NAME,
            _NAMESPACE,
            net.labelled(_LABELS),
            ingress=[{"from": [clients], "ports": net.tcp(PORT)}],
            egress=[],
        ),
    ]
