"""Gives types to the program that the worker has traced, and makes the model's graph of it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec

from opblame.model.dtypes import BY_NUMPY, abbreviated
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.python_lines import Frame


class Value(msgspec.Struct):
    """The type of a tensor, and where it lies."""

    dtype: str
    shape: list[int] | None
    strides: list[int] | None
    storage: str
    """This value was the first in the same memory."""


class TracedOp(msgspec.Struct):
    """An eager op, or a node in one call of Dynamo's graph. `worker/statements.py` explains the fields."""

    type: str
    frames: list[int]
    module: str
    inputs: list[str]
    outputs: list[str]
    settings: dict[str, str]
    written: list[str]
    after: list[str]
    freed_before: list[str]
    code: list[str] | None


class Step(msgspec.Struct):
    """A call of an eager op or of a compiled graph."""

    name: str
    first_op: int
    nested: list[str] = []
    """An eager op called these others."""
    graph: int | None = None
    parameters: list[str | None] = []
    results: list[str | None] = []
    """A graph took and returned these values."""


class Traced(msgspec.Struct):
    """One inference."""

    frames: list[tuple[str, int, str]]
    ops: list[TracedOp]
    steps: list[Step]
    values: dict[str, Value]
    constants: list[str]
    inputs: list[str]
    outputs: list[str]
    """The name of a result that is no tensor is empty."""
    lost: dict[str, str]
    """These details could not be had, each with the reason."""
    compilation: dict[str, Any] = {}

    def ops_of(self, step: int) -> range:
        """Returns the positions of a step's ops."""
        end = self.steps[step + 1].first_op if step + 1 < len(self.steps) else len(self.ops)
        return range(self.steps[step].first_op, end)


def tensor_of(dtype: str, shape: Sequence[int] | None) -> Tensor:
    """Returns the type of a tensor whose elements PyTorch calls `dtype`."""
    short_name = BY_NUMPY[dtype].name if dtype in BY_NUMPY else abbreviated(dtype)
    return Tensor(short_name, None if shape is None else tuple(shape))


def _scope(module: str) -> str:
    """Returns `encoder/layer.0/output` for `encoder.layer.0.output`, as the ONNX exporter's scopes are."""
    return re.sub(r"\.(?!\d+(\.|$))", "/", module)


def node_names(traced: Traced) -> list[str]:
    """Names each op after its module and its type: `blocks.0/add`, and then `blocks.0/add_1`."""
    names = []
    counts: Counter[str] = Counter()
    for op in traced.ops:
        function = op.type.rpartition("::")[2].strip("_")
        name = f"{_scope(op.module)}/{function}".lstrip("/")
        names.append(f"{name}_{counts[name]}" if counts[name] else name)
        counts[name] += 1
    return names


def source_graph(traced: Traced, names: Sequence[str]) -> Graph:
    """Returns the inference as a graph whose ops have these names."""
    frames = [Frame(*frame) for frame in traced.frames]
    ops = [
        Op(
            name,
            op.type,
            inputs=list(op.inputs),
            outputs=list(op.outputs),
            attributes=dict(op.settings),
            scope=_scope(op.module),
            frames=tuple(frames[number] for number in op.frames),
        )
        for name, op in zip(names, traced.ops, strict=True)
    ]
    return Graph(
        inputs=list(traced.inputs),
        outputs=[name for name in traced.outputs if name],
        ops=ops,
        tensors={name: tensor_of(value.dtype, value.shape) for name, value in traced.values.items()},
        constants=dict.fromkeys(traced.constants, ""),
    )
