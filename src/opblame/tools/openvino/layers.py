"""Makes a graph of OpenVINO's layers, wherever they were read from."""

from dataclasses import dataclass, field
from typing import NamedTuple

from opblame.build.matching.hints import HintedOp, Hints
from opblame.model.graph import Graph, Op, Tensor
from opblame.runtime.hook.decoder_names import STATE_PREFIX

_DETAIL_NAMES = {
    "primitiveType": "kernel",
    "outputLayouts": "layout",
    "runtimePrecision": "precision",
    "execOrder": "order",
    "execTimeMcs": "microseconds",
}
"""These keys of a layer's runtime info have other names among an op's details."""
_NOT_DETAILS = ("layerType", "originalLayersNames", "outputPrecisions", "fused_names")
"""These keys of the runtime info become an op's type, hints or tensors instead."""
_RENAMED_DTYPES = {"boolean": "bool", "unspecified": "", "dynamic": "", "undefined": ""}
_PLAIN_LAYOUT = "abcdefghijkl"
"""A layout has a letter for each dimension, so any start of this is their plain order."""
_NOT_EXECUTED = "not_executed"


class LayerOutput(NamedTuple):
    """Refers to one output of a layer."""

    layer: int
    """This is the layer's position in its list."""
    port: int
    """This is the output's position among those of the layer."""


@dataclass
class Layer:
    """Is a node of an OpenVINO model. Its constants, inputs and outputs are layers too."""

    name: str
    type: str
    inputs: list[LayerOutput]
    outputs: list[Tensor]
    tensor_names: list[list[str]]
    """Each output may have any number of names."""
    attributes: dict[str, str] = field(default_factory=dict)
    info: dict[str, str] = field(default_factory=dict)
    """This is OpenVINO's runtime info."""
    values: str = ""
    """A constant has its values here as text, if they were read."""
    bodies: dict[str, Graph] = field(default_factory=dict)

    @property
    def is_constant(self) -> bool:
        """Says whether it is a weight."""
        return self.type in ("Const", "Constant")

    @property
    def is_input(self) -> bool:
        """Says whether it is an input of the model, as the IR or an execution graph calls that."""
        return self.type in ("Parameter", "Input")

    @property
    def is_output(self) -> bool:
        """Says whether it is an output of the model, as the IR or an execution graph calls that."""
        return self.type in ("Result", "Output")


def short_dtype(name: str) -> str:
    """Returns opblame's name for one of OpenVINO's types, such as `f32` for `FP32`."""
    name = name.lower().replace("fp", "f")
    return _RENAMED_DTYPES.get(name, name)


def _preferred_tensor_name(layer: Layer, port: int) -> str:
    if layer.tensor_names[port]:
        return min(layer.tensor_names[port])
    return f"{layer.name}:{port}" if port else layer.name


def unique_tensor_names(layers: list[Layer]) -> list[list[str]]:
    """Returns a name for each output of each layer: its own, or else its layer's. No two are the same."""
    taken: set[str] = set()
    names = []
    for layer in layers:
        output_names = []
        for port in range(len(layer.tensor_names)):
            name = _preferred_tensor_name(layer, port)
            while not name or name in taken:
                name += "'"
            taken.add(name)
            output_names.append(name)
        names.append(output_names)
    return names


def outputs_with_layouts(layer: Layer) -> list[Tensor]:
    """Returns the layer's outputs with their layouts. The last that it states holds for any later output."""
    layouts = layer.info.get("outputLayouts", "").split(",")
    tensors = []
    for port, tensor in enumerate(layer.outputs):
        layout = layouts[min(port, len(layouts) - 1)]
        if _PLAIN_LAYOUT.startswith(layout) or layout == "undef":
            layout = ""
        tensors.append(tensor._replace(layout=layout))
    return tensors


def _to_op(layer: Layer, inputs: list[str], outputs: list[str]) -> Op:
    # A Subgraph's list ends with a comma, and names may hold commas; the matcher puts those together again.
    origins = layer.info.get("originalLayersNames") or layer.info.get("fused_names", "")
    details = {
        _DETAIL_NAMES.get(key, key): text for key, text in layer.info.items() if key not in _NOT_DETAILS
    }
    return HintedOp(
        layer.name,
        layer.type,
        inputs,
        outputs,
        attributes=layer.attributes,
        bodies=layer.bodies,
        details=details,
        hints=Hints(made_from=tuple(origins.split(",")) if origins else ()),
    )


def _was_folded(layer: Layer, inputs: list[str], graph: Graph) -> bool:
    """Says whether the layer ran only once, on weights, while the model was compiled."""
    if layer.info.get("execTimeMcs") != _NOT_EXECUTED or not inputs:
        return False
    return all(name in graph.constants for name in inputs)


def build_graph(layers: list[Layer]) -> Graph:
    """Returns the graph of the layers. One that ran once while the model was compiled counts as a weight."""
    known_as: dict[str, tuple[str, ...]] = {}
    graph = Graph(known_as=known_as)
    names = unique_tensor_names(layers)
    for layer, outputs in zip(layers, names, strict=True):
        inputs = [names[source.layer][source.port] for source in layer.inputs]
        if layer.is_output:
            if not layer.name.startswith("stub_"):
                graph.outputs += inputs
            continue
        for name, tensor, aliases in zip(
            outputs, outputs_with_layouts(layer), layer.tensor_names, strict=False
        ):
            graph.tensors[name] = tensor
            known_as[name] = tuple(aliases)
        if layer.is_input:
            graph.inputs += outputs
        elif layer.is_constant or _was_folded(layer, inputs, graph):
            graph.constants |= dict.fromkeys(outputs, layer.values)
        else:
            graph.ops.append(_to_op(layer, inputs, outputs))
    return graph


def state_name(read_value: Op) -> str:
    """Returns the name under which the variable of a ReadValue is set like an input."""
    return STATE_PREFIX + read_value.attributes.get("variable_id", "").strip('"')
