"""Defines `opblame.compare`."""

import time
from collections.abc import Sequence
from pathlib import Path

from opblame.analysis.changes.comparison import apply_gate
from opblame.analysis.changes.gate import Gate
from opblame.analysis.changes.groups import Grouping
from opblame.analysis.changes.table import cut_rows
from opblame.analysis.results.changes import Comparison
from opblame.experiment.comparing import Budget, ComparisonFiles, Plan, run_comparison
from opblame.experiment.destination import COMPARISON
from opblame.experiment.kept_comparison import kept_comparison
from opblame.experiment.request import Request, Shapes, check_positive, prefixed_progress
from opblame.experiment.rounds import MIN_ROUNDS
from opblame.experiment.sides import named_in_errors
from opblame.io.files import StrPath
from opblame.io.output_folder import REPRODUCER, check_folder
from opblame.io.outputs import Guard
from opblame.model.errors import OpblameError, RunError
from opblame.model.setup import Setup
from opblame.runtime.decoder_inputs import Step
from opblame.store.comparison_file import SIDES, is_comparison
from opblame.store.writer import CaptureWriter
from opblame.tools.base.tool import Progress

_USAGE = "opblame compare MODEL --on A --on B, or opblame compare A.onnx B.onnx [--on SETUP]"


def compare(
    model: StrPath,
    model_b: StrPath | None = None,
    on: str | Sequence[str] = (),
    *,
    shapes: Shapes | None = None,
    prompt: int | None = None,
    context: int | None = None,
    inputs: StrPath | None = None,
    seed: int = 0,
    rounds: int | None = None,
    budget: float | None = None,
    passes: bool = True,
    layers: bool = True,
    by: str | None = None,
    depth: int | None = None,
    output: StrPath | None = None,
    repro: StrPath | None = None,
    seeded_weights: bool = False,
    fail_above: float | None = None,
    gate: str | None = None,
    fail_inconclusive: bool = False,
    limit: int | None = None,
    timeout: float | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Comparison:
    """Finds what takes longer on side B than on side A, and why. The sides differ in model, setup or both.

    The keywords are the options of `opblame compare`. A gate that fails fills `failures`, and raises nothing.
    If a side fails after the first round, the `RunError` has the `result` of the rounds that finished.
    Given only a file that `output` wrote, it returns that comparison again.
    """
    start = time.monotonic()
    setups = [on] if isinstance(on, str) else list(on)
    chosen_gate = Gate.of(fail_above, gate, fail_inconclusive)
    grouping = Grouping.of(by or "node", depth)
    check_positive({"--budget": budget})
    step = Step.of(prompt, context)
    if is_comparison(Path(model)):
        if any([model_b, setups, shapes, step, inputs, seed, rounds, budget, output, repro]):
            raise OpblameError(f"{model} is a finished comparison", f"to run another: {_USAGE}")
        return _gated_and_cut(kept_comparison(Path(model), grouping if by else None), chosen_gate, limit)
    if len(setups) > len(SIDES) or (model_b is None and len(setups) < len(SIDES)):
        raise OpblameError("compare takes two sides: two setups, two models, or both", _USAGE)
    if rounds is not None and rounds < MIN_ROUNDS:
        raise OpblameError(
            f"--rounds is {rounds}", f"noise shows only between rounds: give {MIN_ROUNDS} or more"
        )
    if seeded_weights and not repro:
        raise OpblameError("--seeded-weights is for the reproducer", "add --repro DIR")

    progress = progress or (lambda step: None)
    models = [Path(model), Path(model_b or model)]
    side_setups = [setups[0], setups[-1]] if setups else [None, None]  # A single setup is for both.
    requests = []
    for label, path, setup in zip(SIDES, models, side_setups, strict=True):
        title = f"{path.name} on {Setup.parse(setup).shareable()}" if setup else path.name
        with named_in_errors(f"side {label}", title, "cannot start"):
            side_progress = prefixed_progress(progress, label)
            requests.append(
                Request(path, setup, shapes, inputs, seed, timeout, side_progress, step, takes_folder=True)
            )

    guard = Guard.combine([request.guard(force) for request in requests], force)
    output_path = _writable_output(Path(output), guard) if output else None
    repro_folder = Path(repro) if repro else None
    if repro_folder:
        check_folder(repro_folder, REPRODUCER, guard)
    try:
        result = run_comparison(
            requests,
            ComparisonFiles(output_path, repro_folder, seeded_weights, guard),
            Plan(rounds, Budget(start, budget) if budget else None, passes, layers, grouping, chosen_gate),
            progress,
        )
    except RunError as error:
        if error.result:
            error.result = _gated_and_cut(error.result, chosen_gate, limit)
        raise
    return _gated_and_cut(result, chosen_gate, limit)


def _writable_output(output: Path, guard: Guard) -> Path:
    """Returns the file to write. It raises now, and not after the rounds, if nothing can be written there."""
    path = guard.check(output, COMPARISON)
    with CaptureWriter(path):
        return path


def _gated_and_cut(result: Comparison, gate: Gate, limit: int | None) -> Comparison:
    """Fills in the gate's failures from all rows, and then keeps only `limit` rows."""
    apply_gate(result, gate)
    cut_rows(result["rows"], result["notes"], limit)
    return result
