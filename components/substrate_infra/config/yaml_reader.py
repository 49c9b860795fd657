"""Reading a project or stack file the way Pulumi does, within limits.

Pulumi's parser follows YAML 1.2, where `no` and `12:30` are text, and refuses a repeated key.
PyYAML's loaders do neither, so the values are built here from its parser's events.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from substrate_infra.config.problems import shown
from substrate_infra.errors import UserError

LARGEST_FILE = 2**20
DEEPEST_NESTING = 20
MOST_VALUES = 100_000
LARGEST_EXPANSION = 4 * LARGEST_FILE

_WORDS = (
    dict.fromkeys(("", "~", "null", "Null", "NULL"))
    | dict.fromkeys(("true", "True", "TRUE"), True)
    | dict.fromkeys(("false", "False", "FALSE"), False)
)
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,14}")
_PLAIN_FLOAT = re.compile(r"-?[0-9]{0,15}\.[0-9]{1,15}")
_OTHER_NUMBER = re.compile(
    r"[-+]?(([0-9][0-9_]*(\.[0-9_]*)?|\.[0-9][0-9_]*)([eE][-+]?[0-9]{1,2})?"
    r"|0x[0-9a-fA-F_]+|0o[0-7_]+|0b[01_]+|\.(inf|Inf|INF|nan|NaN|NAN))"
)
_DATE = re.compile(r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([Tt ][0-9]{1,2}:[0-9]{1,2}:[-+0-9:.Z]+)?")


def read_yaml(path: Path, label: str) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
    except OSError as error:
        raise UserError(f"{label}: {error.strerror}.") from None
    if len(content) > LARGEST_FILE:
        raise UserError(f"{label}: The file is larger than the limit, {LARGEST_FILE >> 20} MiB.")
    try:
        return _Builder(label, yaml.parse(content, yaml.CBaseLoader)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UserError(
            f"{label}:{line}: This is not valid YAML: {error.problem}.\n"
            "  Check its quotes and indentation, and look for a tab or a non-breaking space."
        ) from None
    except yaml.YAMLError:
        raise UserError(f"{label}: This is not valid text.\n  Save it as UTF-8.") from None


class _Builder:
    def __init__(self, label: str, events: Iterator[yaml.Event]) -> None:
        self.label = label
        self.events = events
        self.values = self.characters = self.deepest = 0
        self.anchors: dict[str, tuple[Any, int, int, int]] = {}

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                value = self.value(event, depth=0)
                if documents and value is not None:
                    raise self.error(
                        event, "Pulumi reads only the first document.", "Remove `---`."
                    )
                documents.append(value)
        return documents[0] if documents else None

    def value(self, event: yaml.Event, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                what = f"No finished anchor is named {shown(event.anchor)}."
                raise self.error(event, what, "Define it further up, or quote the text.")
            value, values, characters, height = self.anchors[event.anchor]
            self.count(event, values, characters, depth + height)
            return value

        values, characters, deepest, self.deepest = self.values, self.characters, self.deepest, 0
        self.count(event, 1, len(getattr(event, "value", "")), depth)
        if isinstance(event, yaml.ScalarEvent):
            value = self.scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, depth + 1) for item in self.children()]
        else:
            value = self.mapping(depth + 1)
        if anchor := getattr(event, "anchor", None):
            size = self.values - values, self.characters - characters, self.deepest - depth
            self.anchors[anchor] = (value, *size)
        self.deepest = max(self.deepest, deepest)
        return value

    def children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in self.children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self.error(event, "A key has to be plain text.", "Write it out.")
            self.count(event, 1, len(event.value), depth)
            if event.value in own:
                raise self.error(event, f"The key {shown(event.value)} is repeated.", "Keep one.")
            own[event.value] = value = self.value(next(self.events), depth)
            if event.value == "<<":
                for part in value if isinstance(value, list) else [value]:
                    if not isinstance(part, dict):
                        raise self.error(event, "`<<` merges mappings only.", "Name a mapping.")
                    merged = part | merged
        own.pop("<<", None)
        return merged | own

    def scalar(self, event: yaml.ScalarEvent) -> Any:
        text: str = event.value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self.error(event, "Pulumi may read a tagged value otherwise.", "Remove the tag.")
        if event.style or event.tag:
            return text
        if text in _WORDS:
            return _WORDS[text]
        if _PLAIN_INTEGER.fullmatch(text):
            return int(text)
        if _PLAIN_FLOAT.fullmatch(text):
            return float(text)
        if _OTHER_NUMBER.fullmatch(text):
            what = "Pulumi would read this as a number and change its spelling."
            raise self.error(event, what, "Quote it, or write a plain number.")
        if _DATE.fullmatch(text):
            what = "Pulumi would read this as a date and change its spelling."
            raise self.error(event, what, "Quote it.")
        return text

    def count(self, event: yaml.Event, values: int, characters: int, depth: int) -> None:
        self.values += values
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        if depth > DEEPEST_NESTING:
            what = f"The nesting is deeper than the limit, {DEEPEST_NESTING} levels."
            raise self.error(event, what, "Flatten it.")
        if self.values > MOST_VALUES or self.characters > LARGEST_EXPANSION:
            limits = f"{MOST_VALUES:,} values or {LARGEST_EXPANSION >> 20} MiB"
            what = f"With its aliases expanded, the file passes the limit of {limits}."
            raise self.error(event, what, "Use fewer aliases.")

    def error(self, event: yaml.Event, what: str, fix: str) -> UserError:
        line = event.start_mark.line + 1 if event.start_mark else 1
        return UserError(f"{self.label}:{line}: {what}\n  {fix}")
