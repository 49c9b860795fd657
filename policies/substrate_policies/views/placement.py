"""Which node pools a pod can be scheduled on."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from substrate_infra.facts import gke
from substrate_infra.facts import substrate as ate
from substrate_policies.model import Resource, Value
from substrate_policies.stack import Stack, once
from substrate_policies.unknowns import Unknown, apart, both, every, some
from substrate_policies.views.install import sandbox_class
from substrate_policies.views.pools import CLUSTER, Pool, all_pools
from substrate_policies.views.selectors import has_labels, labels_in, meets

_POOL_NAME_LABEL = "cloud.google.com/gke-nodepool"
_GKE_DOMAINS = ("kubernetes.io", "k8s.io", "cloud.google.com", "gke.io")
_EFFECTS = {theirs: ours for ours, theirs in gke.TAINT_EFFECTS.items()}


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Placement(NamedTuple):
    spec: Value
    """A pod's spec or a WorkerPool's template: whatever holds `nodeSelector` and `tolerations`."""
    affinity: Value
    also_tolerates: Taint | None = None

    def allows(self, pool: Pool) -> bool:
        labels = partial(_node_label, pool)
        terms = self.affinity["requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"]
        return both(
            lambda: has_labels(self.spec["nodeSelector"], labels),
            lambda: (
                not terms.given
                or some(terms.items(), lambda term: meets(term["matchExpressions"], labels))
            ),
            lambda: every(pool.config["taints"].items(), lambda each: self._bears(_taint(each))),
            lambda: (
                not pool.sandboxed
                or self._bears(Taint(gke.SANDBOX_LABEL, gke.SANDBOX_RUNTIME, "NoSchedule"))
            ),
        )

    def candidates(self, stack: Stack) -> Sequence[Pool]:
        """The pools worth asking `allows` about: those with the selector's rarest label."""
        index, selector = _by_label(stack), self.spec["nodeSelector"]
        choices = [
            [*index.get((key, value.text()), ()), *index.get((key, None), ()), *index[None]]
            for key, value in ({} if selector.unknown else selector.entries()).items()
            if not value.unknown and (key == _POOL_NAME_LABEL or not _set_by_gke(key))
        ]
        return min(choices, key=len, default=all_pools(stack))

    def _bears(self, taint: Taint) -> bool:
        if taint.effect == "PreferNoSchedule" or taint == self.also_tolerates:
            return True
        return some(self.spec["tolerations"].items(), partial(_tolerates, taint))


def of_pod(spec: Value) -> Placement:
    return Placement(spec, spec["affinity.nodeAffinity"])


def of_workers(pool: Resource) -> Placement:
    # The controller adds this one toleration.
    own = Taint(ate.SANDBOX_CLASS_TAINT, sandbox_class(pool), "NoSchedule")
    return Placement(pool["spec.template"], pool["spec.template.nodeAffinity"], own)


def landings(stack: Stack) -> list[tuple[Resource, Pool]]:
    """Each WorkerPool, with each node pool that the scheduler may put its workers on."""
    found = []
    for workers in stack.of("WorkerPool"):
        with apart():
            place = of_workers(workers)
            for pool in place.candidates(stack):
                with apart():
                    if place.allows(pool):
                        found.append((workers, pool))
    return found


def confirm_no_other_pools(stack: Stack, subject: Resource) -> None:
    if not stack.of(CLUSTER):
        raise Unknown(subject, "It fits no pool of this stack, but the cluster may have others.")


@once
def _by_label(stack: Stack) -> dict[tuple[str, str | None] | None, list[Pool]]:
    """None stands for an unknown value or, as the whole key, for labels that are all unknown."""
    index: dict[tuple[str, str | None] | None, list[Pool]] = defaultdict(list)
    for pool in all_pools(stack):
        labels = pool.config["labels"]
        if labels.unknown:
            index[None].append(pool)
            continue
        for key, value in (labels.entries() | {_POOL_NAME_LABEL: pool.name}).items():
            index[key, value.hint() or None].append(pool)
    return index


def _set_by_gke(key: str) -> bool:
    return key.partition("/")[0].endswith(_GKE_DOMAINS)


def _node_label(pool: Pool, key: str) -> str | None:
    own = labels_in(pool.config["labels"])
    match key:
        case "kubernetes.io/os":
            return "windows" if "WINDOWS" in pool.config["imageType"].text().upper() else "linux"
        case "kubernetes.io/arch":
            return "arm64" if pool.machine.arm else "amd64"
        case "node.kubernetes.io/instance-type":
            return pool.machine_type
        case "cloud.google.com/machine-family":
            return pool.machine.series
        case gke.SANDBOX_LABEL:
            return gke.SANDBOX_RUNTIME if pool.sandboxed else None
    if key == _POOL_NAME_LABEL and pool.name.given:
        return pool.name.text()
    if _set_by_gke(key) and own(key) is None:
        raise Unknown(pool, f"GKE decides its {key} label.")
    return own(key)


def _taint(value: Value) -> Taint:
    effect = _EFFECTS.get(value["effect"].text(), "NoSchedule")
    return Taint(value["key"].text(), value["value"].text(), effect)


def _tolerates(taint: Taint, toleration: Value) -> bool:
    any_value = toleration["operator"].text() == "Exists"
    return both(
        lambda: toleration["key"].text(taint.key if any_value else "") == taint.key,
        lambda: toleration["effect"].text(taint.effect) == taint.effect,
        lambda: any_value or toleration["value"].text() == taint.value,
    )
