"""Who can reach AX, Redis and Substrate, and what actors can reach."""

from collections.abc import Iterator
from functools import partial
from ipaddress import ip_address, ip_network

from substrate_infra.facts import gke
from substrate_infra.facts import substrate as ate
from substrate_policies.model import Resource, Value
from substrate_policies.rules import Faults, Found, Topic, kind
from substrate_policies.stack import Stack
from substrate_policies.unknowns import Subject, apart, both, either, every, named, some
from substrate_policies.views import redis
from substrate_policies.views.install import SERVING_NAMESPACES, UPSTREAM, ax_pods, has_ax, line
from substrate_policies.views.pods import SANDBOX_KINDS, Pod, apps, pods_of
from substrate_policies.views.selectors import Labels, governs, labels_in, restricts, selects_all

topic = Topic("Network")
_PRIVATE_APPS = (ate.AX_SERVER, ate.AX_REDIS, ate.ROUTER, ate.API, "redis")
_ROUTES = ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute")
_POLICY = "NetworkPolicy"


@topic.resource(
    "no-exposed-service",
    "critical",
    kind("Service"),
    "AX's API has no authentication, and any client of the router reaches every actor.",
    "Make it a ClusterIP Service, and reach it by port-forward or from an admitted namespace.",
)
def _(service: Resource) -> Faults:
    def is_ours() -> bool:
        return either(
            lambda: service["metadata.namespace"].text() in SERVING_NAMESPACES,
            lambda: some(
                service["spec.selector"].entries().values(),
                lambda value: value.text() in _PRIVATE_APPS,
            ),
        )

    def is_exposed() -> bool:
        return either(
            lambda: service["spec.type"].text() in ("LoadBalancer", "NodePort"),
            service["spec.externalIPs"].known,
        )

    if both(is_exposed, is_ours):
        yield "It can be reached from outside the cluster."


@topic.resource(
    "no-ingress",
    "critical",
    kind("Ingress", *_ROUTES),
    "An Ingress or a Gateway route puts a load balancer in front of even a ClusterIP Service.",
    "Remove it. Put your own authenticating service in front, in a namespace of its own.",
)
def _(route: Resource) -> Faults:
    namespaces = [route["metadata.namespace"]]
    if route.kind in _ROUTES:
        rules = route["spec.rules"].items()
        namespaces += [ref["namespace"] for rule in rules for ref in rule["backendRefs"].items()]
    if some(namespaces, lambda each: each.text() in SERVING_NAMESPACES):
        yield "It routes outside traffic to Substrate or AX."


@topic.stack(
    "default-deny",
    "critical",
    "Until a policy selects it, a pod takes connections from every other, sandboxes included.",
    "Add a NetworkPolicy with an empty podSelector, type Ingress and no rules.",
)
def _(stack: Stack) -> Found:
    def denies(namespace: str, policy: Resource) -> bool:
        return both(
            lambda: stack.namespace(policy) == namespace,
            lambda: selects_all(policy["spec.podSelector"]),
            lambda: restricts(policy, "Ingress"),
            lambda: not policy["spec.ingress"].known(),
        )

    namespaces = {ate.NAMESPACE}
    with apart():
        namespaces |= {ate.AX_NAMESPACE} if has_ax(stack) else set()
    for server in redis.servers(stack):
        with apart():
            namespaces.add(stack.namespace(server.pod.resource))
    for namespace in sorted(namespaces):
        with apart():
            if not some(stack.of(_POLICY), partial(denies, namespace)):
                ships_its_own = namespace == ate.NAMESPACE and not line(stack).flows
                stack.confirm_absence(UPSTREAM if ships_its_own else None)
                yield named("Namespace", namespace), "It has no default-deny policy for ingress."


@topic.stack(
    "no-open-ingress",
    "critical",
    "Policies add up, so one that admits everyone undoes the default-deny.",
    "Give each ingress rule a `from` that names the namespaces or pods it is for.",
)
def _(stack: Stack) -> Found:
    for what, namespace, labels in _unauthenticated(stack):
        for policy in stack.of(_POLICY):
            with apart():
                if _opens(stack, policy, namespace, labels):
                    yield policy, f"It admits any pod to {what}."


@topic.stack(
    "egress-fenced",
    "high",
    "Actors' traffic leaves as the egress gateway's pod, so they reach whatever it can.",
    "Give the gateway an egress policy that leaves out 169.254.0.0/16 and the VPC's ranges.",
)
def _(stack: Stack) -> Found:
    gateway = named("workload", ate.NAMESPACE, ate.EGRESS)
    yield from _fence(stack, gateway, ate.NAMESPACE, _substrate_labels(stack, ate.EGRESS))


@topic.stack(
    "sandboxes-fenced",
    "high",
    "A Sandbox made without a template, or from an unmanaged one, gets no NetworkPolicy at all.",
    "Give its namespace an egress policy that leaves out 169.254.0.0/16 and the VPC's ranges.",
)
def _(stack: Stack) -> Found:
    for obj in stack.of(*SANDBOX_KINDS):
        with apart():
            if obj.kind == "Sandbox" or obj["spec.networkPolicyManagement"].text() == "Unmanaged":
                for pod in pods_of(obj):
                    yield from _fence(stack, pod, stack.namespace(obj), labels_in(pod.labels))


def _substrate_labels(stack: Stack, app: str) -> Labels:
    """Upstream's, where a plan leaves its objects out."""
    pods = apps(stack, app, ate.NAMESPACE)
    return labels_in(pods[0].labels) if pods else {"app": app}.get


def _unauthenticated(stack: Stack) -> Iterator[tuple[str, str, Labels]]:
    pods: list[Pod] = [server.pod for server in redis.servers(stack)]
    with apart():
        pods += ax_pods(stack)
    for pod in pods:
        with apart():
            yield pod.label, stack.namespace(pod.resource), labels_in(pod.labels)
    if not line(stack).authorizes_clients:
        for app in (ate.API, ate.ROUTER):
            yield app, ate.NAMESPACE, _substrate_labels(stack, app)


def _opens(stack: Stack, policy: Resource, namespace: str, labels: Labels) -> bool:
    def is_anyone(peer: Value) -> bool:
        if peer["ipBlock"].known():
            return peer["ipBlock.cidr"].text().endswith("/0")
        # A selector that only excludes some pods still admits every sandbox.
        return peer["namespaceSelector"].known() is not None and every(
            (peer["namespaceSelector"], peer["podSelector"]), _only_excludes
        )

    def is_open(rule: Value) -> bool:
        return not rule["from"].given or some(rule["from"].items(), is_anyone)

    return both(
        lambda: governs(stack, policy, namespace, labels, "Ingress"),
        lambda: some(policy["spec.ingress"].items(), is_open),
    )


def _only_excludes(selector: Value) -> bool:
    return not selector["matchLabels"].known() and every(
        selector["matchExpressions"].items(),
        lambda each: each["operator"].text() in ("NotIn", "DoesNotExist"),
    )


def _fence(stack: Stack, subject: Subject, namespace: str, labels: Labels) -> Found:
    def fences(policy: Resource) -> bool:
        return governs(stack, policy, namespace, labels, "Egress")

    if not some(stack.of(_POLICY), fences):
        stack.confirm_absence()
        yield subject, "No policy limits its egress."
    for policy in stack.of(_POLICY):
        with apart():
            if fences(policy) and some(policy["spec.egress"].items(), _reaches_metadata):
                yield policy, "It lets untrusted code reach the metadata server."


def _reaches_metadata(rule: Value) -> bool:
    def holds(cidr: Value) -> bool:
        try:
            return ip_address(gke.METADATA_SERVER) in ip_network(cidr.text(), strict=False)
        except ValueError:
            return False

    def admits(peer: Value) -> bool:
        return holds(peer["ipBlock.cidr"]) and not some(peer["ipBlock.except"].items(), holds)

    def is_http(port: Value) -> bool:
        # Its DNS port hands out no credential.
        low = port["port"].number(0)
        high = port["endPort"].number(low)
        covered = not port["port"].given or any(low <= each <= high for each in (80, 8080))
        return covered and port["protocol"].text("TCP") == "TCP"

    return both(
        lambda: not rule["to"].given or some(rule["to"].items(), admits),
        lambda: not rule["ports"].given or some(rule["ports"].items(), is_http),
    )
