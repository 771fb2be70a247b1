"""A stand-alone reproducer of one node."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from opblame.analysis.results.base import add_notes, new_result
from opblame.analysis.results.runs import Repro
from opblame.analysis.stages.node_history import node_story
from opblame.analysis.targets import find_nodes
from opblame.experiment.cutting.planner import with_their_launches
from opblame.experiment.cutting.slicer import Slicer, write_script
from opblame.experiment.reproducers.readme import SEEDED_NOTE, write_readme
from opblame.experiment.request import Request, Shapes
from opblame.experiment.sides import Side
from opblame.io.files import StrPath
from opblame.io.folders import scratch_folder
from opblame.io.output_folder import REPRODUCER, check_folder, publish
from opblame.model.capture import Capture
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.notes import alarms_in
from opblame.tools.base.tool import Progress

_ALIKE = 2.0
"""Two single recordings can differ by nearly this much on a busy machine."""


def _running(capture: Capture, names: Collection[str]) -> tuple[float, list[str]]:
    """The fastest time and the kernels of those nodes' own launches."""
    series = capture.launch_series()
    found = [
        (min(series[index]), launch.plain_kernel or launch.type)
        for index, launch in enumerate(capture.launches)
        if index in series
        and not launch.inserted
        and any(capture.nodes[node].name in names for node in launch.nodes)
    ]
    return sum(ms for ms, _ in found), sorted({kernel for _, kernel in found})


def _likeness(whole: tuple[float, list[str]], piece: tuple[float, list[str]]) -> tuple[bool, str]:
    if whole[1] != piece[1]:
        kernels = f"{', '.join(piece[1]) or 'no kernel'} in the piece, and {', '.join(whole[1])} in the model"
        return False, f"it runs {kernels}; --grow 1 adds its neighbours"
    if not whole[0] / _ALIKE <= piece[0] <= whole[0] * _ALIKE:
        return (
            False,
            "it runs the same kernel as in the model, but in another time; --grow 1 adds its neighbours",
        )
    return True, "it runs the same kernel as in the model, in about the same time"


def repro(
    model: StrPath,
    node: str,
    output: StrPath,
    on: str | None = None,
    *,
    shapes: Shapes | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    grow: int = 0,
    seeded_weights: bool = False,
    timeout: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Repro:
    """Writes `node`, with those that are fused with it, into the folder `output`; and runs that piece.

    The arguments are the options of `opblame repro`.
    """
    if grow < 0:
        raise OpblameError(f"--grow is {grow}", "give 0 or more")
    request = Request(model, on, shapes, inputs, seed, timeout, progress)
    guard = request.guard(force)
    check_folder(Path(output), REPRODUCER, guard)
    with ExitStack() as stack, collector_paused():
        scratch, draft = stack.enter_context(scratch_folder()), stack.enter_context(scratch_folder())
        whole = Side("", request, scratch, stack, passes=False)
        whole.record()
        capture = whole.capture
        target, found = find_nodes(capture, node)
        if target.node is not None and capture.nodes[target.node].fate:
            raise OpblameError(
                f"node '{target.name}' {node_story(capture, target.node)['fate']}",
                "choose one that `opblame top` lists, or a setup that optimises less",
            )
        own = {capture.nodes[index].name for index in found}
        slicer, names = Slicer(request, whole.session), with_their_launches(capture, own)
        for _ in range(min(grow, len(capture.nodes))):
            names = with_their_launches(capture, slicer.planner.grown(names))
        cut = slicer.cut(names, draft, "model", seeded_weights)

        request.progress("running the piece")
        piece = Side(
            "", request.on_file(cut.model, cut.inputs), stack.enter_context(scratch_folder()), stack, False
        )
        piece.record()
        notes = write_script(draft / "run.py", cut, piece.request, piece.session)
        before, after = _running(capture, own), _running(piece.capture, own)
        reproduces, why = (
            _likeness(before, after) if before[1] else (None, "it has no time of its own to compare")
        )
        result: Repro = {
            **new_result([*alarms_in(whole.notes), *notes]),
            "folder": str(output),
            "files": [],
            "name": target.name,
            "nodes": cut.nodes,
            "model_ms": before[0],
            "piece_ms": after[0],
            "reproduces": reproduces,
            "why": why,
        }
        if seeded_weights:
            add_notes(result, [SEEDED_NOTE])
        write_readme(draft, result, {"run.py": (piece.request.about, piece.request.requirements())})
        publish(draft, Path(output), REPRODUCER, guard)
    return result
