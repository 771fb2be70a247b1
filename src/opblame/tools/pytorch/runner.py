"""Runs a PyTorch model with its launches timed."""

from collections.abc import Sequence

from opblame.build.profiler_cost import CostLimits
from opblame.model.timing import Inference
from opblame.runtime.host import Host
from opblame.runtime.runner import ProfiledHostedRunner
from opblame.runtime.sampler import Sampler
from opblame.tools.pytorch.spans import SpanMaker, StepLaunches, TimedStep
from opblame.tools.pytorch.traced import Traced

_MAX_MS_PER_EVENT = 0.002
"""PyTorch's profiler adds at most about this much for an event, where the caches are cold."""
_TIMER_EVENTS = 0.1
"""The timer around a compiled launch costs about this share of an event."""
_EVENTS_AROUND_A_GRAPH = 8
"""Where eager ops need the profiler, Dynamo, AOTAutograd and the generated Python give it events too."""


def cost_limits(traced: Traced, steps: Sequence[StepLaunches]) -> CostLimits:
    """Returns what the profiler and the timers can add. Half of an op's own event lies outside it."""
    events: dict[int, float] = {}
    outside_events = 0.0
    has_eager_ops = any(step.graph is None for step in traced.steps)
    for step, launches in zip(traced.steps, steps, strict=True):
        own_events = 1 if step.graph is None else _TIMER_EVENTS
        for launch in launches.by_line.values():
            events[launch] = own_events / 2 + len(step.nested)
            outside_events += own_events / 2
        if step.graph is not None and has_eager_ops:
            outside_events += _EVENTS_AROUND_A_GRAPH
    return CostLimits(outside_events * _MAX_MS_PER_EVENT, _MAX_MS_PER_EVENT, events)


class PyTorchRunner(ProfiledHostedRunner):
    """In a recording, the same worker makes plain inferences between this runner's turns.

    Elsewhere the timers stay on until `profile`. To start and stop the profiler stirs the heap, so that the
    next few inferences fault pages in, and a comparison's turn may have no more than those.
    """

    def __init__(self, host: Host, span_maker: SpanMaker, *, has_eager_ops: bool, is_recording: bool) -> None:
        super().__init__(host)
        self.inferences: list[Inference] = []
        self._span_maker = span_maker
        self._has_eager_ops = has_eager_ops
        self._is_recording = is_recording
        self._are_timers_on = False
        self._unread_ms: list[float] = []
        """The worker still has the steps of these inferences, after those of any warm-up."""

    def run(self, count: int, *, warm_up: int = 0, sampler: Sampler | None = None) -> list[float]:
        if not self._are_timers_on:
            self.host.call("start its profiler", "start_profile", with_eager_ops=self._has_eager_ops)
            self._are_timers_on = True
        times = super().run(count, warm_up=warm_up, sampler=sampler)
        self._unread_ms += times
        if self._is_recording:
            self._read_steps()
        return times

    def _read_steps(self) -> None:
        """Switches the timers off, and turns what they saw into inferences."""
        profiled = self.host.call("end its profile", "end_profile")
        warm_up = len(profiled) - len(self._unread_ms)
        for ms, steps in zip(self._unread_ms, profiled[warm_up:], strict=True):
            timed = [TimedStep(*step) for step in steps]
            spans = self._span_maker.spans(timed, may_add_launches=self._is_recording)
            self.inferences.append(Inference(ms, spans))
        self._are_timers_on = False
        self._unread_ms = []

    def profile(self) -> list[Inference]:
        if self._are_timers_on:
            self._read_steps()
        return self.inferences
