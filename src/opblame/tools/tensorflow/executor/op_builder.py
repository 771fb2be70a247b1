"""Makes one TensorFlow op of one op of the module, or refuses it by name."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry

from opblame.model.errors import KernelError, UnsupportedOpError
from opblame.model.op_kinds import draws_random_numbers
from opblame.tools.tensorflow.dialect.dense_values import to_array
from opblame.tools.tensorflow.dialect.module import CONSTANTS, Dense, Module, Opaque, Operation, Shape, Type

_HARMLESS_STATE = re.compile(
    r"Var(HandleOp|IsInitializedOp|iableShape)|(Assign(Add|Sub)?|Read)VariableOp|Resource(Gather|Scatter|Apply|Str).*"
    r"|Assert|Print(V2)?|Timestamp|CheckNumerics(V2)?|DestroyResourceOp"
    r"|TensorArray\w*V3|Stack\w*V2|(Mutable)?HashTableV2|LookupTable\w+V2|InitializeTableV2"
)
"""They end by themselves, and touch nothing outside the session. A queue or a file may not."""


def refusal(module: Module, op: Operation, why: str, hint: str) -> UnsupportedOpError:
    return UnsupportedOpError(f"{module.where(op)} {why}", hint, *op.place or ())


def failure(module: Module, op: Operation, said: str) -> KernelError:
    reason = re.sub(
        r"\[\[.*| for '\{\{node.*?'(?= with input shapes)|\{\{\w+ \S+\}\}|^Detected at.*",
        "",
        said,
        flags=re.DOTALL,
    )
    return KernelError(
        f"{module.where(op)} failed: {' '.join(reason.split())[:400]}",
        "check the shapes and the values that reach it",
        *op.place or (),
    )


def is_stateful(op: Operation) -> bool:
    definition = op_def_registry.get(op.kind.removeprefix("tf."))
    return bool(definition and definition.is_stateful and not op.callees)


def dtype_of(kind: Type) -> Any:
    return tf.as_dtype(kind.dtype)


def _tensor_proto(value: Opaque) -> Any:
    """What MLIR has no dense form for is a text proto, in hexadecimal."""
    from google.protobuf import text_format

    mangled = bytes.fromhex(value.text.partition('"0x')[2].partition('"')[0]).decode()
    if not value.text.startswith("#tf_type<tensor_proto"):
        raise TypeError(f"an attribute is {value.text[:40]}")
    return text_format.Parse(mangled.removeprefix("tftensor$"), type(tf.make_tensor_proto(0))())


def _attribute(value: Any, kind: str) -> Any:
    if kind.startswith("list("):
        values = (
            to_array(value, np.dtype(dtype_of(value.type).as_numpy_dtype)).tolist()
            if isinstance(value, Dense)
            else value
        )
        return [_attribute(each, kind[5:-1]) for each in values]
    if kind == "type":
        return dtype_of(value if isinstance(value, Type) else Type(value.decode()))
    if kind == "shape":
        return tf.TensorShape(value.sizes if isinstance(value, Shape) else value.shape)
    if kind == "tensor" and isinstance(value, Dense):
        dtype = dtype_of(value.type)
        array = to_array(value, np.dtype(dtype.as_numpy_dtype))
        is_splat = array.size > 1 and not any(array.strides)
        return tf.make_tensor_proto(array.flat[:1][0] if is_splat else array, dtype, array.shape)
    return _tensor_proto(value) if kind == "tensor" else value


def _shared_out(items: Sequence[Any], slots: Sequence[Any], sizes: Sequence[int] | None) -> list[Any]:
    """For each of an op's inputs or outputs, its item or its list. Several lists are of one length."""
    is_list = [bool(slot.number_attr or slot.type_list_attr) for slot in slots]
    each = (len(items) - is_list.count(False)) // max(1, is_list.count(True))
    sizes = sizes or [each if many else 1 for many in is_list]
    if sum(sizes) != len(items) or len(sizes) != len(slots):
        raise TypeError(f"it has {len(items)} operands or results, which do not fit its definition")
    rest = iter(items)
    return [
        [next(rest) for _ in range(size)] if many else next(rest)
        for many, size in zip(is_list, sizes, strict=True)
    ]


def _arguments(definition: Any, op: Operation, inputs: Sequence[Any]) -> dict[str, Any]:
    """The dialect leaves out what follows from the types, and may state it wrongly where it does not."""
    kinds = {each.name: each.type for each in definition.attr}
    arguments = {
        name: _attribute(value, kinds[name]) for name, value in op.attributes.items() if name in kinds
    }
    arguments = {each.name: None for each in definition.attr if each.HasField("default_value")} | arguments
    results = _shared_out(
        list(op.results.values()), definition.output_arg, op.attributes.get("resultSegmentSizes")
    )
    for slot, result in zip(definition.output_arg, results, strict=True):
        types = list(map(dtype_of, result if type(result) is list else [result]))
        derived = {
            slot.type_attr: types[0] if types else None,
            slot.type_list_attr: types,
            slot.number_attr: len(types),
        }
        arguments |= {name: value for name, value in derived.items() if name}
    if op.kind == "tf.VarHandleOp" and (held := re.search(r"resource<(tensor<.*>)>>", results[0].text)):
        arguments |= {"dtype": dtype_of(Type(held[1])), "shape": tf.TensorShape(Type(held[1]).shape)}
    _derive_element_type(op, kinds, arguments)
    sizes = op.attributes.get("operandSegmentSizes")
    for slot, given in zip(
        definition.input_arg, _shared_out(inputs, definition.input_arg, sizes), strict=True
    ):
        arguments[slot.name] = given
        for name in (slot.type_attr, slot.type_list_attr, slot.number_attr):
            arguments.pop(name, None)
    return arguments


def _derive_element_type(op: Operation, kinds: dict[str, str], arguments: dict[str, Any]) -> None:
    """That of a list stands inside the type of its handle."""
    if "element_dtype" in kinds and "element_dtype" not in arguments:
        for kind in op.results.values():
            if held := re.search(r"variant<(tensor<.*>)>>", kind.text):
                arguments["element_dtype"] = dtype_of(Type(held[1]))


def make_op(module: Module, op: Operation, inputs: Sequence[Any]) -> tuple[Any, list[Any]]:
    """In the current graph. Returns the op and its outputs."""
    kind = "Const" if op.kind in CONSTANTS else op.kind.removeprefix("tf.")
    definition = op_def_registry.get(kind) if op.kind.startswith("tf.") or op.kind in CONSTANTS else None
    if definition is None:
        raise refusal(
            module,
            op,
            f"is no op of TensorFlow {tf.__version__}",
            "check its name, or load its library first, as with library=PATH",
        )
    if op.callees or op.regions:
        raise refusal(
            module, op, "runs a function, which only calls, If, Case and While may do here", "inline it"
        )
    if definition.is_stateful and not (draws_random_numbers(op.kind) or _HARMLESS_STATE.fullmatch(kind)):
        why = "is refused: it has state that could block, or outlast the call"
        raise refusal(module, op, why, "pass what it reads as an argument")
    if kind == "Cast" and inputs[0].dtype in (tf.resource, tf.variant):  # It only refines the type.
        return inputs[0].op, list(inputs)
    try:
        made = op_def_library.apply_op(kind, name=op.mark, **_arguments(definition, op, inputs))
    except ValueError as error:  # Shapes that cannot fit.
        raise failure(module, op, str(error)) from None
    except (TypeError, AttributeError, NotImplementedError) as error:
        raise refusal(
            module, op, f"cannot be set up: {str(error)[:300]}", "check its types and attributes"
        ) from None
    outputs = [] if isinstance(made, tf.Operation) else tf.nest.flatten(made)
    return outputs[0].op if outputs else made, outputs
