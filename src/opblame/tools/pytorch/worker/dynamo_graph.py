"""Describes a graph as Dynamo hands it to Inductor, and turns each call of it into statements."""

from __future__ import annotations

import operator
import re
from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from . import private
from .dataflow import Value, Values, is_plain
from .line_trace import Frame, new_frame
from .statements import Statement, Unspellable, setting_text, spell, spell_arguments
from .values import dtype_name, tensors_in

CALLS = ("call_function", "call_method", "call_module")
"""A node of these kinds computes something."""

_FRAMES = "opblame_frames"
_FRAME_IN_TRACE = re.compile(r'File "(.*)", line (\d+), in (.*)')
_ATEN_NAMES = {
    **{"truediv": "div", "floordiv": "floor_divide", "mod": "remainder", "invert": "bitwise_not"},
    **{"and_": "__and__", "or_": "__or__", "xor": "__xor__", "float": "to", "half": "to", "bfloat16": "to"},
    **{"long": "to", "int": "to", "bool": "to", "double": "to", "type": "to"},
    **{"iadd": "add_", "isub": "sub_", "imul": "mul_", "itruediv": "div_", "ipow": "pow_"},
    **{"iand": "__iand__", "ior": "__ior__"},
}
"""These functions and methods call the ATen op of another name."""


class GraphNode(NamedTuple):
    """A node that computes something."""

    name: str
    type: str
    frames: list[Frame]
    """They start in the function that Dynamo compiled."""
    module: str
    """Dynamo reached its module by this expression, such as `L['self'].up`. It is empty outside any."""
    statement: Statement
    """Its values have the names of the graph's nodes."""
    value: Value | None
    """It is None if the result is no tensor."""


def keep_frames() -> None:
    """Has Dynamo note each node's whole stack. Its own `stack_trace` lacks PyTorch's own modules."""

    def note(proxy: Any, tracer: Any, *_: Any, **__: Any) -> None:
        proxy.node.meta[_FRAMES] = [
            new_frame(frame.filename, frame.lineno, frame.name) for frame in private.traced_frames(tracer)
        ]

    private.after(private.CREATE_PROXY, note)


def _frames(node: Any) -> list[Frame]:
    if _FRAMES in node.meta:
        return list(node.meta[_FRAMES])
    found = _FRAME_IN_TRACE.findall(node.meta.get("stack_trace") or "")
    return [new_frame(file, int(line), function) for file, line, function in found]


def _type(node: Any) -> str:
    """Returns the name of the op that the node would call in eager mode, or else that of its function."""
    if node.op == "call_module":
        return type(node.graph.owning_module.get_submodule(node.target)).__name__
    packet = getattr(node.target, "overloadpacket", node.target)
    if hasattr(packet, "overloads"):
        return str(packet).replace(".", "::")
    name = node.target if node.op == "call_method" else getattr(node.target, "__name__", "call")
    if node.target is getattr and isinstance(node.args[1], str):
        name = node.args[1]
    name = _ATEN_NAMES.get(name, name)
    return f"aten::{name}" if hasattr(torch.ops.aten, name) else str(name)


def _writes_first_argument(node: Any, op_type: str) -> bool:
    is_in_place = op_type.endswith("_") and (not op_type.endswith("__") or "::__i" in op_type)
    return is_in_place or node.target is operator.setitem or node.kwargs.get("inplace") is True


def _reference(value: Any) -> str | None:
    return f"{{{value.name}}}" if isinstance(value, torch.fx.Node) else None


def _code(node: Any) -> list[str] | None:
    try:
        if node.op == "call_method":
            arguments = spell_arguments(node.args[1:], node.kwargs, _reference)
            return [f"{{{node.name}}} = {spell(node.args[0], _reference)}.{node.target}({arguments})"]
        if node.op == "call_module":
            return None
        function = re.sub(r"^_operator\.", "operator.", private.qualified_name(node.target))
        if not function.startswith(("torch.", "operator.", "math.")) and "." in function:
            return None
        call = f"{function}({spell_arguments(node.args, node.kwargs, _reference)})"
    except Unspellable:
        return None
    if node.target is operator.setitem:  # Its result stands for the tensor that it has written.
        return [call, f"{{{node.name}}} = {spell(node.args[0], _reference)}"]
    return [f"{{{node.name}}} = {call}"]


def _nodes_in(argument: Any) -> list[Any]:
    nodes: list[Any] = []
    torch.fx.node.map_arg(argument, nodes.append)
    return nodes


def _statement(node: Any, op_type: str) -> Statement:
    statement = Statement(outputs=[node.name], code=_code(node))
    statement.inputs = [each.name for each in _nodes_in((node.args, node.kwargs))]
    if _writes_first_argument(node, op_type):
        statement.written = statement.inputs[:1]
    statement.written += [each.name for each in _nodes_in(node.kwargs.get("out"))]
    named = {**{f"arg{position}": value for position, value in enumerate(node.args)}, **node.kwargs}
    for key, value in named.items():
        if value is not None and not _nodes_in(value):
            statement.settings[key] = setting_text(value)
    return statement


def sizes_of(sizes: Any) -> list[int] | None:
    """Returns sizes as numbers, or None if one is symbolic. Asking for its value would add a guard."""
    return list(sizes) if all(isinstance(size, int) for size in sizes) else None


class DynamoGraph:
    """What we keep of a graph. Inductor's passes change the graph itself."""

    def __init__(self, module: Any) -> None:
        self.nodes: list[GraphNode] = []
        self.parameters: list[str] = []
        self.results: list[str | None] = []
        self.ends_at = private.line_of_break(module)
        self._attributes: dict[str, Any] = {}
        self._first_by_storage: dict[Any, str] = {}
        for node in module.graph.nodes:
            value = self._value(node)
            if node.op == "placeholder":
                self.parameters.append(node.name)
            elif node.op == "get_attr":
                self._attributes[node.name] = operator.attrgetter(node.target)(module)
            elif node.op == "output":
                self.results = [getattr(result, "name", None) for result in node.args[0]]
            else:
                op_type = _type(node)
                modules = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
                statement = _statement(node, op_type)
                path = modules[-1] if modules else ""
                self.nodes.append(GraphNode(node.name, op_type, _frames(node), path, statement, value))

    def _value(self, node: Any) -> Value | None:
        source = node.args[0] if node.target is operator.setitem else node
        example = source.meta.get("example_value")
        if not isinstance(example, torch.Tensor):
            return None
        if not is_plain(example):
            return Value(dtype_name(example.dtype), None, None, node.name)
        storage = self._first_by_storage.setdefault(StorageWeakRef(example.untyped_storage()), node.name)
        return Value(dtype_name(example.dtype), sizes_of(example.shape), sizes_of(example.stride()), storage)

    def call(self, values: Values, arguments: list[Any], results: Any) -> GraphCall:
        """Returns the statements of one call, in the names of the whole inference."""
        names: dict[str, str] = {}
        spelled: dict[str, str] = {}
        given = {**dict(zip(self.parameters, arguments)), **self._attributes}  # noqa: B905
        for local, argument in given.items():
            if isinstance(argument, torch.Tensor):
                names[local] = values.read(argument)
                spelled[local] = f"{{{names[local]}}}"
            elif isinstance(argument, (int, float)):  # It is a size that Dynamo has made dynamic.
                spelled[local] = repr(argument)

        statements = []
        for node in self.nodes:
            name = names[node.name] = values.new_name(node.type.rpartition("::")[2].strip("_"))
            spelled[node.name] = f"{{{name}}}"
            if node.value:
                first = names.get(node.value.storage, name)
                storage = values.types[first].storage if first in values.types else name
                values.types[name] = node.value._replace(storage=storage)
            statements.append(_renamed(node.statement, names, spelled))
            values.order_writes(statements[-1])

        for returned, result in zip(self.results, results):  # noqa: B905
            if tensors_in(result) and names.get(returned or "") in values.types:
                values.bind(result, names[returned or ""])
        return GraphCall(
            statements,
            parameters=[names.get(local) for local in self.parameters],
            results=[names.get(local or "") for local in self.results],
        )


class GraphCall(NamedTuple):
    """One call of a graph. A name is None for a value that is no tensor."""

    statements: list[Statement]
    parameters: list[str | None]
    results: list[str | None]


def _renamed(statement: Statement, names: dict[str, str], spelled: dict[str, str]) -> Statement:
    code = None
    if statement.code is not None and all(local in spelled for local in statement.inputs):
        # Doubled braces are those of a string in the code, and must stay doubled.
        pattern = re.compile(r"\{\{|\}\}|\{(\w+)\}")
        code = [pattern.sub(lambda m: spelled[m[1]] if m[1] else m[0], line) for line in statement.code]
    return Statement(
        inputs=[names[local] for local in statement.inputs if local in names],
        outputs=[names[local] for local in statement.outputs],
        settings=statement.settings,
        written=[names[local] for local in statement.written if local in names],
        code=code,
    )
