"""The table of the verbose log reproducer script, from the same pairs as `diff`."""

import math
from typing import NamedTuple

from opblame.analysis.onednn.naming import implementation
from opblame.analysis.onednn.operation_pairs import OperationPair, pair_operations
from opblame.model.errors import OpblameError
from opblame.model.library_log import Log
from opblame.tools.onednn.benchdnn import DRIVERS


class ScriptRow(NamedTuple):
    """Negative is slower."""

    primitive: str
    shape: str
    calls: float
    first_ms: float
    second_ms: float
    """For as many calls as the first log made."""
    delta: float
    difference: float
    implementations: tuple[str, str]
    pair: OperationPair


class ScriptTable(NamedTuple):
    rows: list[ScriptRow]
    matches: int
    groups: int
    notes: list[str]


def _row(pair: OperationPair) -> ScriptRow:
    old, new = pair.operations
    first, calls = sum(each.ms for each in old), sum(each.calls for each in old)
    second = sum(each.ms for each in new) * (calls / sum(each.calls for each in new) if old and new else 1)
    delta = 100 * (first - second) / first if first else -math.inf if second or not old else 0.0
    a, b = ("+".join(dict.fromkeys(implementation(each.call) for each in side)) for side in (old, new))
    shape = (old or new)[0].call.shape
    return ScriptRow(
        DRIVERS.get(pair.type, pair.type),
        shape,
        float(calls),
        first,
        second,
        delta,
        first - second,
        (a, b),
        pair,
    )


def script_table(first: Log, second: Log, primitive: str, threshold: float, most: int | None) -> ScriptTable:
    sides = pair_operations([first], [second])
    pairs = [pair for pair in sides.pairs if isinstance(pair, OperationPair)]
    known = {
        name
        for kind in (*DRIVERS, *(pair.type for pair in pairs))
        for name in (kind, DRIVERS.get(kind, kind))
    }
    if primitive not in (*known, "all"):
        present = sorted({pair.type for pair in pairs})
        raise OpblameError(
            f"there is no primitive '{primitive}'", f"these logs have: {', '.join(present)}; or use all"
        )
    pairs = [pair for pair in pairs if primitive in ("all", pair.type, DRIVERS.get(pair.type))]
    rows = sorted((row for row in map(_row, pairs) if row.delta < threshold), key=lambda row: row.difference)[
        :most
    ]
    notes = sides.notes
    if count := sum(bool(r.pair.a and r.pair.b) and r.pair.a[0].calls != r.pair.b[0].calls for r in rows):
        notes.append(f"{count:,} rows have other call counts in log 2, whose time is scaled to log 1's count")
    if count := sum(not row.pair.a for row in rows):
        notes.append(f"{count:,} rows are only in log 2, and have a Delta of -inf")
    if rows:
        notes.append("much of this may be noise; `opblame diff` says which rows are not, and why")
    groups = max(sum(bool(pair.a) for pair in pairs), sum(bool(pair.b) for pair in pairs))
    return ScriptTable(rows, sum(bool(pair.a and pair.b) for pair in pairs), groups, notes)
