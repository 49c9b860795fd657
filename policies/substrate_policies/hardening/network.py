"""Who can reach AX, Redis and Substrate, and what actors can reach."""

from collections.abc import Iterator
from functools import partial
from ipaddress import IPv4Address, IPv4Network

from substrate_infra.facts import gke
from substrate_infra.facts import substrate as ate
from substrate_infra.facts.kubernetes import NAMESPACE_LABEL
from substrate_policies.model import Resource, Value
from substrate_policies.rules import Faults, Found, Topic, kind
from substrate_policies.stack import Stack
from substrate_policies.unknowns import Subject, apart, both, either, every, first, named, some
from substrate_policies.views import redis
from substrate_policies.views.install import SERVING_NAMESPACES, UPSTREAM, ax_pods, has_ax, line
from substrate_policies.views.pods import SANDBOX_KINDS, Pod, apps, pods_of
from substrate_policies.views.selectors import (
    Labels,
    governs,
    labels_in,
    restricts,
    selects,
    selects_all,
)

topic = Topic("Network")
_PRIVATE_APPS = (ate.AX_SERVER, ate.AX_REDIS, ate.ROUTER, ate.API, "redis")
_ROUTES = ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute")
_POLICY = "NetworkPolicy"


@topic.resource(
    "no-exposed-service",
    "critical",
    kind("Service", "ServicePatch"),
    "AX's API has no authentication, and any client of the router reaches every actor.",
    "Make it a ClusterIP Service, and reach it by port-forward or from an admitted namespace.",
)
def _(service: Resource) -> Faults:
    def is_ours() -> bool:
        return either(
            lambda: service["metadata.namespace"].text() in SERVING_NAMESPACES,
            lambda: service["metadata.name"].hint() in _PRIVATE_APPS,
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
    kind("Ingress", "IngressPatch", *_ROUTES),
    "An Ingress or a Gateway route puts a load balancer in front of even a ClusterIP Service.",
    "Remove it. Put your own authenticating service in front, in a namespace of its own.",
)
def _(route: Resource) -> Faults:
    namespaces, rules = [route["metadata.namespace"]], route["spec.rules"].items()
    if route.kind in _ROUTES:
        backends = [ref for rule in rules for ref in rule["backendRefs"].items()]
        namespaces += [ref["namespace"] for ref in backends]
    else:
        backends = [
            path["backend.service"] for rule in rules for path in rule["http.paths"].items()
        ]
        backends.append(route["spec.defaultBackend.service"])
    # The Service's name tells even while the namespace is unknown.
    by_name = any(each["name"].hint() in _PRIVATE_APPS for each in backends)
    if by_name or some(namespaces, lambda each: each.text() in SERVING_NAMESPACES):
        yield "It routes outside traffic to Substrate or AX."


@topic.stack(
    "default-deny",
    "critical",
    "Until a policy selects it, a pod takes connections from every other, sandboxes included.",
    "Add a NetworkPolicy with an empty podSelector, type Ingress and no rules.",
)
def _(stack: Stack) -> Found:
    # Such a policy denies all that it does not admit, and `no-open-ingress` judges what it admits.
    def denies(namespace: str, policy: Resource) -> bool:
        return both(
            lambda: stack.namespace(policy) == namespace,
            lambda: selects_all(policy["spec.podSelector"]),
            lambda: restricts(policy, "Ingress"),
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
    "Give each ingress rule a `from` that names the trusted namespaces or pods it is for.",
)
def _(stack: Stack) -> Found:
    untrusted = _untrusted_namespaces(stack)
    for what, namespace, labels in _unauthenticated(stack):
        for policy in stack.of(_POLICY):
            with apart():
                if governs(stack, policy, namespace, labels, "Ingress") and (
                    whom := _admitted(stack, policy, policy["spec.ingress"].items(), untrusted)
                ):
                    yield policy, f"It admits {whom} to {what}."
    # Substrate 1.x opens its router and its metrics ports on purpose, but no more than that.
    for policy in stack.of(_POLICY) if line(stack).authorizes_clients else ():
        with apart():
            if not governs(stack, policy, ate.NAMESPACE, lambda _: None, "Ingress"):
                continue
            rules = [each for each in policy["spec.ingress"].items() if not each["ports"].known()]
            if whom := _admitted(stack, policy, rules, untrusted):
                yield policy, f"It admits {whom} to every port in {ate.NAMESPACE}."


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


def _untrusted_namespaces(stack: Stack) -> list[str]:
    names = set()
    for obj in stack.of("WorkerPool", *SANDBOX_KINDS):
        with apart():
            names.add(stack.namespace(obj))
    if any(each["metadata.name"].hint() == ate.SANDBOX_NAMESPACE for each in stack.of("Namespace")):
        names.add(ate.SANDBOX_NAMESPACE)
    return sorted(names)


def _admitted(
    stack: Stack, policy: Resource, rules: list[Value], untrusted: list[str]
) -> str | None:
    """Whom those rules of the policy let in that they should not."""
    peers = [peer for rule in rules for peer in rule["from"].items()]
    if not all(rule["from"].given for rule in rules) or some(peers, _is_anyone):
        return "any pod"
    name = first(untrusted, lambda each: some(peers, partial(_is_all_of, stack, policy, each)))
    return name and f"the untrusted code in {name}"


def _is_anyone(peer: Value) -> bool:
    if peer["ipBlock"].known():
        return peer["ipBlock.cidr"].text().endswith("/0")
    return _spans_namespaces(peer) and _only_excludes(peer["namespaceSelector"])


def _is_all_of(stack: Stack, policy: Resource, name: str, peer: Value) -> bool:
    def labels(key: str) -> str | None:
        if key == NAMESPACE_LABEL:
            return name
        namespace = stack.find("Namespace", name)
        return labels_in(namespace["metadata.labels"])(key) if namespace else None

    if peer["namespaceSelector"].known() is None and peer["podSelector"].known() is not None:
        return stack.namespace(policy) == name and selects_all(peer["podSelector"])
    return _spans_namespaces(peer) and selects(peer["namespaceSelector"], labels)


def _spans_namespaces(peer: Value) -> bool:
    # A selector that only excludes some pods still admits every sandbox.
    return peer["namespaceSelector"].known() is not None and _only_excludes(peer["podSelector"])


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
            rules = policy["spec.egress"].items() if fences(policy) else []
            if some(rules, _reaches_metadata):
                yield policy, "It lets untrusted code reach the metadata server."
            elif some(rules, _reaches_private):
                yield policy, "It opens the internet, and leaves out no private range."


def _range(cidr: Value) -> IPv4Network | None:
    try:
        return IPv4Network(cidr.text(), strict=False)
    except ValueError:
        return None


def _reaches_private(rule: Value) -> bool:
    """A private range that is listed by itself is a choice. One that comes with /0 is a slip."""

    def is_private(cidr: Value) -> bool:
        found = _range(cidr)
        return found is not None and not found.is_link_local and not found.is_global

    def admits(peer: Value) -> bool:
        everywhere = _range(peer["ipBlock.cidr"]) == IPv4Network("0.0.0.0/0")
        return everywhere and not some(peer["ipBlock.except"].items(), is_private)

    return both(
        lambda: some(rule["to"].items(), admits),
        lambda: (
            not rule["ports"].given
            or some(rule["ports"].items(), lambda port: port["port"].text() != "53")
        ),
    )


def _reaches_metadata(rule: Value) -> bool:
    def holds(cidr: Value) -> bool:
        return IPv4Address(gke.METADATA_SERVER) in (_range(cidr) or ())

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
