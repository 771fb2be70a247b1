"""Lowers a function to StableHLO, for IREE, through XLA's front end.

TensorFlow's MLIR pipeline for this leaves dynamic types behind loops and products, which IREE refuses.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from numpy.typing import NDArray

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.syntax import VALUE
from opblame.tools.tensorflow.dialect.module import Function, Module, line_in_node_name
from opblame.tools.tensorflow.dialect.module_text import LOCATION_ALIAS
from opblame.tools.tensorflow.executor.failures import failed_function, unsupported_op
from opblame.tools.tensorflow.executor.graph_builder import GraphBuilder, has_state
from opblame.tools.tensorflow.executor.op_builder import dtype_of

_MHLO_ERF = re.compile(rf"mhlo\.erf (?P<operand>{VALUE.pattern}) : (?P<type>tensor<.*?>)")
"""StableHLO lacks this op. IREE knows it in the dialect `chlo`."""
_CHLO_ERF = r"chlo.erf \g<operand> : \g<type> -> \g<type>"
_ALIAS_DEFINITION = re.compile(r"^(?P<alias>#loc\d*) = loc\((?P<location>.*)\)$", re.MULTILINE)
_LOCATION_PART = re.compile(rf"{STRING}|{LOCATION_ALIAS.pattern}")
_MAIN_HEADER = re.compile(r"func\.func (?:public )?@main\(.*")


class Lowered(NamedTuple):
    """A function as a module of StableHLO."""

    text: str
    fixed_arguments: list[int]
    """The module holds the values of these arguments as constants, since they decide a shape.

    It still takes them.
    """


def _to_stablehlo(module: Module, entry: Function, tensors: Sequence[Any], fixed: Collection[int]) -> str:
    def main(*arguments: Any) -> list[Any]:
        inputs = [
            tf.constant(tensors[index].numpy()) if index in fixed else argument
            for index, argument in enumerate(arguments)
        ]
        return GraphBuilder(module, hoisted={}).add_block(entry.body, inputs)

    function = tf.function(main, jit_compile=True, autograph=False)
    try:
        return str(function.experimental_get_compiler_ir(*tensors)(stage="stablehlo"))
    except (tf.errors.OpError, ValueError) as error:
        raise failed_function(module, entry, getattr(error, "message", str(error)), jit=True) from None


def _count_arguments(text: str) -> int:
    header = _MAIN_HEADER.search(text)
    return len(re.findall(r"%arg\d+:", header[0])) if header else 0


def _with_source_locations(text: str, location_file: str) -> str:
    """Locates each op at its line of the normal form.

    XLA locates an op at a graph node's name, and at the Python that made the node.
    """
    aliases = dict(_ALIAS_DEFINITION.findall(text))

    def source_line(location: str) -> int:
        for part in _LOCATION_PART.findall(location):
            line = source_line(aliases[part]) if part in aliases else line_in_node_name(part[1:-1])
            if line:
                return line
        return 0

    def redefine(definition: re.Match[str]) -> str:
        line = source_line(definition["location"])
        location = f'"{location_file}":{line}:0' if line else "unknown"
        return f"{definition['alias']} = loc({location})"

    return _ALIAS_DEFINITION.sub(redefine, text)


def lower(module: Module, name: str, arrays: Sequence[NDArray[Any]], location_file: str) -> Lowered:
    """Lowers a function for these inputs. Its ops are located at their lines, in a file `location_file`."""
    entry = module.functions[name]
    for op in module.reachable_ops(entry.body.ops):
        if not op.regions and not op.callees and has_state(module, op):
            raise unsupported_op(module, op, "has state, which does not carry over to IREE", "use --on tf")
    tensors = [
        tf.constant(array.view(dtype_of(argument_type).as_numpy_dtype))
        for array, argument_type in zip(arrays, entry.body.arguments.values(), strict=True)
    ]

    # XLA drops an argument that decides a shape without saying which, and keeps one that nothing uses.
    # So an argument is such a one if it comes back when a constant takes over its uses.
    fixed: list[int] = []
    text = _to_stablehlo(module, entry, tensors, fixed)
    for index in range(len(tensors)):
        if _count_arguments(text) >= len(tensors):
            break
        trial = _to_stablehlo(module, entry, tensors, [*fixed, index])
        if _count_arguments(trial) > _count_arguments(text):
            text = trial
            fixed.append(index)
    text = _with_source_locations(text, location_file)
    return Lowered(_MHLO_ERF.sub(_CHLO_ERF, text), fixed)
