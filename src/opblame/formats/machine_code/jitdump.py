"""Reads the machine code that a JIT compiler wrote for `perf`, in the jitdump format."""

import struct
from pathlib import Path
from typing import NamedTuple

_MAGIC = 0x4A695444
_CODE_LOAD_RECORD = 0
_FILE_HEADER = struct.Struct("=III")
_RECORD_HEADER = struct.Struct("=IIQ")
_CODE_LOAD_HEADER = struct.Struct("=IIQQQQ")


class JitKernel(NamedTuple):
    """A function that was compiled at run time."""

    name: str
    loaded: int
    """When it was loaded, in nanoseconds on the monotonic clock. A later kernel may reuse a freed address."""
    address: int
    code: bytes


def _read_code_load(body: bytes, time: int) -> JitKernel:
    _process, _thread, _virtual_address, address, code_size, _index = _CODE_LOAD_HEADER.unpack_from(body)
    name, _, code = body[_CODE_LOAD_HEADER.size :].partition(b"\0")
    return JitKernel(name.decode(errors="replace"), loaded=time, address=address, code=code[:code_size])


def read_jitdump(path: Path) -> list[JitKernel]:
    """Returns the kernels of a dump. Its writer may still be running, so a truncated record ends it."""
    data = path.read_bytes()
    if len(data) < _FILE_HEADER.size:
        return []
    magic, _version, header_size = _FILE_HEADER.unpack_from(data)
    if magic != _MAGIC:
        return []
    kernels = []
    position = header_size
    while position + _RECORD_HEADER.size <= len(data):
        kind, size, time = _RECORD_HEADER.unpack_from(data, position)
        if size < _RECORD_HEADER.size or position + size > len(data):
            break
        if kind == _CODE_LOAD_RECORD:
            kernels.append(_read_code_load(data[position + _RECORD_HEADER.size : position + size], time))
        position += size
    return kernels
