"""Reads the layers of an `openvino.Model` in memory. That needs no import of the runtime."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from opblame.formats.pseudocode import values_text
from opblame.model.graph import Tensor
from opblame.tools.openvino.layers import Layer, LayerOutput, short_dtype
from opblame.tools.openvino.xml import numpy_dtype

_SHOWN_VALUES = 16
"""`values_text` prints this many values. It marks the cut if it is given one more."""
_MAX_VALUES_AS_STRINGS = 1 << 12
"""A constant of a type that numpy lacks can only be read whole, so a larger one is not read."""


def _unwrap(wrapped: Any) -> Any:
    """Returns what an `OVAny` holds. Types that Python has no binding for can at best print themselves."""
    with suppress(RuntimeError, TypeError, AttributeError):
        value = wrapped.value
        if value is not None:
            return value
    with suppress(RuntimeError, TypeError, AttributeError):
        return wrapped.astype(str)
    return wrapped if isinstance(wrapped, str | int | float) else ""


def runtime_info(owner: Any) -> dict[str, Any]:
    """Returns the runtime info of a node, of one of its outputs, or of a model."""
    return {key: _unwrap(wrapped) for key, wrapped in owner.get_rt_info().items()}


def is_model(value: object) -> bool:
    """Says whether the value is an `openvino.Model`."""
    return hasattr(value, "get_ordered_ops")


def _value_text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_value_text, value))}]"
    if is_model(value):
        return f"model {value.get_friendly_name()}"
    return str(value)


def _tensor(output: Any) -> Tensor:
    dtype = short_dtype(output.get_element_type().get_type_name())
    shape = output.get_partial_shape()
    if shape.rank.is_dynamic:
        return Tensor(dtype, None)
    return Tensor(dtype, tuple(size.get_length() if size.is_static else None for size in shape))


def _first_values(constant: Any) -> Any:
    """Returns the start of a constant's array. `data` is a view, so a large weight is not copied."""
    return constant.data.reshape(-1)[: _SHOWN_VALUES + 1]


def _constant_text(constant: Any, tensor: Tensor) -> str:
    """Returns the first values of a constant as text."""
    if tensor.dtype == "bf16":  # A bfloat16 is the upper half of a float32.
        bits = _first_values(constant).view(np.uint16)
        return values_text((bits.astype(np.uint32) << 16).view(np.float32).tolist())
    if numpy_dtype(tensor.dtype):
        return values_text(_first_values(constant).tolist())
    if (tensor.elements or 0) > _MAX_VALUES_AS_STRINGS:
        return "[...]"
    try:
        strings = constant.get_value_strings()
    except RuntimeError:
        return "[...]"
    if len(strings) > _SHOWN_VALUES:
        strings = [*strings[:_SHOWN_VALUES], "..."]
    return f"[{','.join(strings)}]"


def _attributes(node: Any) -> Mapping[str, Any]:
    try:
        return dict(node.get_attributes())
    except (RuntimeError, TypeError):  # The op has an attribute that the bindings cannot show.
        return {}


def _read_layer(node: Any, position_by_id: Mapping[int, int]) -> Layer:
    info = {key: _value_text(value) for key, value in runtime_info(node).items()}
    inputs = [
        LayerOutput(position_by_id[source.get_node().get_instance_id()], source.get_index())
        for source in node.input_values()
    ]
    outputs = node.outputs()
    layer = Layer(
        name=node.get_friendly_name(),
        type=info.get("layerType", node.get_type_name()),
        inputs=inputs,
        outputs=list(map(_tensor, outputs)),
        tensor_names=[sorted(output.get_names()) for output in outputs],
        info=info,
    )
    if node.get_type_name() == "Constant":
        layer.values = _constant_text(node, layer.outputs[0])
    else:
        layer.attributes = {key: _value_text(value) for key, value in _attributes(node).items()}
    return layer


def read_layers(nodes: list[Any]) -> list[Layer]:
    """Returns a layer for each node of a model's `get_ordered_ops()`."""
    position_by_id = {node.get_instance_id(): position for position, node in enumerate(nodes)}
    return [_read_layer(node, position_by_id) for node in nodes]
