"""Turns a SavedModel or a Keras model into the text of a module."""

import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from opblame.model.errors import ParseError, UnknownFunctionError, UnsupportedOpError
from opblame.tools.tensorflow.dialect.dense_values import dense_text
from opblame.tools.tensorflow.dialect.module import Type, element_type

_VARIABLE_WRITE = re.compile(r"Assign\w*VariableOp|Resource(Scatter|Apply|SparseApply|StridedSliceAssign)\w*")
_MAX_REASON_LENGTH = 300


class Signature(NamedTuple):
    """One entry point of a SavedModel."""

    text: str
    """This is a module whose function `main` is the signature."""
    inputs: list[str]
    captured: dict[str, str]
    """If the signature changes its variables, this has their values by their names.

    They are the last arguments of `main`.
    """


def _writes_variables(function: Any) -> bool:
    graph = function.graph.as_graph_def()
    nodes = list(graph.node)
    for callee in graph.library.function:
        nodes += callee.node_def
    return any(_VARIABLE_WRITE.fullmatch(node.op) for node in nodes)


def _value_text(variable: Any) -> str:
    element = element_type(variable.dtype.name)
    return dense_text(tf.convert_to_tensor(variable)._numpy(), Type(f"tensor<{element}>"))


def _captured_variables(function: Any) -> dict[str, str]:
    """Returns the value of each variable that a function captures, under a unique name."""
    variables_by_handle = {id(variable.handle): variable for variable in function.variables}
    captured: dict[str, str] = {}
    for handle in function.captured_inputs:
        variable = variables_by_handle.get(id(handle))
        if variable is None:
            continue
        name = variable.name.partition(":")[0]
        if name in captured:
            name = f"{name}_{len(captured)}"
        captured[name] = _value_text(variable)
    return captured


def _convert_signature(function: Any, name: str) -> Signature:
    """Converts a signature to MLIR. If it writes to no variable, its variables become constants."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    if _writes_variables(function):
        captured = _captured_variables(function)
    else:
        captured = {}
        function = convert_variables_to_constants_v2(
            function, lower_control_flow=False, aggressive_inlining=True
        )
    if len(function.captured_inputs) > len(captured):
        raise UnsupportedOpError(
            f"signature '{name}' uses a table or another resource, which cannot become a constant",
            "save the part of the model that takes and gives tensors",
        )
    text = tf.mlir.experimental.convert_function(function, pass_pipeline="", show_debug_info=True)
    text = re.sub(r"func\.func @[\w.]+\(", "func.func @main(", text, count=1)
    inputs = function.inputs[: len(function.inputs) - len(captured)]
    return Signature(text, [tensor.op.name for tensor in inputs], captured)


def read_saved_model(folder: str, signature: str | None) -> Signature:
    """Reads the given signature, or else the only one, or else `serving_default`."""
    model = tf.saved_model.load(folder)
    names = [name for name in model.signatures if not name.startswith("__")]
    if not signature:
        signature = names[0] if len(names) == 1 else "serving_default"
    if signature not in names:
        hint = "save it with signatures="
        if names:
            hint = f"choose one with function=NAME, of {', '.join(names)}"
        raise UnknownFunctionError(f"the SavedModel has no signature '{signature}'", hint)
    return _convert_signature(model.signatures[signature], signature)


def read_keras(path: str, file_name: str) -> Signature:
    """Reads a Keras model through a SavedModel, as it would be deployed.

    Python code in the file is refused, and never run.
    """
    import keras

    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch) / "model.keras"  # Keras tells the format from the file's suffix.
        copy.write_bytes(Path(path).read_bytes())
        saved_model = Path(scratch) / "saved"
        try:
            model = keras.saving.load_model(copy, compile=False, safe_mode=True)
            model.export(saved_model, verbose=False)
        except (TypeError, ValueError, KeyError, OSError) as error:
            reason = " ".join(str(error).replace(str(copy), file_name).split())
            raise ParseError(
                f"Keras cannot load {file_name}: {reason[:_MAX_REASON_LENGTH]}",
                "for a model with layers of your own, give the SavedModel that model.export(FOLDER) writes",
            ) from None
        return read_saved_model(str(saved_model), signature=None)
