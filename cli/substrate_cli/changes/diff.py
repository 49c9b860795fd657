"""The differences between two resources' inputs, under Pulumi's property paths."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple


class Edit(NamedTuple):
    path: str
    before: Any
    after: Any

    def touches(self, paths: Iterable[str]) -> bool:
        """Whether it is at, inside or around any of the paths."""
        return any(_inside(self.path, path) or _inside(path, self.path) for path in paths)

    def __str__(self) -> str:
        before, after = _brief(self.before), _brief(self.after)
        return f"{self.path} {before} -> {after}" if before and after else self.path


def edits(before: Any, after: Any, ignored: Iterable[str] = ()) -> list[Edit]:
    found = _walk("", before, after)
    return [edit for edit in found if not any(_inside(edit.path, path) for path in ignored)]


def _walk(path: str, before: Any, after: Any) -> Iterator[Edit]:
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted(before.keys() | after.keys()):
            step = f".{key}" if re.fullmatch(r"\w+", key) else f"[{json.dumps(key)}]"
            yield from _walk((path + step).removeprefix("."), before.get(key), after.get(key))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for index, pair in enumerate(zip(before, after, strict=True)):
            yield from _walk(f"{path}[{index}]", *pair)
    else:
        yield Edit(path, before, after)


def _inside(path: str, outer: str) -> bool:
    return path == outer or path.startswith((f"{outer}.", f"{outer}["))


def _brief(value: Any) -> str | None:
    """The value, if it is short enough to show."""
    text = "unset" if value is None else json.dumps(value)
    return text if len(text) <= 40 else None
