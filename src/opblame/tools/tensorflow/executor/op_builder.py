"""Makes one TensorFlow op of one op of the module, or refuses it by name."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.framework import op_def_library, op_def_registry

from opblame.model.op_kinds import draws_random_numbers
from opblame.tools.tensorflow.dialect.dense_values import to_array
from opblame.tools.tensorflow.dialect.module import (
    CONSTANTS,
    Dense,
    Module,
    Opaque,
    Operation,
    Shape,
    Type,
    as_list,
)
from opblame.tools.tensorflow.executor.failures import failed_op, unsupported_op

_ALLOWED_STATEFUL_OP = re.compile(
    r"""
    Var(HandleOp|IsInitializedOp|iableShape) | (Assign(Add|Sub)?|Read)VariableOp
    | Resource(Gather|Scatter|Apply|Str).* | DestroyResourceOp
    | Assert | Print(V2)? | Timestamp | CheckNumerics(V2)?
    | TensorArray\w*V3 | Stack\w*V2
    | (Mutable)?HashTableV2 | LookupTable\w+V2 | InitializeTableV2
    """,
    re.VERBOSE,
)
"""These ops end by themselves, and touch nothing outside the session. A queue or a file may not."""
_RESOURCE_CONTENT = re.compile(r"resource<(tensor<.*>)>>")
_VARIANT_CONTENT = re.compile(r"variant<(tensor<.*>)>>")
_MAX_REASON_LENGTH = 300


class BuiltOp(NamedTuple):
    """An op of TensorFlow's graph, and its output tensors."""

    op: Any
    outputs: list[Any]


def is_stateful(op: Operation) -> bool:
    """Says whether an op itself has state. That of a call depends on its callee, and does not count."""
    definition = op_def_registry.get(op.kind.removeprefix("tf."))
    return bool(definition and definition.is_stateful and not op.callees)


def dtype_of(mlir_type: Type) -> Any:
    """Returns the `tf.DType` of a tensor type or an element type."""
    return tf.as_dtype(mlir_type.dtype)


def _dense_array(value: Dense) -> NDArray[Any]:
    return to_array(value, np.dtype(dtype_of(value.type).as_numpy_dtype))


def _dense_to_proto(value: Dense) -> Any:
    array = _dense_array(value)
    is_splat = array.size > 1 and not any(array.strides)
    content = array.flat[:1][0] if is_splat else array  # TensorFlow repeats a single value by itself.
    return tf.make_tensor_proto(content, dtype_of(value.type), array.shape)


def _opaque_to_proto(value: Opaque) -> Any:
    """Reads a tensor that MLIR has no dense form for. It is a text proto, in hexadecimal."""
    from google.protobuf import text_format

    if not value.text.startswith("#tf_type<tensor_proto"):
        raise TypeError(f"an attribute is {value.text[:40]}")
    hex_digits = value.text.partition('"0x')[2].partition('"')[0]
    text_proto = bytes.fromhex(hex_digits).decode().removeprefix("tftensor$")
    tensor_proto_class = type(tf.make_tensor_proto(0))
    return text_format.Parse(text_proto, tensor_proto_class())


def _convert_attribute(value: Any, attribute_type: str) -> Any:
    """Converts an attribute to the type that the op's definition gives it, such as `shape` or `list(int)`."""
    if attribute_type.startswith("list("):
        item_type = attribute_type.removeprefix("list(").removesuffix(")")
        items = _dense_array(value).tolist() if isinstance(value, Dense) else value
        return [_convert_attribute(item, item_type) for item in items]
    if attribute_type == "type":
        return dtype_of(value if isinstance(value, Type) else Type(value.decode()))
    if attribute_type == "shape":
        return tf.TensorShape(value.sizes if isinstance(value, Shape) else value.shape)
    if attribute_type == "tensor":
        return _dense_to_proto(value) if isinstance(value, Dense) else _opaque_to_proto(value)
    return value


def _is_variadic(parameter: Any) -> bool:
    return bool(parameter.number_attr or parameter.type_list_attr)


def _group_by_parameter(
    items: Sequence[Any], parameters: Sequence[Any], segment_sizes: Sequence[int] | None
) -> list[Any]:
    """Splits flat operands or results into an item, or a list of them, for each parameter of a definition.

    Without `segment_sizes`, all variadic parameters have the same length.
    """
    if not segment_sizes:
        variadic_count = sum(map(_is_variadic, parameters))
        single_count = len(parameters) - variadic_count
        length = (len(items) - single_count) // max(1, variadic_count)
        segment_sizes = [length if _is_variadic(parameter) else 1 for parameter in parameters]
    if sum(segment_sizes) != len(items) or len(segment_sizes) != len(parameters):
        raise TypeError(f"it has {len(items)} operands or results, which do not fit its definition")
    remaining = iter(items)
    groups = []
    for parameter, size in zip(parameters, segment_sizes, strict=True):
        if _is_variadic(parameter):
            groups.append([next(remaining) for _ in range(size)])
        else:
            groups.append(next(remaining))
    return groups


def _stated_attributes(definition: Any, op: Operation) -> dict[str, Any]:
    """Returns the op's attributes that TensorFlow knows, and None for those that keep their default."""
    attributes = {
        attribute.name: None for attribute in definition.attr if attribute.HasField("default_value")
    }
    attribute_types = {attribute.name: attribute.type for attribute in definition.attr}
    for name, value in op.attributes.items():
        if name in attribute_types:
            attributes[name] = _convert_attribute(value, attribute_types[name])
    return attributes


def _attributes_from_results(definition: Any, op: Operation) -> dict[str, Any]:
    """Returns the attributes that follow from the types and the number of the op's results."""
    attributes: dict[str, Any] = {}
    segment_sizes = op.attributes.get("resultSegmentSizes")
    groups = _group_by_parameter(list(op.results.values()), definition.output_arg, segment_sizes)
    for parameter, group in zip(definition.output_arg, groups, strict=True):
        dtypes = [dtype_of(result_type) for result_type in as_list(group)]
        if parameter.type_attr:
            attributes[parameter.type_attr] = dtypes[0] if dtypes else None
        if parameter.type_list_attr:
            attributes[parameter.type_list_attr] = dtypes
        if parameter.number_attr:
            attributes[parameter.number_attr] = len(dtypes)
    if op.kind == "tf.VarHandleOp":
        content = _RESOURCE_CONTENT.search(groups[0].text)
        if content:
            variable_type = Type(content[1])
            attributes["dtype"] = dtype_of(variable_type)
            attributes["shape"] = tf.TensorShape(variable_type.shape)
    return attributes


def _keyword_arguments(definition: Any, op: Operation, inputs: Sequence[Any]) -> dict[str, Any]:
    """Returns the attributes and the inputs for `apply_op`.

    The dialect leaves out the attributes that follow from the types, or may state them wrongly.
    """
    arguments = _stated_attributes(definition, op) | _attributes_from_results(definition, op)
    needs_element_dtype = any(attribute.name == "element_dtype" for attribute in definition.attr)
    if needs_element_dtype and "element_dtype" not in arguments:
        for result_type in op.results.values():  # A list's element type stands inside the type of its handle.
            if content := _VARIANT_CONTENT.search(result_type.text):
                arguments["element_dtype"] = dtype_of(Type(content[1]))

    groups = _group_by_parameter(inputs, definition.input_arg, op.attributes.get("operandSegmentSizes"))
    for parameter, group in zip(definition.input_arg, groups, strict=True):
        arguments[parameter.name] = group
        for inferred in (parameter.type_attr, parameter.type_list_attr, parameter.number_attr):
            arguments.pop(inferred, None)  # TensorFlow infers these from the inputs.
    return arguments


def _checked_definition(module: Module, op: Operation) -> Any:
    """Returns TensorFlow's definition of an op, or raises an error if the executor does not run that op."""
    definition = None
    if op.kind in CONSTANTS:
        definition = op_def_registry.get("Const")
    elif op.kind.startswith("tf."):
        definition = op_def_registry.get(op.kind.removeprefix("tf."))
    if definition is None:
        why = f"is not an op of TensorFlow {tf.__version__}"
        raise unsupported_op(
            module, op, why, "check its name, or load its library first, as with library=PATH"
        )
    if op.callees or op.regions:
        why = "runs a function, which only calls, If, Case and While may do here"
        raise unsupported_op(module, op, why, "inline it")
    is_allowed = draws_random_numbers(op.kind) or _ALLOWED_STATEFUL_OP.fullmatch(definition.name)
    if definition.is_stateful and not is_allowed:
        why = "is refused: it has state that could block, or outlast the call"
        raise unsupported_op(module, op, why, "pass what it reads as an argument")
    return definition


def make_op(module: Module, op: Operation, inputs: Sequence[Any]) -> BuiltOp:
    """Adds an op without regions or callees to the current graph."""
    definition = _checked_definition(module, op)
    if definition.name == "Cast" and inputs[0].dtype in (tf.resource, tf.variant):
        return BuiltOp(inputs[0].op, list(inputs))  # Such a cast only refines the type.
    try:
        arguments = _keyword_arguments(definition, op, inputs)
        built = op_def_library.apply_op(definition.name, name=op.node_name, **arguments)
    except ValueError as error:  # The shapes cannot fit.
        raise failed_op(module, op, str(error)) from None
    except (TypeError, AttributeError, NotImplementedError) as error:
        why = f"cannot be set up: {str(error)[:_MAX_REASON_LENGTH]}"
        raise unsupported_op(module, op, why, "check its types and attributes") from None
    outputs = [] if isinstance(built, tf.Operation) else tf.nest.flatten(built)
    return BuiltOp(outputs[0].op if outputs else built, outputs)
