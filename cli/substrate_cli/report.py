"""All that `plan` found about one stack, as text, Markdown or JSON."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from substrate_cli.changes.compare import Change, Comparison
from substrate_cli.plan import Plan
from substrate_cli.summary import summary
from substrate_cli.tree import tree
from substrate_cli.verdicts import Verdict

_LABEL_WIDTH = 12
_EDITS_SHOWN = 3


@dataclass(frozen=True)
class Report:
    plan: Plan
    verdict: Verdict | None
    comparison: Comparison | None

    def failed(self, strict: bool) -> bool:
        violated = self.verdict is not None and self.verdict.failed(strict)
        return violated or (self.comparison is not None and self.comparison.refused)

    def as_json(self) -> dict[str, Any]:
        return self.plan.as_json() | {
            "policies": self.verdict and self.verdict.as_json(),
            "against": self.comparison and self.comparison.as_json(),
        }

    def text(self) -> Iterator[str]:
        # Beside a list of changes, the whole tree would only be in the way.
        if self.comparison is None:
            yield from tree(self.plan.resources)
            yield ""
        for label, lines in self._summary():
            for index, line in enumerate(lines):
                yield _wrapped(line, ("" if index else label).ljust(_LABEL_WIDTH))
        for status, rules, resource, message in self._findings():
            yield f"\n{status}: {resource}"
            yield _wrapped(f"{message} [{rules}]", "  ")
        if self.comparison:
            yield f"\n{_wrapped(_headline(self.comparison), '')}"
            if reason := self.comparison.not_compared:
                yield textwrap.indent(reason, "  ")
            for change in self.comparison.changes:
                yield f"  {_consequence(change)}: {change.action} {change.resource}"
                yield from (f"      {edit}" for edit in _edits(change))
            for key, what, fix, _ in self.comparison.refusals:
                yield f"\n`pulumi up` will refuse this. {key}: {what}\n  {fix}"

    def markdown(self) -> Iterator[str]:
        yield f"## {_escaped(self.plan.stack)}\n"
        yield from _table(("", ""), ((label, "\n".join(lines)) for label, lines in self._summary()))
        if self.comparison:
            yield f"### {_escaped(_headline(self.comparison))}\n"
            if reason := self.comparison.not_compared:
                yield f"{_escaped(reason)}\n"
            refusals = [(each.key, each.what, each.fix) for each in self.comparison.refusals]
            yield from _table(("Refused by pulumi up", "Why", "Instead"), refusals)
            changes = (
                (_consequence(each), each.action, each.resource, "\n".join(_edits(each)))
                for each in self.comparison.changes
            )
            yield from _table(("Consequence", "Action", "Resource", "What differs"), changes)
        yield from _table(("Policy", "Rule", "Resource", "Finding"), self._findings())

    def _findings(self) -> list[tuple[str, str, str, str]]:
        """One row for all the rules that say the same, as when a release is left out."""
        rules = defaultdict(list)
        for status, rule, resource, message in self.verdict.rows() if self.verdict else ():
            rules[status, resource, message].append(rule)
        return [
            (status, ", ".join(ids), resource, message)
            for (status, resource, message), ids in rules.items()
        ]

    def _summary(self) -> Iterator[tuple[str, list[str]]]:
        yield "Stack", [f"{self.plan.stack} ({self.plan.config.file})"]
        yield from summary(self.plan)
        yield "Policies", [self.verdict.headline() if self.verdict else "not run"]


def lost_file(stack: str, ref: str, markdown: bool) -> str:
    note = (
        f"Stack {stack} has a file at {ref} and none now. What it deployed stays, and is billed. "
        f"If you renamed the stack, set its `name` to {stack}."
    )
    return _escaped(note) if markdown else _wrapped(note, "")


def _wrapped(text: str, lead: str) -> str:
    # Names and commands stay whole, so that they can be copied.
    return textwrap.fill(
        text,
        100,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _headline(comparison: Comparison) -> str:
    if comparison.not_compared is not None:
        return f"Not compared with {comparison.ref}, where this stack cannot be planned:"
    counts = Counter(change.consequence for change in comparison.changes)
    listed = ", ".join(f"{consequence} ({count})" for consequence, count in counts.items())
    headline = f"Against {comparison.ref}: {listed or 'no changes'}."
    return " ".join([headline, *comparison.caveats])


def _consequence(change: Change) -> str:
    return f"{change.consequence}, refused as protected" if change.refused else change.consequence


def _edits(change: Change) -> list[str]:
    hidden = len(change.edits) - _EDITS_SHOWN
    return [*map(str, change.edits[:_EDITS_SHOWN]), *[f"and {hidden} more"] * (hidden > 0)]


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    lines = [" | ".join(map(_escaped, row)) for row in rows]
    if lines:
        for line in (" | ".join(heads), " | ".join("---" for _ in heads), *lines):
            yield f"| {line} |"
        yield ""


def _escaped(text: str) -> str:
    """Names and reasons come from a pull request, so none of them may act as markup."""
    inert = re.sub(r"([\\`*_\[\]<>|&~$!#])", r"\\\1", text)
    # GitHub would still make a mention of `@name`.
    return "<br>".join(inert.replace("@", "@<!---->").splitlines())
