"""Sets two setups or two models against each other in a paired experiment."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from opblame.analysis.changes.comparison import Round, compare_rounds
from opblame.analysis.results.changes import Comparison
from opblame.analysis.results.common_keys import add_notes
from opblame.experiment.destination import COMPARISON, failed_path
from opblame.experiment.reproducers.regression import reproduce_regression
from opblame.experiment.request import Request
from opblame.experiment.rounds import Limit, run_rounds
from opblame.experiment.sides import SAMPLED_MS, Side, compare_side_outputs, record_sides
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError, RunError
from opblame.model.gc_pause import collector_paused
from opblame.model.notes import Unmeasured, plain_notes, prefixed, unmeasured_in
from opblame.store.comparison_file import SIDES, write_comparison
from opblame.store.schema import as_json
from opblame.tools.base.tool import Progress

_RECORDING_SHARE = 1 / 25
"""A side's first recording lasts at most this share of the budget."""
_NOTABLE_OVERRUN = 1.2
"""A note says so if the comparison took this many times its budget."""
_STORED_DECIMALS = 6
"""The milliseconds of a launch are stored to the nanosecond."""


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


class _StoredInference(NamedTuple):
    """One row of the times in a comparison's file."""

    round: int
    side: str
    ms: float
    launch_ms: str | None
    """It is a JSON list for a profiled inference, and None for a plain one."""


def run_comparison(
    requests: Sequence[Request],
    files: ComparisonFiles,
    *,
    rounds: int | None,
    budget: Budget | None,
    passes: bool,
    progress: Progress,
) -> Comparison:
    """Runs the rounds of two requests, finds what is slower and why, and writes the files.

    If anything fails after the first round, it raises a `RunError` that has the `result` so far.
    """
    request_a, request_b = requests
    compares_passes = passes and request_a.about.backend == request_b.about.backend
    sampled_ms = SAMPLED_MS
    deadline = None
    if budget:
        sampled_ms = min(SAMPLED_MS, _RECORDING_SHARE * budget.seconds * 1e3)
        deadline = budget.start + budget.seconds

    output = files.output
    with ExitStack() as stack, collector_paused():
        a, b = record_sides(requests, stack, sampled_ms, compares_passes)
        finished_rounds, failure = _run_until_failure([a, b], Limit(rounds, deadline), progress)
        progress("finding causes")
        result = compare_rounds(a.capture, b.capture, finished_rounds, compare_side_outputs(a, b))
        add_notes(result, _input_notes(a, b))
        for side in (a, b):
            add_notes(result, prefixed(f"side {side.label}", plain_notes(side.notes)))
        if budget:
            add_notes(result, _overrun_notes(budget, len(finished_rounds)))

        if failure:
            _mark_as_stopped(result, failure)
            if output:
                output = failed_path(output, COMPARISON, files.guard)
        elif files.repro:
            try:
                result["repro"] = reproduce_regression(
                    a, b, result, files.repro, files.guard, files.seeded_weights, progress
                )
            except OpblameError as error:
                error.message = f"there is no reproducer: {error.message}"
                failure = error
        if output:
            write_comparison(output, result, [a.path, b.path], _stored_inferences(finished_rounds))
    if failure:
        raise _error_with_result(failure, result, output) from failure
    return result


def _run_until_failure(
    sides: Sequence[Side], limit: Limit, progress: Progress
) -> tuple[list[Round], OpblameError | None]:
    """Returns the rounds that finished, and the error that stopped them. One in the first round is raised."""
    rounds: list[Round] = []
    try:
        for finished in run_rounds(sides, limit, progress):
            rounds.append(finished)
    except OpblameError as error:
        if not rounds:
            raise
        return rounds, error
    return rounds, None


def _input_notes(a: Side, b: Side) -> list[str]:
    only_a = ", ".join(name for name in a.session.inputs if name not in b.session.inputs)
    only_b = ", ".join(name for name in b.session.inputs if name not in a.session.inputs)
    if only_a and only_b:
        return [f"B's inputs {only_b} get the values of A's {only_a}, by position"]
    if only_a:
        return [f"only A has the input {only_a}"]
    if only_b:
        return [f"only B has the input {only_b}"]
    return []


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


def _stored_inferences(rounds: Sequence[Round]) -> Iterator[_StoredInference]:
    for number, turns_by_side in enumerate(rounds, 1):
        for label, turns in zip(SIDES, turns_by_side, strict=True):
            launch_rows = turns.launches.round(_STORED_DECIMALS).tolist()
            for ms, launch_ms in zip(turns.totals.tolist(), launch_rows, strict=True):
                yield _StoredInference(number, label, ms, as_json(launch_ms))
            for ms in turns.plain.tolist():
                yield _StoredInference(number, label, ms, launch_ms=None)
