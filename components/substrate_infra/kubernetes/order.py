"""Which objects must exist before another, read from the objects themselves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from substrate_infra.facts.kubernetes import WORKLOAD_KINDS, Object, containers, pod_spec
from substrate_infra.kubernetes.objects import Key


class Order:
    def __init__(self, objects: Mapping[Key, Object]) -> None:
        self._objects = objects
        self._by_kind: dict[str, dict[Key, Object]] = defaultdict(dict)
        for key, obj in objects.items():
            self._by_kind[key.kind][key] = obj

    def needs(self, key: Key) -> list[Key]:
        """Those of the objects that have to come before this one."""
        wanted = dict.fromkeys(self._wants(key, self._objects[key]))
        return [each for each in wanted if each in self._objects]

    def _wants(self, key: Key, obj: Object) -> Iterator[Key]:
        if key.namespace:
            yield Key("Namespace", key.namespace)
        if key.kind in ("RoleBinding", "ClusterRoleBinding"):
            kind = obj["roleRef"]["kind"]
            yield Key(kind, obj["roleRef"]["name"], key.namespace if kind == "Role" else None)
        elif key.kind == "ValidatingAdmissionPolicyBinding":
            yield Key("ValidatingAdmissionPolicy", obj["spec"]["policyName"])
        elif key.kind in WORKLOAD_KINDS:
            yield from self._of_pods(key, obj)
        for crd_key, crd in self._by_kind["CustomResourceDefinition"].items():
            if crd["spec"]["names"]["kind"] == key.kind:
                yield crd_key

    def _of_pods(self, key: Key, workload: Object) -> Iterator[Key]:
        pod = pod_spec(workload)
        labels = workload["spec"]["template"]["metadata"].get("labels", {})
        account = pod.get("serviceAccountName", "default")
        yield from mounted(workload)
        yield Key("ServiceAccount", account, key.namespace)
        yield Key("PriorityClass", pod.get("priorityClassName", ""))

        bindings = self._by_kind["RoleBinding"] | self._by_kind["ClusterRoleBinding"]
        for binding_key, binding in bindings.items():
            subjects = [
                (each["name"], each.get("namespace")) for each in binding.get("subjects", ())
            ]
            if (account, key.namespace) in subjects:
                yield binding_key
        # The certificate signer refuses a pod that no Service selects.
        for service_key, service in self._by_kind["Service"].items():
            selector = service["spec"].get("selector")
            if (
                service_key.namespace == key.namespace
                and selector
                and selector.items() <= labels.items()
            ):
                yield service_key
        # No pod runs unfenced even for a moment, and GKE admits critical pods only under a quota.
        for kind in ("NetworkPolicy", "ResourceQuota"):
            yield from (each for each in self._by_kind[kind] if each.namespace == key.namespace)


def mounted(workload: Object) -> list[Key]:
    """The ConfigMaps, Secrets and claims that a workload's pods read."""
    pod, found = pod_spec(workload), []
    for volume in pod.get("volumes") or ():
        for source in (volume, *volume.get("projected", {}).get("sources", ())):
            secret = source.get("secret", {})
            found += [
                ("ConfigMap", source.get("configMap", {}).get("name")),
                ("Secret", secret.get("secretName") or secret.get("name")),
                ("PersistentVolumeClaim", source.get("persistentVolumeClaim", {}).get("claimName")),
            ]
    for container in containers(pod):
        variables = [entry.get("valueFrom", {}) for entry in container.get("env") or ()]
        for source in (*variables, *(container.get("envFrom") or ())):
            for kind, prefix in (("ConfigMap", "configMap"), ("Secret", "secret")):
                reference = source.get(f"{prefix}Ref") or source.get(f"{prefix}KeyRef") or {}
                found.append((kind, reference.get("name")))
    namespace = workload["metadata"]["namespace"]
    return [
        Key(kind, name, namespace) for kind, name in sorted({each for each in found if each[1]})
    ]
