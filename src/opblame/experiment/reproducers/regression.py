"""Writes the reproducer of a comparison's worst regression, grown until it regresses on its own."""

import math
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from opblame.analysis.changes.comparison import Comparer
from opblame.analysis.changes.node_pairs import model_key
from opblame.analysis.results.changes import Attempt, ComparedRepro, ComparedRow, Comparison
from opblame.analysis.results.common_keys import new_result
from opblame.experiment.cutting.slicer import Cut, Slicer
from opblame.experiment.reproducers import GROWTH
from opblame.experiment.reproducers.readme import SEEDED_NOTE, write_readme
from opblame.experiment.reproducers.script import write_script
from opblame.experiment.request import Request, prefixed_progress
from opblame.experiment.rounds import Limit, run_rounds
from opblame.experiment.sides import Side, compare_side_outputs, record_sides
from opblame.io.folders import scratch_folder
from opblame.io.output_folder import REPRODUCER, publish
from opblame.io.outputs import Guard
from opblame.tools.base.tool import Progress

_ROUNDS = 8
"""The pieces of each attempt are compared in this many rounds."""


class _Success(IntEnum):
    """Says how well a piece shows the regression."""

    NOT_SLOWER = 0
    PARTLY = 1
    """Its profile shows the regression, but a much smaller one, or the piece as a whole is not slower."""
    FULLY = 2
    """Someone who only times the scripts will see it."""


class _ComparedPieces(NamedTuple):
    """The pieces of one attempt, after they were written and run."""

    comparison: Comparison
    nodes: list[str]
    """These are the nodes of B's piece."""
    scripts: dict[str, Request]
    notes: list[str]


class _Candidate(NamedTuple):
    """An attempt that may become the reproducer."""

    success: _Success
    draft: Path
    result: ComparedRepro
    scripts: dict[str, Request]


def reproduce_regression(
    a: Side, b: Side, comparison: Comparison, folder: Path, guard: Guard, seeded: bool, progress: Progress
) -> ComparedRepro | None:
    """Writes the reproducer into `folder`, or returns None if no node is slower.

    If no piece regresses in full, the smallest of those that came nearest is kept.
    """
    regression = _worst_regression(comparison)
    if regression is None:
        comparison["notes"].append("no node is slower, so no reproducer was written")
        return None
    pieces = _Pieces(a, b, regression, comparison["rows"])
    attempts: list[Attempt] = []
    candidates: list[_Candidate] = []
    with ExitStack() as stack:
        for number, layers in enumerate(GROWTH, 1):
            if layers and not pieces.grow(layers):
                break
            draft = stack.enter_context(scratch_folder())
            compared = pieces.write_and_run(
                draft, seeded, prefixed_progress(progress, f"reproducer {number}")
            )
            piece_row = _first_row_with(compared.comparison["rows"], regression["b_nodes"])
            attempt = _describe_attempt(compared, piece_row)
            attempts.append(attempt)
            success, why = _judge(regression, attempt)
            result: ComparedRepro = {
                **new_result(compared.notes),
                "folder": str(folder),
                "files": [],
                "name": regression["name"],
                "nodes": compared.nodes,
                "model_ms": regression["b_ms"],
                "piece_ms": piece_row["b_ms"] if piece_row else 0.0,
                "reproduces": success is _Success.FULLY,
                "why": why,
                "attempts": attempts,  # All results share this list, so each has the later attempts too.
            }
            candidates.append(_Candidate(success, draft, result, compared.scripts))
            if success is _Success.FULLY:
                break
        best = max(candidates, key=lambda candidate: candidate.success)  # Of equals, it takes the first.
        write_readme(best.draft, best.result, best.scripts, regression["causes"])
        publish(best.draft, folder, REPRODUCER, guard)
    return best.result


class _Pieces:
    """The same part of both sides' models."""

    def __init__(self, a: Side, b: Side, regression: ComparedRow, rows: Sequence[ComparedRow]) -> None:
        self._a = a
        self._b = b
        self._nodes_a = set(regression["a_nodes"])
        self._nodes_b = set(regression["b_nodes"])
        self._is_one_model = model_key(a.capture) == model_key(b.capture)
        self._slicer_a = Slicer(a.request, a.session)
        self._slicer_b = self._slicer_a if self._is_one_model else Slicer(b.request, b.session)
        self._rows = rows

    def grow(self, layers: int) -> bool:
        """Adds layers of neighbours to both pieces, and says whether there was anything to add."""
        before = (self._nodes_a, self._nodes_b)
        for _ in range(layers):
            grown_a = self._slicer_a.planner.grown(self._a.capture, self._nodes_a)
            grown_b = self._slicer_b.planner.grown(self._b.capture, self._nodes_b)
            self._nodes_a = set(grown_a)
            self._nodes_b = set(grown_b)
            # What either piece has gained, the other gets too.
            for row in self._rows:
                if grown_a.intersection(row["a_nodes"]) or grown_b.intersection(row["b_nodes"]):
                    self._nodes_a.update(row["a_nodes"])
                    self._nodes_b.update(row["b_nodes"])
        return (self._nodes_a, self._nodes_b) != before

    def write_and_run(self, draft: Path, seeded: bool, progress: Progress) -> _ComparedPieces:
        """Writes the pieces and their scripts into `draft`, and compares the pieces in rounds."""
        cut_a, cut_b = self._cut(draft, seeded)
        requests = [
            self._a.request.for_piece(cut_a.model, cut_a.inputs),
            self._b.request.for_piece(cut_b.model, cut_b.inputs),
        ]
        scripts = {}
        notes = [SEEDED_NOTE] if seeded else []
        with ExitStack() as stack:
            a, b = record_sides(requests, stack)
            for piece, cut in ((a, cut_a), (b, cut_b)):
                script = f"run_{piece.label.lower()}.py"
                notes += write_script(draft / script, cut, piece)
                scripts[script] = piece.request
            rounds = list(run_rounds([a, b], Limit(_ROUNDS), progress))
            comparison = Comparer(a.capture, b.capture).answer(rounds, compare_side_outputs(a, b))
        # The README gives the latencies of the rounds, and not those of the first recordings.
        a.request.about.latency_ms = comparison["a"]["latency_ms"]
        b.request.about.latency_ms = comparison["b"]["latency_ms"]
        return _ComparedPieces(comparison, cut_b.nodes, scripts, notes)

    def _cut(self, draft: Path, seeded: bool) -> tuple[Cut, Cut]:
        if self._is_one_model:
            cut = self._slicer_a.cut(self._nodes_a, draft, seeded=seeded)
            return cut, cut
        return (
            self._slicer_a.cut(self._nodes_a, draft, seeded=seeded, tag="_a"),
            self._slicer_b.cut(self._nodes_b, draft, seeded=seeded, tag="_b"),
        )


def _worst_regression(comparison: Comparison) -> ComparedRow | None:
    """Returns the slower row that lost most. If only a pool is slower, it returns such a member of that."""
    rows_on_both_sides = [row for row in comparison["rows"] if row["a_nodes"] and row["b_nodes"]]
    for row in rows_on_both_sides:
        if row["verdict"] == "slower":
            return row
    slower_pools = [pool for pool in comparison["pooled"] if pool["verdict"] == "slower"]
    return _first_row_with(rows_on_both_sides, [name for pool in slower_pools for name in pool["b_nodes"]])


def _first_row_with(rows: Sequence[ComparedRow], b_nodes: Collection[str]) -> ComparedRow | None:
    wanted = set(b_nodes)
    for row in rows:
        if wanted.intersection(row["b_nodes"]):
            return row
    return None


def _describe_attempt(compared: _ComparedPieces, piece_row: ComparedRow | None) -> Attempt:
    return {
        "nodes": len(compared.nodes),
        "ratio": piece_row["paired_ratio"] if piece_row else None,
        "verdict": piece_row["verdict"] if piece_row else "inconclusive",
        "end_to_end": compared.comparison["end_to_end"],
    }


def _judge(regression: ComparedRow, attempt: Attempt) -> tuple[_Success, str]:
    """Says how well an attempt shows the regression, and gives the reason."""
    piece_ratio = attempt["ratio"]
    model_ratio = regression["paired_ratio"] or regression["ratio"] or 1.0
    if not piece_ratio or attempt["verdict"] != "slower":
        why = f"it is not slower beyond noise in the piece, and {model_ratio:.2f}x in the model"
        return _Success.NOT_SLOWER, why
    ratios = f"{piece_ratio:.2f}x in the piece, and {model_ratio:.2f}x in the model"
    # The piece must show at least half of the slow-down, on a logarithmic scale.
    if math.log(piece_ratio) < math.log(model_ratio) / 2:
        return _Success.PARTLY, f"it is slower by much less: {ratios}"
    if attempt["end_to_end"]["verdict"] != "slower":
        why = f"it is {ratios}, but the piece as a whole is not slower, so the scripts will not show it"
        return _Success.PARTLY, why
    return _Success.FULLY, f"it is {ratios}; the whole piece is {attempt['end_to_end']['ratio']:.2f}x"
