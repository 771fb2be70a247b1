"""Stores the times of a comparison's rounds, and judges them again from its file."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opblame.analysis.changes.comparison import Comparer
from opblame.analysis.changes.groups import BY_NODE, Grouping
from opblame.analysis.changes.round_times import Round, RoundTimes
from opblame.analysis.results.changes import Comparison
from opblame.store.comparison_file import SIDES, read_inferences, read_result
from opblame.store.reader import CaptureFile
from opblame.store.schema import as_json
from opblame.store.seal import damaged

_STORED_DECIMALS = 6
"""The milliseconds of a launch are stored to the nanosecond."""


class _StoredInference(NamedTuple):
    """One row of the times in a comparison's file."""

    round: int
    side: str
    ms: float
    launch_ms: str | None
    """It is a JSON list for a profiled inference, and None for a plain one."""


def stored_inferences(rounds: Sequence[Round]) -> Iterator[_StoredInference]:
    """Yields the rows for a comparison's file."""
    for number, turns_by_side in enumerate(rounds, 1):
        for label, turns in zip(SIDES, turns_by_side, strict=True):
            launch_rows = turns.launches.round(_STORED_DECIMALS).tolist()
            for ms, launch_ms in zip(turns.totals.tolist(), launch_rows, strict=True):
                yield _StoredInference(number, label, ms, as_json(launch_ms))
            for ms in turns.plain.tolist():
                yield _StoredInference(number, label, ms, launch_ms=None)


def _round_times(inferences: Sequence[_StoredInference]) -> RoundTimes:
    return RoundTimes(
        totals=np.array([each.ms for each in inferences if each.launch_ms]),
        launches=np.array([json.loads(each.launch_ms) for each in inferences if each.launch_ms]),
        plain=np.array([each.ms for each in inferences if not each.launch_ms]),
    )


def read_rounds(path: Path) -> list[Round]:
    """Returns the rounds that a comparison's file holds."""
    by_round: dict[int, dict[str, list[_StoredInference]]] = {}
    for inference in map(_StoredInference._make, read_inferences(path)):
        by_round.setdefault(inference.round, {}).setdefault(inference.side, []).append(inference)
    try:
        return [tuple(_round_times(by_side[side]) for side in SIDES) for by_side in by_round.values()]
    except (KeyError, ValueError) as error:
        raise damaged(path, error) from error


def kept_comparison(path: Path, grouping: Grouping | None = None) -> Comparison:
    """Returns the answer in a file. With a grouping, the rows are made anew from the file's times."""
    result: Comparison = read_result(path)
    if grouping is None or (grouping == BY_NODE and result["by"] == BY_NODE.by):
        return result
    a, b = (closing(CaptureFile.open(Path(f"{path}:{side}"))) for side in SIDES)
    with a as first, b as second:
        comparer = Comparer(first, second, result["layers"], grouping)
        again = comparer.answer(read_rounds(path), result["outputs"], result["error_share"])
    result["a"]["total_ms"] = again["a"]["total_ms"]
    result["b"]["total_ms"] = again["b"]["total_ms"]
    result["by"] = again["by"]
    result["counts"] = again["counts"]
    result["detectable"] = again["detectable"]
    result["rows"] = again["rows"]
    result["pooled"] = again["pooled"]
    return result
