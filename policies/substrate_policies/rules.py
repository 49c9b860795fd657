"""What a rule is, and how to write one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

from substrate_policies.model import Resource
from substrate_policies.stack import Stack
from substrate_policies.unknowns import Subject, apart, collecting

S = TypeVar("S", bound=Subject)
Severity = Literal["low", "medium", "high", "critical"]
Faults = Iterator[str]
"""What is wrong with the one thing that a resource rule is shown."""
Found = Iterator[tuple[Subject, str]]
"""What is wrong anywhere in a stack."""


class Finding(NamedTuple):
    subject: Subject
    message: str
    judged: bool = True


@dataclass(frozen=True)
class Rule:
    id: str
    severity: Severity
    scope: Literal["resource", "stack", "project"]
    """A `project` rule compares stacks, which only `plan` can do."""
    reason: str
    fix: str
    check: Callable[[Any], Found]

    @property
    def level(self) -> str:
        return "advisory" if self.severity == "low" else "mandatory"

    def findings(self, target: object) -> list[Finding]:
        found = []
        with collecting() as gaps, apart():
            for subject, message in self.check(target):
                found.append(Finding(subject, message))
        found += [Finding(gap.subject, gap.why, judged=False) for gap in gaps]
        # Resources of two components may share a label, and inline pools share a URN.
        distinct = {(each.subject.label, each.subject.urn, each.message): each for each in found}
        return list(distinct.values())


@dataclass
class Topic:
    """The rules on one subject. Its methods are the decorators that add one."""

    title: str
    rules: list[Rule] = field(default_factory=list)

    def resource(
        self,
        id: str,
        severity: Severity,
        parts: Callable[[Resource], Iterable[S]],
        reason: str,
        fix: str,
    ) -> Callable[[Callable[[S], Faults]], None]:
        """A rule on each of `parts` of one resource, which stops it before it is created."""

        def add(check: Callable[[S], Faults]) -> None:
            def each_part(resource: Resource) -> Found:
                for part in parts(resource):
                    with apart():
                        yield from ((part, fault) for fault in check(part))

            self.rules.append(Rule(id, severity, "resource", reason, fix, each_part))

        return add

    def stack(
        self, id: str, severity: Severity, reason: str, fix: str
    ) -> Callable[[Callable[[Stack], Found]], None]:
        return lambda check: self.rules.append(Rule(id, severity, "stack", reason, fix, check))


def kind(*kinds: str) -> Callable[[Resource], Iterable[Resource]]:
    return lambda resource: (resource,) if resource.kind in kinds else ()
