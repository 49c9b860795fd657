"""`substrate-infra policies`."""

import json
from argparse import Namespace
from collections.abc import Iterator
from importlib import resources

from substrate_policies.packs import PACKS


def run(options: Namespace) -> int:
    print(*{"text": _text, "json": _json, "markdown": _markdown}[options.format](), sep="\n")
    return 0


def _text() -> Iterator[str]:
    width = max(len(rule.id) for pack in PACKS.values() for rule in pack.rules)
    for pack in PACKS.values():
        yield f"{pack.name}: {pack.about}"
        for topic in pack.topics:
            yield f"\n  {topic.title}"
            for rule in topic.rules:
                yield f"    {rule.id:<{width}}  {rule.level:<9}  {rule.severity:<8}  {rule.reason}"
        yield ""
    yield "`--format markdown` adds each rule's fix, and how to set levels and waivers."


def _json() -> Iterator[str]:
    fields = ("id", "level", "severity", "scope", "reason", "fix")
    rules = [
        {"pack": pack.name, "topic": topic.title} | {name: getattr(rule, name) for name in fields}
        for pack in PACKS.values()
        for topic in pack.topics
        for rule in topic.rules
    ]
    yield json.dumps(rules, indent=2)


def _markdown() -> Iterator[str]:
    yield resources.files("substrate_policies").joinpath("guide.md").read_text("utf-8").rstrip()
    for pack in PACKS.values():
        yield f"\n## {pack.name.title()}\n\n{pack.about}"
        for topic in pack.topics:
            yield f"\n### {topic.title}\n"
            yield "| Rule | Severity | Scope | Why | Fix |\n| --- | --- | --- | --- | --- |"
            for rule in topic.rules:
                cells = (f"`{rule.id}`", rule.severity, rule.scope, rule.reason, rule.fix)
                yield f"| {' | '.join(cells)} |"
