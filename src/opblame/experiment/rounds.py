"""Runs rounds in which fresh processes of any number of sides take turns. docs/guides/compare.md says why."""

import math
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from typing import NamedTuple

from opblame.analysis.changes.round_times import RoundTimes, round_times
from opblame.analysis.changes.sequential import MAX_ROUNDS
from opblame.experiment.sides import Side
from opblame.model.timing import Inference
from opblame.runtime.runner import USUAL_ROUND_SECONDS, USUAL_TURN_MS, ProfiledRunner, Runner
from opblame.tools.base.tool import Progress

MIN_ROUNDS = 2
_MAX_ROUNDS_IN_A_BUDGET = 1000
_PLANNED_ROUNDS = 10
"""A budget is divided so that about this many rounds fit."""

_MIN_TURNS = 2
_MAX_RUNS_IN_A_TURN = 50
_MAX_SPANS_IN_A_TURN = 5000
_SLOW_MS = 200
"""A model that takes longer gets one inference to warm up, and any other gets two."""
_MIN_LATENCY_MS = 1e-3
_TURNS_SHARE = 0.25
"""Within a deadline, each of a round's two series of turns gets this share of the round. The rest loads."""


class Limit(NamedTuple):
    """Says when the rounds end at the latest. Without `rounds`, the caller is expected to end them sooner."""

    rounds: int | None = None
    deadline: float | None = None
    """It is on `time.monotonic`."""
    at_most: int = MAX_ROUNDS
    """This holds without either of those."""


class _Turns(NamedTuple):
    """Each side takes at most this many turns in a round."""

    profiled: int
    plain: int


_LONG_ROUND = _Turns(profiled=20, plain=14)
_SHORT_ROUND = _Turns(profiled=6, plain=6)
"""Noise is told apart between rounds. So where more can follow, time is better spent on those."""


class _Round:
    """Each side starts a process. They take turns with the profiler on, and then with it off."""

    def __init__(self, sides: Sequence[Side], number: int, turns: _Turns, seconds: float) -> None:
        self._sides = random.sample(sides, len(sides))
        self._number = number
        self._turns = turns
        self._seconds = seconds
        self._latency_ms = max(side.capture.about.latency_ms or _MIN_LATENCY_MS for side in sides)

    def run(self) -> dict[Side, RoundTimes]:
        """Returns what the round measured of each side."""
        with ExitStack() as stack:
            profiled: dict[Side, ProfiledRunner] = {}
            self._expect_fresh_runners()
            for side in self._sides:
                with self._named_in_errors(side):
                    profiled[side] = stack.enter_context(closing(side.session.start_profiled(fresh=True)))
            turn_ms = max(runner.turn_ms for runner in profiled.values())
            seconds = max(runner.round_seconds for runner in profiled.values())
            self._take_turns(profiled, self._turns.profiled, turn_ms, seconds)

            self._expect_fresh_runners()  # Those of the next round start while the profiles are read.
            profiles: dict[Side, list[Inference]] = {}
            plain: dict[Side, Runner] = {}
            for side, runner in profiled.items():
                with self._named_in_errors(side):
                    profiles[side] = runner.profile()
                    plain[side] = stack.enter_context(closing(runner.without_profiler()))
            for side in self._sides:
                side.session.settle()
            plain_ms = self._take_turns(plain, self._turns.plain, USUAL_TURN_MS, USUAL_ROUND_SECONDS)
        return {
            side: round_times(profiles[side], plain_ms[side], side.capture.launches) for side in self._sides
        }

    def _expect_fresh_runners(self) -> None:
        for side in self._sides:
            with self._named_in_errors(side):
                side.session.expect_fresh_runner()

    def _take_turns(
        self, runners: Mapping[Side, Runner], max_turns: int, turn_ms: float, seconds: float
    ) -> dict[Side, list[float]]:
        """Returns each side's times. The order is random, and every other turn reverses the one before."""
        times: dict[Side, list[float]] = {side: [] for side in runners}

        def take_turn(side: Side, count: int, warm_up: int = 0) -> None:
            with self._named_in_errors(side):
                times[side] += runners[side].run(count, warm_up=warm_up)
                runners[side].pause()

        order = list(runners)
        for side in order:
            take_turn(side, 0, warm_up=1 if self._latency_ms > _SLOW_MS else 2)
        count = self._runs_in_a_turn(turn_ms)
        end = time.monotonic() + min(self._seconds, seconds)
        for turn in range(max_turns):
            if turn >= _MIN_TURNS and time.monotonic() > end:
                break
            if turn % 2:
                order.reverse()
            else:
                random.shuffle(order)
            for side in order:
                take_turn(side, count)
        return times

    def _runs_in_a_turn(self, turn_ms: float) -> int:
        """A short inference is repeated within its turn, or it would only ever run on another's caches."""
        spans = max(len(side.capture.launches) + 1 for side in self._sides)
        max_runs = min(_MAX_RUNS_IN_A_TURN, _MAX_SPANS_IN_A_TURN // spans)
        return max(1, min(math.ceil(turn_ms / self._latency_ms), max_runs))

    def _named_in_errors(self, side: Side) -> AbstractContextManager[None]:
        return side.named_in_errors(f"failed in round {self._number}")


def run_rounds(sides: Sequence[Side], limit: Limit, progress: Progress) -> Iterator[tuple[RoundTimes, ...]]:
    """Yields what each round measured, in the order of `sides`.

    Within a deadline, rounds get shorter before they get fewer, since their number tells noise apart.
    """
    start = time.monotonic()
    deadline = limit.deadline or math.inf
    max_rounds = limit.rounds or (_MAX_ROUNDS_IN_A_BUDGET if limit.deadline else limit.at_most)
    seconds = _TURNS_SHARE * (deadline - start) / (limit.rounds or _PLANNED_ROUNDS)
    turns = _LONG_ROUND if limit.rounds else _SHORT_ROUND
    for done in range(max_rounds):
        now = time.monotonic()
        seconds_per_round = (now - start) / max(done, 1)
        if done >= MIN_ROUNDS and now + seconds_per_round > deadline:
            return
        step = f"round {done + 1} of {limit.rounds}" if limit.rounds else f"round {done + 1}"
        if done:
            seconds_left = min(seconds_per_round * (max_rounds - done), deadline - now)
            step += f", {'about' if limit.rounds else 'at most'} {max(seconds_left, 1):.0f} s to go"
        progress(step)
        times = _Round(sides, done + 1, turns, seconds).run()
        yield tuple(times[side] for side in sides)
