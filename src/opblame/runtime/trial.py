"""One side of one round of a comparison: a fresh process that runs the model when its turn comes."""

from abc import ABC, abstractmethod
from typing import Protocol

from opblame.model.timing import Inference
from opblame.runtime.host import Host, Timed


class Trial(Protocol):
    """Its turns are profiled."""

    turn_ms: float
    """The least that a turn should last."""
    round_seconds: float
    """After this long, a round's turns should end."""

    def load(self) -> None:
        """Begins to, and does not wait."""

    def warm_up(self, count: int) -> None: ...

    def turn(self, count: int) -> None: ...

    def profile(self) -> list[Inference]:
        """The inferences of all the turns. Their spans refer to the session's launches."""

    def unprofiled(self) -> Host:
        """A worker for plain inferences, which may still be loading."""

    def close(self) -> None: ...


class HostedTrial(ABC):
    turn_ms, round_seconds = 5.0, 2.5

    def __init__(self, host: Host) -> None:
        self._host = host
        self._timed: list[Timed] = []
        self._warm_up = 0

    @abstractmethod
    def load(self) -> None: ...

    def warm_up(self, count: int) -> None:
        self._warm_up += count
        self.turn(count)

    def turn(self, count: int) -> None:
        self._timed += self._host.turn(count, observe=True)

    @abstractmethod
    def profile(self) -> list[Inference]: ...

    def unprofiled(self) -> Host:
        return self._host

    def close(self) -> None:
        self._host.close()
