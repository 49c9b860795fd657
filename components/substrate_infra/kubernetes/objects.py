"""Plain Kubernetes objects, as dictionaries like those in upstream's manifests."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import pulumi

from substrate_infra.facts import gke
from substrate_infra.facts.kubernetes import POD_SECURITY_LABEL, Object

Strings = Mapping[str, pulumi.Input[str]]


class Key(NamedTuple):
    kind: str
    name: str
    namespace: str | None = None

    @classmethod
    def of(cls, obj: Object) -> Self:
        return cls(obj["kind"], obj["metadata"]["name"], obj["metadata"].get("namespace"))


def new(
    api_version: str,
    kind: str,
    name: str,
    namespace: str | None = None,
    *,
    labels: Strings | None = None,
    annotations: Strings | None = None,
    **body: Any,
) -> Object:
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **body}


def annotate(holder: Object, annotations: Strings) -> None:
    """Add to the annotations of an object or a pod template."""
    metadata = holder.setdefault("metadata", {})
    metadata["annotations"] = {**(metadata.get("annotations") or {}), **annotations}


def namespace(name: str, pod_security: str, labels: Strings | None = None) -> Object:
    labels = {POD_SECURITY_LABEL: pod_security, **(labels or {})}
    return new("v1", "Namespace", name, labels=labels)


def config_map(name: str, namespace: str, data: Strings) -> Object:
    return new("v1", "ConfigMap", name, namespace, data=dict(data))


def secret(
    name: str, namespace: str, data: Strings, type: str = "Opaque", labels: Strings | None = None
) -> Object:
    # Value by value, so that policies can see the keys before the values exist.
    hidden = {key: pulumi.Output.secret(value) for key, value in data.items()}
    return new("v1", "Secret", name, namespace, labels=labels, type=type, stringData=hidden)


def service_account(name: str, namespace: str, acts_as: pulumi.Input[str] | None = None) -> Object:
    account = new("v1", "ServiceAccount", name, namespace)
    if acts_as is not None:
        act_as(account, acts_as)
    return account


def act_as(account: Object, email: pulumi.Input[str]) -> None:
    """Every container of the account's pods then has that Google account's identity."""
    annotate(account, {gke.ACCOUNT_ANNOTATION: email})


def service(name: str, namespace: str, selector: Strings, ports: Mapping[str, int]) -> Object:
    listed = [{"name": key, "port": port, "targetPort": port} for key, port in ports.items()]
    spec = {"type": "ClusterIP", "selector": dict(selector), "ports": listed}
    return new("v1", "Service", name, namespace, spec=spec)


def ready_replicas(count: int) -> dict[str, str]:
    """The provider waits for a custom resource only when told how. A status leaves out a zero."""
    return {"pulumi.com/waitFor": f"jsonpath={{.status.readyReplicas}}={count}"} if count else {}
