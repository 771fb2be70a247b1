"""Makes a graph of OpenVINO's layers, wherever they were read from."""

from dataclasses import dataclass, field

from opblame.build.matching.hints import HintedOp, Hints
from opblame.model.graph import Graph, Op, Tensor

_DETAILS = {
    "primitiveType": "kernel",
    "outputLayouts": "layout",
    "runtimePrecision": "precision",
    "execOrder": "order",
    "execTimeMcs": "microseconds",
}
_READ_ELSEWHERE = ("layerType", "originalLayersNames", "outputPrecisions", "fused_names")
_ALPHABET = "abcdefghijkl"
NOT_EXECUTED = "not_executed"


@dataclass
class Layer:
    name: str
    type: str
    inputs: list[tuple[int, int]]
    """For each input, the position of the layer that feeds it, and which output of that."""
    outputs: list[Tensor]
    tensor_names: list[list[str]]
    attributes: dict[str, str] = field(default_factory=dict)
    info: dict[str, str] = field(default_factory=dict)
    """OpenVINO's runtime info."""
    values: str = ""
    bodies: dict[str, Graph] = field(default_factory=dict)

    @property
    def is_constant(self) -> bool:
        return self.type in ("Const", "Constant")

    @property
    def is_input(self) -> bool:
        return self.type in ("Parameter", "Input")

    @property
    def is_output(self) -> bool:
        return self.type in ("Result", "Output")


def short_dtype(name: str) -> str:
    """`f32` for `FP32`."""
    name = name.lower().replace("fp", "f")
    return {"boolean": "bool", "unspecified": "", "dynamic": "", "undefined": ""}.get(name, name)


def tensor_names(layers: list[Layer]) -> list[list[str]]:
    """A name for each output of each layer: its own, or else its layer's. No two are the same."""
    taken: set[str] = set()
    names = []
    for layer in layers:
        own = []
        for index, stated in enumerate(layer.tensor_names):
            name = min(stated) if stated else f"{layer.name}:{index}" if index else layer.name
            while not name or name in taken:
                name += "'"
            taken.add(name)
            own.append(name)
        names.append(own)
    return names


def layouts(layer: Layer) -> list[str]:
    stated = layer.info.get("outputLayouts", "").split(",")
    stated += stated[-1:] * len(layer.outputs)
    return ["" if _ALPHABET.startswith(layout) or layout == "undef" else layout for layout in stated]


def _op(layer: Layer, inputs: list[str], outputs: list[str]) -> Op:
    # A Subgraph's list ends with a comma, and names may hold commas; the matcher puts those together again.
    origins = layer.info.get("originalLayersNames") or layer.info.get("fused_names", "")
    details = {_DETAILS.get(key, key): text for key, text in layer.info.items() if key not in _READ_ELSEWHERE}
    hints = Hints(made_from=tuple(origins.split(",")) if origins else ())
    return HintedOp(
        layer.name, layer.type, inputs, outputs, layer.attributes, layer.bodies, details, hints=hints
    )


def assemble(layers: list[Layer]) -> Graph:
    """A layer that ran once on weights while the model was compiled counts as a weight."""
    known_as: dict[str, tuple[str, ...]] = {}
    graph, names = Graph(known_as=known_as), tensor_names(layers)
    for layer, outputs in zip(layers, names, strict=True):
        inputs = [names[position][output] for position, output in layer.inputs]
        if layer.is_output:
            graph.outputs += inputs * (not layer.name.startswith("stub_"))
            continue
        for name, tensor, layout, stated in zip(
            outputs, layer.outputs, layouts(layer), layer.tensor_names, strict=False
        ):
            graph.tensors[name], known_as[name] = tensor._replace(layout=layout), tuple(stated)
        unrun = layer.info.get("execTimeMcs") == NOT_EXECUTED
        if layer.is_input:
            graph.inputs += outputs
        elif layer.is_constant or (unrun and inputs and all(name in graph.constants for name in inputs)):
            graph.constants |= dict.fromkeys(outputs, layer.values)
        else:
            graph.ops.append(_op(layer, inputs, outputs))
    return graph
