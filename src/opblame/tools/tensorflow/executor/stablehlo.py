"""Lowers a function to StableHLO, for IREE, through XLA's front end.

TensorFlow's MLIR pipeline for this leaves dynamic types behind loops and products, which IREE refuses.
"""

import re
from collections.abc import Collection, Sequence
from typing import Any

import tensorflow as tf
from numpy.typing import NDArray

from opblame.formats.mlir.syntax import STRING, VALUE
from opblame.tools.tensorflow.dialect.module import Function, Module, marked_line
from opblame.tools.tensorflow.executor.graph_builder import Builder, has_state
from opblame.tools.tensorflow.executor.loaded_module import raise_failure
from opblame.tools.tensorflow.executor.op_builder import dtype_of, refusal

_ERF = re.compile(rf"mhlo\.erf ({VALUE.pattern}) : (tensor<.*?>)")
"""StableHLO lacks it. IREE knows it in another dialect."""
_DEFINITION = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
_PART = re.compile(rf"{STRING}|#loc\d*")
_MAIN = re.compile(r"func\.func (?:public )?@main\(.*")


def _compiled(module: Module, entry: Function, tensors: Sequence[Any], fixed: Collection[int]) -> str:
    def main(*arguments: Any) -> list[Any]:
        given = [
            tf.constant(tensors[index].numpy()) if index in fixed else argument
            for index, argument in enumerate(arguments)
        ]
        return Builder(module, {}).block(entry.body, given)

    function = tf.function(main, jit_compile=True, autograph=False)
    try:
        return str(function.experimental_get_compiler_ir(*tensors)(stage="stablehlo"))
    except (tf.errors.OpError, ValueError) as error:
        raise_failure(module, entry, getattr(error, "message", str(error)), jit=True)


def _arguments(text: str) -> int:
    found = _MAIN.search(text)
    return len(re.findall(r"%arg\d+:", found[0])) if found else 0


def _stamped(text: str, stamp: str) -> str:
    """XLA locates an op at a graph node's name, and at the Python that made the node."""
    aliases = dict(_DEFINITION.findall(text))

    def line_of(location: str) -> int:
        parts = _PART.findall(location)
        lines = (line_of(aliases[part]) if part in aliases else marked_line(part[1:-1]) for part in parts)
        return next(filter(None, lines), 0)

    def located(found: re.Match[str]) -> str:
        line = line_of(found[2])
        return f'{found[1]} = loc("{stamp}":{line}:0)' if line else f"{found[1]} = loc(unknown)"

    return _DEFINITION.sub(located, text)


def lower(module: Module, name: str, arrays: Sequence[NDArray[Any]], stamp: str) -> tuple[str, list[int]]:
    """A module whose ops are located at their lines of the normal form, in a file named `stamp`.

    Also the arguments whose values it holds as constants, since they decide a shape. It still takes them.
    """
    entry = module.functions[name]
    for op in module.within(entry.body.ops):
        if not op.regions and not op.callees and has_state(module, op):
            raise refusal(module, op, "has state, which does not carry over to IREE", "use --on tf")
    kinds = entry.body.arguments.values()
    tensors = [
        tf.constant(array.view(dtype_of(kind).as_numpy_dtype))
        for array, kind in zip(arrays, kinds, strict=True)
    ]
    fixed: list[int] = []
    text = _compiled(module, entry, tensors, fixed)
    # XLA drops such an argument without saying which, and keeps one that nothing uses.
    for index in range(len(tensors)):
        if _arguments(text) < len(tensors):
            trial = _compiled(module, entry, tensors, [*fixed, index])
            if _arguments(trial) > _arguments(text):
                text, fixed = trial, [*fixed, index]
    return _ERF.sub(r"chlo.erf \1 : \2 -> \2", _stamped(text, stamp)), fixed
