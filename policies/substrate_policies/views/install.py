"""Which Substrate a stack installs, and its parts."""

from collections.abc import Iterator

from substrate_infra.facts import substrate as ate
from substrate_infra.releases.lines import LINES, Line
from substrate_infra.releases.substrate import line_of
from substrate_policies.model import Resource, Value
from substrate_policies.stack import Stack, once
from substrate_policies.unknowns import STACK, Unknown, apart, first
from substrate_policies.views.pods import (
    Pod,
    all_pods,
    apps,
    entry,
    has_entry,
    image_parts,
    runs_anywhere,
)
from substrate_policies.views.pools import all_pools

UPSTREAM = "substrate"
SERVING_NAMESPACES = (ate.NAMESPACE, ate.AX_NAMESPACE)
_IMAGES = {*ate.IMAGES, *(image for row in LINES for image in row.worker_images.values())}


@once
def release_images(stack: Stack) -> list[Value]:
    """The images that are Substrate's own, the control plane's before the workers'."""
    images = [each["image"] for pod in all_pods(stack) for each in pod.containers]
    images += [pool["spec.workerImage"] for pool in stack.of("WorkerPool")]
    return [image for image in images if image_parts(image.hint())[0] in _IMAGES]


def api_version(obj: Resource) -> str:
    return obj.type.split(":")[1]


@once
def line(stack: Stack) -> Line:
    def clues() -> Iterator[Line | None]:
        for image in release_images(stack):
            yield line_of(image_parts(image.text())[1])
        for pool in stack.of("WorkerPool"):
            yield from (row for row in LINES if row.crd_api_version == api_version(pool))
        for nodes in all_pools(stack):
            yield line_of(nodes.node_label(ate.VERSION_LABEL).hint())

    for row in filter(None, clues()):
        return row
    raise Unknown(STACK, "No image, WorkerPool or node label says which Substrate release this is.")


def home(app: str) -> str:
    return ate.SIGNER_NAMESPACE if app == ate.SIGNER else ate.NAMESPACE


def parts(stack: Stack, app: str) -> list[Pod]:
    """The workloads of one of Substrate's applications. Empty only if there truly are none."""
    found = apps(stack, app, home(app))
    if not found:
        stack.confirm_absence(UPSTREAM)
    return found


def needed_apps(row: Line) -> list[str]:
    always = (ate.SIGNER, ate.API, ate.CONTROLLER, ate.ATELET, ate.ROUTER, ate.EGRESS)
    return list(dict.fromkeys((*always, *(flag.deployment for flag in row.flags))))


def api_setting(stack: Stack, key: str) -> Value | None:
    """A value of the ConfigMap or the Secret that the API takes its environment from."""
    holders = (
        stack.find("Secret", ate.API_SECRET_ENV, ate.NAMESPACE),
        stack.find("ConfigMap", ate.API_ENV, ate.NAMESPACE),
    )
    holder = first(filter(None, holders), lambda each: has_entry(each, key))
    return entry(holder, key) if holder else None


def templated(stack: Stack, placeholder: str) -> list[Value]:
    """The API's settings that the line's row fills from `{placeholder}`."""
    row = line(stack)
    templates = {**row.api_env, **row.api_secret_env}
    keys = [key for key, text in templates.items() if f"{{{placeholder}}}" in text]
    return [value for key in keys if (value := api_setting(stack, key))]


def sandbox_class(pool: Resource) -> str:
    listed = pool["spec.sandboxClasses"].items()
    return (listed[0]["name"] if listed else pool["spec.sandboxClass"]).text("gvisor")


def ax_pods(stack: Stack) -> list[Pod]:
    names = (ate.AX_SERVER, ate.AX_CONTROLLER)
    return [pod for name in names for pod in apps(stack, name, ate.AX_NAMESPACE)]


def has_ax(stack: Stack) -> bool:
    namespaces = (each["metadata.name"].hint() for each in stack.of("Namespace"))
    # AX in the wrong namespace is still AX, or its rules would pass over it.
    strays = any(runs_anywhere(stack, name) for name in (ate.AX_SERVER, ate.AX_CONTROLLER))
    return ate.AX_NAMESPACE in namespaces or strays or bool(ax_pods(stack))


def platform_pods(stack: Stack) -> list[Pod]:
    """Those in the namespaces of Substrate and AX."""
    found = []
    for pod in all_pods(stack):
        with apart():
            if stack.namespace(pod.resource) in (*SERVING_NAMESPACES, ate.SIGNER_NAMESPACE):
                found.append(pod)
    return found
