"""WorkerPools."""

from functools import partial

from substrate_infra.facts import substrate as ate
from substrate_infra.facts.kubernetes import GIB, quantity
from substrate_policies.model import Resource
from substrate_policies.rules import Found, Topic
from substrate_policies.stack import Stack
from substrate_policies.unknowns import apart, both, named, some
from substrate_policies.views import placement
from substrate_policies.views.install import UPSTREAM, line, parts, sandbox_class
from substrate_policies.views.pods import image_parts
from substrate_policies.views.pools import Pool

topic = Topic("Workers")


@topic.stack(
    "workers-declared",
    "high",
    "Actors run only on the workers of a WorkerPool, and nothing makes one by itself.",
    "Add a WorkerPool.",
)
def _(stack: Stack) -> Found:
    if not stack.of("WorkerPool"):
        stack.confirm_absence()
        yield named("WorkerPool"), "The stack has none."


@topic.stack(
    "workers-schedulable",
    "critical",
    "A worker that fits no node stays Pending, and one on the wrong kind of node runs no actor.",
    "Point template.nodeSelector at a worker pool that has nodes, tolerate its taints, "
    "and fit its machines.",
)
def _(stack: Stack) -> Found:
    for workers in stack.of("WorkerPool"):
        with apart():
            place = placement.of_workers(workers)
            if not some(place.candidates(stack), partial(_hosts, workers, place)):
                placement.confirm_no_other_pools(stack, workers)
                yield workers, f"No node pool can take its {sandbox_class(workers)} workers."
    for workers, pool in placement.landings(stack):
        with apart():
            # On any other pool, the pool's own rule reports the machine.
            if not pool.for_workers and (pool.sandboxed or not pool.machine.runs_workers):
                yield workers, f"It can land on {pool.label}, which cannot run workers."


@topic.stack(
    "workers-reach-atelet",
    "critical",
    "A worker starts and suspends actors through the atelet on its own node.",
    "Give atelet a toleration for each taint of that pool, and a node selector that matches it.",
)
def _(stack: Stack) -> Found:
    atelets = [placement.of_pod(pod.spec) for pod in parts(stack, ate.ATELET)]
    for pool in dict.fromkeys(pool for _, pool in placement.landings(stack)):
        with apart():
            if not some(atelets, partial(placement.Placement.allows, pool=pool)):
                yield pool, "Workers can land on it, and atelet cannot."


@topic.stack(
    "workers-runtime",
    "critical",
    "A worker needs the image of its sandbox class, and a SandboxConfig for that class.",
    "Use the release's field and worker image for the class, and install its SandboxConfig.",
)
def _(stack: Stack) -> Found:
    classes = set()
    for workers in stack.of("WorkerPool"):
        with apart():
            row, name = line(stack), sandbox_class(workers)
            image = image_parts(workers["spec.workerImage"].text())[0]
            if name not in row.worker_images:
                yield workers, f"Its sandbox class is not one that Substrate {row.name} runs here."
                continue
            classes.add(name)
            if workers["spec.sandboxClasses"].given != row.lists_sandbox_classes:
                field = "sandboxClasses" if row.lists_sandbox_classes else "sandboxClass"
                yield workers, f"Substrate {row.name} takes its class from spec.{field}."
            # Any name may be someone's own build, but not that of another class's image.
            others = {*row.worker_images.values()} - {row.worker_images[name]}
            if not image or image in others:
                yield workers, f"Its workerImage is not {row.worker_images[name]}."
    for name in sorted(classes):
        with apart():
            if not some(stack.of("SandboxConfig"), partial(_configures, name)):
                stack.confirm_absence(UPSTREAM)
                yield named("SandboxConfig", name), f"No SandboxConfig is for class {name}."


def _configures(name: str, config: Resource) -> bool:
    return config["spec.sandboxClass"].text("gvisor") == name


def _hosts(workers: Resource, place: placement.Placement, pool: Pool) -> bool:
    return both(
        lambda: place.allows(pool),
        lambda: sandbox_class(workers) != "microvm" or pool.has_kvm,
        lambda: _fits(workers, pool),
        lambda: workers["spec.replicas"].hint() == "0" or pool.can_have_nodes,
    )


def _fits(workers: Resource, pool: Pool) -> bool:
    """Against the whole machine, so that only what is certain not to fit is refused."""
    resources = workers["spec.template.resources"]
    cpus, memory = (
        quantity(resources["requests"][name].text() or resources["limits"][name].text()) or 0
        for name in ("cpu", "memory")
    )
    if not cpus and not memory:
        return True
    return cpus < pool.machine.cpus and memory < pool.machine.memory_gib * GIB
