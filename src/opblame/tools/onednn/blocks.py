"""Cuts a log into blocks of whole lines, and gives every verbose line one marker and one spelling."""

import re
from collections.abc import Iterable, Iterator

from opblame.tools.onednn.records import MKLDNN_TAG

MARKER = rb"_verbose,(?<=(?:dnn|nnl|acl)_verbose,)"
"""This pattern matches the end of a marker. The literal comes first, which makes the search quick."""

_ANY_MARKER = re.compile(rb"dnn(?:(?:l|_acl|_graph|)_verbose,|_primitive_(?:execute|create),)")
_ZENDNN_LINE = re.compile(
    rb"zendnn_primitive_(?P<action>execute|create),(?P<stamp>(?:\d+\.\d+,)?)(?:cache_\w+,)?"
    rb"(?P<fields>.*?)(?:,ms)?\r?$",
    re.MULTILINE,
)
_MIN_BLOCK_BYTES = 1 << 15
_MAX_RECORD_BYTES = 1 << 13
"""A verbose line, with the lines that continue it, is taken to be no longer than this."""
_MAX_LINE_BYTES = 1 << 22
"""Text with no line end is cut after this many bytes, which bounds the memory."""


def has_marker(data: bytes) -> bool:
    """Says whether the data has a verbose line of oneDNN, or of one of its forks."""
    return bool(_ANY_MARKER.search(data))


def _respell_zendnn_line(line: re.Match[bytes]) -> bytes:
    action = line["action"].replace(b"execute", b"exec")
    return b"zendnn_verbose,%b%b,%b" % (line["stamp"], action, line["fields"])


def with_one_marker(block: bytes) -> bytes:
    """Respells the lines that have an older or a fork's marker. What that marker said becomes a tag."""
    block = _ZENDNN_LINE.sub(_respell_zendnn_line, block)
    block = block.replace(b"mkldnn_verbose,", b"mkldnn_verbose,%b," % MKLDNN_TAG.encode())
    return block.replace(b"dnn_graph_verbose,", b"dnn_verbose,graph,")


def _block_end(buffer: bytes) -> int:
    """Returns where the last verbose line starts, or else the last line. It is 0 if more must be read."""
    last_marker = buffer.rfind(b"_verbose,", -_MAX_RECORD_BYTES)
    limit = last_marker if last_marker > 0 else len(buffer) - 1
    for line_end in (b"\n", b"\r"):
        position = buffer.rfind(line_end, 0, limit)
        if position >= 0:
            return position + 1
    if len(buffer) > _MAX_LINE_BYTES:
        return len(buffer) - _MAX_RECORD_BYTES
    return 0


def whole_records(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Cuts the blocks anew, so that a verbose line stays together with any lines that may continue it."""
    buffer = b""
    for block in blocks:
        buffer += block
        if len(buffer) < _MIN_BLOCK_BYTES:
            continue
        if end := _block_end(buffer):
            yield buffer[:end]
            buffer = buffer[end:]
    if buffer:
        yield buffer
