"""The reproducer of a comparison's worst regression, grown until it regresses on its own."""

import math
from contextlib import ExitStack
from pathlib import Path

from opblame.analysis.changes.comparison import compare_rounds
from opblame.analysis.changes.node_pairs import match_nodes
from opblame.analysis.results.base import new_result
from opblame.analysis.results.changes import Attempt, ComparedRepro, ComparedRow, Comparison
from opblame.experiment.cutting.planner import with_their_launches
from opblame.experiment.cutting.slicer import GROWTH, Slicer, write_script
from opblame.experiment.reproducers.readme import SEEDED_NOTE, Runs, write_readme
from opblame.experiment.rounds import Limit, run_rounds
from opblame.experiment.sides import Side, outputs_of, recorded_sides
from opblame.io.folders import scratch_folder
from opblame.io.output_folder import REPRODUCER, publish
from opblame.io.outputs import Guard
from opblame.tools.base.tool import Progress

_ROUNDS = 8


def _worst(result: Comparison) -> ComparedRow | None:
    """Of a pool, its member that lost most."""
    slower = [
        row for row in result["rows"] if row["verdict"] == "slower" and row["a_nodes"] and row["b_nodes"]
    ]
    pooled = {name for pool in result["pooled"] if pool["verdict"] == "slower" for name in pool["b_nodes"]}
    members = (row for row in result["rows"] if row["a_nodes"] and pooled.intersection(row["b_nodes"]))
    return next(iter(slower), None) or next(members, None)


class _Pieces:
    """The same part of both sides' models."""

    def __init__(self, a: Side, b: Side, row: ComparedRow) -> None:
        self.sides, self._names = (a, b), [set(row["a_nodes"]), set(row["b_nodes"])]
        self.one_model = a.capture.about.model_sha256 == b.capture.about.model_sha256
        first = Slicer(a.request, a.session)
        self._slicers = first, first if self.one_model else Slicer(b.request, b.session)
        pairs = match_nodes(a.capture, b.capture).pairs
        self._pairs = [(a.capture.nodes[x].name, b.capture.nodes[y].name) for x, y in pairs.items()]

    def grow(self, layers: int) -> bool:
        """Whether there was anything to add."""
        before = self._names
        for _ in range(layers):
            a, b = (
                with_their_launches(side.capture, slicer.planner.grown(names))
                for side, slicer, names in zip(self.sides, self._slicers, self._names, strict=True)
            )
            shared = [(x, y) for x, y in self._pairs if x in a or y in b]
            self._names = [a | {x for x, _ in shared}, b | {y for _, y in shared}]
        return self._names != before

    def write_and_run(
        self, draft: Path, seeded: bool, progress: Progress
    ) -> tuple[Comparison, list[str], Runs, list[str]]:
        """Returns the comparison of the pieces, their nodes, what the scripts ran on, and notes."""
        cuts = [self._slicers[0].cut(self._names[0], draft, "model" if self.one_model else "model_a", seeded)]
        cuts += (
            cuts[:1] if self.one_model else [self._slicers[1].cut(self._names[1], draft, "model_b", seeded)]
        )
        requests = [
            side.request.on_file(cut.model, cut.inputs) for side, cut in zip(self.sides, cuts, strict=True)
        ]
        with ExitStack() as stack:
            a, b = recorded_sides(requests, stack.enter_context(scratch_folder()), stack)
            runs, notes = {}, [SEEDED_NOTE] if seeded else []
            for side, cut in zip((a, b), cuts, strict=True):
                script = f"run_{side.label.lower()}.py"
                notes += write_script(draft / script, cut, side.request, side.session)
                runs[script] = side.request.about, side.request.requirements()
            rounds = list(run_rounds([a, b], Limit(_ROUNDS), progress))
            result = compare_rounds(a.capture, b.capture, rounds, outputs_of(a, b))
        a.request.about.latency_ms, b.request.about.latency_ms = (
            result["a"]["latency_ms"],
            result["b"]["latency_ms"],
        )
        return result, cuts[1].nodes, runs, notes


def _judged(row: ComparedRow, found: ComparedRow | None, attempt: Attempt) -> tuple[int, str]:
    """2 if the piece shows the regression to one who only times it, 1 if only its profile does, else 0."""
    ratio, wanted = attempt["ratio"], row["paired_ratio"] or row["ratio"] or 1.0
    if not found or not ratio or found["verdict"] != "slower":
        return 0, f"it is not slower beyond noise in the piece, and {wanted:.2f}x in the model"
    sizes = f"{ratio:.2f}x in the piece, and {wanted:.2f}x in the model"
    if math.log(ratio) < math.log(wanted) / 2:
        return 1, f"it is slower by much less: {sizes}"
    if attempt["end_to_end"]["verdict"] != "slower":
        return 1, f"it is {sizes}, but the piece as a whole is not slower, so the scripts will not show it"
    return 2, f"it is {sizes}; the whole piece is {attempt['end_to_end']['ratio']:.2f}x"


def reproduce_regression(
    a: Side, b: Side, comparison: Comparison, folder: Path, guard: Guard, seeded: bool, progress: Progress
) -> ComparedRepro | None:
    """If no piece regresses in full, the smallest of those that came nearest is kept."""
    if (row := _worst(comparison)) is None:
        comparison["notes"].append("no node is slower, so no reproducer was written")
        return None
    pieces = _Pieces(a, b, row)
    attempts: list[Attempt] = []
    tried: list[tuple[int, Path, ComparedRepro, Runs]] = []
    with ExitStack() as stack:
        for layers in GROWTH:
            if layers and not pieces.grow(layers):
                break
            draft, number = stack.enter_context(scratch_folder()), len(attempts) + 1
            result, nodes, runs, notes = pieces.write_and_run(
                draft,
                seeded,
                lambda step, number=number: progress(f"reproducer {number}: {step}"),  # type: ignore[misc]
            )
            found = next(
                (each for each in result["rows"] if set(row["b_nodes"]).intersection(each["b_nodes"])), None
            )
            attempts.append(
                {
                    "nodes": len(nodes),
                    "ratio": found["paired_ratio"] if found else None,
                    "verdict": found["verdict"] if found else "inconclusive",
                    "end_to_end": result["end_to_end"],
                }
            )
            rank, why = _judged(row, found, attempts[-1])
            answer: ComparedRepro = {
                **new_result(notes),
                "folder": str(folder),
                "files": [],
                "name": row["name"],
                "nodes": nodes,
                "model_ms": row["b_ms"],
                "piece_ms": found["b_ms"] if found else 0.0,
                "reproduces": rank == 2,
                "why": why,
                "attempts": attempts,
            }
            tried.append((rank, draft, answer, runs))
            if rank == 2:
                break
        _, draft, answer, runs = max(tried, key=lambda each: each[0])
        write_readme(draft, answer, runs, row["causes"])
        publish(draft, folder, REPRODUCER, guard)
    return answer
