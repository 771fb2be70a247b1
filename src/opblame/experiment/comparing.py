"""Sets two setups or two models against each other in a paired experiment."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from opblame.analysis.changes.comparison import Comparer
from opblame.analysis.changes.gate import NO_GATE, Gate
from opblame.analysis.changes.groups import BY_NODE, Grouping
from opblame.analysis.changes.round_times import Round
from opblame.analysis.changes.sequential import LAST_SHARE, share_of_look
from opblame.analysis.results.changes import Comparison
from opblame.analysis.results.common_keys import add_notes
from opblame.experiment.destination import COMPARISON, failed_path
from opblame.experiment.kept_comparison import stored_inferences
from opblame.experiment.layers.of_comparison import layers_of, needs_layers
from opblame.experiment.layers.outputs import tally_outputs
from opblame.experiment.reproducers.regression import reproduce_regression
from opblame.experiment.request import Request
from opblame.experiment.rounds import Limit, run_rounds
from opblame.experiment.sides import SAMPLED_MS, Side, compare_side_outputs, input_notes, record_sides
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError, RunError
from opblame.model.gc_pause import collector_paused
from opblame.model.notes import Unmeasured, plain_notes, prefixed, unmeasured_in
from opblame.model.privacy import told_apart
from opblame.store.comparison_file import write_comparison
from opblame.tools.base.tool import Progress

_RECORDING_SHARE = 1 / 25
"""A side's first recording lasts at most this share of the budget."""
_NOTABLE_OVERRUN = 1.2
"""A note says so if the comparison took this many times its budget."""
_MAX_USUAL_DETECTABLE = 0.25
"""A note advises more rounds if they ran out, and could not have found this slow-down in a typical row."""
TOO_NOISY = "the rounds ended in too much noise; a larger --budget allows more of them"
QUICK_RUNS = 5
"""A recording that is only to show a side's launches and outputs has this many inferences."""


class Budget(NamedTuple):
    """The time that a whole comparison may take."""

    start: float
    """It is on `time.monotonic`."""
    seconds: float


class ComparisonFiles(NamedTuple):
    """Says what a comparison is to write."""

    output: Path | None
    repro: Path | None
    seeded_weights: bool
    """This makes up the reproducer's weights and inputs."""
    guard: Guard


NO_FILES = ComparisonFiles(output=None, repro=None, seeded_weights=False, guard=Guard())


class Plan(NamedTuple):
    """Says how a comparison is to be run and judged."""

    rounds: int | None = None
    """Without it, the rounds end when the answer is known."""
    budget: Budget | None = None
    passes: bool = True
    layers: bool = True
    """This allows the models to be run with their inner tensors exposed."""
    grouping: Grouping = BY_NODE
    gate: Gate = NO_GATE


class Finished(NamedTuple):
    """The rounds that finished."""

    rounds: list[Round]
    error_share: float
    """They are to be tested at this share of the error rate."""
    failure: OpblameError | None = None


def run_comparison(
    requests: Sequence[Request], files: ComparisonFiles, plan: Plan, progress: Progress
) -> Comparison:
    """Runs the rounds of two requests, finds what is slower and why, and writes the files.

    If anything fails after the first round, it raises a `RunError` that has the `result` so far.
    """
    request_a, request_b = requests
    output = files.output
    # On one setup, code and passes can only explain a row, so they wait until there is one to explain.
    is_quick = plan.rounds is None and not output and request_a.setup == request_b.setup
    with ExitStack() as stack, collector_paused():
        a, b = record_sides(requests, stack, runs=QUICK_RUNS) if is_quick else _record(requests, stack, plan)
        output_rows, inputs = tally_outputs(a, b, a.tolerance())
        outputs = compare_side_outputs(a, b, output_rows)
        layers, layer_notes = (
            layers_of(a, b, inputs) if plan.layers and needs_layers(a, b, outputs) else ([], [])
        )
        comparer = Comparer(a.capture, b.capture, layers, plan.grouping)
        rounds, error_share, failure = run_until_known([a, b], comparer, plan, progress)
        progress("finding causes")
        result = comparer.answer(rounds, outputs, error_share)
        if is_quick and not failure and not plan.budget:
            _explain_in_depth(result, requests, stack, plan)
        _add_side_notes(result, a, b)
        add_notes(result, layer_notes)
        if error_share == LAST_SHARE and not failure and (result["detectable"] or 0) > _MAX_USUAL_DETECTABLE:
            add_notes(result, [TOO_NOISY])
        if plan.budget:
            add_notes(result, _overrun_notes(plan.budget, len(rounds)))

        if failure:
            _mark_as_stopped(result, failure)
            if output:
                output = failed_path(output, COMPARISON, files.guard)
        elif files.repro:
            by_node = result
            if plan.grouping != BY_NODE:
                by_node = Comparer(a.capture, b.capture, layers).answer(rounds, outputs, error_share)
                by_node["notes"] = result["notes"]
            try:
                result["repro"] = reproduce_regression(
                    a, b, by_node, files.repro, files.guard, files.seeded_weights, progress
                )
            except OpblameError as error:
                error.message = f"there is no reproducer: {error.message}"
                failure = error
        if output:
            write_comparison(output, result, [a.path, b.path], stored_inferences(rounds))
    if failure:
        raise _error_with_result(failure, result, output) from failure
    return result


def sampled_ms_within(seconds: float) -> float:
    """Returns for how long a side is sampled, if the whole experiment has this many seconds."""
    return min(SAMPLED_MS, max(1.0, _RECORDING_SHARE * seconds * 1e3))


def _record(requests: Sequence[Request], stack: ExitStack, plan: Plan) -> list[Side]:
    """Records the sides with their machine code, and with their passes if those can be compared."""
    has_one_backend = requests[0].about.backend == requests[1].about.backend
    sampled_ms = sampled_ms_within(plan.budget.seconds) if plan.budget else SAMPLED_MS
    return record_sides(requests, stack, sampled_ms, plan.passes and has_one_backend)


def run_until_known(sides: Sequence[Side], comparer: Comparer, plan: Plan, progress: Progress) -> Finished:
    """Runs rounds until the plan or an error ends them. An error in the first round is raised."""
    deadline = plan.budget.start + plan.budget.seconds if plan.budget else None
    last_share = 1.0 if plan.rounds else LAST_SHARE
    rounds: list[Round] = []
    try:
        for finished in run_rounds(sides, Limit(plan.rounds, deadline), progress):
            rounds.append(finished)
            share = None if plan.rounds else share_of_look(len(rounds))
            if share and comparer.knows_answer(rounds, share, plan.gate):
                return Finished(rounds, share)
    except OpblameError as error:
        if not rounds:
            raise
        return Finished(rounds, last_share, error)
    return Finished(rounds, last_share)


def _explain_in_depth(result: Comparison, requests: Sequence[Request], stack: ExitStack, plan: Plan) -> None:
    """Records the sides again, with code and passes, if a slower row has no cause so far."""
    unexplained = [row for row in result["rows"] if row["verdict"] == "slower" and not row["causes"]]
    is_one_model = requests[0].about.model_sha256 == requests[1].about.model_sha256
    if not unexplained or plan.grouping != BY_NODE or (is_one_model and not requests[0].about.runs_python):
        return
    try:
        a, b = _record([request.on_setup(str(request.setup)) for request in requests], stack, plan)
    except OpblameError as error:
        add_notes(result, [f"code and passes were not looked at for a cause: {error.message}"])
        return
    comparer = Comparer(a.capture, b.capture, result["layers"])
    groups = {frozenset(node.name for node in group.nodes): group for group in comparer.groups}
    for row in unexplained:
        if group := groups.get(frozenset(row["nodes"])):
            row["causes"] = comparer.causes.in_depth(group)
    result["first_pass"] = comparer.causes.first_pass(comparer.groups)


def _add_side_notes(result: Comparison, a: Side, b: Side) -> None:
    """Adds how each side ran, and tells two models of one name apart."""
    add_notes(result, input_notes(a, b))
    for side in (a, b):
        add_notes(result, prefixed(f"side {side.label}", plain_notes(side.notes)))
    if a.request.about.model == b.request.about.model:
        result["a"]["label"] = told_apart(a.request.model, b.request.model)
        result["b"]["label"] = told_apart(b.request.model, a.request.model)


def _overrun_notes(budget: Budget, rounds: int) -> list[str]:
    seconds = time.monotonic() - budget.start
    if seconds > _NOTABLE_OVERRUN * budget.seconds:
        return [f"loading and {rounds} rounds took {seconds:.0f} s, more than the budget"]
    return []


def _mark_as_stopped(result: Comparison, failure: OpblameError) -> None:
    add_notes(result, [Unmeasured("THE ROUNDS STOPPED EARLY, since a side failed")])
    result["unmeasured"] = unmeasured_in(result["notes"])
    result["stopped"] = failure.message


def _error_with_result(failure: OpblameError, result: Comparison, output: Path | None) -> RunError:
    error = RunError(failure.message, failure.hint)
    error.result = result
    error.capture = output
    error.kept = "the rounds", "compare"
    return error
