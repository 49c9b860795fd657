"""Reasoning about values that a preview cannot know, so that they hide nothing else."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(eq=False)
class Subject:
    """What a finding is about. A waiver names it by its label or its URN."""

    label: str
    urn: str | None


def named(*parts: str) -> Subject:
    """A subject that is no resource of the stack, such as one that is missing."""
    return Subject("/".join(parts), None)


STACK = named("stack")


class Unknown(Exception):
    def __init__(self, subject: Subject, why: str) -> None:
        self.subject, self.why = subject, why


_gaps: ContextVar[list[Unknown]] = ContextVar("gaps")


@contextmanager
def collecting() -> Iterator[list[Unknown]]:
    """Gathers what the `apart` blocks within it could not judge."""
    gaps: list[Unknown] = []
    token = _gaps.set(gaps)
    try:
        yield gaps
    finally:
        _gaps.reset(token)


@contextmanager
def apart() -> Iterator[None]:
    """An unknown ends only this block, and is reported. The rule goes on to its next check."""
    try:
        yield
    except Unknown as unknown:
        _gaps.get().append(unknown)


def first(items: Iterable[T], test: Callable[[T], object]) -> T | None:
    """The first item known to pass. An unknown matters only if there is no such item."""
    doubt = None
    for item in items:
        try:
            if test(item):
                return item
        except Unknown as unknown:
            doubt = doubt or unknown
    if doubt:
        raise doubt
    return None


def some(items: Iterable[T], test: Callable[[T], object]) -> bool:
    return first(items, test) is not None


def every(items: Iterable[T], test: Callable[[T], object]) -> bool:
    """False as soon as one item is known to fail, whatever is unknown about the others."""
    return not some(items, lambda item: not test(item))


def either(*tests: Callable[[], object]) -> bool:
    return some(tests, lambda test: test())


def both(*tests: Callable[[], object]) -> bool:
    return every(tests, lambda test: test())
