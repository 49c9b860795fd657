"""What the checks find, and what that adds up to."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from substrate_cli.doctor.reader import Reader
from substrate_infra.releases.lines import Line


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    UNCHECKED = "unchecked"


class Need(StrEnum):
    """What it takes to make a cluster fit for Substrate."""

    UPDATE = "update"
    NEW_NODES = "new-nodes"
    REBUILD = "rebuild"


class Finding(NamedTuple):
    status: Status
    detail: str
    fix: str | None = None
    needs: tuple[Need, ...] = ()


def ok(detail: str) -> Finding:
    return Finding(Status.OK, detail)


def warning(detail: str, fix: str) -> Finding:
    return Finding(Status.WARNING, detail, fix)


def failure(cause: str, fix: str, *needs: Need) -> Finding:
    return Finding(Status.FAILED, cause, fix, needs)


@dataclass(frozen=True)
class Subject:
    """The cluster under examination."""

    reader: Reader
    kubernetes: str
    minor: int
    line: Line
    installed: bool
    wanted: str | None
    """The Substrate version that the user asked about."""


Check = Callable[[Subject], Iterator[Finding]]


@dataclass(frozen=True)
class Report:
    subject: Subject
    findings: list[tuple[str, Finding]]
    """Each with the name of its check."""

    def count(self, status: Status) -> int:
        return sum(finding.status is status for _, finding in self.findings)

    @property
    def passed(self) -> bool:
        return not self.count(Status.FAILED) and not self.count(Status.UNCHECKED)

    @property
    def needs(self) -> list[Need]:
        found = {need for _, finding in self.findings for need in finding.needs}
        return [Need.REBUILD] if Need.REBUILD in found else [n for n in Need if n in found]


def some(names: Sequence[str], shown: int = 3) -> str:
    """A list that stays readable in a cluster of a thousand nodes."""
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
