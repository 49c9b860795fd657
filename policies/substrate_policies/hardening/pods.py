"""Pods, their images and their releases."""

import re
from collections.abc import Iterator

from substrate_infra.facts import gke
from substrate_infra.facts import substrate as ate
from substrate_infra.facts.kubernetes import POD_SECURITY_LABEL
from substrate_infra.releases.substrate import EGRESS_FIX, parse_version
from substrate_policies.model import Resource, Value
from substrate_policies.rules import Faults, Found, Topic, kind
from substrate_policies.stack import Stack
from substrate_policies.unknowns import Unknown, apart, both, named, some
from substrate_policies.views.install import parts, release_images
from substrate_policies.views.pods import SANDBOX_KINDS, Pod, arguments, image_parts, pods_of

topic = Topic("Pods and releases")

# By how a name ends, so that PASSWORD_FILE and --token-file, which say where one is, pass.
_CREDENTIAL = re.compile(
    r"(password|passwd|requirepass|masterauth|secret|token|[-_](pass|pwd|auth)"
    r"|(api|access|private|secret)[-_]?key)$",
    re.IGNORECASE,
)
# These end like one, and are a switch or the name of a Secret.
_LOOKALIKE = re.compile(
    r"(^|[-_])((no|disable|enable|skip|use|require)[-_][a-z]+|(pull|tls)[-_]?secret)$", re.I
)
_ADDRESS = re.compile(r"(url|uri|dsn|store|connection_string)$", re.IGNORECASE)
_EMBEDDED = re.compile(r"://[^\s:/@]{0,200}:[^\s$/@][^\s/@]{0,200}@|\bpassword=[^\s$]")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----")
_OPTION_OR_VARIABLE = re.compile(r"--.*|[A-Z][A-Z0-9_]*=")
_NOT_A_VALUE = re.compile(
    r"""["']?([$`/]|(@env|true|false|on|off|yes|no|none|enabled|disabled|0|1|)["']?;?$)""", re.I
)
_REDIS_CLIENTS = ("redis-cli", "valkey-cli")
_HOOKS = (
    "startupProbe",
    "readinessProbe",
    "livenessProbe",
    "lifecycle.postStart",
    "lifecycle.preStop",
)
_DIGEST = re.compile(r"@sha256:[0-9a-f]{64}$")
_RELEASE_TAG = re.compile(r"v?[0-9]+\.[0-9]+\.[0-9]+((a|b|rc)[0-9]+)?([-_.].*)?")
# A PostgreSQL release has two numbers, where other projects' two name a moving series.
_POSTGRES_TAG = re.compile(r"[0-9]{2}\.[0-9]+(-.*)?")


@topic.resource(
    "no-plain-credentials",
    "critical",
    pods_of,
    "Anyone who may list pods can read their variables and arguments.",
    "Put it in a Secret, and refer to it with valueFrom.secretKeyRef.",
)
def _(pod: Pod) -> Faults:
    for container in pod.containers:
        for variable in container["env"].items():
            with apart():
                name = variable["name"].text()
                if _is_credential(name, variable["value"]):
                    yield f"Its variable {name} holds a credential."
                elif _names_credential(name) and variable["valueFrom.configMapKeyRef"].known():
                    yield f"Its variable {name} takes a credential from a ConfigMap."
        hooks = (container[f"{name}.exec.command"].items() for name in _HOOKS)
        for words in (arguments(container), *hooks):
            with apart():
                if _passes_credential(words):
                    yield f"A command line of {_called(container)} holds a credential."


@topic.resource(
    "no-host-access",
    "critical",
    pods_of,
    "A pod with access to its node can read every actor there. Only atelet needs that.",
    "Remove it, or waive this for a node agent that you trust.",
)
def _(pod: Pod) -> Faults:
    faults = list(_host_access(pod))
    if faults and not both(
        lambda: pod.resource.kind in ("DaemonSet", "DaemonSetPatch"),
        lambda: pod.resource["metadata.namespace"].text() == ate.NAMESPACE,
        lambda: pod.is_app(ate.ATELET),
    ):
        yield from faults


@topic.resource(
    "ax-pod-security",
    "medium",
    kind("Namespace"),
    "AX's API has no authentication, and none of its pods needs any privilege.",
    f"Label the namespace {POD_SECURITY_LABEL}=restricted.",
)
def _(namespace: Resource) -> Faults:
    if both(
        lambda: namespace["metadata.labels"].key(POD_SECURITY_LABEL).text() != "restricted",
        lambda: namespace["metadata.name"].text() == ate.AX_NAMESPACE,
    ):
        yield "It does not enforce the restricted Pod Security level."


def _sandboxes(resource: Resource) -> Iterator[Pod]:
    if resource.kind in SANDBOX_KINDS:
        yield from pods_of(resource)


@topic.resource(
    "sandboxes-under-gvisor",
    "critical",
    _sandboxes,
    "Without a runtime class, a sandbox is an ordinary container on the node's own kernel.",
    f"Set runtimeClassName to {gke.SANDBOX_RUNTIME}.",
)
def _(pod: Pod) -> Faults:
    if pod.spec["runtimeClassName"].text() != gke.SANDBOX_RUNTIME:
        yield "It does not run under gVisor."


def _with_images(resource: Resource) -> Iterator[Resource]:
    if resource.kind == "WorkerPool" or any(pods_of(resource)):
        yield resource


@topic.resource(
    "images-pinned",
    "high",
    _with_images,
    "A tag that moves changes what runs at the next restart, with no review.",
    "Add the image's digest, or use an exact release tag such as v1.2.3.",
)
def _(resource: Resource) -> Faults:
    images = [
        (_called(container), container["image"])
        for pod in pods_of(resource)
        for container in pod.containers
        # A patch holds only the fields that it changes.
        if container["image"].given or not resource.kind.endswith("Patch")
    ]
    images += [
        (f"volume {volume['name'].hint()}", volume["image.reference"])
        for pod in pods_of(resource)
        for volume in pod.spec["volumes"].items()
        if volume["image"].given
    ]
    if resource.kind == "WorkerPool":
        images.append(("its workers", resource["spec.workerImage"]))
    for what, image in images:
        with apart():
            name, tag = image_parts(image.text())
            release = _POSTGRES_TAG if name == "postgres" else _RELEASE_TAG
            exact = release.fullmatch(tag) and "latest" not in tag
            if not exact and not _DIGEST.search(image.text()):
                yield f"The image of {what} has neither a digest nor an exact release tag."


@topic.stack(
    "no-flawed-release",
    "critical",
    f"Before {EGRESS_FIX}, the egress gateway lets an actor reach link-local and loopback "
    "addresses: the metadata server, and the gateway's own admin port.",
    f"Upgrade to {EGRESS_FIX} or later. If AX keeps you on 0.2, fence the gateway and waive this.",
)
def _(stack: Stack) -> Found:
    # The control plane is never newer than a worker, so any old image means an old gateway.
    tags = {image_parts(image.text())[1] for image in release_images(stack)}
    fixed = parse_version(EGRESS_FIX) or ()
    flawed = [tag for tag in sorted(tags) if (parse_version(tag) or fixed) < fixed]
    for tag in flawed:
        yield named("release", tag), "Its egress gateway has a known flaw."
    for pod in () if flawed else parts(stack, ate.EGRESS):
        images = (image_parts(each["image"].text()) for each in pod.containers)
        if not any(name in ate.IMAGES and parse_version(tag) for name, tag in images):
            raise Unknown(pod, "No image tag says which release it runs.")


def _called(container: Value) -> str:
    return f"container {container['name'].hint() or container.path[-1]}"


def _names_credential(name: str) -> bool:
    return bool(_CREDENTIAL.search(name) and not _LOOKALIKE.search(name))


def _is_credential(name: str, value: Value) -> bool:
    """An unknown under a credential's name is a generated password, and no less plain."""
    if _names_credential(name):
        return value.unknown or not _NOT_A_VALUE.match(value.text())
    text = value.text() if _ADDRESS.search(name) else value.hint()
    # A variable may hold a whole command line, as REDIS_ARGS does.
    return bool(_PRIVATE_KEY.search(text)) or _passes_credential([value.replaced(text)])


def _passes_credential(listed: list[Value]) -> bool:
    # Split, since a shell's whole command is one argument.
    words = [
        word
        for each in listed
        for word in ([each] if each.unknown else map(each.replaced, each.text().split()))
    ]

    def holds(at: int) -> bool:
        name, equals, value = words[at].text().partition("=")
        if _EMBEDDED.search(words[at].text()):
            return True
        if name == "-a" and any(word.hint().endswith(_REDIS_CLIENTS) for word in words[:at]):
            name = "--pass"
        if not _OPTION_OR_VARIABLE.fullmatch(name + equals) or not _names_credential(name):
            return False
        following = [each for each in words[at + 1 : at + 2] if not each.hint().startswith("-")]
        values = [words[at].replaced(value)] if equals else following
        return any(_is_credential(name, each) for each in values)

    return some(range(len(words)), holds)


def _host_access(pod: Pod) -> Faults:
    for field in ("hostNetwork", "hostPID", "hostIPC"):
        with apart():
            if pod.spec[field].flag():
                yield f"It sets {field}."
    with apart():
        if some(pod.spec["volumes"].items(), lambda volume: volume["hostPath"].known()):
            yield "It mounts a hostPath."
    for container in pod.containers:
        with apart():
            if container["securityContext.privileged"].flag():
                yield f"Its {_called(container)} is privileged."
