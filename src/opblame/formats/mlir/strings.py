"""The bytes of MLIR's string literals."""

import re

_ESCAPE = re.compile(rb'\\([0-9A-Fa-f]{2}|["\\nt])')


def unescaped(literal: str) -> bytes:
    simple = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
    return _ESCAPE.sub(lambda m: simple.get(m[1]) or bytes([int(m[1], 16)]), literal[1:-1].encode())
