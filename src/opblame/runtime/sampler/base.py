"""What the samplers share: the samples, and the files that the process had mapped when each was taken."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ANONYMOUS = "//anon"
"""The kernel's name for memory without a file. Offsets count from the start of its mapping."""


class Unavailable(Exception):
    """The machine forbids this way of sampling."""


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    file: str


class Hit(NamedTuple):
    time: int
    """Nanoseconds on CLOCK_MONOTONIC."""
    thread: int
    file: str
    """Empty where no mapping is known."""
    offset: int
    address: int


def threads_of(pid: int) -> list[int]:
    try:
        return [int(task.name) for task in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:
        return []


class Sampler(ABC):
    """`attach`, then `collect` every `pause` seconds while the process runs, then `detach`."""

    name: str
    rate: int
    """Samples per second of each running thread. A prime, so that it keeps step with no loop."""
    pause: float

    def __init__(self) -> None:
        self.lost = 0
        self.failure: str | None = None
        self._raw: list[tuple[int, int, int]] = []
        self._mappings: list[tuple[int, Mapping]] = []

    @classmethod
    @abstractmethod
    def probe(cls) -> None:
        """Raises `Unavailable`."""

    @abstractmethod
    def attach(self, pid: int) -> None: ...

    @abstractmethod
    def collect(self) -> None: ...

    @abstractmethod
    def detach(self) -> None: ...

    def hits(self) -> Iterator[Hit]:
        """In order of time. An address can be mapped again, so the latest mapping before a sample holds."""
        pending = sorted(self._mappings, reverse=True)
        live: list[Mapping] = []
        for time, thread, address in sorted(self._raw):
            while pending and pending[-1][0] <= time:
                live.insert(0, pending.pop()[1])
            found = next((mapping for mapping in live if mapping.start <= address < mapping.end), None)
            if found:
                offset = 0 if found.file == ANONYMOUS else found.offset
                yield Hit(time, thread, found.file, address - found.start + offset, address)
            else:
                yield Hit(time, thread, "", address, address)

    def _read_maps(self, pid: int, time: int) -> list[Mapping]:
        """Takes in the code that the process has mapped now."""
        try:
            rows = Path(f"/proc/{pid}/maps").read_text(errors="surrogateescape").splitlines()
        except OSError:
            return []
        found = []
        for extent, mode, offset, _, _, *file in (row.split(maxsplit=5) for row in rows):
            if "x" in mode:
                start, end = (int(edge, 16) for edge in extent.split("-"))
                name = "".join(file).removesuffix(" (deleted)") or ANONYMOUS
                found.append(Mapping(start, end, int(offset, 16), name))
        known = {mapping for _, mapping in self._mappings}
        self._mappings += [(time, mapping) for mapping in found if mapping not in known]
        return found
