"""The lines that onnx-mlir prints for `--opt-report`, and a model built with `--profile-ir` as it runs."""

import re
from collections import Counter
from typing import NamedTuple

from opblame.formats.mlir.onnx_dialect import Timer

REPORT = re.compile(r"(?<![`'\"])==(?:START|PERF|SIMD|PAR|SIG|MEM|COMPILE-INFO)-REPORT==")

_LINE = re.compile(
    r'==([A-Z-]+)-REPORT==(?:, )?(.*)|^"(compile_options|compiler_version)": "(.*)"', re.MULTILINE
)
_TIME = re.compile(r"([^,]+), (.*), (before|after), *(\d{1,12})\.(\d{6}), *(\d{1,12})\.(\d{6})\s*")
_REMARK = re.compile(r"([^,]+?)(-simd|-par)?, (.*?), (.*), (-?\d{1,18}), (-?\d{1,18})\s*")
_OBSERVING = re.compile(
    r"[^-].*|-o|-v|--?(mlir-|preserve|enable-debug-info|profile-|opt-report|Emit|[iI]nstrument|print|tag\b).*"
)
_BRANCHING = ("onnx.If", "onnx.Loop", "onnx.Scan")
_UNUSED = {"SIG": "shapes", "MEM": "memory use"}


class Tick(NamedTuple):
    """One run of an op, in microseconds since the inference began; in old versions, since 1970."""

    timer: int
    start: int
    end: int


class OpRemark(NamedTuple):
    op: str
    name: str
    kind: str
    applied: bool
    text: str


def module_facts(text: str) -> list[tuple[str, str]]:
    """What the attributes of a module say of the compiler, as `Reports.facts` has it."""
    return re.findall(r'"onnx-mlir\.(compile_options|compiler_version)" = "([^"]*)"', text)


def code_options(options: str) -> frozenset[str]:
    """Those that decide what is compiled, and not only what is shown of it."""
    return frozenset(word for word in options.split() if not _OBSERVING.fullmatch(word))


def _remark(kind: str, found: re.Match[str]) -> OpRemark:
    op, applied, name, message, first, trips = found.groups()
    done, size = (
        ("vectorised", f"{first} lanes") if kind == "SIMD" else ("parallel", f"at loop level {first}")
    )
    count = "a number of trips known at run time" if trips == "-1" else f"{int(trips):,} trips"
    text = f"is {done}, {size}, {count}" if applied else f"is not {done}"
    return OpRemark(
        op, name, kind.lower(), bool(applied), f"{op} {name} {text}" + f": {message}" * bool(message)
    )


class Reports:
    def __init__(self) -> None:
        self.timers: dict[Timer, int] = {}
        self.inferences: list[list[Tick]] = []
        self.between = 0
        """The microseconds between ops."""
        self.remarks: dict[OpRemark, None] = {}
        self.facts: dict[tuple[str, str], None] = {}
        """What the latest file says of the compiler, as keys and values."""
        self._is_new, self._has_starts = True, False
        self._skipped: Counter[str] = Counter()

    def next_file(self) -> None:
        self._is_new, self._has_starts, self.facts = True, False, {}

    def read(self, text: str) -> None:
        """Whole lines, among which may be any others."""
        for kind, rest, fact, value in _LINE.findall(text):
            if fact:
                self.facts[fact, value] = None
            elif kind == "START":
                self._is_new = self._has_starts = True
            elif kind == "PERF" and (timed := _TIME.fullmatch(rest)):
                self._add(*timed.groups())
            elif kind in ("SIMD", "PAR") and (remark := _REMARK.fullmatch(rest)):
                self.remarks[_remark(kind, remark)] = None
            elif kind != "COMPILE-INFO":
                self._skipped[kind] += 1

    def _add(self, op: str, name: str, side: str, *digits: str) -> None:
        elapsed, end = int(digits[0] + digits[1]), int(digits[2] + digits[3])
        if side == "before":
            self.between += elapsed
            return
        timer = self.timers.setdefault((op, name), len(self.timers))
        if self._is_new or (not self._has_starts and timer == self.inferences[-1][0].timer):
            self.inferences.append([])
        self._is_new = False
        self.inferences[-1].append(Tick(timer, end - elapsed, end))

    def foreign_timer(self) -> Timer | None:
        """Returns an op that shows that the inferences are of more than one model.

        Each inference of one model times the same ops, unless it has branches or the log is cut off.
        """
        if any(op in _BRANCHING for op, _ in self.timers):
            return None
        timed = {frozenset(tick.timer for tick in ticks) for ticks in self.inferences}
        foreign = set(range(len(self.timers))) - max(timed, key=len, default=frozenset())
        return list(self.timers)[min(foreign)] if foreign else None

    def notes(self) -> list[str]:
        return [
            f"skipped {count:,} {kind}-REPORT lines, which "
            + (f"give {_UNUSED[kind]}" if kind in _UNUSED else "are cut off, or of an unknown form")
            for kind, count in self._skipped.items()
        ]
