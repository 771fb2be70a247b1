"""From a SavedModel or a Keras model to the text of a module."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from opblame.model.errors import ParseError, UnknownFunctionError, UnsupportedOpError
from opblame.tools.tensorflow.dialect.dense_values import dense_text
from opblame.tools.tensorflow.dialect.module import Type, element_type

_WRITES = re.compile(r"Assign\w*VariableOp|Resource(Scatter|Apply|SparseApply|StridedSliceAssign)\w*")


class Signature(NamedTuple):
    text: str
    """A module whose function `main` is the signature."""
    inputs: list[str]
    captured: dict[str, str]
    """If it changes its variables: their values by their names. They are the last arguments of `main`."""


def _writes_variables(function: Any) -> bool:
    graph = function.graph.as_graph_def()
    nodes = [*graph.node, *(node for body in graph.library.function for node in body.node_def)]
    return any(_WRITES.fullmatch(node.op) for node in nodes)


def _value_text(variable: Any) -> str:
    element = element_type(variable.dtype.name)
    return dense_text(tf.convert_to_tensor(variable)._numpy(), Type(f"tensor<{element}>"))


def _signature(function: Any, name: str) -> Signature:
    """Variables that it only reads become constants."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    captured: dict[str, str] = {}
    if _writes_variables(function):
        variables = {id(variable.handle): variable for variable in function.variables}
        for handle in function.captured_inputs:
            if (variable := variables.get(id(handle))) is not None:
                own = variable.name.partition(":")[0]
                captured[f"{own}_{len(captured)}" if own in captured else own] = _value_text(variable)
    else:
        function = convert_variables_to_constants_v2(
            function, lower_control_flow=False, aggressive_inlining=True
        )
    if len(function.captured_inputs) > len(captured):
        raise UnsupportedOpError(
            f"signature '{name}' uses a table or another resource, which cannot become a constant",
            "save the part of the model that takes and gives tensors",
        )
    text = tf.mlir.experimental.convert_function(function, "", show_debug_info=True)
    text = re.sub(r"func\.func @[\w.]+\(", "func.func @main(", text, count=1)
    inputs = function.inputs[: len(function.inputs) - len(captured)]
    return Signature(text, [tensor.op.name for tensor in inputs], captured)


def read_saved_model(folder: str, signature: str | None) -> Signature:
    loaded = tf.saved_model.load(folder)
    names = [name for name in loaded.signatures if not name.startswith("__")]
    chosen = signature or (names[0] if len(names) == 1 else "serving_default")
    if chosen not in names:
        hint = (
            f"choose one with function=NAME, of {', '.join(names)}" if names else "save it with signatures="
        )
        raise UnknownFunctionError(f"the SavedModel has no signature '{chosen}'", hint)
    return _signature(loaded.signatures[chosen], chosen)


def read_keras(path: str, shown: str, scratch: Path) -> Signature:
    """Through a SavedModel, as it would be deployed. Python code in the file is refused, and never run."""
    import keras

    named = scratch / "model.keras"  # Keras goes by the ending.
    named.write_bytes(Path(path).read_bytes())
    try:
        keras.saving.load_model(named, compile=False, safe_mode=True).export(scratch / "saved", verbose=False)
    except (TypeError, ValueError, KeyError, OSError) as error:
        reason = " ".join(str(error).replace(str(named), shown).split())[:300]
        raise ParseError(
            f"Keras cannot load {shown}: {reason}",
            "for a model with layers of your own, give the SavedModel that model.export(FOLDER) writes",
        ) from None
    return read_saved_model(str(scratch / "saved"), None)
