"""Matches names against a pattern in which `*` stands for any text."""

import glob
import re
from collections.abc import Callable, Iterator
from fnmatch import translate

from opblame.model.compilation import enclosing_scopes

Matcher = Callable[[str], object]


def _whole(pattern: str) -> Matcher:
    """Nothing but `*` is special, since names have brackets and question marks of their own."""
    return re.compile(translate("*".join(map(glob.escape, pattern.split("*"))))).match


def _step_by_step(pattern: str) -> Matcher:
    steps = [_whole(step) for step in pattern.split("/")]

    def matches(name: str) -> bool:
        names = name.split("/")
        return len(names) == len(steps) and all(step(each) for step, each in zip(steps, names, strict=True))

    return matches


def matchers(pattern: str) -> Iterator[Matcher]:
    """Yields the readings of a pattern, to be tried in turn: a `*` stops at a slash, or else it does not."""
    yield _step_by_step(pattern)
    yield _whole(pattern)


def matches_scope(matches: Matcher, scope: str) -> bool:
    """Says whether the scope matches, or any that it is in."""
    return any(map(matches, enclosing_scopes(scope)))
