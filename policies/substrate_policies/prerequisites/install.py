"""What upstream's installer puts in the cluster."""

from functools import partial

from substrate_infra.facts import substrate as ate
from substrate_infra.facts.kubernetes import POD_SECURITY_LABEL
from substrate_infra.releases.substrate import line_of
from substrate_policies.model import Resource, Value
from substrate_policies.rules import Found, Topic
from substrate_policies.stack import Stack
from substrate_policies.unknowns import apart, both, named, some
from substrate_policies.views import install, placement
from substrate_policies.views.install import UPSTREAM, line, needed_apps, parts
from substrate_policies.views.pods import (
    Pod,
    flag_value,
    has_entry,
    image_parts,
    key_references,
    references,
)
from substrate_policies.views.pools import Pool, all_pools
from substrate_policies.views.selectors import has_service

topic = Topic("The install")
_CRDS = ("workerpools.ate.dev", "sandboxconfigs.ate.dev", "csidriverconfigs.ate.dev")
# The signer makes a pod's certificate out to these names, and upstream's clients dial them.
_SERVICES = {ate.API: "api", ate.IDP: "idp", ate.ROUTER: ate.ROUTER, ate.EGRESS: ate.EGRESS}
_ROLES = ("coordinator", ate.CONTROLLER, "atelet-endpointslices", "atenet-router-endpointslices")


@topic.stack(
    "substrate-one-line",
    "critical",
    "The 0.2 and 1.x lines differ in their APIs, so parts of one do not work with the other.",
    "Take every image, object and node label from one release line.",
)
def _(stack: Stack) -> Found:
    row = line(stack)
    versions = [(each.owner, image_parts(each.text())[1]) for each in install.release_images(stack)]
    for subject, version in versions:
        if line_of(version) not in (None, row):
            yield subject, f"It runs {version} in an install of Substrate {row.name}."
    for obj in stack.of("WorkerPool", "SandboxConfig"):
        if install.api_version(obj) != row.crd_api_version:
            yield obj, f"Substrate {row.name} serves this kind as {row.crd_api_version}."
    for pool in all_pools(stack):
        with apart():
            if line_of(version := pool.node_label(ate.VERSION_LABEL).text()) not in (None, row):
                yield pool, f"It is labelled {version} in an install of Substrate {row.name}."


@topic.stack(
    "substrate-namespaces",
    "critical",
    "The namespaces' names are fixed, and atelet and the workers need host access in theirs.",
    "Declare the namespace, with no Pod Security level other than privileged.",
)
def _(stack: Stack) -> Found:
    privileged = {ate.NAMESPACE}
    for workers in stack.of("WorkerPool"):
        with apart():
            privileged.add(stack.namespace(workers))
    for name in sorted({*privileged, ate.SIGNER_NAMESPACE}):
        with apart():
            if (namespace := stack.find("Namespace", name)) is None:
                if name != "default":
                    yield named("Namespace", name), "It is missing."
            elif name in privileged:
                level = namespace["metadata.labels"].key(POD_SECURITY_LABEL).text("privileged")
                if level != "privileged":
                    yield namespace, "Its Pod Security level refuses Substrate's pods."


@topic.stack(
    "substrate-keys",
    "critical",
    "Upstream's manifests hold no keys, and no pod starts without its certificate authority.",
    "Create the Secret in the format of upstream's installer.",
)
def _(stack: Stack) -> Found:
    wanted = {(ate.NAMESPACE, ate.JWT_POOL): "pool", (ate.NAMESPACE, ate.ACTOR_CA_CERTS): "ca.crt"}
    with apart():
        wanted |= {(pool.namespace, pool.name): "pool" for pool in line(stack).ca_pools}
    for (namespace, name), key in wanted.items():
        yield from _holder(stack, "Secret", namespace, name, [key])


@topic.stack(
    "substrate-settings",
    "critical",
    "Upstream's manifests hold no settings, and the API exits without them.",
    "Create it with the keys that upstream's installer writes.",
)
def _(stack: Stack) -> Found:
    maps = {ate.API_ENV: [], ate.API_AUTHENTICATION: ["authentication.yaml"]}
    yield from _holder(stack, "Secret", ate.NAMESPACE, ate.API_SECRET_ENV, [])
    with apart():
        row = line(stack)
        maps |= {name: list(data) for name, data in row.config_maps.items()}
        for kind, name, keys in (
            ("ConfigMap", ate.API_ENV, row.api_env),
            ("Secret", ate.API_SECRET_ENV, row.api_secret_env),
        ):
            if holder := stack.find(kind, name, ate.NAMESPACE):
                for key in keys:
                    with apart():
                        if install.api_setting(stack, key) is None:
                            yield holder, f"It has no {key}."
    for name, needed in maps.items():
        yield from _holder(stack, "ConfigMap", ate.NAMESPACE, name, needed)


@topic.stack(
    "substrate-components",
    "critical",
    "Substrate needs each of its CRDs and workloads, with the Services and roles that they use.",
    "Apply all of the release's manifests.",
)
def _(stack: Stack) -> Found:
    for name in _CRDS:
        with apart():
            if not stack.find("CustomResourceDefinition", name, upstream=UPSTREAM):
                yield named("CustomResourceDefinition", name), "It is missing."
    yield from _role_faults(stack)
    for app in needed_apps(line(stack)):
        with apart():
            if not (pods := parts(stack, app)):
                yield named("workload", install.home(app), app), "It is missing."
            for pod in pods:
                yield from _component(stack, app, pod)


@topic.stack(
    "substrate-flags",
    "critical",
    "Upstream's installer adds flags to its manifests, and the processes do not work without them.",
    "Add the flag to the container's args.",
)
def _(stack: Stack) -> Found:
    # The egress gateway's flags are for the credential provider, which is optional.
    for flag in (each for each in line(stack).flags if each.deployment != ate.EGRESS):
        name = flag.text.partition("=")[0]
        with apart():
            for pod in parts(stack, flag.deployment):
                if not some(pod.containers, partial(flag_value, flag=name)):
                    yield pod, f"It has no {name}."


@topic.stack(
    "pods-can-start",
    "critical",
    "A pod of Substrate or AX waits for ever on a missing account, Secret, ConfigMap or node.",
    "Declare what is missing, or correct the pod's reference to it.",
)
def _(stack: Stack) -> Found:
    for pod in install.platform_pods(stack):
        for kind, name in references(pod):
            with apart():
                namespace = stack.namespace(pod.resource)
                if stack.made_from(name, kind, namespace):
                    continue
                if not stack.find(kind, name.text(), namespace, UPSTREAM):
                    yield pod, f"It needs the {kind} {name.text()}, which is missing."
        yield from _missing_keys(stack, pod)
        with apart():
            yield from _priority_faults(stack, pod)
        with apart():
            place = placement.of_pod(pod.spec)
            if not some(place.candidates(stack), partial(_has_room, place)):
                placement.confirm_no_other_pools(stack, pod.resource)
                yield pod, "Its node selector and tolerations fit no pool that has nodes."
    stack.confirm_absence(UPSTREAM)


def _missing_keys(stack: Stack, pod: Pod) -> Found:
    for kind, ref in key_references(pod):
        with apart():
            holder = stack.follow(ref["name"], kind, stack.namespace(pod.resource))
            key = ref["key"].text()
            # A typed Secret hides its keys once it holds a generated value, as most do.
            fields = [holder[name] for name in ("data", "stringData")] if holder else []
            if fields and not any(each.unknown or key in each.entries() for each in fields):
                yield pod, f"It needs the key {key}, which its {kind} lacks."


def _priority_faults(stack: Stack, pod: Pod) -> Found:
    def admits(quota: Resource) -> bool:
        scopes = quota["spec.scopeSelector.matchExpressions"].items()
        classes = [value for scope in scopes for value in scope["values"].items()]
        return both(
            lambda: stack.namespace(quota) == stack.namespace(pod.resource),
            lambda: some(classes, lambda each: each.text() == name.text()),
        )

    name = pod.spec["priorityClassName"]
    if name.hint().startswith("system-"):
        if not some(stack.of("ResourceQuota"), admits):
            stack.confirm_absence(UPSTREAM)
            yield pod, f"GKE admits a {name.text()} pod only under a ResourceQuota for that class."
    elif name.given and not stack.follow(name, "PriorityClass.scheduling.k8s.io"):
        stack.confirm_absence(UPSTREAM)
        yield pod, f"It needs the PriorityClass {name.text()}, which is missing."


def _has_room(place: placement.Placement, pool: Pool) -> bool:
    return both(lambda: place.allows(pool), lambda: pool.can_have_nodes)


def _holder(stack: Stack, kind: str, namespace: str, name: str, keys: list[str]) -> Found:
    with apart():
        if (holder := stack.find(kind, name, namespace)) is None:
            yield named(kind, namespace, name), "It is missing."
        else:
            yield from ((holder, f"It has no {key}.") for key in keys if not has_entry(holder, key))


def _component(stack: Stack, app: str, pod: Pod) -> Found:
    with apart():
        if pod.resource["spec.replicas"].number(1) < 1:
            yield pod, "It has no replicas."
    with apart():
        if app in _SERVICES and not has_service(stack, pod, _SERVICES[app]):
            yield pod, f"No Service named {_SERVICES[app]} selects it."
    with apart():
        needs_role = app in (ate.SIGNER, ate.API, ate.CONTROLLER, ate.ATELET)
        if needs_role and not some(stack.of("ClusterRoleBinding"), partial(_empowers, stack, pod)):
            stack.confirm_absence()
            yield pod, "Its account is bound to no ClusterRole of this stack."


def _role_faults(stack: Stack) -> Found:
    """A program may grant the same through a ClusterRole, so only half of a pair is a fault."""

    def is_ours(obj: Resource, name: Value) -> bool:
        return name.hint() in _ROLES and stack.namespace(obj) in (
            ate.NAMESPACE,
            ate.SIGNER_NAMESPACE,
        )

    def role_of(binding: Resource) -> Resource | None:
        return stack.follow(binding["roleRef.name"], "Role", stack.namespace(binding))

    def binds(role: Resource, binding: Resource) -> bool:
        return role_of(binding) is role

    bindings = [each for each in stack.of("RoleBinding") if each["roleRef.kind"].hint() == "Role"]
    for binding in bindings:
        with apart():
            if is_ours(binding, binding["roleRef.name"]) and not role_of(binding):
                yield binding, "Its Role is missing."
    for role in stack.of("Role"):
        with apart():
            if is_ours(role, role["metadata.name"]) and not some(bindings, partial(binds, role)):
                stack.confirm_absence()
                yield role, "No RoleBinding gives it to Substrate's account."


def _empowers(stack: Stack, pod: Pod, binding: Resource) -> bool:
    def is_account(subject: Value) -> bool:
        account = (pod.account, stack.namespace(pod.resource))
        return (subject["name"].text(), subject["namespace"].text()) == account

    return both(
        lambda: some(binding["subjects"].items(), is_account),
        lambda: stack.follow(binding["roleRef.name"], "ClusterRole"),
    )
