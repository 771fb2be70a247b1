"""Runs IREE's ONNX importer inside the worker, and locates each op at its node's line of `source`."""

import math
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import onnx
from iree import runtime
from iree.compiler import ir
from iree.compiler.extras import onnx_importer
from iree.compiler.tools.import_onnx.importer_externalization_overrides import IREENodeImporter, ParamData

from opblame.formats.onnx.convert import tagged_node
from opblame.formats.onnx.loading import decoded_name, graphs, locate_external_data, restore_weights
from opblame.tools.iree.stamps import stamp_file
from opblame.tools.iree.walk import walk

_MIN_EXTERNAL_ELEMENTS = 100
"""Weights from this size on go to the parameter archive. It is the default of `iree-import-onnx`."""
_MAX_REASON_LENGTH = 300
_PLAIN_TYPES = {
    onnx.TensorProto.DataType.Value(name)
    for name in ("FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT8", "UINT8", "INT16", "INT32", "INT64")
}


class ImportFailure(Exception):
    """The importer refused the model. `node` is the index of the node that it was at, if that is known."""

    def __init__(self, node: int | None, reason: str) -> None:
        super().__init__(node, reason)
        self.node = node
        self.reason = reason


class _ParameterNames:
    """Names the weights in the archive.

    IREE's own names may repeat, and may hold a quote, which it cannot read back from bytecode.
    """

    def __init__(self) -> None:
        self._taken = {"main"}

    def add(self, tensor_name: str | bytes) -> str:
        """Returns a safe name that no earlier weight has."""
        name = re.sub(r"[^\w./-]", "_", decoded_name(tensor_name), flags=re.ASCII) or "constant"
        while name in self._taken:
            name += f"_{len(self._taken)}"
        self._taken.add(name)
        return name


def import_model(
    without_weights: str, content: str, shown: str, step: int, node_lines: list[int], parameters: str | None
) -> Any:
    """Returns the MLIR module of the converted model `without_weights`, whose weights are in `content`.

    Large weights are written to the archive `parameters`, if one is given.
    """
    model = onnx.ModelProto.FromString(Path(without_weights).read_bytes())
    restore_weights(model, Path(content), Path(shown), lambda tensor: bool(parameters) and _is_plain(tensor))
    model.graph.name = "main"
    context = ir.Context()
    try:
        module = _run_importer(model, context, parameters, Path(shown))
    except Exception as error:  # The importer raises whatever a bad model happens to run into.
        message = str(error).partition(": input:")[0]
        reason = " ".join(message.split())[:_MAX_REASON_LENGTH] or type(error).__name__
        raise ImportFailure(_failing_node(error), reason) from error

    node_of_name = _nodes_by_location_name(model)
    for op in walk(module):
        if isinstance(op.location, ir.NameLoc) and op.location.name_str in node_of_name:
            line = node_lines[node_of_name[op.location.name_str]]
            op.location = ir.Location.file(stamp_file(step), line, 0, context)
    return module


def _run_importer(model: onnx.ModelProto, context: Any, parameters: str | None, shown: Path) -> Any:
    info = onnx_importer.ModelInfo(model)
    module = info.create_module(context=context)
    if parameters:
        archive = ParamData(None, _MIN_EXTERNAL_ELEMENTS, "model", "", parameters, None)
        importer = IREENodeImporter.define_function(info.main_graph, module.operation, archive)
        importer.sanitize_name = _ParameterNames().add
    else:
        importer = onnx_importer.NodeImporter.define_function(info.main_graph, module.operation)
    importer.import_all()
    module.operation.verify()
    if parameters:
        weights = {symbol: info.main_graph.initializer_map[name] for name, symbol in importer.globals}
        _write_archive(weights, shown, parameters)
    return module


def _is_plain(tensor: onnx.TensorProto) -> bool:
    """Says whether a tensor's bytes in a file are those that the archive wants. Packed ones are not."""
    return tensor.data_type in _PLAIN_TYPES


def _write_archive(weights: dict[str, onnx.TensorProto], shown: Path, archive: str) -> None:
    """Writes the weights under these names. External ones go from file to file, and not through memory."""
    index = runtime.ParameterIndex()
    with ExitStack() as stack:
        handles = {}
        for name, tensor in weights.items():
            if tensor.data_location != onnx.TensorProto.EXTERNAL:
                index.add_buffer(name, onnx.numpy_helper.to_array(tensor))
                continue
            path, offset, length = locate_external_data(tensor, shown)
            size = math.prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize
            if length < size:
                raise ValueError(f"tensor '{decoded_name(tensor.name)}' has {length} bytes, and needs {size}")
            if path not in handles:
                handles[path] = runtime.FileHandle.wrap_fd(stack.enter_context(path.open("rb")).fileno())
            index.add_from_file_handle(name, handles[path], size, offset)
        index.create_archive_file(archive)


def _failing_node(error: BaseException) -> int | None:
    """Returns the node that the importer was at. It does not say, but its innermost frame with one does."""
    index = None
    trace = error.__traceback__
    while trace:
        node = trace.tb_frame.f_locals.get("node")
        if isinstance(node, onnx.NodeProto):
            index = tagged_node(node.name)
        trace = trace.tb_next
    return index


def _nodes_by_location_name(model: onnx.ModelProto) -> dict[str, int]:
    """Maps the names in the importer's locations to the indexes of nodes.

    The importer locates a Constant at the name of its output, and every other op at its node's name.
    """
    indexes = {}
    for graph in graphs(model.graph):
        for node in graph.node:
            index = tagged_node(node.name)
            if index is None:
                continue
            is_constant = node.op_type == "Constant" and node.attribute[0].name == "value"
            name = node.output[0] if is_constant else node.name
            indexes[name] = index
    return indexes
