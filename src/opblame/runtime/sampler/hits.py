"""Holds what the samplers share: the samples, and the files that the process had mapped at each."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ANONYMOUS = "//anon"
"""The kernel gives this name to memory without a file. Offsets count from the start of its mapping."""


class Unavailable(Exception):
    """The machine forbids this way of sampling."""


class Mapping(NamedTuple):
    """A range of a process's addresses that holds code from a file."""

    start: int
    end: int
    offset: int
    """The range begins at this offset in the file."""
    file: str

    def offset_of(self, address: int) -> int:
        """Returns the offset in the file of an address in this range."""
        if self.file == ANONYMOUS:
            return address - self.start
        return address - self.start + self.offset


class TimedMapping(NamedTuple):
    """A mapping, with the time from which it holds."""

    time: int
    mapping: Mapping


class RawSample(NamedTuple):
    """A sample whose address has not yet been looked up in the mappings."""

    time: int
    thread: int
    address: int


class Hit(NamedTuple):
    """A sample, with the file that its address lay in and the offset there."""

    time: int
    """It is in nanoseconds on CLOCK_MONOTONIC."""
    thread: int
    file: str
    """It is empty where no mapping is known."""
    offset: int
    address: int


def threads_of(pid: int) -> list[int]:
    """Returns the ids of a process's threads, and none if it has ended."""
    try:
        return [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:
        return []


class Sampler(ABC):
    """Samples one process at a time: call `attach`, then `collect` while it runs, and then `detach`."""

    name: str
    rate: int
    """Each running thread is sampled this often a second. It is prime, so that it keeps step with no loop."""
    pause: float
    """The caller waits this many seconds between two calls of `collect`."""

    def __init__(self) -> None:
        self.lost = 0
        """The kernel dropped this many samples."""
        self.failure: str | None = None
        """This says why some threads could not be sampled, if any could not."""
        self._samples: list[RawSample] = []
        self._mappings: list[TimedMapping] = []

    @classmethod
    @abstractmethod
    def probe(cls) -> None:
        """Raises `Unavailable` if the machine forbids this sampler."""

    @abstractmethod
    def attach(self, pid: int) -> None:
        """Starts to sample the threads of a process."""

    @abstractmethod
    def collect(self) -> None:
        """Takes samples, or fetches those that the kernel has taken since the last call."""

    @abstractmethod
    def detach(self) -> None:
        """Stops sampling. The samples are kept."""

    def hits(self) -> Iterator[Hit]:
        """Yields all samples in order of time.

        An address can be mapped again, so the latest mapping before a sample holds.
        """
        future_mappings = sorted(self._mappings, reverse=True)
        latest_first: list[Mapping] = []
        for time, thread, address in sorted(self._samples):
            while future_mappings and future_mappings[-1].time <= time:
                latest_first.insert(0, future_mappings.pop().mapping)
            mapping = mapping_at(address, latest_first)
            if mapping:
                yield Hit(time, thread, mapping.file, mapping.offset_of(address), address)
            else:
                yield Hit(time, thread, file="", offset=address, address=address)

    def _note_current_mappings(self, pid: int, time: int) -> list[Mapping]:
        """Returns the code that the process has mapped now. What is new holds from `time` on."""
        current = _executable_mappings(pid)
        known = {timed.mapping for timed in self._mappings}
        self._mappings += [TimedMapping(time, mapping) for mapping in current if mapping not in known]
        return current


def mapping_at(address: int, mappings: list[Mapping]) -> Mapping | None:
    """Returns the first of the mappings that holds an address."""
    for mapping in mappings:
        if mapping.start <= address < mapping.end:
            return mapping
    return None


def _executable_mappings(pid: int) -> list[Mapping]:
    try:
        lines = Path(f"/proc/{pid}/maps").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
    mappings = []
    for line in lines:
        addresses, permissions, offset, _device, _inode, *path = line.split(maxsplit=5)
        if "x" in permissions:
            start, end = addresses.split("-")
            file = "".join(path).removesuffix(" (deleted)") or ANONYMOUS
            mappings.append(Mapping(int(start, 16), int(end, 16), int(offset, 16), file))
    return mappings
