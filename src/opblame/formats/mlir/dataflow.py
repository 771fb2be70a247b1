"""The ops of MLIR functions as a graph of tensors, read from their text."""

import re
from collections.abc import Iterable

from opblame.formats.mlir.op_roles import Role, is_control_flow, is_function, role
from opblame.formats.mlir.syntax import VALUE
from opblame.model.compilation import Listing
from opblame.model.dtypes import with_short_sign
from opblame.model.graph import UNKNOWN, Graph, Op, Tensor

_USE = re.compile(rf"{VALUE.pattern}(?:#\d+)?")
_RESULTS = re.compile(r"\s*(%[^=(]*?) = ")
_TYPE = r"tensor<\[([\d?,]*)\],(\w+)|tensor<((?:[\d?]+x)*)(\w+)"
_ARGUMENT = re.compile(rf"({VALUE.pattern}): (?:!torch\.v?)?({_TYPE})")
_RESULT_TYPE = re.compile(rf"{_TYPE}|({VALUE.pattern})(?! as|[\w$.\-])")


def _tensor(found: re.Match[str]) -> Tensor:
    sizes = re.findall(r"[\d?]+", found[1] or found[3] or "")
    dtype = with_short_sign(found[2] or found[4])
    return Tensor(dtype, tuple(None if size == "?" else int(size) for size in sizes))


def _results(text: str) -> list[str]:
    names = []
    for name, _, count in (part.strip().partition(":") for part in text.split(",")):
        names += [f"{name}#{index}" for index in range(int(count))] if count.isdecimal() else [name]
    return names


def read_dataflow(listing: Listing, functions: Iterable[int]) -> Graph:
    """Of the functions that start on these lines. Only ops that yield a tensor are in it."""
    graph = Graph()
    for index, function in enumerate(functions):
        suffix = f"@{index}" if index else ""  # Each function numbers its values anew.
        for argument in _ARGUMENT.finditer(listing[function].text):
            if found := re.match(_TYPE, argument[2]):
                graph.inputs.append(argument[1] + suffix)
                graph.tensors[argument[1] + suffix] = _tensor(found)
        for number in listing.inside(function):
            around = (listing[outer].op for outer in listing.ancestors(number) if outer > function)
            if listing[number].op and all(map(is_control_flow, around)):
                _add(graph, listing, number, suffix)
    return graph


def _add(graph: Graph, listing: Listing, number: int, suffix: str) -> None:
    line = listing[number]
    defined = _RESULTS.match(line.text)
    call = line.text[defined.end() if defined else 0 :]
    inputs = [name + suffix for name in _USE.findall(call) if name + suffix in graph.tensors]
    if line.op.endswith(("return", "tensor.export")) and is_function(listing[line.parent].op):
        graph.outputs += inputs
        return
    last = listing[number + len(listing.inside(number))].text  # After a region, the types follow its end.
    signature = last.rpartition(" -> " if " -> " in last else " : ")[2]
    types = [
        graph.tensors.get(found[5] + suffix, UNKNOWN) if found[5] else _tensor(found)
        for found in _RESULT_TYPE.finditer(re.sub(r"\{[^}]*\}", "", signature))
    ]
    outputs = [name + suffix for name in _results(defined[1])] if defined else []
    if not outputs or not any(tensor.dtype for tensor in types):
        return
    graph.tensors |= dict(zip(outputs, types[-len(outputs) :], strict=False))
    if role(line.op) is Role.CONSTANT or ".global.load" in line.op:
        graph.constants |= dict.fromkeys(outputs, "")
    elif line.op.endswith("tensor.import"):
        graph.inputs += outputs
    else:
        graph.ops.append(Op(outputs[0], line.op, inputs, outputs, line=number))
