"""Sums the rows of a device's `diff` by their type of op. A model's many layers each have a small row."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from opblame.analysis.changes.rows import MIN_SHARE, by_time_lost, new_row
from opblame.analysis.results.changes import DECIDED, ChangeRow

_MAX_TYPES = 8
_MIN_CHANGE = 0.05
_MIN_DECIDED_SHARE = 0.5
"""A type has a verdict if its rows that have that verdict make up this share of its change."""


class TypeChange(NamedTuple):
    """This is a type that has a verdict."""

    row: ChangeRow
    confirmed_ms: float
    """Its rows that have a verdict add this much."""
    main_row: ChangeRow
    """This one of its rows moved most."""


def _type_change(op_type: str, rows: Sequence[ChangeRow], length_ratio: float) -> TypeChange | None:
    def moved_ms(row: ChangeRow) -> float:
        return row["b_ms"] / length_ratio - row["a_ms"]

    a_ms = sum(row["a_ms"] for row in rows)
    all_ms = sum(map(moved_ms, rows))
    confirmed_ms = sum(moved_ms(row) for row in rows if row["verdict"] in DECIDED)
    if not 0 < _MIN_CHANGE * a_ms < abs(all_ms) or confirmed_ms / all_ms < _MIN_DECIDED_SHARE:
        return None
    row: ChangeRow = {
        **new_row(op_type, op_type, a_ms, a_ms + all_ms),
        "fastest_ratio": None,
        "workload": None,
    }
    row["verdict"] = "slower" if all_ms > 0 else "faster"
    return TypeChange(
        row, min(confirmed_ms, all_ms, key=abs), max(rows, key=lambda each: abs(moved_ms(each)))
    )


def type_changes(rows: Sequence[ChangeRow], length_ratio: float) -> list[TypeChange]:
    """Returns the types that changed, those that moved most first."""
    by_type: dict[str, list[ChangeRow]] = {}
    for row in rows:
        by_type.setdefault(row["type"], []).append(row)
    changes = [_type_change(op_type, members, length_ratio) for op_type, members in by_type.items()]
    return sorted(filter(None, changes), key=lambda change: -abs(change.row["b_ms"] - change.row["a_ms"]))


def type_rows(changes: Sequence[TypeChange]) -> list[ChangeRow]:
    """Returns the rows of the types that moved most."""
    return by_time_lost(change.row for change in changes[:_MAX_TYPES])


def type_failures(
    changes: Sequence[TypeChange], inner_ops: Mapping[str, str], total_ms: float, max_percent: float
) -> Iterator[str]:
    """Yields a failure for each type that is slower than the gate allows. `inner_ops` is by a row's name."""
    for row, confirmed_ms, main_row in changes:
        percent = 100 * confirmed_ms / row["a_ms"]
        if percent > max_percent and row["b_ms"] >= MIN_SHARE * total_ms:
            inner = inner_ops.get(main_row["name"], row["name"])
            name = row["name"] if inner == row["name"] else f"{row['name']} (in {inner})"
            yield f"{name} is {percent:,.0f}% slower"
