"""Two setups or two models, set against each other in a paired experiment."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from opblame.analysis.changes.comparison import Round, compare_rounds, gate_failures
from opblame.analysis.changes.table import check_percentage, cut_rows, unmeasured_failures
from opblame.analysis.results.base import add_notes
from opblame.analysis.results.changes import Comparison
from opblame.api.destination import COMPARISON, failed_path
from opblame.experiment.reproducers.regression import reproduce_regression
from opblame.experiment.request import Request, Shapes, check_positive
from opblame.experiment.rounds import MIN_ROUNDS, Limit, run_rounds
from opblame.experiment.sides import SAMPLED_MS, Side, blamed, outputs_of, recorded_sides
from opblame.io.files import StrPath
from opblame.io.folders import scratch_folder
from opblame.io.output_folder import REPRODUCER, check_folder
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError, RunError
from opblame.model.gc_pause import collector_paused
from opblame.model.notes import Unmeasured, plain_notes, prefixed, unmeasured_in
from opblame.model.setup import Setup
from opblame.store.comparison_file import SIDES, is_comparison, read_result, write_comparison
from opblame.store.schema import as_json
from opblame.store.writer import CaptureWriter
from opblame.tools.base.tool import Progress

_USAGE = "opblame compare MODEL --on A --on B, or opblame compare A.onnx B.onnx [--on SETUP]"


def _say(progress: Progress | None, label: str, step: str) -> None:
    if progress:
        progress(f"{label}{step}")


def _input_notes(a: Side, b: Side) -> Iterator[str]:
    only_a, only_b = ([n for n in x.session.inputs if n not in y.session.inputs] for x, y in ((a, b), (b, a)))
    if only_a and only_b:
        yield f"B's inputs {', '.join(only_b)} get the values of A's {', '.join(only_a)}, by position"
    elif only_a or only_b:
        yield f"only {'A' if only_a else 'B'} has the input {', '.join(only_a or only_b)}"


def _inferences(rounds: Sequence[Round]) -> Iterator[tuple[int, str, float, str | None]]:
    for number, sides in enumerate(rounds, 1):
        for label, turns in zip(SIDES, sides, strict=True):
            for ms, launches in zip(turns.totals.tolist(), turns.launches.round(6).tolist(), strict=True):
                yield number, label, ms, as_json(launches)
            yield from ((number, label, ms, None) for ms in turns.plain.tolist())


def _experiment(
    sides: tuple[Side, Side], limit: Limit, progress: Progress
) -> tuple[list[Round], OpblameError | None]:
    rounds: list[Round] = []
    try:
        for each in run_rounds(sides, limit, progress):
            rounds.append(each)
    except OpblameError as error:
        if not rounds:
            raise
        return rounds, error
    return rounds, None


def _finished(result: Comparison, fail_above: float | None, limit: int | None) -> Comparison:
    result["failures"] = []
    if fail_above is not None:
        result["failures"] = [*unmeasured_failures(result), *gate_failures(result, fail_above)]
    cut_rows(result["rows"], result["notes"], limit)
    return result


def compare(
    model: StrPath,
    model_b: StrPath | None = None,
    on: str | Sequence[str] = (),
    *,
    shapes: Shapes | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    rounds: int | None = None,
    budget: float | None = None,
    passes: bool = True,
    output: StrPath | None = None,
    repro: StrPath | None = None,
    seeded_weights: bool = False,
    fail_above: float | None = None,
    limit: int | None = None,
    timeout: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Comparison:
    """What takes longer on side B than on side A, and why. The sides differ in their model, setup or both.

    The keywords are the options of `opblame compare`. A gate that fails fills `failures`, and raises nothing.
    If a side fails after the first round, the `RunError` has the `result` of the rounds that finished.
    Given only a file that `output` wrote, it returns that comparison again.
    """
    start, setups = time.monotonic(), [on] if isinstance(on, str) else list(on)
    check_percentage(fail_above)
    check_positive({"--budget": budget})
    if is_comparison(Path(model)):
        if any([model_b, setups, shapes, inputs, seed, rounds, budget, output, repro]):
            raise OpblameError(f"{model} is a finished comparison", f"to run another: {_USAGE}")
        return _finished(read_result(Path(model)), fail_above, limit)
    if len(setups) > 2 or (model_b is None and len(setups) < 2):
        raise OpblameError("compare takes two sides: two setups, two models, or both", _USAGE)
    if rounds is not None and rounds < MIN_ROUNDS:
        raise OpblameError(
            f"--rounds is {rounds}", f"noise shows only between rounds: give {MIN_ROUNDS} or more"
        )
    if seeded_weights and not repro:
        raise OpblameError("--seeded-weights is for the reproducer", "add --repro DIR")
    models = Path(model), Path(model_b or model)
    requests = []
    for label, own, setup in zip(SIDES, models, [*setups, *setups, None, None], strict=False):
        title = f"{own.name} on {Setup.parse(setup).shareable()}" if setup else own.name
        with blamed(f"side {label}", title, "cannot start"):
            requests.append(
                Request(own, setup, shapes, inputs, seed, timeout, partial(_say, progress, f"{label}: "))
            )
    guard = Guard.of_all([request.guard(force) for request in requests], force)
    path = guard.check(Path(output), COMPARISON) if output else None
    if path:
        with CaptureWriter(path):
            """It fails now, and not after the rounds, if nothing can be written there."""
    if repro:
        check_folder(Path(repro), REPRODUCER, guard)
    say = partial(_say, progress, "")

    with ExitStack() as stack, collector_paused():
        folder = stack.enter_context(scratch_folder())
        passes = passes and requests[0].about.backend == requests[1].about.backend
        a, b = recorded_sides(
            requests, folder, stack, min(SAMPLED_MS, 1e3 * (budget or math.inf) / 25), passes
        )
        done, failure = _experiment((a, b), Limit(rounds, budget and start + budget), say)
        say("finding causes")
        result = compare_rounds(a.capture, b.capture, done, outputs_of(a, b))
        add_notes(result, _input_notes(a, b))
        for side in (a, b):
            add_notes(result, prefixed(f"side {side.label}", plain_notes(side.notes)))
        if budget and (taken := time.monotonic() - start) > 1.2 * budget:
            result["notes"].append(f"loading and {len(done)} rounds took {taken:.0f} s, more than the budget")
        if failure:
            add_notes(result, [Unmeasured("THE ROUNDS STOPPED EARLY, since a side failed")])
            result["unmeasured"] = unmeasured_in(result["notes"])
            result["stopped"], path = failure.message, path and failed_path(path, COMPARISON, guard)
        elif repro:
            try:
                result["repro"] = reproduce_regression(a, b, result, Path(repro), guard, seeded_weights, say)
            except OpblameError as error:
                error.message, failure = f"there is no reproducer: {error.message}", error
        if path:
            write_comparison(path, result, [a.path, b.path], _inferences(done))
    if failure:
        stopped = RunError(failure.message, failure.hint)
        stopped.capture, stopped.kept = path, ("the rounds", "compare")
        stopped.result = _finished(result, fail_above, limit)
        raise stopped from failure
    return _finished(result, fail_above, limit)
