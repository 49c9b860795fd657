"""Evaluating NetworkPolicies as Dataplane V2 does."""

from ipaddress import ip_address, ip_network
from typing import NamedTuple


class Pod(NamedTuple):
    namespace: str
    labels: dict
    ports: dict | None = None


class Network:
    """An end of a flow is a `Pod`, or an address outside the cluster."""

    def __init__(self, graph):
        self.policies = [each.inputs for each in graph.all("NetworkPolicy")]
        self.namespaces = {
            each.inputs["metadata"]["name"]: each.inputs["metadata"].get("labels", {})
            for each in graph.all("Namespace")
        }
        self.pods = {}
        for kind in ("Deployment", "DaemonSet", "StatefulSet", "Job"):
            for each in graph.all(kind):
                template, namespace = (
                    each.inputs["spec"]["template"],
                    each.inputs["metadata"]["namespace"],
                )
                labels, pod = template["metadata"]["labels"], template["spec"]
                ports = {
                    port.get("name"): port["containerPort"]
                    for container in pod["containers"] + pod.get("initContainers", [])
                    for port in container.get("ports", ())
                }
                name = labels.get("app") or labels["app.kubernetes.io/name"]
                self.pods[name] = Pod(namespace, labels, ports)

    def allows(self, source, target, port, protocol="TCP"):
        flow = target, port, protocol
        return self._passes("egress", source, target, *flow) and self._passes(
            "ingress", target, source, *flow
        )

    def _passes(self, direction, pod, other, target, port, protocol):
        if not isinstance(pod, Pod):
            return True
        policies = [
            policy["spec"]
            for policy in self.policies
            if policy["metadata"]["namespace"] == pod.namespace
            and direction.title() in policy["spec"]["policyTypes"]
            and selects(policy["spec"]["podSelector"], pod.labels)
        ]
        named = (target.ports or {}) if isinstance(target, Pod) else {}
        for rule in (rule for spec in policies for rule in spec.get(direction, ())):
            peers = rule.get("to" if direction == "egress" else "from")
            ports = [
                (named.get(each["port"], each["port"]), each.get("protocol", "TCP"))
                for each in rule.get("ports", ())
            ]
            to_peer = not peers or any(self._is(peer, other, pod.namespace) for peer in peers)
            if to_peer and (not ports or (port, protocol) in ports):
                return True
        return not policies

    def _is(self, peer, other, home):
        # An address block never matches a pod, and a selector matches nothing else.
        if isinstance(other, Pod) == ("ipBlock" in peer):
            return False
        if block := peer.get("ipBlock"):
            inside = [ip_address(other) in ip_network(each) for each in block.get("except", ())]
            return ip_address(other) in ip_network(block["cidr"]) and not any(inside)
        labels = self.namespaces.get(other.namespace, {})
        labels = labels | {"kubernetes.io/metadata.name": other.namespace}
        wanted = peer.get("namespaceSelector")
        in_namespace = other.namespace == home if wanted is None else selects(wanted, labels)
        return in_namespace and selects(peer.get("podSelector", {}), other.labels)


def selects(selector, labels):
    for expression in selector.get("matchExpressions", ()):
        present = expression["key"] in labels
        listed = labels.get(expression["key"]) in expression.get("values", ())
        holds = {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}
        if not holds[expression["operator"]]:
            return False
    return selector.get("matchLabels", {}).items() <= labels.items()
