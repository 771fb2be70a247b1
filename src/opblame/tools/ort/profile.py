"""The events of ONNX Runtime's profiler.

It is JSON only while the model's names hold no quote or backslash, which some releases do not escape.
So the events are found by a pattern, which is also several times as quick.
"""

import json
import mmap
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from opblame.model.graph import Shapes, Tensor
from opblame.tools.ort.sites import UNKNOWN_TYPE, Event, Kernel, OpId, new_event, stated_tensor

_EVENT = re.compile(
    rb'"tid" ?: ?(-?\d+), ?"dur" ?: ?(\d+), ?"ts" ?: ?(\d+), ?"ph" ?: ?"X", ?"name" ?: ?"((?s:.*?))", ?'
    rb'"args" ?:(.*)'
)
_KERNEL, _RUN = b"_kernel_time", b"model_run"
_TYPE = re.compile(rb'"op_name" ?: ?"([^"]*)"')
_PROVIDER = re.compile(rb'"provider" ?: ?"([^"]*)"')
_INDEX = re.compile(rb'"(?:node|graph)_index" ?: ?"(\d+)"')
_INPUTS = re.compile(rb'"input_type_shape" ?: ?\[((?:[ ,]*\{[^}]*\})*)')
_OUTPUTS = re.compile(rb'"output_type_shape" ?: ?\[((?:[ ,]*\{[^}]*\})*)')
_TENSOR = re.compile(rb'\{"(\w+)" ?: ?\[([-\d, ]*)\]\}')

_CPU_WAITS_FOR = (
    *("CPU", "Dnnl", "Xnnpack", "ACL", "ArmNN", "OpenVINO", "CoreML", "Nnapi", "QNN", "SNPE"),
    *("VitisAI", "VSINPU", "Rknpu", "Tvm", "Azure"),
)
"""These providers have done an op's work when its event ends."""


class Profile(NamedTuple):
    inferences: list[list[Event]]
    """Each in the order in which its events ended, so that a body comes before its loop."""
    unfinished: list[Event]
    """What follows the last whole inference, where the profiler reached its limit."""
    kernels: dict[OpId, Kernel]


def spellings(name: str) -> tuple[str, str]:
    """How a node's name may stand in an event."""
    return name, json.dumps(name, ensure_ascii=False)[1:-1]


def queues_its_work(provider: str) -> bool:
    """Whether an event of this provider may hold only the time that it takes to hand the work to a device."""
    return bool(provider) and provider.removesuffix("ExecutionProvider") not in _CPU_WAITS_FOR


def _found(pattern: re.Pattern[bytes], arguments: bytes) -> bytes:
    match = pattern.search(arguments)
    return match[1] if match else b""


def _tensors(listed: bytes) -> tuple[Tensor, ...]:
    return tuple(
        stated_tensor(dtype.decode(), list(map(int, re.findall(rb"-?\d+", sizes))))
        for dtype, sizes in _TENSOR.findall(listed)
    )


def _shapes(inputs: bytes, outputs: bytes) -> Shapes:
    return Shapes(_tensors(inputs), _tensors(outputs))


def _op_id(name: bytes, op_type: bytes, index: bytes) -> OpId:
    return OpId(
        name.removesuffix(_KERNEL).decode(errors="backslashreplace"),
        op_type.decode(errors="replace") or UNKNOWN_TYPE,
        int(index) if index else None,
    )


def read_profile(path: Path) -> Profile:
    inferences: list[list[Event]] = []
    events: list[Event] = []
    kernels: dict[OpId, Kernel] = {}
    op_id, shapes_of = cache(_op_id), cache(_shapes)
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for found in _EVENT.finditer(data):
            thread, length, start, name, arguments = found.groups()
            if name == _RUN:
                inferences.append(events)
                events = []
            elif name.endswith(_KERNEL):
                op = op_id(name, _found(_TYPE, arguments), _found(_INDEX, arguments))
                if op not in kernels:
                    kernels[op] = Kernel.of(op, _found(_PROVIDER, arguments).decode(errors="replace"))
                shapes = shapes_of(_found(_INPUTS, arguments), _found(_OUTPUTS, arguments))
                events.append(new_event((op, int(start), int(start) + int(length), shapes, int(thread))))
    return Profile(inferences, events, kernels)
