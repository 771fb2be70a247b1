"""Decodes the escapes in MLIR's string literals."""

import re

_ESCAPE = re.compile(rb'\\([0-9A-Fa-f]{2}|["\\nt])')
_CHARACTER_ESCAPES = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}


def _escaped_byte(escape: re.Match[bytes]) -> bytes:
    return _CHARACTER_ESCAPES.get(escape[1]) or bytes([int(escape[1], 16)])


def unescaped(literal: str) -> bytes:
    """Returns the bytes that a string literal stands for. The literal includes its quotes."""
    return _ESCAPE.sub(_escaped_byte, literal[1:-1].encode())
