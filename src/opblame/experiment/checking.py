"""Checks whether a setup computes what the reference does, and if not, which node goes wrong first."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from opblame.analysis.accuracy.agreement import outputs_agree
from opblame.analysis.accuracy.output_tally import OutputTally
from opblame.analysis.accuracy.tolerances import Array, Tolerance
from opblame.analysis.results.common_keys import add_notes, new_result
from opblame.analysis.results.runs import Checked, OutputRow, not_compared
from opblame.experiment.reproducers.tensor_dump import write_dump
from opblame.experiment.reproducers.wrong_result import reproduce_wrong_result
from opblame.experiment.request import Request
from opblame.experiment.reruns import paired_reruns
from opblame.experiment.sides import Side, named_in_errors, record_alone
from opblame.experiment.variation import varying_outputs
from opblame.experiment.wrong_node.probe import Probe, Values
from opblame.experiment.wrong_node.search import locate_wrong_node
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.notes import Alarm, prefixed, unmeasured_in
from opblame.model.text import list_some


class CheckFolders(NamedTuple):
    """Says what a check is to write."""

    dump: Path | None
    dumped_nodes: Sequence[str]
    """Each names a node or a tensor, or is a pattern. With none, every tensor between launches is dumped."""
    repro: Path | None
    guard: Guard


NO_FOLDERS = CheckFolders(dump=None, dumped_nodes=(), repro=None, guard=Guard())


def run_check(
    request: Request,
    reference: Request,
    folders: CheckFolders,
    *,
    rtol: float | None,
    atol: float | None,
    is_reference_chosen: bool,
) -> Checked:
    """Runs both setups and compares their outputs. `is_reference_chosen` says that the user named it."""
    with ExitStack() as stack, collector_paused():
        tested = record_alone(request, stack, runs=1)
        tolerance = tested.tolerance(rtol, atol)
        tally = OutputTally(tolerance)
        if len(request.input_files) > 1:
            tested = _on_first_wrong_file(tested, reference, tally, stack)
        expected, actual = _outputs_of_both(tested, reference, tolerance)
        tally.add(expected, actual, request.inputs_name)
        result = new_check_result(tested, reference, tally.rows(), reference.about.notes)
        if not result["ok"] and request.about.runs_python:
            _refuse_unseeded_model(reference, expected, tolerance)

        probe = None
        try:
            if folders.dump or not result["ok"]:
                probe = Probe(tested, str(reference.setup), tolerance)
        except OpblameError as error:
            if folders.dump:
                raise
            result["notes"].append(f"no node can be named: {error.message}")
        if probe and folders.dump:
            result["dumped"] = write_dump(probe, folders.dumped_nodes, folders.dump, folders.guard)
        if probe and not result["ok"]:
            locate_wrong_node(probe, reference, result, output_count=len(expected))
            if folders.repro and result["first_bad"] and result["cause"] != "other code":
                result["repro"] = reproduce_wrong_result(
                    probe, result["first_bad"], folders.repro, folders.guard
                )
        if result["ok"] or result["cause"] == "rounding":
            refuse_unmeasured_check(result)
            _refuse_equal_setups(result, request, reference, is_reference_chosen)
        if folders.repro and not result["repro"]:
            result["notes"].append("no node was found wrong, so no reproducer was written")
    return result


def _on_first_wrong_file(tested: Side, reference: Request, tally: OutputTally, stack: ExitStack) -> Side:
    """Runs both setups on each file, up to the first on which they disagree. Returns the side for that.

    If there is none, the side stays on the first file.
    """
    request = tested.request
    for file, actual, expected in paired_reruns(request, reference, request.input_files):
        pair = tested.named(expected.outputs), tested.named(actual.outputs)
        is_first = file == request.inputs.file
        if not outputs_agree(*pair, tally.tolerance):
            if is_first:
                break
            request.use_inputs(replace(request.inputs, file=file))
            return record_alone(request, stack, runs=1)
        if not is_first:
            tally.add(*pair, file.name)
    return tested


def _outputs_of_both(tested: Side, reference: Request, tolerance: Tolerance) -> Values:
    """Runs the reference, and returns its outputs and the tested side's, under the names of the latter."""
    reference.share_inputs(tested.session.inputs)
    with (
        named_in_errors("the reference", reference.about.setup, "failed"),
        reference.compiled_for_results() as session,
    ):
        reference.progress("running the reference")
        runner = session.start()
        runner.run(1)
        expected = tested.named(runner.outputs())
        if outputs_agree(expected, tested.outputs, tolerance) or not varying_outputs(runner, expected):
            return Values(expected, tested.outputs)

    # The model draws random numbers. With a seed, each process draws the same ones in its first inference.
    first_outputs = outputs_of_first_inference(tested.request, tested.outputs)
    if not outputs_agree(expected, first_outputs, tolerance):
        raise OpblameError(
            f"the outputs of the reference ({reference.about.setup}) differ from run to run, "
            "so nothing can be checked against them",
            "the model draws random numbers: turn that off with --inputs, or remove the random op",
        )
    tested.notes.append("the model draws random numbers, so the first inference of each side was compared")
    return Values(expected, first_outputs)


def outputs_of_first_inference(request: Request, names: Iterable[str]) -> dict[str, Array]:
    """Runs a request once in a new process, and returns its outputs under these names."""
    with request.compiled_for_results() as session:
        runner = session.start()
        runner.run(1)
        return dict(zip(names, runner.outputs(), strict=True))


def _refuse_unseeded_model(reference: Request, expected: dict[str, Array], tolerance: Tolerance) -> None:
    """Raises if a second process of the reference disagrees with the first. Each builds the model anew."""
    if not outputs_agree(expected, outputs_of_first_inference(reference, expected), tolerance):
        raise OpblameError(
            f"{reference.model} builds other weights in each process, so nothing can be checked",
            "seed whatever draws them; torch, random and numpy.random are seeded already",
        )


def new_check_result(
    tested: Side, reference: Request, rows: list[OutputRow], reference_notes: Sequence[str]
) -> Checked:
    """Returns the answer as it stands before any node is looked at."""
    about = tested.request.about
    result: Checked = {
        **new_result(tested.notes),
        "model": about.model,
        "setup": about.setup,
        "against": reference.about.setup,
        "against_model": None,
        "min_cosine": None,
        "ok": all(row["ok"] for row in rows),
        "only_rounding": False,
        "first_bad_node": None,
        "cause": None,
        "first_bad": None,
        "rows": rows,
        "layers": [],
        "dumped": [],
        "repro": None,
    }
    further_notes = [note for note in reference_notes if note not in result["notes"]]
    add_notes(result, prefixed("the reference", further_notes))
    for reason in not_compared(rows):
        add_notes(result, [Alarm(f"AN OUTPUT WAS NOT COMPARED: on these inputs, {reason}")])
    return result


def refuse_unmeasured_check(result: Checked) -> None:
    """Raises if a pass would rest on no value, or on a setup that did not run as asked."""
    reasons = not_compared(result["rows"])
    if len(reasons) == len(result["rows"]):
        raise OpblameError(
            f"nothing was compared: on these inputs, {list_some(reasons) or 'the model has no output'}",
            "give inputs that are valid for the model with --inputs",
        )
    if alarms := unmeasured_in(result["notes"]):
        raise OpblameError(
            f"{result['setup']} was not checked against {result['against']}. {alarms[0]}",
            "name a setup that runs as asked on this machine, with --on or --against",
        )


def _refuse_equal_setups(
    result: Checked, tested: Request, reference: Request, is_reference_chosen: bool
) -> None:
    compares_thread_counts = is_reference_chosen and tested.about.threads != reference.about.threads
    if tested.effective_settings() == reference.effective_settings() and not compares_thread_counts:
        raise OpblameError(
            f"nothing was compared: {result['setup']} runs with the same settings as the reference, "
            f"{result['against']}",
            "name another setup with --on, or another reference with --against",
        )
