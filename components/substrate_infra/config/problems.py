"""What is wrong with some settings, and how it is put to the user."""

import difflib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from substrate_infra.errors import UserError

MOST_SHOWN = 50
NO_SUCH_SETTING = "There is no such setting."


class Problem(NamedTuple):
    key: str
    what: str
    fix: str
    reads: tuple[str, ...] = ()
    """The other keys that the finding rests on. It is dropped if one of them is itself wrong."""


class Invalid(ValueError):
    """Raised by the validator of a single value."""

    def __init__(self, what: str, fix: str) -> None:
        super().__init__(f"{what} {fix}")
        self.what = what
        self.fix = fix


class SettingsError(UserError):
    def __init__(self, problems: Sequence[Problem], file: str = "settings", total: int = 0) -> None:
        """`total` is for a caller that found more problems than it passes."""
        self.problems, self.total = list(problems), max(total, len(problems))
        lines = [f"{file}: {p.key}: {p.what}\n  {p.fix}" for p in problems[:MOST_SHOWN]]
        if self.total > MOST_SHOWN:
            lines.append(f"{file}: and {self.total - MOST_SHOWN} more problems.")
        super().__init__("\n".join(lines))


def shown(value: object) -> str:
    """A user's value, short and on one line."""
    text = str(value)
    if not text or not text.isprintable() or " " in text:
        text = repr(text)
    return text if len(text) <= 80 else f"{text[:77]}..."


def one_of(choices: Iterable[object]) -> str:
    *most, last = map(str, choices)
    return f"{', '.join(most)} or {last}" if most else last


def nearest(word: str, choices: Iterable[str]) -> str | None:
    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:80].lower(), by_lower, n=1)
    return by_lower[matches[0]] if matches else None


def suggestion(word: str, choices: Iterable[str]) -> str:
    options = list(choices)
    match = nearest(word, options)
    return f"Did you mean {match}?" if match else f"Use {one_of(options[:20])}."
