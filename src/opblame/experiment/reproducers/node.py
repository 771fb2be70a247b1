"""Writes the reproducer of one node, and checks that the node runs there as it does in the model."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from opblame.analysis.results.common_keys import add_notes, new_result
from opblame.analysis.results.runs import Repro
from opblame.analysis.stages.node_history import node_story
from opblame.analysis.targets import find_nodes
from opblame.experiment.cutting.planner import with_fused_nodes
from opblame.experiment.cutting.slicer import Slicer
from opblame.experiment.reproducers.readme import SEEDED_NOTE, write_readme
from opblame.experiment.reproducers.script import SCRIPT, write_script
from opblame.experiment.request import Request
from opblame.experiment.sides import record_alone
from opblame.io.folders import scratch_folder
from opblame.io.output_folder import REPRODUCER, publish
from opblame.io.outputs import Guard
from opblame.model.capture import Capture
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.notes import alarms_in

_MAX_TIME_RATIO = 2.0
"""Times within this factor count as alike: on a busy machine two recordings can differ by nearly as much."""
_HOW_TO_GROW = "--grow 1 adds its neighbours"


class _Execution(NamedTuple):
    """How some nodes ran in one recording."""

    ms: float
    """This is the sum of their launches' fastest times."""
    kernels: list[str]


def reproduce_node(
    request: Request, node: str, folder: Path, guard: Guard, *, grow: int, seeded_weights: bool
) -> Repro:
    """Writes `node` into `folder`, with what is fused with it and with `grow` layers of neighbours."""
    with ExitStack() as stack, collector_paused():
        draft = stack.enter_context(scratch_folder())
        whole = record_alone(request, stack)
        capture = whole.capture
        target_name, target_nodes = _find_target(capture, node)

        slicer = Slicer(request, whole.session)
        piece_nodes = with_fused_nodes(capture, target_nodes)
        for _ in range(min(grow, len(capture.nodes))):
            piece_nodes = slicer.planner.grown(capture, piece_nodes)
        cut = slicer.cut(piece_nodes, draft, seeded=seeded_weights)

        request.progress("running the piece")
        piece = record_alone(request.for_piece(cut.model, cut.inputs), stack)
        script_notes = write_script(draft / SCRIPT, cut, piece)
        in_model = _execution_of(capture, target_nodes)
        in_piece = _execution_of(piece.capture, target_nodes)
        reproduces, why = _judge(in_model, in_piece)
        result: Repro = {
            **new_result([*alarms_in(whole.notes), *script_notes]),
            "folder": str(folder),
            "files": [],
            "name": target_name,
            "nodes": cut.nodes,
            "model_ms": in_model.ms,
            "piece_ms": in_piece.ms,
            "reproduces": reproduces,
            "why": why,
        }
        if seeded_weights:
            add_notes(result, [SEEDED_NOTE])
        write_readme(draft, result, {SCRIPT: piece.request})
        publish(draft, folder, REPRODUCER, guard)
    return result


def _find_target(capture: Capture, word: str) -> tuple[str, set[str]]:
    """Returns the full name of the node or launch that the user means, and the names of its nodes."""
    target, nodes = find_nodes(capture, word)
    if target.node is not None and capture.nodes[target.node].fate:
        raise OpblameError(
            f"node '{target.name}' {node_story(capture, target.node)['fate']}",
            "choose one that `opblame top` lists, or a setup that optimises less",
        )
    return target.name, {capture.nodes[node].name for node in nodes}


def _execution_of(capture: Capture, names: Collection[str]) -> _Execution:
    """Sums up the launches of these nodes. Work that the compiler inserted is left out."""
    times_by_launch = capture.launch_series()
    fastest_ms = []
    kernels = set()
    for index, launch in enumerate(capture.launches):
        if index not in times_by_launch or launch.inserted:
            continue
        if any(capture.nodes[node].name in names for node in launch.nodes):
            fastest_ms.append(min(times_by_launch[index]))
            kernels.add(launch.plain_kernel or launch.type)
    return _Execution(sum(fastest_ms), sorted(kernels))


def _judge(in_model: _Execution, in_piece: _Execution) -> tuple[bool | None, str]:
    """Says whether the piece runs as the model does, or None if that cannot be told, and gives the reason."""
    if not in_model.kernels:
        return None, "it has no time of its own to compare"
    if in_model.kernels != in_piece.kernels:
        piece_kernels = ", ".join(in_piece.kernels) or "no kernel"
        model_kernels = ", ".join(in_model.kernels)
        return (
            False,
            f"it runs {piece_kernels} in the piece, and {model_kernels} in the model; {_HOW_TO_GROW}",
        )
    if not in_model.ms / _MAX_TIME_RATIO <= in_piece.ms <= in_model.ms * _MAX_TIME_RATIO:
        return False, f"it runs the same kernel as in the model, but in another time; {_HOW_TO_GROW}"
    return True, f"it runs the same kernel as in the model, and its time is within {_MAX_TIME_RATIO:g}x"
