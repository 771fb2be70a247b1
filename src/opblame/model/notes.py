"""Defines notes, which an answer gives beside its figures.

A plain note is a `str`. The subclasses here mark the grave ones, and stay plain strings in JSON.
"""

import re
from collections.abc import Collection, Iterable


class Alarm(str):
    """An alarm is a note that the answer cannot be trusted as it stands. Every view shows it first."""

    __slots__ = ()


class Unmeasured(Alarm):
    """This alarm says that the times are not those of the run's work, so no gate may pass on them."""

    __slots__ = ()


def alarms_in(notes: Iterable[str]) -> list[str]:
    """Returns the notes that are alarms, of either type."""
    return [note for note in notes if isinstance(note, Alarm)]


def unmeasured_in(notes: Iterable[str]) -> list[str]:
    """Returns the notes that forbid a gate to pass."""
    return [note for note in notes if isinstance(note, Unmeasured)]


def plain_notes(notes: Iterable[str]) -> list[str]:
    """Returns the notes that are not alarms."""
    return [note for note in notes if not isinstance(note, Alarm)]


def prefixed(source: str, notes: Iterable[str]) -> list[str]:
    """Puts the name of a run before each of its notes. Each keeps its type."""
    return [type(note)(f"{source}: {note}") for note in notes]


def with_types(notes: Iterable[str], alarms: Collection[str], unmeasured: Collection[str]) -> list[str]:
    """Gives stored notes their types again, from the lists that were stored beside them."""
    typed: list[str] = []
    for note in notes:
        if note in unmeasured:
            typed.append(Unmeasured(note))
        elif note in alarms:
            typed.append(Alarm(note))
        else:
            typed.append(note)
    return typed


def with_types_by_text(notes: Iterable[str]) -> list[str]:
    """Gives types to the notes of a file that has no list of alarms. There, an alarm starts in capitals."""
    notes = list(notes)
    alarms = [note for note in notes if re.search(r"(^|: )THE [A-Z]+ (ARE|IS|DIFFER) ", note)]
    unmeasured = [note for note in alarms if re.search("THE (TIMES ARE THE HOST|OUTPUTS DIFFER)", note)]
    return with_types(notes, alarms, unmeasured)
