"""Reads what onnx-mlir prints for `--opt-report`, and what a model built with `--profile-ir` prints."""

import re
from collections import Counter
from typing import NamedTuple

from opblame.formats.mlir.onnx_dialect import Timer

REPORT = re.compile(r"(?<![`'\"])==(?:START|PERF|SIMD|PAR|SIG|MEM|COMPILE-INFO)-REPORT==")
"""Finds the tag of a report, unless some text only quotes it."""

_REPORT_OR_FACT = re.compile(
    r"==(?P<kind>[A-Z-]+)-REPORT==(?:, )?(?P<fields>.*)"
    r'|^"(?P<key>compile_options|compiler_version)": "(?P<value>.*)"',
    re.MULTILINE,
)
_SECONDS = r"\d{1,12}\.\d{6}"
_TIME_FIELDS = re.compile(
    r"(?P<op>[^,]+), (?P<name>.*), (?P<side>before|after), *"
    rf"(?P<elapsed>{_SECONDS}), *(?P<clock>{_SECONDS})\s*"
)
_REMARK_FIELDS = re.compile(
    r"(?P<op>[^,]+?)(?P<applied>-simd|-par)?, (?P<name>.*?), (?P<message>.*), "
    r"(?P<lanes_or_level>-?\d{1,18}), (?P<trips>-?\d{1,18})\s*"
)
_MODULE_FACT = re.compile(r'"onnx-mlir\.(compile_options|compiler_version)" = "([^"]*)"')
_NEUTRAL_OPTION = re.compile(
    r"[^-].*|-o|-v|--?(mlir-|preserve|enable-debug-info|profile-|opt-report|Emit|[iI]nstrument|print|tag\b).*"
)
"""Matches a file name, or an option that only decides what is written, printed or timed."""

_CONTROL_FLOW_OPS = ("onnx.If", "onnx.Loop", "onnx.Scan")
_UNREAD_REPORTS = {"SIG": "shapes", "MEM": "memory use"}
"""The kinds of report that opblame has no use for, and what they give."""


class OpRun(NamedTuple):
    """One run of an op, in microseconds since the inference began; in old versions, since 1970."""

    timer: int
    """Its number in `Reports.timers`."""
    start: int
    end: int


class OpRemark(NamedTuple):
    """What the compiler says about vectorising an op, or about running it in parallel."""

    op: str
    name: str
    kind: str
    applied: bool
    text: str


class Fact(NamedTuple):
    """What a file says of the compiler that made it."""

    key: str
    """It is `compile_options` or `compiler_version`."""
    value: str


def module_facts(text: str) -> list[Fact]:
    """Returns what the attributes of a module say of the compiler."""
    return [Fact(key, value) for key, value in _MODULE_FACT.findall(text)]


def code_options(options: str) -> frozenset[str]:
    """Returns the options that decide what is compiled, and not only what is shown of it."""
    return frozenset(word for word in options.split() if not _NEUTRAL_OPTION.fullmatch(word))


def _remark(kind: str, fields: re.Match[str]) -> OpRemark:
    """Words a report of the kind `SIMD` or `PAR`."""
    if kind == "SIMD":
        outcome = "vectorised"
        detail = f"{fields['lanes_or_level']} lanes"
    else:
        outcome = "parallel"
        detail = f"at loop level {fields['lanes_or_level']}"

    text = f"{fields['op']} {fields['name']} "
    if not fields["applied"]:
        text += f"is not {outcome}"
    elif fields["trips"] == "-1":
        text += f"is {outcome}, {detail}, a number of trips known at run time"
    else:
        text += f"is {outcome}, {detail}, {int(fields['trips']):,} trips"
    if fields["message"]:
        text += f": {fields['message']}"
    return OpRemark(fields["op"], fields["name"], kind.lower(), applied=bool(fields["applied"]), text=text)


class Reports:
    """Collects the times, the remarks and the facts in one or more logs."""

    def __init__(self) -> None:
        self.timers: dict[Timer, int] = {}
        """The number of each timer. They are counted in the order in which they first stop."""
        self.inferences: list[list[OpRun]] = []
        self.microseconds_between_ops = 0
        self.remarks: dict[OpRemark, None] = {}
        """An ordered set."""
        self.facts: dict[Fact, None] = {}
        """An ordered set of the latest file's facts."""
        self._at_inference_start = True
        self._file_marks_starts = False
        """Whether the latest file has had a START-REPORT, which old versions do not print."""
        self._skipped: Counter[str] = Counter()

    def next_file(self) -> None:
        """Says that the next lines are of another file."""
        self._at_inference_start = True
        self._file_marks_starts = False
        self.facts = {}

    def read(self, text: str) -> None:
        """Reads the reports in a text of whole lines, and ignores all its other lines."""
        for kind, fields, key, value in _REPORT_OR_FACT.findall(text):
            if key:
                self.facts[Fact(key, value)] = None
            elif kind == "START":
                self._at_inference_start = True
                self._file_marks_starts = True
            elif kind == "PERF" and (time := _TIME_FIELDS.fullmatch(fields)):
                self._add_time(*time.groups())
            elif kind in ("SIMD", "PAR") and (remark := _REMARK_FIELDS.fullmatch(fields)):
                self.remarks[_remark(kind, remark)] = None
            elif kind != "COMPILE-INFO":
                self._skipped[kind] += 1

    def _add_time(self, op: str, name: str, side: str, elapsed: str, clock: str) -> None:
        """Takes in one call of a timer. `elapsed` is the time since the call before it."""
        # The seconds have six decimals, so without the point they are microseconds.
        elapsed_us = int(elapsed.replace(".", ""))
        if side == "before":
            self.microseconds_between_ops += elapsed_us
            return
        end_us = int(clock.replace(".", ""))
        timer = self.timers.setdefault((op, name), len(self.timers))
        # Where nothing marks the starts, an inference begins when the first op of the last one runs again.
        if self._at_inference_start or (
            not self._file_marks_starts and timer == self.inferences[-1][0].timer
        ):
            self.inferences.append([])
        self._at_inference_start = False
        self.inferences[-1].append(OpRun(timer, end_us - elapsed_us, end_us))

    def foreign_timer(self) -> Timer | None:
        """Returns an op that shows that the inferences are of more than one model.

        Each inference of one model times the same ops, unless it has branches or the log is cut off.
        """
        if any(op in _CONTROL_FLOW_OPS for op, _ in self.timers):
            return None
        timer_sets = {frozenset(run.timer for run in inference) for inference in self.inferences}
        fullest = max(timer_sets, key=len, default=frozenset())
        for timer, number in self.timers.items():
            if number not in fullest:
                return timer
        return None

    def notes(self) -> list[str]:
        """Returns a note for each kind of report that had lines skipped."""
        notes = []
        for kind, count in self._skipped.items():
            if kind in _UNREAD_REPORTS:
                why = f"give {_UNREAD_REPORTS[kind]}"
            else:
                why = "are cut off, or of an unknown form"
            notes.append(f"skipped {count:,} {kind}-REPORT lines, which {why}")
        return notes
