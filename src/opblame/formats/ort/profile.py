"""The events of ONNX Runtime's profiler.

It is JSON only while the model's names hold no quote or backslash, which some releases do not escape.
So the events are found by a pattern, which is also several times as quick.
"""

import json
import mmap
import re
from pathlib import Path
from typing import NamedTuple

from opblame.formats.onnx.graph import short_dtype
from opblame.model.graph import UNKNOWN, Tensor

_EVENT = re.compile(
    rb'"dur" ?: ?(\d+), ?"ts" ?: ?(\d+), ?"ph" ?: ?"X", ?"name" ?: ?"(.*?)", ?"args" ?:', re.DOTALL
)
_KERNEL, _RUN = b"_kernel_time", b"model_run"
_TEXT = re.compile(rb'"(op_name|provider)" ?: ?"([^"]*)"')
_OUTPUTS = re.compile(rb'"output_type_shape" ?: ?\[(.*?\}|)\]')
_TENSOR = re.compile(rb'\{"(\w+)" ?: ?\[([-\d, ]*)\]\}')


class Event(NamedTuple):
    name: str
    start: int
    end: int
    """Microseconds from the profile's start."""


class Kernel(NamedTuple):
    """What the last event of a name says about it."""

    type: str
    provider: str
    outputs: list[Tensor]


class Profile(NamedTuple):
    inferences: list[list[Event]]
    """Each in the order in which its events ended, so that a body comes before its loop."""
    unfinished: list[Event]
    """What follows the last whole inference, where the profiler reached its limit."""
    kernels: dict[str, Kernel]


def spellings(name: str) -> tuple[str, str]:
    """How a node's name may stand in an event."""
    return name, json.dumps(name, ensure_ascii=False)[1:-1]


def _kernel(arguments: bytes) -> Kernel:
    texts = {key: value.decode(errors="replace") for key, value in _TEXT.findall(arguments)}
    listed = _OUTPUTS.search(arguments)
    outputs = [
        Tensor(short_dtype(dtype.decode().lower()), tuple(map(int, re.findall(rb"\d+", sizes))))
        if b"-" not in sizes
        else UNKNOWN
        for dtype, sizes in _TENSOR.findall(listed[1] if listed else b"")
    ]
    return Kernel(texts.get(b"op_name", "?"), texts.get(b"provider", ""), outputs)


def read_profile(path: Path) -> Profile:
    inferences: list[list[Event]] = []
    events: list[Event] = []
    names: dict[bytes, str] = {}
    last: dict[str, int] = {}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for found in _EVENT.finditer(data):
            length, start, raw = found.groups()
            if raw == _RUN:
                inferences.append(events)
                events = []
            elif raw.endswith(_KERNEL):
                if raw not in names:
                    names[raw] = raw[: -len(_KERNEL)].decode(errors="backslashreplace")
                events.append(Event(names[raw], int(start), int(start) + int(length)))
                last[names[raw]] = found.end()
        kernels = {name: _kernel(data[at : data.find(b"\n", at)]) for name, at in last.items()}
    return Profile(inferences, events, kernels)
