"""From two plans of a stack to the list of changes between them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from substrate_cli.changes import effects
from substrate_cli.changes.diff import Edit, edits
from substrate_cli.changes.effects import EVICTS, HARMLESS, LOSES_DATA, REPLACES, Consequence
from substrate_cli.plan import Plan
from substrate_cli.tree import short_type
from substrate_infra.config.edits import Record, refusals
from substrate_infra.config.problems import Problem
from substrate_infra.facts import substrate as ate
from substrate_infra.gcp.node_pool import VERSION_LABEL_PATH

Json = dict[str, Any]


@dataclass(frozen=True)
class Change:
    action: str
    consequence: Consequence
    urn: str
    resource: str
    edits: list[Edit]
    refused: bool = False
    """The resource is protected, so the engine will not go through with it."""

    def as_json(self) -> Json:
        listed = [edit._asdict() for edit in self.edits]
        return vars(self) | {"consequence": self.consequence.value, "edits": listed}


@dataclass(frozen=True)
class Comparison:
    ref: str
    changes: list[Change]
    refusals: list[Problem]
    """Why `pulumi up` will refuse the edit, if the ref is what is deployed."""
    partial: bool
    """Upstream's objects are left out on one side or both, so their changes are not listed."""

    @property
    def refused(self) -> bool:
        return bool(self.refusals) or any(change.refused for change in self.changes)

    def as_json(self) -> Json:
        return {
            "ref": self.ref,
            "partial": self.partial,
            "refused": self.refused,
            "refusals": [{"key": p.key, "what": p.what, "fix": p.fix} for p in self.refusals],
            "changes": [change.as_json() for change in self.changes],
        }


def compare(ref: str, base: Json | None, plan: Plan) -> Comparison:
    """`base` is the stack's JSON plan at the ref, or None if the stack is new."""
    base = base or {"resources": [], "outputs": {}, "upstreamLeftOut": {}}
    before = {each["urn"]: each for each in base["resources"] if each["custom"]}
    after = {each.urn: each.as_json() for each in plan.resources if each.custom}
    partial = bool(base["upstreamLeftOut"] or plan.left_out)
    # An object that only one side could load has not come or gone.
    for side, other, blind in (
        (before, after, plan.left_out),
        (after, before, base["upstreamLeftOut"]),
    ):
        for urn in side.keys() - other.keys() if blind else ():
            if "AteSystem$kubernetes:" in urn or "AgentSandbox$kubernetes:" in urn:
                del side[urn]

    changes = sorted(
        _changes(before, after, plan), key=lambda each: (-each.consequence.gravity, each.urn)
    )
    problems = []
    for name, stored in base["outputs"].items():
        if plan.settings and name.endswith("Deployed") and name in plan.outputs:
            problems += refusals(plan.settings, Record.model_validate(stored))
    return Comparison(ref, changes, problems, partial)


def _changes(before: dict[str, Json], after: dict[str, Json], plan: Plan) -> Iterator[Change]:
    has_volumes = any(each["type"].endswith(":PersistentVolumeClaim") for each in before.values())
    by_label = bool(plan.settings and plan.settings.line.atelet_per_version)

    for urn in before.keys() | after.keys():
        old, new = before.get(urn), after.get(urn)
        resource = new or before[urn]
        kind_name = short_type(resource["type"])
        label, kind = f"{kind_name} {resource['name']}", _kind(resource, kind_name)
        if old is None:
            yield Change("create", HARMLESS, urn, label, [])
        elif new is None:
            yield Change("delete", kind.on_delete, urn, label, [], _protected(old))
        elif found := edits(old["inputs"], new["inputs"], new["options"].get("ignoreChanges", ())):
            caused = [consequence for edit in found for consequence in kind.of(edit)]
            if by_label and any(edit.touches([VERSION_LABEL_PATH]) for edit in found):
                caused.append(EVICTS if new["inputs"]["nodeConfig"].get("taints") else HARMLESS)
            if kind_name == "container.Cluster" and REPLACES in caused and has_volumes:
                caused.append(LOSES_DATA)
            worst = max(caused, key=lambda each: each.gravity, default=HARMLESS)
            forced = any(edit.touches(new["options"].get("replaceOnChanges", ())) for edit in found)
            replaced = forced or worst in (REPLACES, LOSES_DATA)
            action = "replace" if replaced else "update"
            yield Change(action, worst, urn, label, found, replaced and _protected(new))
        elif _protected(old) != _protected(new):
            edit = Edit("protect", _protected(old), _protected(new))
            yield Change("update", HARMLESS, urn, label, [edit])


def _kind(resource: Json, name: str) -> effects.Kind:
    inputs = resource["inputs"]
    # These two hold copies only: of public files, and of the script of a Job that may run again.
    if "AssetBucket$" in resource["urn"] and name == "storage.Bucket":
        return effects.Kind((effects.Effect(REPLACES, ("name", "location")),))
    if name == "ConfigMap" and inputs["metadata"].get("namespace") == ate.DATABASE_NAMESPACE:
        return effects.OTHER_OBJECT
    is_object = resource["type"].startswith("kubernetes:")
    return effects.KINDS.get(name, effects.OTHER_OBJECT if is_object else effects.FOREIGN)


def _protected(resource: Json) -> bool:
    return bool(resource["options"].get("protect"))
