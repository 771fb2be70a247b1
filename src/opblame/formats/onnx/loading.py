"""Loads an ONNX file and its external data, and keeps the weights out of the way."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import onnx
from google.protobuf.message import DecodeError

from opblame.model.errors import OpblameError, unreadable

_SMALL = 1024
"""Tensors up to this many elements stay in a light model: shape inference may need their values."""

_DATA_FIELDS = ("raw_data", "float_data", "int32_data", "int64_data", "double_data", "uint64_data")


def text(name: str | bytes) -> str:
    """Protobuf hands out a string that is not UTF-8 as bytes."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def subgraphs(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.name, attribute.g
        for index, graph in enumerate(attribute.graphs):
            yield f"{attribute.name}{index}", graph


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and the bodies in it at any depth."""
    yield graph
    for node in graph.node:
        for _, body in subgraphs(node):
            yield from graphs(body)


def in_source_order(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    """Each node, followed by those of its bodies."""
    for node in graph.node:
        yield node
        for _, body in subgraphs(node):
            yield from in_source_order(body)


def nodes_of(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Those of its functions too."""
    bodies: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    return [node for body in bodies for node in in_source_order(body)]


def tensors_of(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every tensor that a model holds, as a weight or in an attribute."""
    nodes = nodes_of(model)
    for graph in (model.graph, *(body for node in nodes for _, body in subgraphs(node))):
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        yield from attribute.tensors
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("sparse_tensor"):
            yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)


def external_files(model: onnx.ModelProto, shown: Path) -> list[Path]:
    external = (tensor for tensor in tensors_of(model) if tensor.data_location == onnx.TensorProto.EXTERNAL)
    return list(dict.fromkeys(external_place(tensor, shown)[0] for tensor in external))


def parse(content: Path, shown: Path) -> onnx.ModelProto:
    try:
        model = onnx.ModelProto.FromString(content.read_bytes())
    except OSError as error:
        raise unreadable(shown, error) from error
    except DecodeError:
        model = None
    # The opsets follow the graph, so a file that is cut between two fields lacks them.
    if model is None or not model.HasField("graph") or not model.opset_import:
        raise OpblameError(
            f"{shown} starts like an ONNX model, but is cut off or damaged "
            f"({content.stat().st_size:,} bytes)",
            "export, copy or download it again; bodies may nest 30 deep at most",
        )
    if not model.graph.node:
        raise OpblameError(f"{shown} has no nodes", "there is nothing to measure; check the export")
    return model


def external_place(tensor: onnx.TensorProto, shown: Path) -> tuple[Path, int, int]:
    """The file, offset and length of a tensor's external data, checked to be there."""
    entries = {entry.key: text(entry.value) for entry in tensor.external_data}
    location = PurePosixPath(entries.get("location", "").replace("\\", "/"))
    about = f"{shown}: the data of tensor '{text(tensor.name)}'"
    path = shown.parent / location
    is_plain = not (location.is_absolute() or ".." in location.parts or re.search("[:\0]", str(location)))
    # In Hugging Face's cache, the model and its data are both links into one other folder.
    homes = os.path.realpath(shown.parent), Path(os.path.realpath(shown)).parent
    if not is_plain or not any(Path(os.path.realpath(path)).is_relative_to(home) for home in homes):
        raise OpblameError(
            f"{about} lies outside the model's folder ({location})", "save the model with its data beside it"
        )
    if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
        raise OpblameError(f"{about} is in {path}, which is missing", "copy that file along with the model")
    size = path.stat().st_size
    offset, length = entries.get("offset", "0"), entries.get("length")
    if not offset.isdecimal() or not (length is None or length.isdecimal()):
        raise OpblameError(f"{about} has an offset or length that is no number", "export the model again")
    end = size if length is None else int(offset) + int(length)
    if max(end, int(offset)) > size:
        raise OpblameError(
            f"{about} ends at byte {end:,} of {path}, which is cut off at {size:,}", "copy that file again"
        )
    return path, int(offset), end - int(offset)


def _embed(tensor: onnx.TensorProto, shown: Path) -> None:
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        return
    path, offset, length = external_place(tensor, shown)
    try:
        with path.open("rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
    except OSError as error:
        raise unreadable(path, error) from error
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def load_light(content: Path, shown: Path) -> onnx.ModelProto:
    """The model without the values of its large initializers, which `restore_weights` puts back.

    Shape inference and opset conversion copy the whole model, and refuse one over 2 GB.
    """
    model = parse(content, shown)
    for graph in graphs(model.graph):
        for tensor in graph.initializer:
            if graph is not model.graph or math.prod(tensor.dims) <= _SMALL:
                _embed(tensor, shown)
            elif tensor.data_location == onnx.TensorProto.EXTERNAL:
                external_place(tensor, shown)
            else:
                for name in _DATA_FIELDS:
                    tensor.ClearField(name)
                tensor.data_location = onnx.TensorProto.EXTERNAL
                tensor.external_data.add(key="location", value="detached")
        for attribute in (attribute for node in graph.node for attribute in node.attribute):
            if attribute.HasField("t"):
                _embed(attribute.t, shown)
    # Protobuf frees the weights only with the message that they were parsed into.
    return onnx.ModelProto.FromString(model.SerializeToString())


def restore_weights(light: onnx.ModelProto, content: Path, shown: Path) -> None:
    originals = {tensor.name: tensor for tensor in parse(content, shown).graph.initializer}
    for tensor in light.graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.CopyFrom(originals[tensor.name])
            _embed(tensor, shown)
