"""A model as text: pseudo-code, or OpenVINO's own files."""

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


def _type(tensor: Tensor) -> str:
    sizes = ["..."] if tensor.shape is None else ["?" if size is None else str(size) for size in tensor.shape]
    return f"Tensor<{'x'.join([*sizes, tensor.dtype or '?'])}>"


def _target(layer: Layer, number: int) -> tuple[str, str]:
    """Its variable, and what stands before the `=`. Patched builds say which register an op writes."""
    if "reginfo" in layer.info:
        return (name := f"vmm{layer.info['reginfo']}"), name
    types = ",".join(map(_type, layer.outputs))
    return f"t{number}", f"{types if len(layer.outputs) == 1 else f'tuple({types})'} t{number}"


def _lines(model: Any, show_rt_info: bool) -> Iterator[str]:
    nodes = model.get_ordered_ops()
    yield f"model({','.join(port.get_node().get_friendly_name() for port in model.inputs)}):"
    yield from (f"  {key}={value}" for key, value in runtime_info(model).items())
    values: list[list[str]] = []
    for number, layer in enumerate(read_layers(nodes), 1):
        if layer.values and (layer.outputs[0].elements or 0) <= INLINE_VALUES:
            values.append([layer.values])
            continue
        name, target = _target(layer, number)
        values.append(
            [name] if len(layer.outputs) == 1 else [f"{name}[{k}]" for k in range(len(layer.outputs))]
        )
        arguments = [f"[r{layer.info['effectiveAddress']}]"] if "effectiveAddress" in layer.info else []
        arguments += [layer.values] if layer.values else [values[at][output] for at, output in layer.inputs]
        arguments += [f"{key}={text}" for key, text in layer.attributes.items()]
        yield f"    {target} = {layer.type}({','.join(arguments)})   # {layer.name}"
        if show_rt_info:
            yield from (f"        # {key}={text}" for key, text in layer.info.items())
    positions = {node.get_instance_id(): position for position, node in enumerate(nodes)}
    yield f"    return {','.join(values[positions[r.get_instance_id()]][0] for r in model.get_results())}"


def generate_str(model: Any, show_rt_info: bool = False) -> str:
    """Pseudo-code, a line for each op."""
    return "\n".join(map(printable, _lines(model, show_rt_info)))


def print_model(model: Any, show_rt_info: bool = False) -> None:
    print(generate_str(model, show_rt_info))


def serialize_model(model: Any, model_path: str | os.PathLike[str]) -> tuple[str, str]:
    """Writes the model's `.xml` and `.bin`, both or neither, and returns their paths."""
    xml = os.fspath(model_path)
    if not xml.endswith(".xml"):
        raise OpblameError(f"cannot write a model to {xml}", "end the name in .xml")
    paths = xml, xml.removesuffix(".xml") + ".bin"
    try:
        # The model may be mapped from the very file that it is to replace.
        with tempfile.TemporaryDirectory(prefix=".opblame-", dir=Path(xml).parent) as folder:
            drafts = Path(folder, "model.xml"), Path(folder, "model.bin")
            ov.serialize(model, *map(str, drafts))
            for draft, path in zip(drafts, paths, strict=True):
                draft.replace(path)
    except OSError as error:
        raise OpblameError(f"cannot write {xml}: {error.strerror}", "choose another place") from error
    return paths
