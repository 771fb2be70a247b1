"""Reads `perf script`, with whichever fields were chosen, call chains and mapping events."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from opblame.formats.mlir.locations import file_name

_HEAD = (
    r"(?:.*? )??(?:(?:-?\d+/)?(?P<thread>-?\d+) +(?:\[\d+\] +)?)?"
    r"(?P<time>\d{1,12}\.\d{6,9}): *(?:(?P<period>\d{1,18}) +(?=\S+:(?: |$)))?(?:(?P<event>\S+):(?: +|$))?"
)
_FRAME = (
    r"(?P<ip>[0-9a-f]{1,16})(?: (?P<symbol>.*?)(?:\+0x(?P<offset>[0-9a-f]+))?)??"
    r" \((?P<file>[^()]*|[/\[.].*)\)"
)
_SAMPLE = re.compile(rf"(?:{_HEAD})?(?: *{_FRAME})?")
_MAPPING = re.compile(
    r"PERF_RECORD_MMAP2? (-?\d+)/-?\d+: \[(0x[0-9a-f]+)\((0x[0-9a-f]+)\) @ (0x[0-9a-f]+|0)(?: <([0-9a-f]+)>)?"
    r".*?\]: \S*x\S* (.*)"
)

_CLOCKS = ("cpu-clock", "task-clock")
_USUAL_MS = 0.25
_LONGEST_LINE = 1 << 14


class Mapping(NamedTuple):
    start: int
    size: int
    offset: int


class PerfSample(NamedTuple):
    time: int
    """Nanoseconds, or 0."""
    thread: int
    ip: int
    file: str
    symbol: str
    symbol_offset: int | None
    mapping: Mapping | None


def _plain(file: str) -> str:
    return file_name(file.removesuffix(" (deleted)"))


class PerfReader:
    def __init__(self) -> None:
        self.samples: list[PerfSample] = []
        self.build_ids: dict[str, set[str]] = {}
        self.notes: list[str] = []
        self._event: str | None = None
        self._periods: list[int] = []
        self._gaps: list[int] = []

    def read(self, name: str, lines: Iterable[str]) -> None:
        """Another print of a recording that was read already adds nothing."""
        mappings: dict[str, list[Mapping]] = {}
        skipped: Counter[str] = Counter()
        own: list[PerfSample] = []
        head: re.Match[str] | None = None
        in_chain = False
        for raw in lines:
            line = raw.strip()
            if not line or line.startswith("#"):
                head, in_chain = None, False
            elif "PERF_RECORD_" in line:
                self._event_line(line, mappings, skipped)
            elif len(line) > _LONGEST_LINE or not (found := _SAMPLE.fullmatch(line)):
                skipped["lines that are no sample"] += not in_chain
            elif not found["ip"]:
                head, in_chain = found, True
            elif not in_chain or head or found["time"]:
                # Of a call chain, the first frame is the sample.
                context, head = found if found["time"] or not head else head, None
                in_chain = raw.startswith("\t")
                if (event := context["event"]) and event != (self._event or event):
                    skipped[f"samples of {event}, since only {self._event} counts"] += 1
                else:
                    self._event = self._event or event
                    own.append(self._sample(context, found, mappings))
        self._keep(name, own)
        self.notes += [f"{name}: skipped {count:,} {why}" for why, count in (+skipped).items()]

    def _event_line(self, line: str, mappings: dict[str, list[Mapping]], skipped: Counter[str]) -> None:
        if found := _MAPPING.search(line):
            file = _plain(found[6])
            mappings.setdefault(file, []).insert(0, Mapping(*(int(found[n], 16) for n in (2, 3, 4))))
            if found[5]:
                self.build_ids.setdefault(file, set()).add(found[5])
        elif lost := re.search(r"PERF_RECORD_LOST.*lost (\d+)", line):
            skipped["samples that perf lost"] += int(lost[1])

    def _sample(
        self, head: re.Match[str], frame: re.Match[str], mappings: dict[str, list[Mapping]]
    ) -> PerfSample:
        ip, file = int(frame["ip"], 16), _plain(frame["file"])
        mapping = next((each for each in mappings.get(file, ()) if 0 <= ip - each.start < each.size), None)
        seconds, _, fraction = (head["time"] or "0.").partition(".")
        if head["period"] and head["event"].startswith(_CLOCKS):
            self._periods.append(int(head["period"]))
        offset = int(frame["offset"], 16) if frame["offset"] else None
        time = int(seconds + fraction.ljust(9, "0"))
        return PerfSample(time, int(head["thread"] or 0), ip, file, frame["symbol"] or "", offset, mapping)

    def _keep(self, name: str, own: list[PerfSample]) -> None:
        known = {(sample.time // 1000, sample.ip) for sample in self.samples}
        if own and own[0].time and sum((each.time // 1000, each.ip) in known for each in own) > len(own) / 2:
            self.notes.append(f"{name} is a recording that another file holds too, and counts once")
            return
        self.samples += own
        ordered = sorted((sample.thread, sample.time) for sample in own if sample.time)
        self._gaps += [b - a for (one, a), (other, b) in pairwise(ordered) if one == other and b > a]

    def ms_per_sample(self) -> float:
        if self._periods or self._gaps:
            return median(self._periods or self._gaps) / 1e6
        self.notes.append(
            f"the samples have no times, so each counts {_USUAL_MS} ms, as at perf's default rate"
        )
        return _USUAL_MS
