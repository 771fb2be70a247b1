"""Writes a model as text: as pseudo-code, or as OpenVINO's own files."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opblame.formats.pseudocode import INLINE_VALUES
from opblame.model.errors import OpblameError
from opblame.model.graph import Tensor
from opblame.model.text import printable
from opblame.ovhelper._openvino import ov
from opblame.tools.openvino.layers import Layer
from opblame.tools.openvino.live_model import read_layers, runtime_info


def _type_text(tensor: Tensor) -> str:
    """Returns a type such as `Tensor<1x?xf32>`."""
    sizes = ["..."]
    if tensor.shape is not None:
        sizes = ["?" if size is None else str(size) for size in tensor.shape]
    return f"Tensor<{'x'.join([*sizes, tensor.dtype or '?'])}>"


def _variable(layer: Layer, number: int) -> str:
    """Returns the name of a layer's result. Patched builds say which register an op writes."""
    if "reginfo" in layer.info:
        return f"vmm{layer.info['reginfo']}"
    return f"t{number}"


def _declaration(layer: Layer, variable: str) -> str:
    """Returns what stands before the `=`. A register has no type."""
    if "reginfo" in layer.info:
        return variable
    types = ",".join(map(_type_text, layer.outputs))
    if len(layer.outputs) == 1:
        return f"{types} {variable}"
    return f"tuple({types}) {variable}"


def _output_references(layer: Layer, variable: str) -> list[str]:
    """Returns how later lines refer to each of the layer's outputs."""
    if len(layer.outputs) == 1:
        return [variable]
    return [f"{variable}[{port}]" for port in range(len(layer.outputs))]


def _arguments(layer: Layer, references: list[list[str]]) -> list[str]:
    """Returns a layer's address in a patched build, its values or inputs, and its attributes."""
    arguments = []
    if "effectiveAddress" in layer.info:
        arguments.append(f"[r{layer.info['effectiveAddress']}]")
    if layer.values:
        arguments.append(layer.values)
    else:
        arguments += [references[source.layer][source.port] for source in layer.inputs]
    arguments += [f"{key}={text}" for key, text in layer.attributes.items()]
    return arguments


def _is_inlined(layer: Layer) -> bool:
    """Says whether the layer is a constant so small that its values stand wherever it is used."""
    return bool(layer.values) and (layer.outputs[0].elements or 0) <= INLINE_VALUES


def _lines(model: Any, show_rt_info: bool) -> Iterator[str]:
    nodes = model.get_ordered_ops()
    input_names = [port.get_node().get_friendly_name() for port in model.inputs]
    yield f"model({','.join(input_names)}):"
    for key, value in runtime_info(model).items():
        yield f"  {key}={value}"

    references: list[list[str]] = []  # This has the text for each output of each layer so far.
    for number, layer in enumerate(read_layers(nodes), 1):
        if _is_inlined(layer):
            references.append([layer.values])
            continue
        variable = _variable(layer, number)
        references.append(_output_references(layer, variable))
        call = f"{layer.type}({','.join(_arguments(layer, references))})"
        yield f"    {_declaration(layer, variable)} = {call}   # {layer.name}"
        if show_rt_info:
            for key, text in layer.info.items():
                yield f"        # {key}={text}"

    position_by_id = {node.get_instance_id(): position for position, node in enumerate(nodes)}
    results = [references[position_by_id[result.get_instance_id()]][0] for result in model.get_results()]
    yield f"    return {','.join(results)}"


def generate_str(model: Any, show_rt_info: bool = False) -> str:
    """Returns the model as pseudo-code, with a line for each op."""
    return "\n".join(map(printable, _lines(model, show_rt_info)))


def print_model(model: Any, show_rt_info: bool = False) -> None:
    """Prints the model as pseudo-code."""
    print(generate_str(model, show_rt_info))


def serialize_model(model: Any, model_path: str | os.PathLike[str]) -> tuple[str, str]:
    """Writes the model's `.xml` and `.bin`, both or neither, and returns their paths."""
    xml = os.fspath(model_path)
    if not xml.endswith(".xml"):
        raise OpblameError(f"cannot write a model to {xml}", "end the name in .xml")
    weights = xml.removesuffix(".xml") + ".bin"
    try:
        # The model may be mapped from the very file that it is to replace.
        with tempfile.TemporaryDirectory(prefix=".opblame-", dir=Path(xml).parent) as folder:
            draft_xml = Path(folder, "model.xml")
            draft_weights = Path(folder, "model.bin")
            ov.serialize(model, str(draft_xml), str(draft_weights))
            draft_xml.replace(xml)
            draft_weights.replace(weights)
    except OSError as error:
        raise OpblameError(f"cannot write {xml}: {error.strerror}", "choose another place") from error
    return xml, weights
