"""Building blocks of NetworkPolicies, and the fence around untrusted code."""

from collections.abc import Iterable, Mapping, Sequence
from ipaddress import IPv4Network, collapse_addresses

from substrate_infra.config.settings import Settings
from substrate_infra.facts import gke
from substrate_infra.facts.kubernetes import NAMESPACE_LABEL, Object
from substrate_infra.kubernetes.objects import new

# All that is not the internet: the ranges that a VPC may use, and the metadata server's.
_NOT_PUBLIC = (
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
)
_NODE_LOCAL_DNS = "169.254.20.10"


def labelled(labels: Mapping[str, str]) -> Object:
    return {"matchLabels": dict(labels)}


def any_of(key: str, values: Iterable[str]) -> Object:
    return {"matchExpressions": [{"key": key, "operator": "In", "values": sorted(set(values))}]}


def pods_in(namespaces: Iterable[str], selector: Object | None = None) -> Object:
    peer = {"namespaceSelector": any_of(NAMESPACE_LABEL, namespaces)}
    return peer | ({"podSelector": selector} if selector else {})


def tcp(*ports: int) -> list[Object]:
    return [{"protocol": "TCP", "port": port} for port in ports]


def policy(name: str, namespace: str, pods: Object, **rules: Sequence[Object]) -> Object:
    """Give `ingress`, `egress` or both. An empty list shuts that direction."""
    spec: Object = {"podSelector": pods, "policyTypes": [direction.title() for direction in rules]}
    spec |= {direction: list(listed) for direction, listed in rules.items() if listed}
    return new("networking.k8s.io/v1", "NetworkPolicy", name, namespace, spec=spec)


def admit(name: str, namespace: str, pods: Object, peer: Object, *ports: int) -> Object:
    return policy(name, namespace, pods, ingress=[{"from": [peer], "ports": tcp(*ports)}])


def deny_ingress(namespace: str) -> Object:
    return policy("default-deny-ingress", namespace, {}, ingress=[])


def to_collector() -> Object:
    return {"to": [pods_in([gke.OTEL_NAMESPACE])], "ports": tcp(4317, 4318)}


def to_internet(settings: Settings) -> list[Object]:
    """Egress rules for DNS, public addresses and the allowlist."""
    egress = settings.substrate.egress
    shut = [*map(IPv4Network, _NOT_PUBLIC), *settings.network.ranges.values(), *egress.deny]
    excepted = list(collapse_addresses(shut))
    blocks: list[Object] = [{"cidr": str(network)} for network in egress.allow]
    # An exception has to be smaller than its block, so denying everything drops the block.
    if excepted[0].prefixlen:
        blocks.insert(0, {"cidr": "0.0.0.0/0", "except": [str(each) for each in excepted]})
    dns = {
        "to": [
            # On Dataplane V2 an address block never matches a pod, so these need a selector.
            pods_in(["kube-system"], any_of("k8s-app", ["kube-dns", "node-local-dns"])),
            # Where pods resolve under Cloud DNS. Port 53 there hands out no credential.
            *({"ipBlock": {"cidr": f"{ip}/32"}} for ip in (gke.METADATA_SERVER, _NODE_LOCAL_DNS)),
        ],
        "ports": [{"protocol": "UDP", "port": 53}, *tcp(53)],
    }
    # A rule with no peers would open everything.
    return [dns, {"to": [{"ipBlock": block} for block in blocks]}] if blocks else [dns]
