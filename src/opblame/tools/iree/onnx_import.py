"""Runs IREE's ONNX importer inside the worker, and locates each op at its node's line of `source`."""

import re
from pathlib import Path
from typing import Any

import onnx
from iree.compiler import ir
from iree.compiler.extras import onnx_importer
from iree.compiler.tools.import_onnx.importer_externalization_overrides import IREENodeImporter, ParamData

from opblame.formats.onnx.convert import tagged_node
from opblame.formats.onnx.loading import decoded_name, graphs, restore_weights
from opblame.tools.iree.stamps import stamp_file
from opblame.tools.iree.walk import walk

_MIN_EXTERNAL_ELEMENTS = 100
"""Weights from this size on go to the parameter archive. It is the default of `iree-import-onnx`."""
_MAX_REASON_LENGTH = 300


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
    restore_weights(model, Path(content), Path(shown))
    model.graph.name = "main"
    context = ir.Context()
    try:
        module = _run_importer(model, context, parameters)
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


def _run_importer(model: onnx.ModelProto, context: Any, parameters: str | None) -> Any:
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
        importer.save_params()
    return module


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
