"""Books each line of a log, so that every millisecond counts once.

A graph partition's line follows those of the primitives that it ran, and its time includes theirs. Those keep
their time, and the partition has the rest. A `gemm_api` call inside a primitive counts for the primitive.
"""

import random
import re
from collections import Counter, deque
from collections.abc import Iterable
from typing import NamedTuple

from opblame.model.library_log import Call, Operation
from opblame.tools.onednn.problem import problem_of
from opblame.tools.onednn.records import GEMM_API, PARTITION, Dispatch, Remark, TimedLine
from opblame.tools.onednn.tally import Tally

_HEADER_FACTS = {
    "isa": re.compile(r"^cpu,isa:(.+)|^Detected ISA is (.+)|MKL-DNN v.*?\), ?(.+)"),
    "threads": re.compile(r"^cpu,runtime:.*nthr:(\d+)"),
    "runtime": re.compile(r"^cpu,runtime:([^,]+)"),
    "gpu": re.compile(r"^gpu,engine,.*?name:([^,]+)"),
    "version": re.compile(r"(?:oneDNN|DNNL|MKL-DNN|ZenDNN) v(\d+(?:\.\d+)+)"),
}
"""The group that matches in each pattern has the fact's value."""
_LINE_COUNTER_OF_ROLE = {"info": "header", "error": "error", "other": "message"}

_MAX_INNER_LINES = 4096
"""A partition or a primitive is taken to hold at most this many calls."""
_MAX_REASONS = 40
_MAX_FACT_VALUES = 8
_ROUNDING_MS = 0.002
"""Rounding may make the printed times inside a partition exceed its own by this much."""

_OrderedSet = dict[str, None]


class _Timing(NamedTuple):
    """The duration of one call, and its start if the log has time stamps."""

    ms: float
    stamp: float | None


def _problem_key(call: Call) -> tuple[object, ...]:
    """Returns what a call has in common with the dispatch lines about it."""
    problem = problem_of(call)
    return problem.kind, problem.direction, problem.shape, problem.types


class Ledger:
    """Holds a `Tally` for each distinct call, and what the lines without a time say."""

    def __init__(self) -> None:
        self.tallies: dict[Call, Tally] = {}
        self.line_counts: Counter[str] = Counter()
        self.facts: dict[str, _OrderedSet] = {}
        """This has what the headers say, with each value that some process had."""
        self.processes = 0
        """This many processes printed a header."""
        self.pending_times = 0
        """The tallies hold this many times that `flush` has yet to sum."""
        self.first_error = ""
        self.has_stamped_gemm = False
        self.has_unstamped_partition = False

        self._process = 0
        self._random = random.Random(0)
        self._recent: dict[str, deque[_Timing]] = {
            role: deque(maxlen=_MAX_INNER_LINES) for role in ("exec", "create")
        }
        """These calls came since the last partition, and may turn out to be inside the next."""
        self._waiting_gemms: deque[tuple[Tally, _Timing]] = deque()
        """These gemm calls may turn out to be inside the next primitive."""
        self._unassigned_reasons: dict[str, _OrderedSet] = {}
        """These reasons for passing over an implementation name only a kind, and go to its next call."""
        self._reasons_by_problem: dict[tuple[object, ...], _OrderedSet] = {}

    def tally(self, call: Call) -> Tally:
        """Returns a call's tally, which it makes if the call is new."""
        tally = self.tallies.get(call)
        if tally is None:
            tally = self.tallies[call] = Tally(call)
        return tally

    def is_waiting(self) -> bool:
        """Says whether what follows decides how some earlier line is booked."""
        return bool(self._waiting_gemms or self._unassigned_reasons)

    def drop_unassigned_reasons(self) -> None:
        """Drops the dispatch reasons that name no operation, and that no call of their kind has followed."""
        self._unassigned_reasons.clear()

    def set_recent_lines(self, lines: Iterable[tuple[str, float]]) -> None:
        """Takes the role and the ms of the latest lines, if those were booked without `add_time`."""
        for recent in self._recent.values():
            recent.clear()
        for role, ms in lines:
            self._recent[role].append(_Timing(ms, None))

    def next_process(self) -> None:
        """Ends the current process. The next call of each operation is a first call again."""
        self._resolve_gemms(None)
        self.flush()
        self.drop_unassigned_reasons()
        self.set_recent_lines(())
        self._process += 1

    def flush(self) -> None:
        """Sums the pending times of all tallies."""
        if not self.pending_times:
            return
        for tally in self.tallies.values():
            if tally.pending_runs or tally.pending_creations:
                tally.flush(self._process, self._random)
        self.pending_times = 0

    def add_untimed(self, line: Remark | Dispatch, *, is_of_graph_api: bool) -> None:
        """Books a dispatch line, a line of a header, or a message."""
        if isinstance(line, Dispatch):
            self._add_dispatch(line)
            return
        self.line_counts[_LINE_COUNTER_OF_ROLE[line.role]] += 1
        if line.role == "info":
            self._add_header(line.text, is_of_graph_api)
        elif line.role == "error" and not self.first_error:
            self.first_error = line.text

    def add_time(self, line: TimedLine, ms: float, stamp: float | None) -> None:
        """Books a line that has a time."""
        role, call, _ = line
        if call is None:
            self.line_counts["inner"] += 1
            return
        tally = self.tally(call)
        self.pending_times += 1
        if self._unassigned_reasons:
            self._assign_reasons(tally)
        if role == "exec":
            if call.kind == GEMM_API and stamp is not None:
                self._defer_gemm(tally, _Timing(ms, stamp))
                return
            if self._waiting_gemms:
                self._resolve_gemms(stamp)

        recent = self._recent[role]
        if call.kind == PARTITION:
            ms = self._partition_self_ms(recent, ms, stamp)
        else:
            recent.append(_Timing(ms, stamp))
        times = tally.pending_runs if role == "exec" else tally.pending_creations
        times.append(ms)

    def operations(self) -> list[Operation]:
        """Ends the log, and returns the totals of each call that ran or was created."""
        self.next_process()
        if self._reasons_by_problem:
            for call, tally in self.tallies.items():
                reasons = self._reasons_by_problem.get(_problem_key(call), ())
                tally.passed_over = (*reasons, *tally.passed_over)
        return [tally.operation() for tally in self.tallies.values() if tally.calls or tally.creations]

    def _add_dispatch(self, line: Dispatch) -> None:
        self.line_counts["dispatch"] += 1
        if line.call:
            reasons = self._reasons_by_problem.setdefault(_problem_key(line.call), {})
        else:
            reasons = self._unassigned_reasons.setdefault(line.kind, {})
        if len(reasons) < _MAX_REASONS:
            reasons[line.reason] = None

    def _add_header(self, text: str, is_of_graph_api: bool) -> None:
        for name, pattern in _HEADER_FACTS.items():
            match = pattern.search(text)
            if not match:
                continue
            values = self.facts.setdefault(name, {})
            if len(values) < _MAX_FACT_VALUES:
                values[match[match.lastindex or 0].strip()] = None
            # A version starts a process, except in the second header that the graph library prints.
            if name == "version" and not is_of_graph_api:
                self.processes += 1
                self.next_process()

    def _assign_reasons(self, tally: Tally) -> None:
        for dispatch_kind in list(self._unassigned_reasons):
            if tally.call.kind in dispatch_kind:
                reasons = dict.fromkeys(tally.passed_over) | self._unassigned_reasons.pop(dispatch_kind)
                tally.passed_over = tuple(reasons)[:_MAX_REASONS]

    def _defer_gemm(self, tally: Tally, timing: _Timing) -> None:
        self.has_stamped_gemm = True
        self._waiting_gemms.append((tally, timing))
        if len(self._waiting_gemms) > _MAX_INNER_LINES:
            self._book_gemm(*self._waiting_gemms.popleft())

    def _book_gemm(self, tally: Tally, timing: _Timing) -> None:
        tally.pending_runs.append(timing.ms)
        self._recent["exec"].append(timing)
        self.pending_times += 1

    def _resolve_gemms(self, primitive_start: float | None) -> None:
        """Books the waiting gemm calls, except those inside the primitive whose line has just come.

        A stamp is the start of a call, and a line is printed at its end.
        """
        while self._waiting_gemms:
            tally, timing = self._waiting_gemms.popleft()
            if primitive_start is not None and (timing.stamp or 0) >= primitive_start:
                self.line_counts["inner"] += 1
            else:
                self._book_gemm(tally, timing)

    def _partition_self_ms(self, recent: deque[_Timing], ms: float, stamp: float | None) -> float:
        """Returns a partition's time without that of the calls inside it.

        Without stamps, the lines before a partition are inside it for as long as their times fit.
        """
        while recent:
            inner = recent.pop()
            if stamp is None or inner.stamp is None:
                if inner.ms > ms + _ROUNDING_MS:
                    break
                self.has_unstamped_partition = True
            elif inner.stamp < stamp:
                break
            ms -= inner.ms
        recent.clear()
        return max(ms, 0.0)
