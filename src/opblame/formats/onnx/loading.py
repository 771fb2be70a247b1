"""Loads an ONNX file and its external data, and keeps the weights out of the way."""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

from opblame.model.errors import OpblameError, unreadable

DEFAULT_DOMAINS = ("", "ai.onnx")
"""Both of these name the domain of the standard ops."""
MIN_IR_VERSION = 4
"""Before this version of the format, every weight had to be an input too."""

_MAX_LIGHT_ELEMENTS = 1024
"""Tensors up to this many elements stay in a light model: shape inference may need their values."""

_DATA_FIELDS = ("raw_data", "float_data", "int32_data", "int64_data", "double_data", "uint64_data")


class ExternalData(NamedTuple):
    """The bytes of a file that have a tensor's values."""

    path: Path
    offset: int
    length: int


def decoded_name(name: str | bytes) -> str:
    """Returns a name as a string. Protobuf hands out bytes for one that is not valid UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def subgraphs(node: onnx.NodeProto) -> Iterator[tuple[str, onnx.GraphProto]]:
    """Yields the name and the graph of each body of a node."""
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.name, attribute.g
        for index, graph in enumerate(attribute.graphs):
            yield f"{attribute.name}{index}", graph


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """Yields the graph, and the bodies in it at any depth."""
    yield graph
    for node in graph.node:
        for _, body in subgraphs(node):
            yield from graphs(body)


def in_source_order(graph: onnx.GraphProto | onnx.FunctionProto) -> Iterator[onnx.NodeProto]:
    """Yields each node, followed by those of its bodies."""
    for node in graph.node:
        yield node
        for _, body in subgraphs(node):
            yield from in_source_order(body)


def nodes_of(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """Returns all the nodes of a model, with those of its bodies and functions."""
    bodies: list[onnx.GraphProto | onnx.FunctionProto] = [model.graph, *model.functions]
    return [node for body in bodies for node in in_source_order(body)]


def graphs_of(model: onnx.ModelProto) -> list[onnx.GraphProto]:
    """Returns the main graph and every body, even those in the model's functions."""
    bodies = [body for node in nodes_of(model) for _, body in subgraphs(node)]
    return [model.graph, *bodies]


def _attributes_of(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.AttributeProto]:
    for node in nodes:
        yield from node.attribute


def tensors_of(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Yields every tensor of a model, whether it is a weight or in an attribute."""
    for graph in graphs_of(model):
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield from (sparse.values, sparse.indices)
    for attribute in _attributes_of(nodes_of(model)):
        yield from attribute.tensors
        if attribute.HasField("t"):
            yield attribute.t
        if attribute.HasField("sparse_tensor"):
            yield from (attribute.sparse_tensor.values, attribute.sparse_tensor.indices)


def external_files(model: onnx.ModelProto, shown: Path) -> list[Path]:
    """Returns the files that have the model's external data, each once."""
    external = (tensor for tensor in tensors_of(model) if tensor.data_location == onnx.TensorProto.EXTERNAL)
    return list(dict.fromkeys(locate_external_data(tensor, shown).path for tensor in external))


def locate_data_without_links(model: onnx.ModelProto, shown: Path) -> Path:
    """Returns the real folder of a model's external data, and makes its tensors' locations start there."""
    folder = Path(os.path.commonpath([file.resolve().parent for file in external_files(model, shown)]))
    for tensor in tensors_of(model):
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            location = locate_external_data(tensor, shown).path.resolve().relative_to(folder)
            for entry in tensor.external_data:
                if entry.key == "location":
                    entry.value = location.as_posix()
    return folder


def parse(content: Path, shown: Path) -> onnx.ModelProto:
    """Parses the file `content` without its external data. Errors call it `shown`."""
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


def _is_in_model_folder(location: PurePosixPath, model: Path) -> bool:
    """Says whether a location of external data stays inside the model's folder, even through links."""
    if location.is_absolute() or ".." in location.parts or re.search("[:\0]", str(location)):
        return False
    real_path = Path(os.path.realpath(model.parent / location))
    # In Hugging Face's cache, the model and its data are both links into one other folder.
    folders = os.path.realpath(model.parent), Path(os.path.realpath(model)).parent
    return any(real_path.is_relative_to(folder) for folder in folders)


def locate_external_data(tensor: onnx.TensorProto, shown: Path) -> ExternalData:
    """Returns where a tensor's external data is, or raises if it is not all there."""
    entries = {entry.key: decoded_name(entry.value) for entry in tensor.external_data}
    location = PurePosixPath(entries.get("location", "").replace("\\", "/"))
    subject = f"{shown}: the data of tensor '{decoded_name(tensor.name)}'"
    path = shown.parent / location
    if not _is_in_model_folder(location, shown):
        raise OpblameError(
            f"{subject} lies outside the model's folder ({location})",
            "save the model with its data beside it",
        )
    if not os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
        raise OpblameError(f"{subject} is in {path}, which is missing", "copy that file along with the model")
    size = path.stat().st_size
    offset = entries.get("offset", "0")
    length = entries.get("length")
    if not offset.isdecimal() or not (length is None or length.isdecimal()):
        raise OpblameError(
            f"{subject} has an offset or length that is not a number", "export the model again"
        )
    end = size if length is None else int(offset) + int(length)
    if max(end, int(offset)) > size:
        raise OpblameError(
            f"{subject} ends at byte {end:,} of {path}, which is cut off at {size:,}", "copy that file again"
        )
    return ExternalData(path, offset=int(offset), length=end - int(offset))


def _embed(tensor: onnx.TensorProto, shown: Path) -> None:
    """Reads a tensor's external data, if it has any, into the tensor."""
    if tensor.data_location != onnx.TensorProto.EXTERNAL:
        return
    path, offset, length = locate_external_data(tensor, shown)
    try:
        with path.open("rb") as file:
            file.seek(offset)
            tensor.raw_data = file.read(length)
    except OSError as error:
        raise unreadable(path, error) from error
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")


def _detach(tensor: onnx.TensorProto) -> None:
    """Drops a tensor's values, and marks it as external so that `restore_weights` finds it."""
    for name in _DATA_FIELDS:
        tensor.ClearField(name)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="detached")


def load_light(content: Path, shown: Path) -> onnx.ModelProto:
    """Returns the model without the values of its large initializers, which `restore_weights` puts back.

    Shape inference and opset conversion copy the whole model, and refuse one over 2 GB.
    """
    model = parse(content, shown)
    for graph in graphs(model.graph):
        for tensor in graph.initializer:
            if graph is not model.graph or math.prod(tensor.dims) <= _MAX_LIGHT_ELEMENTS:
                _embed(tensor, shown)
            elif tensor.data_location == onnx.TensorProto.EXTERNAL:
                locate_external_data(tensor, shown)  # It raises if the data is missing.
            else:
                _detach(tensor)
        for attribute in _attributes_of(graph.node):
            if attribute.HasField("t"):
                _embed(attribute.t, shown)
    # Protobuf frees the weights only with the message that they were parsed into.
    return onnx.ModelProto.FromString(model.SerializeToString())


def restore_weights(
    light: onnx.ModelProto,
    content: Path,
    shown: Path,
    may_stay_external: Callable[[onnx.TensorProto], bool] = lambda tensor: False,
) -> None:
    """Puts back the values that `load_light` left out."""
    originals = {tensor.name: tensor for tensor in parse(content, shown).graph.initializer}
    for tensor in light.graph.initializer:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            tensor.CopyFrom(originals[tensor.name])
            if not may_stay_external(tensor):
                _embed(tensor, shown)
