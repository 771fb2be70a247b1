"""Sets the search's best against the start in fresh rounds, since the best of many trials flatters itself."""

import time
from contextlib import ExitStack
from typing import NamedTuple

from opblame.analysis.changes.comparison import Comparer
from opblame.analysis.changes.gate import Gate
from opblame.analysis.changes.sequential import share_of_look
from opblame.analysis.results.changes import Comparison
from opblame.analysis.results.layers import Layer
from opblame.analysis.results.runs import Outputs
from opblame.experiment.comparing import Budget, Plan, run_until_known, sampled_ms_within
from opblame.experiment.layers.measuring import InputPair
from opblame.experiment.layers.of_comparison import layers_of, needs_layers
from opblame.experiment.request import Request
from opblame.experiment.sides import Side, compare_side_outputs, record_alone
from opblame.runtime.processes import TimeLimit
from opblame.tools.base.tool import Progress

MIN_GAIN = 0.05
"""A smaller share of the time is not claimed: it is no reason to change a setup, and may not last."""

_LAYERS_SHARE = 0.3
"""Aligning a rewritten model by its values may take this share of the time that is left."""


class Confirmed(NamedTuple):
    """The rounds' answer, and the winner as it ran in them."""

    comparison: Comparison
    side: Side

    @property
    def is_faster(self) -> bool:
        """Says whether the gain is beyond noise, and worth having."""
        whole = self.comparison["end_to_end"]
        return whole["verdict"] == "faster" and whole["ratio"] <= 1 - MIN_GAIN


def _layers(start: Side, side: Side, outputs: Outputs, seconds: float) -> list[Layer]:
    if not needs_layers(start, side, outputs):
        return []
    with TimeLimit(seconds):
        layers, _ = layers_of(start, side, [InputPair(start.session.inputs, side.session.inputs)])
    return layers


def confirm(
    start: Side, request: Request, deadline: float, stack: ExitStack, progress: Progress
) -> Confirmed:
    """Runs rounds until the whole has a verdict, or until the deadline. It raises if the winner fails."""
    progress("recording the best")
    side = record_alone(request, stack, sampled_ms=sampled_ms_within(deadline - time.monotonic()))
    outputs = compare_side_outputs(start, side)
    layers = _layers(start, side, outputs, _LAYERS_SHARE * (deadline - time.monotonic()))
    comparer = Comparer(start.capture, side.capture, layers)
    now = time.monotonic()
    plan = Plan(budget=Budget(now, deadline - now), gate=Gate(is_total_only=True))
    rounds, error_share, failure = run_until_known([start, side], comparer, plan, progress)
    if failure:
        raise failure
    if not any(share_of_look(count) for count in range(len(rounds) + 1)):
        error_share = 1.0  # The time ended before any look had used a part of the error rate.
    return Confirmed(comparer.answer(rounds, outputs, error_share), side)
