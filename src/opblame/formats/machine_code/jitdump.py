"""The machine code that a JIT compiler wrote for `perf`, in the jitdump format."""

import struct
from pathlib import Path
from typing import NamedTuple

_MAGIC, _CODE_LOAD = 0x4A695444, 0
_RECORD, _LOAD = struct.Struct("=IIQ"), struct.Struct("=IIQQQQ")


class JitKernel(NamedTuple):
    name: str
    loaded: int
    """Nanoseconds on the monotonic clock. A later kernel may take the address of one that was freed."""
    address: int
    code: bytes


def read_jitdump(path: Path) -> list[JitKernel]:
    """Its writer may still be running, so a record that is cut off ends it."""
    data, kernels = path.read_bytes(), []
    if len(data) < 12 or struct.unpack_from("=I", data)[0] != _MAGIC:
        return []
    position = struct.unpack_from("=I", data, 8)[0]
    while position + _RECORD.size <= len(data):
        kind, size, time = _RECORD.unpack_from(data, position)
        body = data[position + _RECORD.size : position + size]
        if size < _RECORD.size or position + size > len(data):
            break
        if kind == _CODE_LOAD:
            *_, address, length, _ = _LOAD.unpack_from(body)
            name, _, code = body[_LOAD.size :].partition(b"\0")
            kernels.append(JitKernel(name.decode(errors="replace"), time, address, code[:length]))
        position += size
    return kernels
