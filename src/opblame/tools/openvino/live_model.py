"""An `openvino.Model` in memory, as layers. Reading one needs no import of the runtime."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from opblame.formats.pseudocode import values_text
from opblame.model.graph import Tensor
from opblame.tools.openvino.layers import Layer, short_dtype
from opblame.tools.openvino.xml import numpy_dtype

_SHOWN_VALUES = 17
"""One more than `values_text` prints, so that it marks the cut."""


def _value(stored: Any) -> Any:
    """What an `OVAny` holds. Types that Python has no binding for can at best print themselves."""
    with suppress(RuntimeError, TypeError, AttributeError):
        if (value := stored.value) is not None:
            return value
    with suppress(RuntimeError, TypeError, AttributeError):
        return stored.astype(str)
    return stored if isinstance(stored, str | int | float) else ""


def runtime_info(holder: Any) -> dict[str, Any]:
    """Of a node, of one of its outputs, or of a model."""
    return {key: _value(stored) for key, stored in holder.get_rt_info().items()}


def is_model(value: object) -> bool:
    return hasattr(value, "get_ordered_ops")


def _text(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"[{','.join(map(_text, value))}]"
    return f"model {value.get_friendly_name()}" if is_model(value) else str(value)


def _tensor(output: Any) -> Tensor:
    shape = output.get_partial_shape()
    sizes = None if shape.rank.is_dynamic else tuple(d.get_length() if d.is_static else None for d in shape)
    return Tensor(short_dtype(output.get_element_type().get_type_name()), sizes)


def _values(constant: Any, tensor: Tensor) -> str:
    """`data` is a view, so a large weight is not copied."""
    if tensor.dtype == "bf16":
        first = constant.data.reshape(-1)[:_SHOWN_VALUES].view(np.uint16)
        return values_text((first.astype(np.uint32) << 16).view(np.float32).tolist())
    if numpy_dtype(tensor.dtype):
        return values_text(constant.data.reshape(-1)[:_SHOWN_VALUES].tolist())
    with suppress(RuntimeError):
        if (tensor.elements or 0) <= 1 << 12:
            strings = constant.get_value_strings()
            return f"[{','.join(strings[: _SHOWN_VALUES - 1])}{',...' * (len(strings) >= _SHOWN_VALUES)}]"
    return "[...]"


def _attributes(node: Any) -> Mapping[str, Any]:
    try:
        return dict(node.get_attributes())
    except (RuntimeError, TypeError):  # An op with an attribute that the bindings cannot show.
        return {}


def read_layers(nodes: list[Any]) -> list[Layer]:
    """`nodes` are a model's `get_ordered_ops()`."""
    positions = {node.get_instance_id(): position for position, node in enumerate(nodes)}
    layers = []
    for node in nodes:
        info, outputs = {key: _text(value) for key, value in runtime_info(node).items()}, node.outputs()
        layer = Layer(
            node.get_friendly_name(),
            info.get("layerType", node.get_type_name()),
            [(positions[fed.get_node().get_instance_id()], fed.get_index()) for fed in node.input_values()],
            list(map(_tensor, outputs)),
            [sorted(output.get_names()) for output in outputs],
            info=info,
        )
        if node.get_type_name() == "Constant":
            layer.values = _values(node, layer.outputs[0])
        else:
            layer.attributes = {key: _text(value) for key, value in _attributes(node).items()}
        layers.append(layer)
    return layers
