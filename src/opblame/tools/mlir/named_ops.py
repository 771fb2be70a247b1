"""Matches the ops that onnx-mlir names in an import's reports and binary to the lines of `source`."""

from collections.abc import Mapping, Sequence

from opblame.build.mlir.dump_linker import DumpLinker
from opblame.formats.mlir.onnx_dialect import SourceLines, Timer, is_made_up
from opblame.model.compilation import SOURCE
from opblame.model.text import list_some
from opblame.tools.onnx_mlir.reports import Reports
from opblame.tools.onnx_mlir.timers import match_timers, node_remarks, nodes_leading_first


def match_named_ops(
    stages: DumpLinker, op_sequences: Sequence[list[Timer]], log_names: str
) -> dict[Timer, SourceLines]:
    """Returns the lines of `source` for each op.

    Each sequence is in the order of the program. Where two have the same op, the earlier one decides.
    """
    matches: dict[Timer, SourceLines] = {}
    for timers in op_sequences:
        matches = match_timers(stages.phases[SOURCE], stages.lines_by_timer, timers) | matches
    _check_same_model(stages, matches, log_names)
    _note_made_up_names(stages, matches)
    return matches


def add_remarks(stages: DumpLinker, reports: Reports, matches: Mapping[Timer, SourceLines]) -> None:
    """Puts the compiler's remarks on the nodes of their ops."""
    source = stages.phases[SOURCE].listing
    node_ids = {timer: nodes_leading_first(source, lines) for timer, (lines, _) in matches.items()}
    remarks, notes = node_remarks(reports.remarks, node_ids)
    stages.builder.add_remarks(remarks)
    stages.builder.about.notes += notes


def _check_same_model(stages: DumpLinker, matches: Mapping[Timer, SourceLines], log_names: str) -> None:
    """Raises if most of the real names are not those of the source's nodes."""
    real_name_count = 0
    foreign_names = []
    for (_, name), (lines, _) in matches.items():
        if not is_made_up(name):
            real_name_count += 1
            if not lines:
                foreign_names.append(name)
    if len(foreign_names) > real_name_count / 2:
        raise stages.wrong_model_error(log_names or "the binary", foreign_names[0])


def _note_made_up_names(stages: DumpLinker, matches: Mapping[Timer, SourceLines]) -> None:
    """Warns of the names that onnx-mlir made up, unless a dump has shown their nodes."""
    names = []
    for (op, name), match in matches.items():
        if is_made_up(name) and match != stages.lines_by_timer.get((op, name)):
            names.append(name)
    if not names:
        return
    names.sort(key=lambda name: name.startswith("onnx."))  # Those that look like a node's come first.
    if any(basis == "guessed" for (_, name), (_, basis) in matches.items() if name in names):
        advice = "Where the ops' order leaves one choice, their nodes are guessed from it"
    else:
        advice = "Add the model, or a pass log"
    stages.builder.about.notes.append(
        f"the names {list_some(names)} cannot be trusted: onnx-mlir made them up, "
        f"and a node's name in one is only that of the node before. {advice}"
    )
