"""Lowers a function to StableHLO, for IREE."""

import re
from collections.abc import Sequence

import tensorflow as tf

from opblame.executor.reading import run_pipeline
from opblame.formats.mlir.syntax import VALUE
from opblame.formats.tf.module import Function, Module
from opblame.formats.tf.text import relocated
from opblame.model.errors import UnsupportedOpError

_PIPELINES = (
    "tf-functional-control-flow-to-regions,inline,symbol-dce",
    "tf-shape-inference,canonicalize,tf-shape-inference",
    "tf-lower-to-mlprogram-and-hlo",
)
_ERF = re.compile(rf"stablehlo\.custom_call @mhlo\.erf\(({VALUE.pattern})\).*?: \((.*?)\) -> ")
"""TensorFlow wraps what StableHLO lacks in a call. IREE knows it as an op."""


def lower(text: str, module: Module, name: str, shapes: Sequence[tuple[int, ...]], stamp: str) -> str:
    """`text` is the normal form. Each op is located at its line of that, in a file named `stamp`."""
    entry, lines = module.functions[name], text.split("\n")
    for op in module.within(entry.body.ops):
        lines[op.last_line - 1] = relocated(lines[op.last_line - 1], f'"{stamp}":{op.line}:0')
    # A new `main` has the shapes and calls the function: an argument's type stands wherever it is used.
    types = {
        **entry.body.arguments,
        **{key: kind for op in entry.body.ops for key, kind in op.results.items()},
    }
    results = ", ".join(types[key].text for key in entry.body.returned)
    kinds, count = list(entry.body.arguments.values()), len(entry.body.returned)
    fixed = [kind.with_shape(shape) for kind, shape in zip(kinds, shapes, strict=True)]
    main = [
        f"func.func @main({', '.join(f'%a{i}: {kind}' for i, kind in enumerate(fixed))}) -> ({results}) {{"
    ]
    main += [f'%c{i} = "tf.Cast"(%a{i}) : ({fixed[i]}) -> {kind.text}' for i, kind in enumerate(kinds)]
    arguments, declared = (
        ", ".join(f"%c{i}" for i in range(len(kinds))),
        ", ".join(kind.text for kind in kinds),
    )
    main += [f"%r:{count} = func.call @opblame_entry({arguments}) : ({declared}) -> ({results})"]
    main += [f"return {', '.join(f'%r#{i}' for i in range(count))} : {results}", "}"]
    for function in module.reached(entry.body.ops):
        first, *rest = lines[function.line - 1 : function.last_line]
        main += [first.replace("func.func @", "func.func private @", 1), *rest]
    header = ", ".join(f"{key}: {kind.text}" for key, kind in entry.body.arguments.items())
    main += [
        f"func.func private @opblame_entry({header}) -> ({results}) {{",
        *lines[entry.line : entry.last_line],
    ]
    # Without a version, shape inference does nothing, and says nothing.
    lowered = "\n".join(
        [
            f"module attributes {{tf.versions = {{producer = {tf.version.GRAPH_DEF_VERSION} : i32}}}} {{",
            *main,
            "}",
        ]
    )
    try:
        for pipeline in _PIPELINES:
            lowered = run_pipeline(lowered, pipeline)
    except tf.errors.OpError as error:
        raise _refusal(module, entry, stamp, error.message) from None
    if left := re.search(r'"(tf\.\w+)"\(', lowered):
        line = next((op.line for op in module.within(entry.body.ops) if op.kind == left[1]), 0)
        raise _refusal(module, entry, stamp, f"{stamp}:{line}: error: {left[1]} is left over")
    return _ERF.sub(r"chlo.erf \1 : \2 -> ", lowered)


def _refusal(module: Module, entry: Function, stamp: str, said: str) -> UnsupportedOpError:
    line = re.search(rf"{re.escape(stamp)}:(\d+)", said)
    op = next((op for op in module.within(entry.body.ops) if line and op.line == int(line[1])), None)
    reason = said.partition("error: ")[2].partition("\n")[0] or said
    return UnsupportedOpError(
        f"TensorFlow cannot lower {module.where(op) if op else module.shown} for IREE: {reason[:300]}",
        "use --on tf or --on xla",
    )
