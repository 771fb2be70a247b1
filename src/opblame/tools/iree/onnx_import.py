"""Runs IREE's ONNX importer, inside the worker, with each op located at its node's line of `source`."""

import re
from pathlib import Path
from typing import Any

import onnx
from iree.compiler import ir
from iree.compiler.extras import onnx_importer
from iree.compiler.tools.import_onnx.importer_externalization_overrides import IREENodeImporter, ParamData

from opblame.formats.onnx.convert import tagged_node
from opblame.formats.onnx.loading import graphs, restore_weights, text
from opblame.tools.iree.stamps import stamp_file
from opblame.tools.iree.walk import walk

_EXTERNAL_FROM = 100
"""Elements; the default of `iree-import-onnx`."""


class ImportFailure(Exception):
    """Its arguments: the node's position or None, and the reason."""


class _ParameterNames:
    """IREE's own choice may repeat, and may hold a quote, which it cannot read back from bytecode."""

    def __init__(self) -> None:
        self._taken = {"main"}

    def add(self, tensor: str | bytes) -> str:
        name = re.sub(r"[^\w./-]", "_", text(tensor), flags=re.ASCII) or "constant"
        while name in self._taken:
            name += f"_{len(self._taken)}"
        self._taken.add(name)
        return name


def _failing_node(error: BaseException) -> int | None:
    """The importer does not say which node it was at, but its innermost frame with one does."""
    found, trace = None, error.__traceback__
    while trace:
        if isinstance(node := trace.tb_frame.f_locals.get("node"), onnx.NodeProto):
            found = tagged_node(node.name)
        trace = trace.tb_next
    return found


def import_model(
    light: str, content: str, shown: str, step: int, lines: list[int], parameters: str | None
) -> Any:
    model = onnx.ModelProto.FromString(Path(light).read_bytes())
    restore_weights(model, Path(content), Path(shown))
    model.graph.name = "main"
    context = ir.Context()
    try:
        info = onnx_importer.ModelInfo(model)
        module = info.create_module(context=context)
        if parameters:
            data = ParamData(None, _EXTERNAL_FROM, "model", "", parameters, None)
            importer = IREENodeImporter.define_function(info.main_graph, module.operation, data)
            importer.sanitize_name = _ParameterNames().add
        else:
            importer = onnx_importer.NodeImporter.define_function(info.main_graph, module.operation)
        importer.import_all()
        module.operation.verify()
        if parameters:
            importer.save_params()
    except Exception as error:  # The importer raises whatever a bad model happens to run into.
        reason = " ".join(str(error).partition(": input:")[0].split())[:300] or type(error).__name__
        raise ImportFailure(_failing_node(error), reason) from error

    # The importer locates a Constant at the name of its output, and every other op at its node's.
    names = {
        node.output[0] if node.op_type == "Constant" and node.attribute[0].name == "value" else node.name: tag
        for graph in graphs(model.graph)
        for node in graph.node
        if (tag := tagged_node(node.name)) is not None
    }
    for op in walk(module):
        if isinstance(op.location, ir.NameLoc) and op.location.name_str in names:
            op.location = ir.Location.file(stamp_file(step), lines[names[op.location.name_str]], 0, context)
    return module
