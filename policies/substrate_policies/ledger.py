"""Turning findings into results, by their waivers. `plan` and the real packs share this."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from substrate_policies.configuration import Waiver
from substrate_policies.rules import Finding, Rule

VIOLATION = "violation"


class Result(NamedTuple):
    status: str
    """`VIOLATION`, or a key of `NOTICES`."""
    rule: Rule
    resource: str
    urn: str | None
    message: str


class Ledger:
    """One rule over one run. It has to see every finding to tell which waivers are unused."""

    def __init__(self, rule: Rule, waivers: Iterable[Waiver]) -> None:
        self.rule = rule
        self._today = datetime.now(UTC).date()
        self._waivers: dict[str | None, list[Waiver]] = defaultdict(list)
        for waiver in waivers:
            self._waivers[waiver.resource].append(waiver)
        self._unused = dict.fromkeys(map(str, self._waivers))

    def judge(self, target: object) -> list[Result]:
        return [self._result(finding) for finding in self.rule.findings(target)]

    def unused(self) -> Iterator[Result]:
        for resource in self._unused:
            message = "The rule finds nothing here. Remove the waiver, or correct its resource."
            yield Result("unused waiver", self.rule, resource, None, message)

    def _result(self, finding: Finding) -> Result:
        subject, message, judged = finding
        names = (subject.label, subject.urn or "")
        waivers = [waiver for name in names for waiver in self._waivers.get(name, ())]
        for name in names:
            self._unused.pop(name, None)

        status = VIOLATION if judged else "not judged"
        live = [each for each in waivers if not each.expires or each.expires >= self._today]
        if live:
            until = f" until {live[0].expires}" if live[0].expires else ""
            status, message = "waived", f"{message} Waived{until}: {live[0].reason}"
        elif waivers:
            message += f" Its waiver expired on {waivers[0].expires}."
        if status == VIOLATION:
            message += f" {self.rule.fix}"
        elif status == "not judged" and self.rule.scope == "stack":
            # What could not be judged may be just what another waiver is for.
            self._unused.clear()
        return Result(status, self.rule, subject.label, subject.urn, message)
