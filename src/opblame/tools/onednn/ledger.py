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
from opblame.tools.onednn.records import GEMM_API, PARTITION, Dispatch, Remark, Timed
from opblame.tools.onednn.tally import Tally

_VERSION = re.compile(r"(?:oneDNN|DNNL|MKL-DNN|ZenDNN) v(\d+(?:\.\d+)+)")
_FACTS = {
    "isa": re.compile(r"^cpu,isa:(.+)|^Detected ISA is (.+)|MKL-DNN v.*?\), ?(.+)"),
    "threads": re.compile(r"^cpu,runtime:.*nthr:(\d+)"),
    "runtime": re.compile(r"^cpu,runtime:([^,]+)"),
    "gpu": re.compile(r"^gpu,engine,.*?name:([^,]+)"),
    "version": _VERSION,
}
_MOST_INSIDE, _MOST_REASONS, _MOST_FACTS = 4096, 40, 8
_ROUNDING = 0.002
"""In ms, between a stamp or a time and the sum of others."""


class _Recent(NamedTuple):
    ms: float
    stamp: float | None


def _problem_key(call: Call) -> tuple[object, ...]:
    problem = problem_of(call)
    return problem.kind, problem.direction, problem.shape, problem.types


class Ledger:
    def __init__(self) -> None:
        self.tallies: dict[Call, Tally] = {}
        self.lines: Counter[str] = Counter()
        self.facts: dict[str, dict[str, None]] = {}
        """What the headers say, with each value that some process had."""
        self.processes = self.unsettled = 0
        self.first_error = ""
        self.has_stamped_gemm = self.has_unstamped_partition = False
        self._process, self._chance = 0, random.Random(0)
        self._recent: dict[str, deque[_Recent]] = {
            role: deque(maxlen=_MOST_INSIDE) for role in ("exec", "create")
        }
        self._gemms: deque[tuple[Tally, _Recent]] = deque()
        self._loose: dict[str, dict[str, None]] = {}
        self._reasons: dict[tuple[object, ...], dict[str, None]] = {}

    def tally(self, call: Call) -> Tally:
        return self.tallies.get(call) or self.tallies.setdefault(call, Tally(call))

    def is_waiting(self) -> bool:
        """Whether what follows decides how some earlier line is booked."""
        return bool(self._gemms or self._loose)

    def forget_reasons(self) -> None:
        """Those that name no operation, and that none of their kind has followed."""
        self._loose.clear()

    def recall(self, lines: Iterable[tuple[str, float]]) -> None:
        """The role and the time of the last lines, if they were booked without `add_time`."""
        for recent in self._recent.values():
            recent.clear()
        for role, ms in lines:
            self._recent[role].append(_Recent(ms, None))

    def next_process(self) -> None:
        self._book_gemms(None)
        self.settle()
        self.forget_reasons()
        self.recall(())
        self._process += 1

    def settle(self) -> None:
        for tally in self.tallies.values() if self.unsettled else ():
            if tally.runs or tally.creates:
                tally.settle(self._process, self._chance)
        self.unsettled = 0

    def add_remark(self, remark: Remark | Dispatch, of_graph: bool) -> None:
        if isinstance(remark, Dispatch):
            self.lines["dispatch"] += 1
            if remark.call:
                reasons = self._reasons.setdefault(_problem_key(remark.call), {})
            else:
                reasons = self._loose.setdefault(remark.kind, {})
            if len(reasons) < _MOST_REASONS:
                reasons[remark.reason] = None
            return
        self.lines[{"info": "header", "other": "message"}.get(remark.role, remark.role)] += 1
        if remark.role == "error":
            self.first_error = self.first_error or remark.text
        for name, pattern in _FACTS.items() if remark.role == "info" else ():
            if found := pattern.search(remark.text):
                if len(values := self.facts.setdefault(name, {})) < _MOST_FACTS:
                    values[found[found.lastindex or 0].strip()] = None
                if pattern is _VERSION and not of_graph:  # The graph library has a header of its own.
                    self.processes += 1
                    self.next_process()

    def add_time(self, line: Timed, ms: float, stamp: float | None) -> None:
        if line.call is None:
            self.lines["inner"] += 1
            return
        tally, recent, kind = self.tally(line.call), self._recent[line.role], line.call.kind
        self.unsettled += 1
        for who in [who for who in self._loose if kind in who]:
            reasons = dict.fromkeys(tally.passed_over) | self._loose.pop(who)
            tally.passed_over = tuple(reasons)[:_MOST_REASONS]
        if line.role == "exec" and kind == GEMM_API and stamp is not None:
            self.has_stamped_gemm = True
            self._gemms.append((tally, _Recent(ms, stamp)))
            if len(self._gemms) > _MOST_INSIDE:
                self._book(*self._gemms.popleft())
            return
        if self._gemms and line.role == "exec":
            self._book_gemms(stamp)
        if kind == PARTITION:
            ms = self._own_ms(recent, ms, stamp)
        else:
            recent.append(_Recent(ms, stamp))
        (tally.runs if line.role == "exec" else tally.creates).append(ms)

    def operations(self) -> list[Operation]:
        self.next_process()
        for call, tally in self.tallies.items() if self._reasons else ():
            tally.passed_over = (*self._reasons.get(_problem_key(call), ()), *tally.passed_over)
        return [tally.operation() for tally in self.tallies.values() if tally.calls or tally.creations]

    def _book(self, tally: Tally, gemm: _Recent) -> None:
        tally.runs.append(gemm.ms)
        self._recent["exec"].append(gemm)
        self.unsettled += 1

    def _book_gemms(self, outer_start: float | None) -> None:
        """A stamp is the start of a call, and a line is printed at its end."""
        while self._gemms:
            tally, gemm = self._gemms.popleft()
            if outer_start is not None and (gemm.stamp or 0) >= outer_start:
                self.lines["inner"] += 1
            else:
                self._book(tally, gemm)

    def _own_ms(self, recent: deque[_Recent], ms: float, stamp: float | None) -> float:
        """Without stamps, the lines before a partition are inside it for as long as their times fit."""
        while recent:
            inner = recent.pop()
            if stamp is None or inner.stamp is None:
                if inner.ms > ms + _ROUNDING:
                    break
                self.has_unstamped_partition = True
            elif inner.stamp < stamp:
                break
            ms -= inner.ms
        recent.clear()
        return max(ms, 0.0)
