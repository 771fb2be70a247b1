"""Defines the one way to run a compiled model, for a recording, a comparison, a check or a load test."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from opblame.model.errors import OpblameError
from opblame.model.timing import Inference
from opblame.runtime.host import Host, Timed
from opblame.runtime.inputs import Array
from opblame.runtime.sampler import Sampler

USUAL_TURN_MS = 5.0
USUAL_ROUND_SECONDS = 2.5


class Runner(ABC):
    """A compiled model in another process, with its inputs. It may still be loading when it is returned."""

    @abstractmethod
    def run(self, count: int, *, warm_up: int = 0, sampler: Sampler | None = None) -> list[float]:
        """Makes `warm_up` inferences and then `count` more. Returns the milliseconds of the latter."""

    @abstractmethod
    def outputs(self) -> list[Array]:
        """Returns the outputs of the last inference."""

    def pause(self) -> None:  # noqa: B027  (a runner that keeps no process has nothing to stop)
        """Stops the process until its next call, since a runtime's idle threads spin and slow others."""

    def close(self) -> None:  # noqa: B027
        """Ends the process."""

    def for_turns(self) -> "Runner":
        """Returns a runner of the same model that keeps its process between calls. It may give no outputs."""
        return self

    def worker(self) -> Host:
        """Returns the Python process that holds the model, for a load test."""
        raise OpblameError("this backend cannot keep several requests in flight", "use `opblame record`")


class ProfiledRunner(Runner):
    """A runner whose profiler is on. A profiler gives its events only when it ends."""

    turn_ms = USUAL_TURN_MS
    """A turn in a comparison should last at least this long."""
    round_seconds = USUAL_ROUND_SECONDS
    """After this long, the turns of a round should end."""

    @abstractmethod
    def profile(self) -> list[Inference]:
        """Ends the profile. Returns all the inferences so far but the warm-up, with their spans."""

    @abstractmethod
    def without_profiler(self) -> Runner:
        """Returns a plain runner once `profile` has been called. If it can, it reuses this process."""


class HostedRunner(Runner):
    """Runs a model that a worker holds."""

    def __init__(self, host: Host) -> None:
        self.host = host

    def run(self, count: int, *, warm_up: int = 0, sampler: Sampler | None = None) -> list[float]:
        return _milliseconds(self.host.time(warm_up + count, sampler=sampler)[warm_up:])

    def outputs(self) -> list[Array]:
        return self.host.outputs()

    def pause(self) -> None:
        self.host.pause()

    def close(self) -> None:
        self.host.close()

    def worker(self) -> Host:
        return self.host


class ProfiledHostedRunner(HostedRunner, ProfiledRunner):
    """Runs a model that a worker holds with its profiler on. A backend adds how that profile is read."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self.timed: list[Timed] = []
        """This lists every inference so far, as the profiler does too."""
        self.warm_up = 0
        """This many of those were the warm-up, which must come first."""

    @property
    def windows(self) -> list[Timed]:
        """Returns the inferences after the warm-up."""
        return self.timed[self.warm_up :]

    def run(self, count: int, *, warm_up: int = 0, sampler: Sampler | None = None) -> list[float]:
        assert not (warm_up and self.windows)
        timed = self.host.time(warm_up + count, observe=True, sampler=sampler)
        self.timed += timed
        self.warm_up += warm_up
        return _milliseconds(timed[warm_up:])

    def without_profiler(self) -> Runner:
        return HostedRunner(self.host)


def _milliseconds(timed: Sequence[Timed]) -> list[float]:
    return [inference.nanoseconds / 1e6 for inference in timed]
