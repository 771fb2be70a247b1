"""Reads the ops of MLIR functions from their text, as a graph of tensors."""

import re
from collections.abc import Iterable

from opblame.formats.mlir.op_roles import Role, is_control_flow, is_function, role
from opblame.formats.mlir.syntax import VALUE
from opblame.model.compilation import Listing
from opblame.model.dtypes import with_short_sign
from opblame.model.graph import UNKNOWN, Graph, Op, Tensor

_OPERAND = re.compile(rf"{VALUE.pattern}(?:#\d+)?")
_RESULTS = re.compile(r"\s*(?P<names>%[^=(]*?) = ")
_TENSOR_TYPE = (
    r"tensor<\[(?P<torch_sizes>[\d?,]*)\],(?P<torch_element>\w+)"  # This is `!torch.vtensor<[1,?],f32>`.
    r"|tensor<(?P<sizes>(?:[\d?]+x)*+)"  # This is `tensor<1x?xf32>`.
    # A quantised type, `!quant.uniform<i8:f32, 0.1>`, counts as its storage type. Others lose their dialect.
    r"(?:!quant\.\w+<|!\w+\.)?(?P<element>\w+)"
)
_ARGUMENT = re.compile(rf"(?P<name>{VALUE.pattern}): (?:!torch\.v?)?(?:{_TENSOR_TYPE})")
_RESULT_TYPE = re.compile(rf"{_TENSOR_TYPE}|(?P<tied_operand>{VALUE.pattern})(?! as|[\w$.\-])")
"""Matches a result's type. In IREE, an operand in its place says that the result has the operand's type."""
_BRACED = re.compile(r"\{[^}]*\}")


def _tensor(match: re.Match[str]) -> Tensor:
    """Returns the tensor for a match of `_TENSOR_TYPE`."""
    sizes = re.findall(r"[\d?]+", match["torch_sizes"] or match["sizes"] or "")
    dtype = with_short_sign(match["torch_element"] or match["element"])
    return Tensor(dtype, tuple(None if size == "?" else int(size) for size in sizes))


def _result_names(text: str) -> list[str]:
    """Returns the names that `%a, %b:2` defines, which are `%a`, `%b#0` and `%b#1`."""
    names = []
    for result in text.split(","):
        name, _, count = result.strip().partition(":")
        if count.isdecimal():
            names += [f"{name}#{index}" for index in range(int(count))]
        else:
            names.append(name)
    return names


def read_dataflow(listing: Listing, functions: Iterable[int]) -> Graph:
    """Returns the graph of the functions that start on these lines. It has only ops that yield a tensor."""
    graph = Graph()
    for index, function in enumerate(functions):
        suffix = f"@{index}" if index else ""  # Each function numbers its values anew.
        for argument in _ARGUMENT.finditer(listing[function].text):
            name = argument["name"] + suffix
            graph.inputs.append(name)
            graph.tensors[name] = _tensor(argument)
        for number in listing.inside(function):
            enclosing_ops = (listing[outer].op for outer in listing.ancestors(number) if outer > function)
            if listing[number].op and all(map(is_control_flow, enclosing_ops)):
                _add_op(graph, listing, number, suffix)
    return graph


def _result_types(graph: Graph, listing: Listing, number: int, suffix: str) -> list[Tensor]:
    """Returns the tensor types at the end of an op. After a region, they are on its last line."""
    last_line = listing[number + len(listing.inside(number))].text
    separator = " -> " if " -> " in last_line else " : "
    _, _, signature = last_line.rpartition(separator)
    types = []
    for match in _RESULT_TYPE.finditer(_BRACED.sub("", signature)):
        if match["tied_operand"]:
            types.append(graph.tensors.get(match["tied_operand"] + suffix, UNKNOWN))
        else:
            types.append(_tensor(match))
    return types


def _add_op(graph: Graph, listing: Listing, number: int, suffix: str) -> None:
    """Adds the op on this line to the graph, as an op, a constant, an input or the graph's outputs."""
    line = listing[number]
    results = _RESULTS.match(line.text)
    call = line.text[results.end() :] if results else line.text
    inputs = [name + suffix for name in _OPERAND.findall(call) if name + suffix in graph.tensors]
    if line.op.endswith(("return", "tensor.export")) and is_function(listing[line.parent].op):
        graph.outputs += inputs
        return
    if not results:
        return
    outputs = [name + suffix for name in _result_names(results["names"])]
    types = _result_types(graph, listing, number, suffix)
    if not outputs or not any(tensor.dtype for tensor in types):
        return
    graph.tensors |= dict(zip(outputs, types[-len(outputs) :], strict=False))
    if role(line.op) is Role.CONSTANT or ".global.load" in line.op:
        graph.constants |= dict.fromkeys(outputs, "")
    elif line.op.endswith("tensor.import"):
        graph.inputs += outputs
    else:
        graph.ops.append(Op(name=outputs[0], type=line.op, inputs=inputs, outputs=outputs, line=number))
