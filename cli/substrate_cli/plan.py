"""What a program registered: the result of a plan, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from substrate_infra.config.project import StackConfig
from substrate_infra.config.settings import Settings

UNKNOWN = "[unknown]"


@dataclass(frozen=True)
class Resource:
    urn: str
    type: str
    name: str
    parent: str | None
    custom: bool
    """False for a component."""
    provider: str | None
    inputs: dict[str, Any]
    """With each secret as `SECRET`. A value that only an `up` can know is `UNKNOWN`."""
    options: dict[str, Any]
    """Those that are set, under Pulumi's names: `protect`, `ignoreChanges` and so on."""
    dependencies: list[str]
    property_dependencies: dict[str, list[str]]
    revealed: dict[str, Any] = field(repr=False, compare=False)
    """The inputs with their secrets, as Pulumi shows them to policies. Never print these."""

    def as_json(self) -> dict[str, Any]:
        return {
            "urn": self.urn,
            "type": self.type,
            "name": self.name,
            "parent": self.parent,
            "custom": self.custom,
            "provider": self.provider,
            "inputs": self.inputs,
            "options": self.options,
            "dependencies": self.dependencies,
        }


@dataclass(frozen=True)
class Recording:
    resources: list[Resource]
    outputs: Mapping[str, Any]


@dataclass(frozen=True)
class Plan(Recording):
    config: StackConfig
    platforms: Mapping[str, Settings]
    """What the program gave to each `Platform`, by name. It may have changed the file's values."""
    left_out: Mapping[str, str]
    """The upstream releases whose objects are missing, each with the reason."""

    @property
    def stack(self) -> str:
        return self.config.stack

    def as_json(self) -> dict[str, Any]:
        return {
            "stack": self.stack,
            "file": self.config.file,
            "upstreamLeftOut": dict(self.left_out),
            "outputs": dict(self.outputs),
            "resources": [each.as_json() for each in sorted(self.resources, key=lambda r: r.urn)],
        }
