"""Reads verbose logs of any size, parsing each distinct line once.

Most blocks of a long log hold only plain timed lines. Those are split by one regular expression and booked
without a loop in Python. A block with anything else, or whose order matters, is read line by line.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise

from opblame.io.plain_text import without_control_codes
from opblame.model.library_log import Call, Skipped
from opblame.model.privacy import without_folders
from opblame.tools.onednn.blocks import MARKER, whole_records, with_one_marker
from opblame.tools.onednn.ledger import Ledger
from opblame.tools.onednn.records import (
    CUT,
    GEMM_API,
    PARTITION,
    Timed,
    Unreadable,
    is_shape,
    read_timed,
    read_untimed,
)
from opblame.tools.onednn.wraps import NUMBER_LINE, continues_time, is_wrapped_at, rest_of_line

_QUICK = re.compile(rb"_verbose,[v0-9.,]*+(.*,|)(.*+)")
"""Every marker ends alike, and a search for a literal is the quickest. Versions and stamps follow."""
_STAMPED = re.compile(MARKER + rb"(?:v\d+,)?\d+\.\d+,")
_MARKER = re.compile(MARKER.decode())
_STAMP = re.compile(r"((?:v\d+,|graph,|mkl,)*)(\d+(?:[.,]\d+)?),")
_TIME = re.compile(r""" *(\d+(?:\.\d*)?(?:e[-+]?\d\d\d?)?)[ \t`"'|)\]]*(?:<.*)?""")
_END_OF_JSON = re.compile(r'(?:\\r)?\\n".*')
"""Docker's logs and notebooks hold each line as a string."""
_TIME_END = re.compile(r"[\d.e+-]+")
_UNTIMED = re.compile(r"\b(?:info|error|warning|\w+:(?:check|dispatch))(?:,|$)")
_MOST_UNSETTLED, _MOST_PIECES, _LONGEST_MS = 200_000, 12, 1e10


class LogReader:
    def __init__(self) -> None:
        self.ledger = Ledger()
        self.skipped: dict[str, Skipped] = {}
        self.notes: list[str] = []
        self._lists: dict[bytes, list[float]] = {}
        self._heads: dict[str, tuple[str, Call]] = {}
        self._last: tuple[list[bytes], list[float]] | None = None
        self._has_gemm = False
        self._parsed: dict[str, Timed] = {}
        self._name, self._number, self._wrap = "", 0, 0
        self._longest = 0
        """No line of a wrapped log is longer than its width."""

    def read(self, name: str, blocks: Iterable[bytes]) -> int:
        """Returns how many verbose lines it has."""
        self._name, self._number, self._last, found = name, 0, None, 0
        self._wrap = self._longest = 0
        self.ledger.next_process()
        for raw in whole_records(blocks):
            block = without_control_codes(raw)
            count = self._read_quickly(block)
            if count is None and (respelled := with_one_marker(block)) != block:
                count = self._read_quickly(block := respelled)
            found += self._read_in_order(block) if count is None else count
            if self.ledger.unsettled > _MOST_UNSETTLED:
                self.ledger.settle()
        return found

    def _read_quickly(self, block: bytes) -> int | None:
        """None, with nothing booked, unless every verbose line is a plain timed one."""
        if self.ledger.is_waiting() or not block.endswith(b"\n"):
            return None
        parts = _QUICK.split(block)
        keys, between = parts[1::3], b"".join(parts[::3])
        try:
            times = list(map(float, parts[2::3]))
            try:
                lists = list(map(self._lists.__getitem__, keys))
            except KeyError:
                lists = [self._lists[key] if key in self._lists else self._new_list(key) for key in keys]
        except (ValueError, Unreadable):
            return None
        if b"_primitive_" in between or (self._has_gemm and _STAMPED.search(block)):
            return None  # ZenDNN's lines have no such marker, and a stamp may put a gemm inside a primitive.
        if NUMBER_LINE.search(between) and self._may_be_wrapped(block):
            return None
        if times and not (min(times) >= 0 and sum(times) < _LONGEST_MS):
            return None
        deque(map(list.append, lists, times), 0)
        self.ledger.unsettled += len(times)
        self._last = (keys, times) if keys else self._last
        self._number += between.count(b"\n")
        return len(times)

    def _may_be_wrapped(self, block: bytes) -> bool:
        """Whether a line of digits follows a line that may have the full width."""
        lines = block.split(b"\n")
        widths = (self._wrap, max(self._longest, *map(len, lines)))
        return any(
            len(line) in widths and NUMBER_LINE.match(b"\n%b\n" % following)
            for line, following in pairwise(lines)
        )

    def _new_list(self, key: bytes) -> list[float]:
        """Many lines differ only in their shape."""
        text = key[:-1].decode(errors="replace")
        self._longest = max(self._longest, len(text))
        head, _, shape = text.rpartition(",")
        if (known := self._heads.get(head)) and is_shape(shape):
            role, call = known[0], Call._make((*known[1][:-1], shape.strip()))
        else:
            role, found, whole_ms = read_timed(text)
            if not found or whole_ms or found.kind == PARTITION or "_verbose," in text or read_untimed(text):
                raise ValueError(text)
            role, call = self._heads[head] = role, found
            self._has_gemm |= call.kind == GEMM_API
        tally = self.ledger.tally(call)
        return self._lists.setdefault(key, tally.runs if role == "exec" else tally.creates)

    def _read_in_order(self, block: bytes) -> int:
        lines, count = block.decode(errors="replace").split("\n"), 0
        self._longest = max(self._longest, *map(len, lines))
        if self._wrap != self._longest and is_wrapped_at(self._longest, lines):
            self._wrap = self._longest
        if self._last:  # A partition here may hold primitives of the block before.
            self.ledger.recall(
                ("exec" if b"exec," in key[:24] else "create", ms)
                for key, ms in zip(*self._last, strict=True)
            )
            self._last = None
        for index, line in enumerate(lines):
            if "_verbose," not in line:
                continue
            *broken, record = _MARKER.split(line)[1:] or [None]
            if record is None:
                continue
            count, record = count + 1 + len(broken), _END_OF_JSON.sub("", record)
            for text in broken:
                self._skip("are cut off by another verbose line", index, text)
            try:
                self._book_joined(record, line, lines, index)
            except Unreadable as problem:
                self._skip(problem.args[0], index, record)
            else:
                if index == len(lines) - 1 and _TIME_END.fullmatch(record.rpartition(",")[2]):
                    self.notes.append(
                        f"{self._name} has no line end after its last time, which may be cut short"
                    )
        if count and b":dispatch," not in block:
            self.ledger.forget_reasons()
        self._number += len(lines) - 1
        return count

    def _book_joined(self, record: str, line: str, lines: list[str], index: int) -> None:
        """A terminal or an editor may have wrapped it."""
        if len(line) in (self._wrap, self._longest) and index + 1 < len(lines):
            record += self._hidden_rest(record, len(line), lines, index)
        try:
            self._book(record)
        except Unreadable:
            for joined in self._longer(record, len(line), lines[index + 1 : index + _MOST_PIECES]):
                try:
                    self._book(joined)
                except Unreadable:
                    continue
                self._wrap = len(line)
                return
            raise

    def _hidden_rest(self, record: str, width: int, lines: list[str], index: int) -> str:
        """Returns the rest of a line that reads as whole without it: that of a time, a header or a reason."""
        if continues_time(record, lines[index + 1]):
            if width != self._wrap:
                self.notes.append(
                    f"{self._name}:{self._number + index + 1} seems to be wrapped inside its time, "
                    "and is joined with the next line"
                )
                self._wrap = width
            return lines[index + 1]
        if width == self._wrap == self._longest and _UNTIMED.search(record):
            return rest_of_line(width, lines[index + 1 : index + _MOST_PIECES])
        return ""

    def _longer(self, record: str, width: int, following: list[str]) -> Iterator[str]:
        """A wrap is after a comma or between tensors, or else every piece but the last is equally long."""
        full = True
        for line, after in pairwise([*following, ""]):
            at_gap = bool(re.search(r":f\d+(_mask\d+)?$", record) and re.match(r"\s*[a-z_]+\d*[:_]", line))
            indented = line[:1].isspace() and record.rstrip().endswith(",")
            if "_verbose," in line or not line.strip() or not (full or indented or at_gap):
                return
            record = record.rstrip() + " " * at_gap + line.strip() if indented or at_gap else record + line
            full = len(line) == width
            if ("," in line or not indented) and not (full and continues_time(record, after)):
                yield record

    def _book(self, record: str) -> None:
        stamp = None
        if found := _STAMP.match(record):
            record, stamp = found[1] + record[found.end() :], float(found[2].replace(",", "."))
        key, _, time = record.rpartition(",")
        if (line := self._parsed.get(key)) is None:
            if remark := read_untimed(record):
                self.ledger.add_remark(remark, record.startswith("graph,"))
                return
            line = read_timed(key)
        found = _TIME.fullmatch(f"{line.whole_ms}.{time}" if line.whole_ms else time)
        if not found or not (ms := float(found[1])) < _LONGEST_MS:
            raise Unreadable("have no time, or a damaged one" if line.call or not time else CUT)
        if len(self._parsed) < _MOST_UNSETTLED:
            self._parsed[key] = line
        self.ledger.add_time(line, ms, stamp)

    def _skip(self, reason: str, index: int, text: str) -> None:
        first = self.skipped.get(reason) or Skipped(
            reason, 0, f"{self._name}:{self._number + index + 1}", without_folders(text)[:160]
        )
        self.skipped[reason] = first._replace(lines=first.lines + 1)
