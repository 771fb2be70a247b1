"""Times two loaded candidates against each other, only for as long as it takes to tell them apart."""

import math
import time
from contextlib import ExitStack
from statistics import median, stdev
from typing import Literal, NamedTuple

from opblame.experiment.request import Request
from opblame.runtime.runner import USUAL_TURN_MS

MIN_STEP = 0.02
"""A candidate that differs by less than this fraction is the same."""

_CLEAR_FACTOR = 1.25
"""A candidate is slower or faster at once if each of its first turns is so by this factor."""
_TURNS_TO_BE_CLEAR = 3
_MIN_TURNS = 6
_MAX_TURNS = 40
_SECONDS = 1.5
_STANDARD_ERRORS = 2.5
_MAX_RUNS_IN_A_TURN = 200
_MIN_MS = 1e-3


class Duel(NamedTuple):
    """How a challenger did."""

    verdict: Literal["faster", "same", "slower"]
    ratio: float
    """Its time over the other's."""


class Contestant:
    """A candidate that is loaded, and paused between its turns."""

    def __init__(self, request: Request) -> None:
        self.request = request
        with ExitStack() as stack:
            self.session = stack.enter_context(request.compiled_for_results())
            runner = self.session.start()
            runner.run(1)
            self.outputs = runner.outputs()
            self._runner = runner.for_turns()
            self.ms = max(_MIN_MS, *self._runner.run(1, warm_up=1))
            self._runner.pause()
            self._stack = stack.pop_all()

    def take_turn(self) -> float:
        """Returns the time of a typical inference. Short ones are repeated, to run on their own caches."""
        count = min(_MAX_RUNS_IN_A_TURN, math.ceil(2 * USUAL_TURN_MS / self.ms))
        ms = median(self._runner.run(count))
        self._runner.pause()
        return max(_MIN_MS, ms)

    def close(self) -> None:
        """Ends its processes."""
        self._stack.close()


def _verdict_so_far(log_ratios: list[float], is_last: bool) -> Duel | None:
    typical = median(log_ratios)
    ratio = math.exp(typical)
    changed = Duel("slower" if typical > 0 else "faster", ratio)
    closest = min(log_ratios) if typical > 0 else -max(log_ratios)
    if len(log_ratios) >= _TURNS_TO_BE_CLEAR and closest > math.log(_CLEAR_FACTOR):
        return changed
    if len(log_ratios) < _MIN_TURNS:
        return None
    # An interruption spoils one turn of one side, so the extremes are left out of the spread.
    margin = _STANDARD_ERRORS * stdev(sorted(log_ratios)[1:-1]) / math.sqrt(len(log_ratios))
    if abs(typical) - margin > MIN_STEP or (is_last and abs(typical) > max(margin, MIN_STEP)):
        return changed
    return Duel("same", ratio) if is_last or abs(typical) + margin < MIN_STEP else None


def duel(holder: Contestant, challenger: Contestant) -> Duel:
    """Has the two take turns. One process is one sample, so this only steers a search."""
    log_ratios: list[float] = []
    end = time.monotonic() + _SECONDS
    while True:
        order = (holder, challenger) if len(log_ratios) % 2 else (challenger, holder)
        ms = {contestant: contestant.take_turn() for contestant in order}
        log_ratios.append(math.log(ms[challenger] / ms[holder]))
        is_last = len(log_ratios) >= _MAX_TURNS or time.monotonic() > end
        if result := _verdict_so_far(log_ratios, is_last):
            return result
