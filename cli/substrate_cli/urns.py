"""URNs and aliases, as Pulumi's engine forms them."""

from typing import Any

import pulumi

STACK = "pulumi:pulumi:Stack"


def is_stack(urn: str) -> bool:
    return urn.split("::")[2] == STACK


def make(parent: str, type_: str, name: str, stack: str = "", project: str = "") -> str:
    """A URN has every ancestor's type but the stack's."""
    if parent and not is_stack(parent):
        type_ = f"{parent.split('::')[2]}${type_}"
    stack, project = stack or pulumi.get_stack(), project or pulumi.get_project()
    return f"urn:pulumi:{stack}::{project}::{type_}::{name}"


def aliases(request: Any, of_parent: list[str]) -> list[str]:
    """The URNs that a resource may have had: its own aliases, and those under its parent's."""
    own = [alias.urn or _from_spec(alias.spec, request) for alias in request.aliases]
    forms = [(request.type, request.name), *map(type_and_name, own)]
    return own + [
        make(parent, type_, _renamed(name, request.parent, parent))
        for parent in of_parent
        for type_, name in forms
    ]


def _from_spec(spec: Any, request: Any) -> str:
    parent = "" if spec.noParent else spec.parentUrn or request.parent
    type_, name = spec.type or request.type, spec.name or request.name
    return make(parent, type_, name, spec.stack, spec.project)


def _renamed(name: str, parent: str, old_parent: str) -> str:
    """A name that starts with its parent's is taken to have started with the old parent's."""
    (_, now), (_, then) = type_and_name(parent), type_and_name(old_parent)
    return then + name.removeprefix(now) if name.startswith(now) else name


def type_and_name(urn: str) -> tuple[str, str]:
    *_, types, name = urn.split("::", 3)
    return types.rpartition("$")[2], name
