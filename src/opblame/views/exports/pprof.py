"""Writes a run's stacks as a pprof profile, which is a gzipped protobuf message."""

import gzip
import zlib
from pathlib import Path

from opblame.analysis.time.shares import time_shares
from opblame.io.files import head
from opblame.io.outputs import OutputKind
from opblame.model.capture import Capture
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in
from opblame.model.python_lines import FileLine
from opblame.model.text import printable
from opblame.views.exports.stacks import number_frames, stack_weights

# These are the field numbers in pprof's `profile.proto`, each named after its message and its field.
_PROFILE_SAMPLE_TYPE = 1
_PROFILE_SAMPLE = 2
_PROFILE_LOCATION = 4
_PROFILE_FUNCTION = 5
_PROFILE_STRING_TABLE = 6
_PROFILE_DURATION_NANOS = 10
_PROFILE_COMMENT = 13
_VALUE_TYPE_TYPE = 1
_VALUE_TYPE_UNIT = 2
_SAMPLE_LOCATION_ID = 1
_SAMPLE_VALUE = 2
_LOCATION_ID = 1
_LOCATION_LINE = 4
_LINE_FUNCTION_ID = 1
_LINE_LINE = 2
_FUNCTION_ID = 1
_FUNCTION_NAME = 2
_FUNCTION_FILENAME = 4

# These are protobuf's wire types.
_VARINT = 0
_LENGTH_DELIMITED = 2

_FIRST_STRINGS = ("", "wall", "nanoseconds")
"""The table of strings starts with these: the empty one that pprof requires, the type and the unit."""
_GZIP_START_BYTES = 8
"""A gzip header starts with this many bytes of magic number, method, flags and time stamp."""


def _varint(number: int) -> bytes:
    """Encodes a number seven bits at a time, the lowest first. A byte's top bit says that more follow."""
    if number < 0x80:
        return bytes([number])
    return bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _field(number: int, value: int | bytes) -> bytes:
    """Encodes one field. A message is its fields, one after the other."""
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(len(value)) + value


def _sample_type() -> bytes:
    type_field = _field(_VALUE_TYPE_TYPE, _FIRST_STRINGS.index("wall"))
    unit_field = _field(_VALUE_TYPE_UNIT, _FIRST_STRINGS.index("nanoseconds"))
    return _field(_PROFILE_SAMPLE_TYPE, type_field + unit_field)


def _sample(location_ids: list[int], weight: int) -> bytes:
    locations = b"".join(_field(_SAMPLE_LOCATION_ID, id_) for id_ in location_ids)
    return _field(_PROFILE_SAMPLE, locations + _field(_SAMPLE_VALUE, weight))


def _frame(id_: int, name: str, place: FileLine | None, strings: list[str]) -> bytes:
    """Encodes a frame as a location and a function that have the same id, and adds its names to `strings`."""
    line = _field(_LINE_FUNCTION_ID, id_)
    function = _field(_FUNCTION_ID, id_) + _field(_FUNCTION_NAME, len(strings))
    strings.append(name)
    if place:
        line += _field(_LINE_LINE, place.line)
        function += _field(_FUNCTION_FILENAME, len(strings))
        strings.append(printable(place.file))
    location = _field(_LOCATION_ID, id_) + _field(_LOCATION_LINE, line)
    return _field(_PROFILE_LOCATION, location) + _field(_PROFILE_FUNCTION, function)


def _places_by_frame(contents: Capture | Log) -> dict[str, FileLine]:
    """Returns the leading Python line of each node's frame. pprof cannot mark a guess, which is left out."""
    return {
        printable(share.name): share.lines[0].place
        for share in time_shares(contents)
        if share.lines and not share.lines[0].is_guess
    }


def _string_table(strings: list[str]) -> bytes:
    return b"".join(_field(_PROFILE_STRING_TABLE, text.encode()) for text in strings)


def _is_our_pprof(path: Path) -> bool:
    """Says whether `profile` wrote the file: it has no time stamp, and `wall` is its one type of sample."""
    if head(path, _GZIP_START_BYTES) != gzip.compress(b"", mtime=0)[:_GZIP_START_BYTES]:
        return False
    try:
        content = gzip.decompress(path.read_bytes())
    except (OSError, EOFError, zlib.error):
        return False
    return content.startswith(_sample_type()) and _string_table(list(_FIRST_STRINGS)) in content


PPROF = OutputKind("pprof profile", _is_our_pprof, (".pb.gz",))


def profile(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    """Returns the profile, with the alarms as its comments."""
    weights = stack_weights(contents)
    frame_ids = {frame: number + 1 for frame, number in number_frames(weights).items()}
    strings = list(_FIRST_STRINGS)
    fields = [_sample_type()]
    for stack, weight in weights.items():
        fields.append(_sample([frame_ids[frame] for frame in reversed(stack)], weight))
    places = _places_by_frame(contents)
    for frame, id_ in frame_ids.items():
        fields.append(_frame(id_, frame, places.get(frame), strings))
    for alarm in alarms_in(notes):
        fields.append(_field(_PROFILE_COMMENT, len(strings)))
        strings.append(printable(alarm))
    fields.append(_string_table(strings))
    fields.append(_field(_PROFILE_DURATION_NANOS, sum(weights.values())))
    return [gzip.compress(b"".join(fields), mtime=0)]
