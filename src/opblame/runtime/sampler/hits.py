"""Holds what the samplers share: the samples, and the files that the process had mapped at each."""

from abc import ABC, abstractmethod
from array import array
from bisect import bisect_right
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

ANONYMOUS = "//anon"
"""The kernel gives this name to memory without a file. Offsets count from the start of its mapping."""
STACK_BYTES = 1024
"""Where callers are wanted, a sample has this much of the stack. It reaches through a library of maths."""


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
    stack: bytes = b""


class Caller(NamedTuple):
    """A word on the stack that points into code, and so may be where a call returns to."""

    file: str
    offset: int


class Hit(NamedTuple):
    """A sample, with the file that its address lay in and the offset there."""

    time: int
    """It is in nanoseconds on CLOCK_MONOTONIC."""
    thread: int
    file: str
    """It is empty where no mapping is known."""
    offset: int
    address: int
    callers: tuple[Caller, ...] = ()
    """These lie in the sampler's `calling_files`, the innermost first. Earlier calls may have left some."""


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
        self.calling_files: Collection[str] = ()
        """If this is set before `attach`, each sample looks on the stack for callers in these files."""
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
        calling = sorted({each.mapping for each in self._mappings if each.mapping.file in self.calling_files})
        for time, thread, address, stack in sorted(self._samples):
            while future_mappings and future_mappings[-1].time <= time:
                latest_first.insert(0, future_mappings.pop().mapping)
            mapping = mapping_at(address, latest_first)
            callers = _callers_on(stack, calling)
            if mapping:
                yield Hit(time, thread, mapping.file, mapping.offset_of(address), address, callers)
            else:
                yield Hit(time, thread, file="", offset=address, address=address, callers=callers)

    def _note_current_mappings(self, pid: int, time: int) -> list[Mapping]:
        """Returns the code that the process has mapped now. What is new holds from `time` on."""
        current = _executable_mappings(pid)
        known = {timed.mapping for timed in self._mappings}
        self._mappings += [TimedMapping(time, mapping) for mapping in current if mapping not in known]
        return current


def _callers_on(stack: bytes, mappings: list[Mapping]) -> tuple[Caller, ...]:
    """Returns the words of a stack that point into one of the sorted mappings.

    Libraries are built without frame pointers, so the stack cannot be walked.
    """
    if not mappings:
        return ()
    callers = []
    for word in array("Q", stack):
        if mappings[0].start <= word < mappings[-1].end:
            mapping = mappings[bisect_right(mappings, word, key=lambda mapping: mapping.start) - 1]
            if word < mapping.end:
                callers.append(Caller(mapping.file, mapping.offset_of(word)))
    return tuple(callers)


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
