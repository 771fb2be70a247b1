"""Cuts a log into blocks of whole lines, and gives every verbose line one marker and one spelling."""

import re
from collections.abc import Iterable, Iterator

from opblame.tools.onednn.records import OLDEST

MARKER = rb"_verbose,(?<=(?:dnn|nnl|acl)_verbose,)"

_ANY_MARKER = re.compile(rb"dnn(?:(?:l|_acl|_graph|)_verbose,|_primitive_(?:execute|create),)")
_ZENDNN = re.compile(
    rb"zendnn_primitive_(execute|create),((?:\d+\.\d+,)?)(?:cache_\w+,)?(.*?)(?:,ms)?\r?$", re.MULTILINE
)
_SMALLEST, _LONGEST_RECORD, _LONGEST_LINE = 1 << 15, 1 << 13, 1 << 22


def has_marker(data: bytes) -> bool:
    return bool(_ANY_MARKER.search(data))


def _zendnn(found: re.Match[bytes]) -> bytes:
    return b"zendnn_verbose,%b%b,%b" % (found[2], found[1].replace(b"execute", b"exec"), found[3])


def with_one_marker(block: bytes) -> bytes:
    """What another marker says becomes a tag after it."""
    block = _ZENDNN.sub(_zendnn, block)
    block = block.replace(b"mkldnn_verbose,", b"mkldnn_verbose,%b," % OLDEST.encode())
    return block.replace(b"dnn_graph_verbose,", b"dnn_verbose,graph,")


def whole_records(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """The last verbose line of a block goes to the next, with any lines that may continue it."""
    held = b""
    for block in blocks:
        held += block
        if len(held) < _SMALLEST:
            continue
        last = held.rfind(b"_verbose,", -_LONGEST_RECORD)
        end = last if last > 0 else len(held) - 1
        cut = held.rfind(b"\n", 0, end) + 1 or held.rfind(b"\r", 0, end) + 1
        if cut := cut or (len(held) - _LONGEST_RECORD) * (len(held) > _LONGEST_LINE):
            yield held[:cut]
            held = held[cut:]
    if held:
        yield held
