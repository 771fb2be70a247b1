"""Writes the reproducer of a wrong result, for `check --repro`."""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from opblame.analysis.accuracy.agreement import compare_arrays
from opblame.analysis.accuracy.tolerances import Tolerance
from opblame.analysis.results.common_keys import new_result
from opblame.analysis.results.runs import FirstBad, Repro
from opblame.experiment.cutting.slicer import Cut
from opblame.experiment.reproducers import GROWTH
from opblame.experiment.reproducers.readme import write_readme
from opblame.experiment.reproducers.script import SCRIPT, write_script
from opblame.experiment.request import Request
from opblame.experiment.sides import Side, record_alone
from opblame.experiment.wrong_node.probe import Probe
from opblame.io.folders import scratch_folder
from opblame.io.output_folder import REPRODUCER, publish
from opblame.io.outputs import Guard
from opblame.model.setup import Setup
from opblame.runtime.value_files import write_values

_EXPECTED_FILE = "expected.npz"


class _Attempt(NamedTuple):
    """A piece that was written and run."""

    draft: Path
    result: Repro
    request: Request


def reproduce_wrong_result(probe: Probe, bad: FirstBad, folder: Path, guard: Guard) -> Repro:
    """Grows a piece around the bad node until it is wrong by itself. If it never is, the smallest is kept."""
    nodes = set(bad["nodes"])
    attempts = []
    with ExitStack() as stack:
        for layers in GROWTH:
            nodes_before = nodes
            for _ in range(layers):
                nodes = probe.slicer.planner.grown(probe.tested.capture, nodes)
            if layers and nodes == nodes_before:
                break
            draft = stack.enter_context(scratch_folder())
            attempts.append(_try_piece(probe, nodes, draft, bad["node"]))
            if attempts[-1].result["reproduces"]:
                break
        kept = attempts[-1] if attempts[-1].result["reproduces"] else attempts[0]
        kept.result["folder"] = str(folder)
        write_readme(kept.draft, kept.result, {SCRIPT: kept.request})
        publish(kept.draft, folder, REPRODUCER, guard)
    return kept.result


def _try_piece(probe: Probe, nodes: set[str], draft: Path, name: str) -> _Attempt:
    """Writes a piece into `draft`, and runs it on the inputs that the reference computed."""
    cut = probe.slicer.cut(nodes, draft, seeded=False, on=probe.reference)
    with ExitStack() as stack:
        piece = record_alone(probe.tested.request.for_piece(cut.model, cut.inputs), stack)
        expected = {f"arr_{index}": array for index, array in enumerate(cut.expected)}
        write_values(draft / _EXPECTED_FILE, expected, compressed=True)
        script_notes = write_script(draft / SCRIPT, cut, piece, _EXPECTED_FILE)
    problem = _first_problem(cut, piece, probe.tolerance)
    expected_note = f"{_EXPECTED_FILE} has the results of {Setup.parse(probe.reference).shareable()}"
    result: Repro = {
        **new_result([expected_note, *script_notes]),
        "folder": "",
        "files": [],
        "name": name,
        "nodes": cut.nodes,
        "model_ms": 0.0,
        "piece_ms": 0.0,
        "reproduces": problem is not None,
        "why": f"in the piece, {problem}" if problem else "the piece is right on the reference's inputs",
    }
    return _Attempt(draft, result, piece.request)


def _first_problem(cut: Cut, piece: Side, tolerance: Tolerance) -> str | None:
    """Says what is wrong with the first output of the piece that is beyond tolerance, if any is."""
    for expected, actual in zip(cut.expected, piece.outputs.values(), strict=True):
        row = compare_arrays("", expected, actual, tolerance)
        if not row["ok"]:
            return row["problem"]
    return None
