"""Writes a piece of a PyTorch model as a small file of Python, with its tensors in a file beside it."""

import json
import keyword
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opblame.formats.seeded_values import seeded_like
from opblame.model.errors import OpblameError
from opblame.model.piece import PIECE_FUNCTION, Piece, input_names
from opblame.model.privacy import shareable_value
from opblame.runtime.inputs import Array
from opblame.runtime.value_files import write_values
from opblame.tools.pytorch.traced import Traced, Value, source_graph

_FIRST_LINE = (
    '"""A piece of a PyTorch model. The comment after each statement names its node in that model."""'
)
_NODE_COMMENT = re.compile(r'  # (".*")$')
_NAMES_IN_USE = (
    "self",
    "torch",
    "operator",
    "math",
    "np",
    "slice",
    "getattr",
    "float",
    "tensors",
    "Ellipsis",
)
_INDENT = " " * 8

_TEMPLATE = """{first_line}

import math
import operator
from pathlib import Path

import numpy as np
import torch


class Piece(torch.nn.Module):
    def __init__(self, tensors):
        super().__init__(){weights}

    def forward({parameters}):
{statements}


def load(tensors, name, dtype, strides=None):
    array = tensors[name].copy()
    if array.dtype.names:  # numpy lacks this type, and holds its bits.
        array = array.view(f"i{{array.itemsize}}")
    tensor = torch.from_numpy(array).view(dtype)
    if strides is None:
        return tensor
    return torch.empty_strided(tensor.shape, strides, dtype=dtype).copy_(tensor)


def {function}():
{options}    tensors = np.load(Path(__file__).with_suffix(".npz"))
    inputs = (
{inputs}
    )
    return Piece(tensors), inputs
"""


def names_in_piece(file: Path, traced: Traced, names: list[str]) -> list[str]:
    """Returns the ops' names as they are in the whole model, if the file is a piece, and else `names`."""
    lines = file.read_bytes().decode(errors="replace").splitlines()
    if lines[:1] != [_FIRST_LINE]:
        return names
    renamed = []
    counts: Counter[str] = Counter()
    for op, name in zip(traced.ops, names, strict=True):
        frames = [traced.frames[number] for number in op.frames]
        numbers = [line for path, line, _ in frames if path == str(file.absolute())]
        comment = _NODE_COMMENT.search(lines[numbers[-1] - 1]) if numbers else None
        # The clones that guard against writes in place are none of the model's nodes.
        name = json.loads(comment[1]) if comment else f"piece:{name}"
        renamed.append(f"{name}'{counts[name]}" if counts[name] else name)
        counts[name] += 1
    return renamed


def _loading(name: str, value: Value, array: Array) -> str:
    """Returns the expression that loads a tensor. Its strides are kept, since they choose the kernel."""
    arguments = f"tensors, {name!r}, torch.{value.dtype}"
    if value.strides and len(value.strides) == array.ndim and 0 not in value.strides:
        plain_strides = [stride // array.itemsize for stride in np.empty_like(array, order="C").strides]
        if value.strides != plain_strides:
            arguments += f", {tuple(value.strides)}"
    return f"load({arguments})"


def _setting(options: Mapping[str, Any]) -> str:
    """Returns the lines that set Inductor's options, other than any that hold a secret or a folder."""
    lines = [
        f"    config.{name} = {value!r}\n"
        for name, value in options.items()
        if shareable_value(name, str(value)) == str(value)
    ]
    return "".join(["    from torch._inductor import config\n\n", *lines]) if lines else ""


class PyTorchCutter:
    """Cuts the traced inference. Each of its ops has the statements that repeat it."""

    suffix = ".py"

    def __init__(
        self,
        traced: Traced,
        names: Sequence[str],
        read_constants: Callable[[list[str]], list[Array]],
        options: Mapping[str, Any],
    ) -> None:
        """The model's own code has set these `options` of Inductor, and so must a piece."""
        self._options = options
        self._traced = traced
        self._read_constants = read_constants
        source = source_graph(traced, names)
        ops = [
            replace(op, inputs=[*op.inputs, *traced_op.after])
            for op, traced_op in zip(source.ops, traced.ops, strict=True)
        ]
        self.graph = replace(source, ops=ops)
        self.nodes_by_op: list[tuple[str, ...]] = [(name,) for name in names]
        self.opaque: Collection[str] = {
            name for op in ops for name in op.outputs if name not in traced.values
        }

    def write(
        self, piece: Piece, values: Mapping[str, Any], path: Path, seed: int | None = None
    ) -> list[str]:
        """Writes the piece's code to `path`, and its weights and inputs beside it."""
        ops = [self.graph.ops[position] for position in piece.ops]
        read = dict.fromkeys(name for op in ops for name in op.inputs)
        constants = [name for name in read if name in self.graph.constants]
        fed = [*piece.inputs, *piece.fixed]
        made = [name for op in ops for name in op.outputs]
        variables = {
            name: f"t_{variable}" if variable[0].isdigit() or keyword.iskeyword(variable) else variable
            for name, variable in input_names([*fed, *constants, *made], taken=()).items()
        }
        for name, variable in variables.items():
            if variable in _NAMES_IN_USE:
                variables[name] = f"{variable}_value"

        arrays = dict(zip(constants, self._read_constants(constants), strict=True))
        if seed is not None:
            random = np.random.default_rng(seed)
            arrays = {name: seeded_like(array, random) for name, array in arrays.items()}
        arrays |= {name: values[name] for name in fed}
        write_values(path.with_suffix(".npz"), {variables[name]: array for name, array in arrays.items()})

        loads = {name: _loading(variables[name], self._traced.values[name], arrays[name]) for name in arrays}
        weights = [
            f"{_INDENT}self.w_{variables[name]} = torch.nn.Parameter({loads[name]}, requires_grad=False)"
            for name in constants
        ]
        text = _TEMPLATE.format(
            first_line=_FIRST_LINE,
            weights="".join(f"\n{line}" for line in weights),
            parameters=", ".join(["self", *(variables[name] for name in fed)]),
            statements="\n".join(_INDENT + line for line in self._statements(piece, constants, variables)),
            function=PIECE_FUNCTION,
            options=_setting(self._options),
            inputs="\n".join(f"{_INDENT}{loads[name]}," for name in fed),
        )
        path.write_text(text, encoding="utf-8")
        return [variables[name] for name in fed]

    def _statements(self, piece: Piece, constants: list[str], variables: dict[str, str]) -> list[str]:
        """Returns the body of `forward`. What is written in place is copied first, if it must last."""
        traced = self._traced
        storage_of = {name: value.storage for name, value in traced.values.items()}
        last_write = {
            storage_of.get(name): position
            for position in sorted(piece.ops)
            for name in traced.ops[position].written
        }
        lines = [f"{variables[name]} = self.w_{variables[name]}" for name in constants]
        for name in (*piece.inputs, *piece.fixed, *constants):
            if name in variables and storage_of[name] in last_write:
                lines.append(f"{variables[name]} = {variables[name]}.clone()")

        results = {name: variables[name] for name in piece.outputs}
        for position in sorted(piece.ops):
            op = traced.ops[position]
            node = self.graph.ops[position].name
            if op.code is None:
                raise OpblameError(f"{node} has an argument that no script can spell", "choose another node")
            lines += [f"{line.format_map(variables)}  # {json.dumps(node)}" for line in op.code]
            for name in op.outputs:
                if name in results and last_write.get(storage_of[name], -1) > position:
                    results[name] = f"{variables[name]}_result"
                    lines.append(f"{results[name]} = {variables[name]}.clone()")
        return [*lines, f"return [{', '.join(results.values())}]"]
