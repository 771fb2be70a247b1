"""Builds the table that the verbose log reproducer script prints, from the same pairs as `diff`."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opblame.analysis.onednn.naming import implementation
from opblame.analysis.onednn.operation_pairs import OperationPair, pair_operations
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log, Operation
from opblame.tools.onednn.benchdnn import DRIVERS


class ScriptRow(NamedTuple):
    """One problem in the script's table."""

    primitive: str
    shape: str
    calls: float
    """How many calls the first log made."""
    first_ms: float
    second_ms: float
    """The second log's time for as many calls as the first log made."""
    delta: float
    """The time saved, in percent of the first log's. It is negative if the second log is slower."""
    difference: float
    """The time saved, in ms."""
    implementations: tuple[str, str]
    """The implementations in the first log and in the second."""
    pair: OperationPair


class ScriptTable(NamedTuple):
    """The script's table, with the counts of its footer."""

    rows: list[ScriptRow]
    matches: int
    """How many problems both logs have."""
    groups: int
    """How many problems the log with more of them has."""
    notes: list[str]


def _implementations(operations: Sequence[Operation]) -> str:
    return "+".join(dict.fromkeys(implementation(operation.call) for operation in operations))


def _make_row(pair: OperationPair) -> ScriptRow:
    first, second = pair.operations
    first_calls = sum(operation.calls for operation in first)
    first_ms = sum(operation.ms for operation in first)
    second_ms = sum(operation.ms for operation in second)
    if first and second:
        second_ms *= first_calls / sum(operation.calls for operation in second)

    if first_ms:
        delta = 100 * (first_ms - second_ms) / first_ms
    elif second_ms or not first:
        delta = -math.inf
    else:
        delta = 0.0
    return ScriptRow(
        primitive=DRIVERS.get(pair.type, pair.type),
        shape=(first or second)[0].call.shape,
        calls=float(first_calls),
        first_ms=first_ms,
        second_ms=second_ms,
        delta=delta,
        difference=first_ms - second_ms,
        implementations=(_implementations(first), _implementations(second)),
        pair=pair,
    )


def _select_primitive(pairs: list[OperationPair], primitive: str) -> list[OperationPair]:
    """Returns the pairs of one primitive, which may be named as the log does or as benchdnn's driver."""
    if primitive == "all":
        return pairs
    present = {pair.type for pair in pairs}
    if primitive not in {*present, *DRIVERS.keys(), *DRIVERS.values()}:
        raise OpblameError(
            f"there is no primitive '{primitive}'",
            f"these logs have: {', '.join(sorted(present))}; or use all",
        )
    return [pair for pair in pairs if primitive in (pair.type, DRIVERS.get(pair.type))]


def _row_notes(rows: Sequence[ScriptRow]) -> Iterator[str]:
    pairs = [row.pair for row in rows]
    scaled = sum(1 for pair in pairs if pair.a and pair.b and pair.a[0].calls != pair.b[0].calls)
    if scaled:
        yield f"{scaled:,} rows have other call counts in log 2, whose time is scaled to log 1's count"
    added = sum(1 for pair in pairs if not pair.a)
    if added:
        yield f"{added:,} rows are only in log 2, and have a Delta of -inf"
    if rows:
        yield "much of this may be noise; `opblame diff` says which rows are not, and why"


def script_table(first: Log, second: Log, primitive: str, threshold: float, most: int | None) -> ScriptTable:
    """Returns at most `most` rows whose delta is below the threshold, the one that lost most time first."""
    sides = pair_operations([first], [second])
    pairs = _select_primitive([pair for pair in sides.pairs if isinstance(pair, OperationPair)], primitive)
    rows = [row for row in map(_make_row, pairs) if row.delta < threshold]
    rows.sort(key=lambda row: row.difference)
    rows = rows[:most]

    in_first = sum(1 for pair in pairs if pair.a)
    in_second = sum(1 for pair in pairs if pair.b)
    in_both = sum(1 for pair in pairs if pair.a and pair.b)
    notes = [*sides.notes, *_row_notes(rows)]
    return ScriptTable(rows, matches=in_both, groups=max(in_first, in_second), notes=notes)
