"""Runs a PyTorch model with its launches timed. The timers are on only during a call of `run`."""

from opblame.model.timing import Inference
from opblame.runtime.host import Host
from opblame.runtime.runner import ProfiledHostedRunner
from opblame.runtime.sampler import Sampler
from opblame.tools.pytorch.spans import SpanMaker, TimedStep


class PyTorchRunner(ProfiledHostedRunner):
    """Between its turns, the same worker can make plain inferences."""

    def __init__(self, host: Host, span_maker: SpanMaker, *, has_eager_ops: bool, is_recording: bool) -> None:
        super().__init__(host)
        self.inferences: list[Inference] = []
        self._span_maker = span_maker
        self._has_eager_ops = has_eager_ops
        self._is_recording = is_recording

    def run(self, count: int, *, warm_up: int = 0, sampler: Sampler | None = None) -> list[float]:
        self.host.call("start its profiler", "start_profile", with_eager_ops=self._has_eager_ops)
        times = super().run(count, warm_up=warm_up, sampler=sampler)
        profiled = self.host.call("end its profile", "end_profile")
        for ms, steps in zip(times, profiled[warm_up:], strict=True):
            timed = [TimedStep(*step) for step in steps]
            self.inferences.append(
                Inference(ms, self._span_maker.spans(timed, may_add_launches=self._is_recording))
            )
        return times

    def profile(self) -> list[Inference]:
        return self.inferences
