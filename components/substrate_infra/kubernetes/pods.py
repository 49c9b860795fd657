"""Our own pods: on the system pool, and at the restricted Pod Security level."""

from collections.abc import Sequence
from importlib import resources
from typing import Any

import pulumi

from substrate_infra.config.settings import Settings
from substrate_infra.facts import substrate as ate
from substrate_infra.facts.kubernetes import Object, containers
from substrate_infra.kubernetes.objects import Strings, config_map, new
from substrate_infra.releases import images

SCRIPTS = "/scripts"
NONROOT = 65532

_PROXY_HEALTH_PORT = 9801


def container(
    name: str,
    image: str,
    *,
    cpu: str = "100m",
    memory: str = "128Mi",
    memory_limit: str = "1Gi",
    **fields: Any,
) -> Object:
    return {
        "name": name,
        "image": image,
        "resources": {
            "requests": {"cpu": cpu, "memory": memory},
            "limits": {"memory": memory_limit},
        },
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
            "runAsNonRoot": True,
        },
        **fields,
    }


def pod(settings: Settings, labels: Strings, user: int = NONROOT, **spec: Any) -> Object:
    for each in containers(spec):
        each["image"] = images.mirrored(each["image"], settings.registry.mirrors)
    defaults = {
        "nodeSelector": {ate.POOL_LABEL: ate.SYSTEM_POOL},
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": user,
            "runAsGroup": user,
            "fsGroup": user,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
    }
    return {"metadata": {"labels": dict(labels)}, "spec": defaults | spec}


def env(values: Strings) -> list[Object]:
    return [{"name": name, "value": value} for name, value in values.items()]


def env_from_secret(variable: str, secret: str, key: str) -> Object:
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}


def mount(volume: str, path: str, writable: bool = False) -> Object:
    return {"name": volume, "mountPath": path} | ({} if writable else {"readOnly": True})


def script(file: str) -> str:
    return resources.files(__package__).joinpath("scripts", file).read_text(encoding="utf-8")


def job(
    settings: Settings,
    name: str,
    namespace: str,
    files: Strings,
    main: Object,
    volumes: Sequence[Object] = (),
    **spec: Any,
) -> list[Object]:
    """A Job, and the ConfigMap of the files that it finds in `SCRIPTS`."""
    main["volumeMounts"] = [mount("scripts", SCRIPTS), *main.get("volumeMounts", ())]
    template = pod(
        settings,
        {"app": name},
        containers=[main],
        volumes=[{"name": "scripts", "configMap": {"name": name}}, *volumes],
        restartPolicy="Never",
        **spec,
    )
    return [
        config_map(name, namespace, files),
        new(
            "batch/v1",
            "Job",
            name,
            namespace,
            # Without this, a Job that failed is never run again.
            annotations={"pulumi.com/replaceUnready": "true"},
            # Some ten minutes of retries, which is as long as a new grant may take to work.
            spec={"backoffLimit": 6, "template": template},
        ),
    ]


def proxy_env(connection_name: pulumi.Input[str]) -> dict[str, pulumi.Input[str]]:
    """The settings of `cloud_sql_proxy`, for the ConfigMap that it reads."""
    return {
        ate.SQL_INSTANCE_VARIABLE: connection_name,
        "CSQL_PROXY_AUTO_IAM_AUTHN": "true",
        "CSQL_PROXY_PRIVATE_IP": "true",
        "CSQL_PROXY_PORT": "5432",
        "CSQL_PROXY_STRUCTURED_LOGS": "true",
        "CSQL_PROXY_HEALTH_CHECK": "true",
        "CSQL_PROXY_HTTP_ADDRESS": "0.0.0.0",
        "CSQL_PROXY_HTTP_PORT": str(_PROXY_HEALTH_PORT),
    }


def cloud_sql_proxy(settings_map: str) -> Object:
    """A native sidecar, so it is up before the main container and stops after it."""
    return container(
        "cloud-sql-proxy",
        images.CLOUD_SQL_PROXY,
        restartPolicy="Always",
        args=[f"$({ate.SQL_INSTANCE_VARIABLE})"],
        envFrom=[{"configMapRef": {"name": settings_map}}],
        startupProbe=http_probe(
            "/startup", _PROXY_HEALTH_PORT, periodSeconds=1, failureThreshold=60
        ),
        livenessProbe=http_probe("/liveness", _PROXY_HEALTH_PORT),
    )


def http_probe(path: str, port: int, **timing: int) -> Object:
    return {"httpGet": {"path": path, "port": port}, **timing}
