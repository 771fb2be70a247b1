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

_SAMPLE_HEADER = (
    r"(?:.*? )??"  # The command's name may have spaces.
    r"(?:(?:-?\d+/)?(?P<thread>-?\d+) +(?:\[\d+\] +)?)?"  # This is `process/thread [cpu]`.
    r"(?P<time>\d{1,12}\.\d{6,9}): *"
    r"(?:(?P<period>\d{1,18}) +(?=\S+:(?: |$)))?"  # A number is a period only if an event follows.
    r"(?:(?P<event>\S+):(?: +|$))?"
)
_FRAME = (
    r"(?P<ip>[0-9a-f]{1,16})"
    r"(?: (?P<symbol>.*?)(?:\+0x(?P<offset>[0-9a-f]+))?)??"
    r" \((?P<file>[^()]*|[/\[.].*)\)"
)
_SAMPLE = re.compile(rf"(?:{_SAMPLE_HEADER})?(?: *{_FRAME})?")
"""Matches a header, a frame or both. With call chains, the frames follow the header on their own lines."""
_CODE_MAPPING = re.compile(
    r"PERF_RECORD_MMAP2? -?\d+/-?\d+: "
    r"\[(?P<start>0x[0-9a-f]+)\((?P<size>0x[0-9a-f]+)\) @ (?P<offset>0x[0-9a-f]+|0)"
    r"(?: <(?P<build_id>[0-9a-f]+)>)?.*?\]: \S*x\S* (?P<file>.*)"
)
_LOST_RECORD = re.compile(r"PERF_RECORD_LOST.*lost (?P<count>\d+)")
_STATED_RATE = re.compile(
    r"# event : name = (?P<event>\S+), .*\{ sample_period, sample_freq \} = (?P<number>0x[0-9a-f]+|\d+)"
    r"(?P<rest>.*)"
)
_EVENT_OF_PMU = re.compile(r"\w+/(?P<event>.+)/(?P<modifiers>\w*)")
_LOSS_WARNING = re.compile(r"Processed \d+ \w+ and lost .*")
_LOST = "samples that perf lost"

_MAX_LOST_SHARE = 0.05
"""Samples are lost in bursts, so more than this share can hide a whole op."""
_SAME_RATE_FACTOR = 1.25
"""Gaps and periods within this factor are those of one sampling rate."""
_MIN_GAP_SHARE = 0.1
"""Fewer short gaps than this share are a timer's jitter, or a counter that is finding its period."""
_CLOCK_EVENTS = ("cpu-clock", "task-clock")
"""The period of these events is in nanoseconds."""
_DEFAULT_PERIOD_MS = 0.25
_MAX_LINE_LENGTH = 1 << 14
_MAX_QUOTED_LENGTH = 200


class Mapping(NamedTuple):
    """A range of addresses, and the offset in the file that was mapped there."""

    start: int
    size: int
    offset: int


class PerfSample(NamedTuple):
    """One sample, with as much as perf printed about it."""

    time: int
    """The time in nanoseconds, or 0 if it was not printed."""
    thread: int
    ip: int
    file: str
    symbol: str
    symbol_offset: int | None
    mapping: Mapping | None


def _binary_name(path: str) -> str:
    return file_name(path.removesuffix(" (deleted)"))


@lru_cache(maxsize=256)
def _event_without_pmu(event: str) -> str:
    """Turns `cpu_core/cycles/u` and `cpu_atom/cycles/u`, which a hybrid CPU counts, into `cycles:u`."""
    match = _EVENT_OF_PMU.fullmatch(event)
    if not match:
        return event
    if match["modifiers"]:
        return f"{match['event']}:{match['modifiers']}"
    return match["event"]


def _stated_periods(line: str) -> dict[str, float]:
    """Returns the nanoseconds of a sample by event, if this line of the header tells them."""
    match = _STATED_RATE.match(line)
    if not match:
        return {}
    base = 16 if match["number"].startswith("0x") else 10
    number = int(match["number"], base)
    if not number:
        return {}
    event = _event_without_pmu(match["event"])
    if ", freq = 1" in match["rest"]:
        return {event: 1e9 / number}
    if event.startswith(_CLOCK_EVENTS):
        return {event: number}
    return {}


def _nanoseconds(time: str | None) -> int:
    if not time:
        return 0
    seconds, _, fraction = time.partition(".")
    return int(seconds + fraction.ljust(9, "0"))


def _shortest_common_gap(gaps: list[int]) -> float:
    """Returns the shortest gap that is common. A longer one holds time in which the thread did not run."""
    gaps = sorted(gaps)
    for first, gap in enumerate(gaps):
        end = bisect_right(gaps, gap * _SAME_RATE_FACTOR)
        if end - first > max(1, _MIN_GAP_SHARE * len(gaps)):
            cluster_end = bisect_right(gaps, gaps[end - 1] * _SAME_RATE_FACTOR)
            return median(gaps[first:cluster_end])
    return gaps[0]


class _Script:
    """Parses one output of `perf script`."""

    def __init__(self, event: str | None) -> None:
        self.event = event
        """Only the samples of this event count. If it is None, the first one that is named becomes it."""
        self.samples: list[PerfSample] = []
        self.build_ids: dict[str, set[str]] = {}
        self.warnings: list[str] = []
        self.skipped: Counter[str] = Counter()
        self._mappings: dict[str, list[Mapping]] = {}
        """The mappings of each binary, with the latest first."""
        self._sample_periods: list[int] = []
        self._header_periods: dict[str, float] = {}

    def read(self, lines: Iterable[str]) -> None:
        pending_header: re.Match[str] | None = None  # It waits for the first frame of its call chain.
        in_call_chain = False
        for raw_line in lines:
            line = raw_line.strip()
            if not line or line.startswith("#"):
                pending_header = None
                in_call_chain = False
                self._header_periods |= _stated_periods(line)
                continue
            if "PERF_RECORD_" in line:
                self._read_record(line)
                continue
            match = _SAMPLE.fullmatch(line) if len(line) <= _MAX_LINE_LENGTH else None
            if not match:
                if _LOSS_WARNING.match(line):
                    self.warnings.append(line[:_MAX_QUOTED_LENGTH])
                elif not in_call_chain:
                    self.skipped["lines that are not samples"] += 1
            elif not match["ip"]:
                pending_header = match
                in_call_chain = True
            elif not in_call_chain or pending_header or match["time"]:
                # Of a call chain, the first frame is the sample.
                header = pending_header if pending_header and not match["time"] else match
                self._add_sample(header, frame=match)
                pending_header = None
                in_call_chain = raw_line.startswith("\t")

    def stated_period(self) -> float | None:
        """Returns the nanoseconds of a sample, if the samples or the header state them."""
        if self._sample_periods:
            return median(self._sample_periods)
        event = self.event or next(iter(self._header_periods), "")
        return self._header_periods.get(event)

    def _read_record(self, line: str) -> None:
        if match := _CODE_MAPPING.search(line):
            binary = _binary_name(match["file"])
            mapping = Mapping(int(match["start"], 16), int(match["size"], 16), int(match["offset"], 16))
            self._mappings.setdefault(binary, []).insert(0, mapping)
            if match["build_id"]:
                self.build_ids.setdefault(binary, set()).add(match["build_id"])
        elif match := _LOST_RECORD.search(line):
            self.skipped[_LOST] += int(match["count"])

    def _mapping_at(self, binary: str, ip: int) -> Mapping | None:
        for mapping in self._mappings.get(binary, ()):
            if 0 <= ip - mapping.start < mapping.size:
                return mapping
        return None

    def _add_sample(self, header: re.Match[str], frame: re.Match[str]) -> None:
        if header["event"]:
            event = _event_without_pmu(header["event"])
            self.event = self.event or event
            if event != self.event:
                self.skipped[f"samples of {event}, since only {self.event} counts"] += 1
                return
        if header["period"] and header["event"].startswith(_CLOCK_EVENTS):
            self._sample_periods.append(int(header["period"]))
        ip = int(frame["ip"], 16)
        binary = _binary_name(frame["file"])
        self.samples.append(
            PerfSample(
                time=_nanoseconds(header["time"]),
                thread=int(header["thread"] or 0),
                ip=ip,
                file=binary,
                symbol=frame["symbol"] or "",
                symbol_offset=int(frame["offset"], 16) if frame["offset"] else None,
                mapping=self._mapping_at(binary, ip),
            )
        )


def _identity(sample: PerfSample) -> tuple[int, int]:
    """Returns what two prints of one sample share, even if only one has its time to the nanosecond."""
    return sample.time // 1000, sample.ip


class PerfReader:
    """Collects the samples of one or more files, and works out how much time each stands for."""

    def __init__(self) -> None:
        self.samples: list[PerfSample] = []
        self.build_ids: dict[str, set[str]] = {}
        """The build IDs that perf recorded, by the binary's name."""
        self.notes: list[str] = []
        self.lost = 0
        self._event: str | None = None
        self._gaps: list[int] = []
        """The nanoseconds between consecutive samples of a thread."""
        self._stated_periods: dict[str, float] = {}
        """The nanoseconds of a sample, by each file that states them."""

    def read(self, name: str, lines: Iterable[str]) -> None:
        """Takes in one file. Another print of a recording that was read already adds no samples."""
        script = _Script(self._event)
        script.read(lines)
        self._event = script.event
        for binary, build_ids in script.build_ids.items():
            self.build_ids.setdefault(binary, set()).update(build_ids)
        period = script.stated_period()
        if period is not None:
            self._stated_periods[name] = period
        self.notes += [f"{name}: perf warns: {warning}" for warning in script.warnings]
        if self._is_duplicate(script.samples):
            self.notes.append(f"{name} has the same recording as another file, so its samples count once")
        else:
            self._add_samples(script.samples)
        self.notes += [f"{name}: skipped {count:,} {why}" for why, count in script.skipped.items() if count]
        self.lost += script.skipped[_LOST]

    def _is_duplicate(self, samples: list[PerfSample]) -> bool:
        """Says whether most of these samples have been read before."""
        if not samples or not samples[0].time:
            return False
        known = set(map(_identity, self.samples))
        return sum(_identity(sample) in known for sample in samples) > len(samples) / 2

    def _add_samples(self, samples: list[PerfSample]) -> None:
        self.samples += samples
        ordered = sorted((sample.thread, sample.time) for sample in samples if sample.time)
        for (thread, time), (next_thread, next_time) in pairwise(ordered):
            if thread == next_thread and next_time > time:
                self._gaps.append(next_time - time)

    def alarms(self) -> list[str]:
        """Returns an alarm if perf lost too many samples."""
        share = self.lost / (self.lost + len(self.samples))
        if share <= _MAX_LOST_SHARE:
            return []
        return [Alarm(f"THE SAMPLES ARE INCOMPLETE: perf lost {share:.0%} of them. Record with a lower -F")]

    def ms_per_sample(self) -> float:
        """Returns the time that a sample stands for: as stated, or from the gaps, or else perf's default."""
        if self._stated_periods:
            self._check_rates_agree()
            return median(self._stated_periods.values()) / 1e6
        if self._gaps:
            gap = _shortest_common_gap(self._gaps)
            if median(self._gaps) > _SAME_RATE_FACTOR * gap:
                self.notes.append(
                    "the sampling rate is not stated, and most gaps between samples include other work, so "
                    "it is taken from the short ones; print the samples with perf script --header"
                )
            return gap / 1e6
        self.notes.append(
            f"the samples have no times, so each counts {_DEFAULT_PERIOD_MS} ms, as at perf's default rate"
        )
        return _DEFAULT_PERIOD_MS

    def _check_rates_agree(self) -> None:
        periods = self._stated_periods
        files = sorted(periods, key=periods.__getitem__)
        finest = files[0]
        coarsest = files[-1]
        if periods[coarsest] > _SAME_RATE_FACTOR * periods[finest]:
            raise OpblameError(
                f"{finest} has {1e9 / periods[finest]:.0f} samples a second, "
                f"and {coarsest} {1e9 / periods[coarsest]:.0f}",
                "import them separately",
            )
