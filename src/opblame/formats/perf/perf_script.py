"""Reads `perf script`, with whichever fields were chosen, call chains and mapping events."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from opblame.formats.mlir.locations import file_name
from opblame.model.errors import OpblameError
from opblame.model.notes import Alarm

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

_STATED_RATE = re.compile(
    r"# event : name = (\S+), .*\{ sample_period, sample_freq \} = (0x[0-9a-f]+|\d+)(.*)"
)
_OF_ONE_PMU = re.compile(r"\w+/(.+)/(\w*)")
_LOSS_WARNING = re.compile(r"Processed \d+ \w+ and lost .*")
_LOST = "samples that perf lost"

_MAX_LOST_SHARE = 0.05
"""Samples are lost in bursts, so more than this share can hide a whole op."""
_SAME_RATE = 1.25
"""Gaps and periods within this factor are those of one sampling rate."""
_MIN_GAP_SHARE = 0.1
"""Fewer short gaps than this share are a timer's jitter, or a counter that is finding its period."""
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


@lru_cache(maxsize=256)
def _plain_event(event: str) -> str:
    """A hybrid CPU counts one event on each kind of core, as `cpu_core/cycles/u` and `cpu_atom/cycles/u`."""
    if found := _OF_ONE_PMU.fullmatch(event):
        return f"{found[1]}:{found[2]}" if found[2] else found[1]
    return event


def _stated_periods(line: str) -> dict[str, float]:
    """Returns the nanoseconds of a sample by event, if this line of the header tells them."""
    found = _STATED_RATE.match(line)
    if not found or not (number := int(found[2], 16 if "x" in found[2] else 10)):
        return {}
    event = _plain_event(found[1])
    if ", freq = 1" in found[3]:
        return {event: 1e9 / number}
    return {event: number} if event.startswith(_CLOCKS) else {}


def _running_gap(gaps: list[int]) -> float:
    """Returns the shortest gap that is common. A longer one holds time in which the thread did not run."""
    gaps = sorted(gaps)
    for index, gap in enumerate(gaps):
        end = bisect_right(gaps, gap * _SAME_RATE)
        if end - index > max(1, _MIN_GAP_SHARE * len(gaps)):
            return median(gaps[index : bisect_right(gaps, gaps[end - 1] * _SAME_RATE)])
    return gaps[0]


class PerfReader:
    def __init__(self) -> None:
        self.samples: list[PerfSample] = []
        self.build_ids: dict[str, set[str]] = {}
        self.notes: list[str] = []
        self.lost = 0
        self._event: str | None = None
        self._periods: list[int] = []
        self._gaps: list[int] = []
        self._stated: dict[str, float] = {}
        """The nanoseconds of a sample, by each file that states them."""

    def read(self, name: str, lines: Iterable[str]) -> None:
        """Another print of a recording that was read already adds nothing."""
        mappings: dict[str, list[Mapping]] = {}
        skipped: Counter[str] = Counter()
        own: list[PerfSample] = []
        head: re.Match[str] | None = None
        in_chain = False
        in_header: dict[str, float] = {}
        self._periods = []
        for raw in lines:
            line = raw.strip()
            if not line or line.startswith("#"):
                head, in_chain = None, False
                in_header |= _stated_periods(line)
            elif "PERF_RECORD_" in line:
                self._event_line(line, mappings, skipped)
            elif len(line) > _LONGEST_LINE or not (found := _SAMPLE.fullmatch(line)):
                if _LOSS_WARNING.match(line):
                    self.notes.append(f"{name}: perf warns: {line[:200]}")
                elif not in_chain:
                    skipped["lines that are no sample"] += 1
            elif not found["ip"]:
                head, in_chain = found, True
            elif not in_chain or head or found["time"]:
                # Of a call chain, the first frame is the sample.
                context, head = found if found["time"] or not head else head, None
                in_chain = raw.startswith("\t")
                event = context["event"] and _plain_event(context["event"])
                if event and event != (self._event or event):
                    skipped[f"samples of {event}, since only {self._event} counts"] += 1
                else:
                    self._event = self._event or event
                    own.append(self._sample(context, found, mappings))
        if self._periods:
            self._stated[name] = median(self._periods)
        elif stated := in_header.get(self._event or next(iter(in_header), "")):
            self._stated[name] = stated
        self._keep(name, own)
        self.notes += [f"{name}: skipped {count:,} {why}" for why, count in (+skipped).items()]
        self.lost += skipped[_LOST]

    def _event_line(self, line: str, mappings: dict[str, list[Mapping]], skipped: Counter[str]) -> None:
        if found := _MAPPING.search(line):
            file = _plain(found[6])
            mappings.setdefault(file, []).insert(0, Mapping(*(int(found[n], 16) for n in (2, 3, 4))))
            if found[5]:
                self.build_ids.setdefault(file, set()).add(found[5])
        elif lost := re.search(r"PERF_RECORD_LOST.*lost (\d+)", line):
            skipped[_LOST] += int(lost[1])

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

    def alarms(self) -> list[str]:
        share = self.lost / (self.lost + len(self.samples))
        if share <= _MAX_LOST_SHARE:
            return []
        return [Alarm(f"THE SAMPLES ARE INCOMPLETE: perf lost {share:.0%} of them. Record with a lower -F")]

    def ms_per_sample(self) -> float:
        if self._stated:
            (fine, shortest), *_ = by_period = sorted(self._stated.items(), key=lambda item: item[1])
            coarse, longest = by_period[-1]
            if longest > _SAME_RATE * shortest:
                raise OpblameError(
                    f"{fine} has {1e9 / shortest:.0f} samples a second, and {coarse} {1e9 / longest:.0f}",
                    "import them apart",
                )
            return median(self._stated.values()) / 1e6
        if self._gaps:
            gap = _running_gap(self._gaps)
            if median(self._gaps) > _SAME_RATE * gap:
                self.notes.append(
                    "the sampling rate is not stated, and most gaps between samples hold other work, so "
                    "it is taken from the short ones; print the samples with perf script --header"
                )
            return gap / 1e6
        self.notes.append(
            f"the samples have no times, so each counts {_USUAL_MS} ms, as at perf's default rate"
        )
        return _USUAL_MS
