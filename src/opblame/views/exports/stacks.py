"""Formats of flame graphs. A stack is the scopes, the node and the kernel, and its weight is in
nanoseconds."""

import gzip
import json
import re
import zlib
from collections import Counter
from pathlib import Path

from opblame.analysis.time.shares import nanoseconds, shares
from opblame.io.files import head
from opblame.io.outputs import OutputKind, starts_like
from opblame.model.capture import Capture
from opblame.model.library_log import Log
from opblame.model.notes import alarms_in
from opblame.model.text import printable
from opblame.views.shared_parts import export_title

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def _is_our_pprof(path: Path) -> bool:
    """Ours has one type of sample, `wall`, and no time stamp in its header."""
    start = head(path, 8)
    if start != gzip.compress(b"", mtime=0)[:8]:
        return False
    try:
        content = gzip.decompress(path.read_bytes())
    except (OSError, EOFError, zlib.error):
        return False
    strings = _message((6, b""), (6, b"wall"), (6, b"nanoseconds"))
    return content.startswith(_message((1, _message((1, 1), (2, 2))))) and strings in content


COLLAPSED = OutputKind("list of stacks", endings=(".folded", ".collapsed"))
PPROF = OutputKind("pprof profile", _is_our_pprof, (".pb.gz",))
SPEEDSCOPE = OutputKind(
    "speedscope profile", starts_like(rb'\{"\$schema": .*?", "exporter": "opblame"'), (".speedscope.json",)
)


def _stacks(contents: Capture | Log) -> tuple[Counter[tuple[str, ...]], dict[str, int]]:
    """And a number for each frame, from 0."""
    found, weights = shares(contents), Counter[tuple[str, ...]]()
    for share, weight in zip(found, nanoseconds(found), strict=True):
        weights[tuple(map(printable, share.frames))] += weight
    frames = dict.fromkeys(frame for stack in +weights for frame in stack)
    return +weights, {frame: number for number, frame in enumerate(frames)}


def collapsed(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    """The format has no escape for its separator, and takes a last word of digits for a second weight."""

    def spelled(frame: str) -> str:
        return frame.replace(";", "\N{FULLWIDTH SEMICOLON}")

    alarms = list(map(printable, alarms_in(notes)))  # As outer frames, since the format has no comments.
    lines = (
        re.sub(r" ([\d.]+)$", r"_\1", ";".join(map(spelled, [*alarms, *stack]))) + f" {weight}\n"
        for stack, weight in _stacks(contents)[0].items()
    )
    return ["".join(lines).encode()]


def speedscope(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    (weights, frames), name = _stacks(contents), export_title(contents.about, notes)
    profile = {
        "type": "sampled",
        "name": name,
        "unit": "nanoseconds",
        "startValue": 0,
        "endValue": weights.total(),
        "samples": [[frames[frame] for frame in stack] for stack in weights],
        "weights": list(weights.values()),
    }
    shared = {"frames": [{"name": frame} for frame in frames]}
    return [
        json.dumps(
            {"$schema": _SCHEMA, "name": name, "exporter": "opblame", "shared": shared, "profiles": [profile]}
        ).encode()
    ]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _message(*fields: tuple[int, int | bytes]) -> bytes:
    """Protobuf's wire format, for whole numbers and strings of bytes."""
    return b"".join(
        _varint(tag << 3) + _varint(value)
        if isinstance(value, int)
        else _varint(tag << 3 | 2) + _varint(len(value)) + value
        for tag, value in fields
    )


def pprof(contents: Capture | Log, notes: list[str]) -> list[bytes]:
    """The tags are those of pprof's `profile.proto`. A frame is a function and a location of the same id."""
    weights, frames = _stacks(contents)
    strings = ["", "wall", "nanoseconds", *frames]
    fields: list[tuple[int, int | bytes]] = [(1, _message((1, 1), (2, 2)))]
    for stack, weight in weights.items():
        fields.append((2, _message(*((1, frames[frame] + 1) for frame in reversed(stack)), (2, weight))))
    for id_ in range(1, len(frames) + 1):
        fields.append((4, _message((1, id_), (4, _message((1, id_))))))
        fields.append((5, _message((1, id_), (2, id_ + 2))))
    for alarm in alarms_in(notes):
        fields.append((13, len(strings)))  # A comment.
        strings.append(printable(alarm))
    fields += [*((6, text.encode()) for text in strings), (10, weights.total())]
    return [gzip.compress(_message(*fields), mtime=0)]
