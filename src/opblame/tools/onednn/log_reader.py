"""Reads verbose logs of any size, parsing each distinct line once.

Most blocks of a long log hold only plain timed lines. The fast path splits those with one regular expression
and books them without a loop in Python. A block with anything else, or whose order matters, is read line by
line.

A *record* is the text after a line's marker. Its *key* is the record without its time stamp and its time.
"""

import re
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from opblame.io.plain_text import without_control_codes
from opblame.model.library_log import Call, Skipped
from opblame.model.privacy import without_folders
from opblame.tools.onednn.blocks import MARKER, whole_records, with_one_marker
from opblame.tools.onednn.ledger import Ledger
from opblame.tools.onednn.records import (
    CUT_OFF,
    GEMM_API,
    PARTITION,
    TimedLine,
    Unreadable,
    is_shape,
    read_timed,
    read_untimed,
)
from opblame.tools.onednn.wraps import (
    NUMBER_LINE,
    continues_time,
    is_wrapped_at,
    rejoined_records,
    rest_of_line,
)

_KEY_AND_TIME = re.compile(rb"_verbose,[v0-9.,]*+(.*,|)(.*+)")
"""This skips a line's version and time stamp, and captures its key, with the last comma, and its time.

Every marker ends in `_verbose,`, and a search for a literal is the quickest.
"""
_STAMPED_LINE = re.compile(MARKER + rb"(?:v\d+,)?\d+\.\d+,")
_TEXT_MARKER = re.compile(MARKER.decode())
_STAMP = re.compile(r"(?P<tags>(?:v\d+,|graph,|mkl,)*)(?P<stamp>\d+(?:[.,]\d+)?),")
_TIME = re.compile(
    r" *(?P<ms>\d+(?:\.\d*)?(?:e[-+]?\d\d\d?)?)"
    r"""[ \t`"'|)\]]*(?:<.*)?"""  # A line that was pasted into a document may end in quotes or markup.
)
_END_OF_JSON_STRING = re.compile(r'(?:\\r)?\\n".*')
"""Docker's logs and notebooks hold each line as a string."""
_NUMBER = re.compile(r"[\d.e+-]+")
_UNTIMED_ACTION = re.compile(r"\b(?:info|error|warning|\w+:(?:check|dispatch))(?:,|$)")

_MAX_PENDING_TIMES = 200_000
"""The times are summed whenever there are more than this many, which bounds the memory."""
_MAX_CACHED_LINES = 200_000
_MAX_PIECES = 12
"""A wrapped line is joined from at most this many lines."""
_MAX_MS = 1e10
"""A time of this length, about four months, is damaged."""
_MAX_ACTION_END = 24
"""A key has its action, such as `exec`, within this many bytes."""
_MAX_QUOTED_CHARACTERS = 160


class _FastBlock(NamedTuple):
    """The key and the time of each line in a block that took the fast path."""

    keys: list[bytes]
    times: list[float]


class LogReader:
    """Reads one log after another into `ledger`, and counts the lines that it skips."""

    def __init__(self) -> None:
        self.ledger = Ledger()
        self.skipped: dict[str, Skipped] = {}
        """This has the first skipped line and the count for each reason."""
        self.notes: list[str] = []

        self._time_lists: dict[bytes, list[float]] = {}
        """The fast path appends the time of a line with this key to this list of a `Tally`."""
        self._lines_by_prefix: dict[str, tuple[str, Call]] = {}
        """This has the role and the call of a line, by its key without the shape."""
        self._lines_by_key: dict[str, TimedLine] = {}
        """The slow path keeps the lines that it has parsed here."""
        self._last_fast_block: _FastBlock | None = None
        self._has_gemm = False

        self._file_name = ""
        self._lines_before_block = 0
        self._wrap_width = 0
        """The file is known to be wrapped at this width, if that is not 0."""
        self._longest_line = 0
        """No line of a wrapped log is longer than its width, so this is the likely width."""

    def read(self, name: str, blocks: Iterable[bytes]) -> int:
        """Reads one file, and returns how many verbose lines it has."""
        self._file_name = name
        self._lines_before_block = 0
        self._wrap_width = 0
        self._longest_line = 0
        self._last_fast_block = None
        self.ledger.next_process()
        verbose_lines = 0
        for block in whole_records(blocks):
            verbose_lines += self._read_block(without_control_codes(block))
            if self.ledger.pending_times > _MAX_PENDING_TIMES:
                self.ledger.flush()
        return verbose_lines

    def _read_block(self, block: bytes) -> int:
        count = self._read_fast(block)
        if count is not None:
            return count
        respelled = with_one_marker(block)
        if respelled != block:
            count = self._read_fast(respelled)
        return self._read_line_by_line(respelled) if count is None else count

    def _read_fast(self, block: bytes) -> int | None:
        """Books a block whose verbose lines are all plain timed ones, and returns their number.

        For any other block it books nothing, and returns None. This is the hot path: `split`, `map` and
        slices do all the work for each line in C.
        """
        if self.ledger.is_waiting() or not block.endswith(b"\n"):
            return None
        # The parts are other text, a key, a time, other text, a key, a time, and so on.
        parts = _KEY_AND_TIME.split(block)
        other_text = b"".join(parts[::3])
        keys = parts[1::3]
        try:
            times = list(map(float, parts[2::3]))
            time_lists = self._time_lists_of(keys)
        except (ValueError, Unreadable):
            return None
        if b"_primitive_" in other_text:  # ZenDNN's lines have no `_verbose` marker.
            return None
        if self._has_gemm and _STAMPED_LINE.search(block):  # A stamp may put a gemm inside a primitive.
            return None
        if NUMBER_LINE.search(other_text) and self._may_be_wrapped(block):
            return None
        if times and not (min(times) >= 0 and sum(times) < _MAX_MS):  # A NaN fails this too.
            return None

        # This appends each time to its list. A deque without room runs the `map` and keeps nothing.
        deque(map(list.append, time_lists, times), maxlen=0)
        self.ledger.pending_times += len(times)
        if keys:
            self._last_fast_block = _FastBlock(keys, times)
        self._lines_before_block += other_text.count(b"\n")
        return len(times)

    def _time_lists_of(self, keys: list[bytes]) -> Sequence[list[float]]:
        known = self._time_lists
        if len(keys) > 1:  # `itemgetter` is the quickest way, but gives a tuple only for several keys.
            with suppress(KeyError):
                time_lists: tuple[list[float], ...] = itemgetter(*keys)(known)
                return time_lists
        return [known[key] if key in known else self._add_time_list(key) for key in keys]

    def _add_time_list(self, key: bytes) -> list[float]:
        """Parses a key that is new to the fast path. Raises ValueError if its line is not a plain one."""
        text = key[:-1].decode(errors="replace")
        self._longest_line = max(self._longest_line, len(text))
        prefix, _, shape = text.rpartition(",")
        similar = self._lines_by_prefix.get(prefix)
        if similar and is_shape(shape):
            # Many lines differ only in their shape, which is a call's last field. `_replace` is slower.
            role, similar_call = similar
            call = Call._make((*similar_call[:-1], shape.strip()))
        else:
            role, call = self._lines_by_prefix[prefix] = _read_plain_line(text)
            if call.kind == GEMM_API:
                self._has_gemm = True
        tally = self.ledger.tally(call)
        time_list = tally.pending_runs if role == "exec" else tally.pending_creations
        self._time_lists[key] = time_list
        return time_list

    def _may_be_wrapped(self, block: bytes) -> bool:
        """Says whether a line of digits follows a line that may have the full width."""
        lines = block.split(b"\n")
        widths = (self._wrap_width, max(self._longest_line, *map(len, lines)))
        return any(
            len(line) in widths and NUMBER_LINE.match(b"\n%b\n" % next_line)
            for line, next_line in pairwise(lines)
        )

    def _read_line_by_line(self, block: bytes) -> int:
        """Books or skips each verbose line of a block in order, and returns their number."""
        lines = block.decode(errors="replace").split("\n")
        self._longest_line = max(self._longest_line, *map(len, lines))
        if self._wrap_width != self._longest_line and is_wrapped_at(self._longest_line, lines):
            self._wrap_width = self._longest_line
        self._recall_last_fast_block()

        last_index = len(lines) - 1
        count = 0
        for index, line in enumerate(lines):
            if "_verbose," not in line:
                continue
            records = _TEXT_MARKER.split(line)[1:]
            if not records:
                continue
            count += len(records)
            record = _END_OF_JSON_STRING.sub("", records.pop())
            for interrupted in records:
                self._skip("are cut off by another verbose line", index, interrupted)
            try:
                self._book_maybe_wrapped(record, len(line), lines, index)
            except Unreadable as problem:
                self._skip(problem.args[0], index, record)
                continue
            if index == last_index and _NUMBER.fullmatch(record.rpartition(",")[2]):
                self.notes.append(
                    f"{self._file_name} has no line end after its last time, which may be cut short"
                )
        if count and b":dispatch," not in block:
            self.ledger.drop_unassigned_reasons()
        self._lines_before_block += last_index
        return count

    def _recall_last_fast_block(self) -> None:
        """Shows the ledger the block before, whose primitives may belong to a partition in this one."""
        if block := self._last_fast_block:
            roles = ("exec" if b"exec," in key[:_MAX_ACTION_END] else "create" for key in block.keys)
            self.ledger.set_recent_lines(zip(roles, block.times, strict=True))
            self._last_fast_block = None

    def _book_maybe_wrapped(self, record: str, width: int, lines: list[str], index: int) -> None:
        """Books the record of a line, with the next lines if a terminal or an editor has wrapped it."""
        if width in (self._wrap_width, self._longest_line) and index + 1 < len(lines):
            record += self._hidden_rest(record, width, lines, index)
        try:
            self._book(record)
        except Unreadable:
            for joined in rejoined_records(record, width, lines[index + 1 : index + _MAX_PIECES]):
                try:
                    self._book(joined)
                except Unreadable:
                    continue
                self._wrap_width = width
                return
            raise

    def _hidden_rest(self, record: str, width: int, lines: list[str], index: int) -> str:
        """Returns the rest of a line that reads as whole without it: that of a time, a header or a reason."""
        next_line = lines[index + 1]
        if continues_time(record, next_line):
            if width != self._wrap_width:
                self.notes.append(
                    f"{self._location(index)} seems to be wrapped inside its time, "
                    "and is joined with the next line"
                )
                self._wrap_width = width
            return next_line
        if width == self._wrap_width == self._longest_line and _UNTIMED_ACTION.search(record):
            return rest_of_line(width, lines[index + 1 : index + _MAX_PIECES])
        return ""

    def _book(self, record: str) -> None:
        """Enters one record in the ledger, or raises `Unreadable`."""
        stamp = None
        if stamped := _STAMP.match(record):
            tags, stamp_text = stamped.groups()
            stamp = float(stamp_text.replace(",", "."))
            record = tags + record[stamped.end() :]
        key, _, time_text = record.rpartition(",")
        line = self._lines_by_key.get(key)
        if line is None:
            if untimed := read_untimed(record):
                self.ledger.add_untimed(untimed, is_of_graph_api=record.startswith("graph,"))
                return
            line = read_timed(key)

        time = _TIME.fullmatch(f"{line.whole_ms}.{time_text}" if line.whole_ms else time_text)
        ms = float(time[1]) if time else _MAX_MS
        if ms >= _MAX_MS:
            raise Unreadable("have no time, or a damaged one" if line.call or not time_text else CUT_OFF)
        if len(self._lines_by_key) < _MAX_CACHED_LINES:
            self._lines_by_key[key] = line
        self.ledger.add_time(line, ms, stamp)

    def _location(self, index: int) -> str:
        """Returns `FILE:LINE` for a line of the current block."""
        return f"{self._file_name}:{self._lines_before_block + index + 1}"

    def _skip(self, reason: str, index: int, record: str) -> None:
        if earlier := self.skipped.get(reason):
            self.skipped[reason] = earlier._replace(lines=earlier.lines + 1)
        else:
            quoted = without_folders(record)[:_MAX_QUOTED_CHARACTERS]
            self.skipped[reason] = Skipped(reason, lines=1, where=self._location(index), text=quoted)


def _read_plain_line(key: str) -> tuple[str, Call]:
    """Returns a line's role and call. Raises ValueError for a line that only the slow path can book."""
    role, call, whole_ms = read_timed(key)
    if not call or whole_ms or call.kind == PARTITION or "_verbose," in key or read_untimed(key):
        raise ValueError(key)
    return role, call
