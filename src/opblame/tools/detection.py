"""Tells a file's kind by its content, with the signs that the tools give."""

from collections.abc import Iterable
from pathlib import Path

from opblame.formats.mlir.onnx_dialect import HAS_ONNX_DIALECT
from opblame.formats.model_formats import (
    UnknownFormat,
    model_format_of,
    refuse_flatbuffer,
    saved_model_folder,
)
from opblame.formats.python_function import python_function
from opblame.io.streams import InputFile, is_stream
from opblame.tools.base.file_kinds import (
    GRAPH_MODELS,
    MLIR_MODULE,
    ONNX_MODEL,
    OPENVINO_MODEL,
    OTHER_MODEL,
    Evidence,
    FileHead,
    FileKind,
)
from opblame.tools.registry import IMPORTERS

_KINDS = sorted((kind for importer in IMPORTERS for kind in importer.kinds), key=lambda kind: kind.evidence)
_KIND_OF_MODEL = {"onnx": ONNX_MODEL, "openvino": OPENVINO_MODEL, "mlir": MLIR_MODULE, "tf-mlir": MLIR_MODULE}


def _first_match(kinds: Iterable[FileKind], start: FileHead) -> FileKind | None:
    return next((kind for kind in kinds if kind.matches and kind.matches(start)), None)


def _model_kind(file: InputFile) -> FileKind | None:
    if not file.start:
        return None
    try:
        return _KIND_OF_MODEL.get(model_format_of(file.start, file.shown), OTHER_MODEL)
    except UnknownFormat:
        return None


def _kind_at_start(file: InputFile) -> FileKind | None:
    refuse_flatbuffer(file.start, file.shown)
    start = FileHead(file.start)
    stronger = (kind for kind in _KINDS if kind.evidence < Evidence.MODEL_FORMAT)
    weaker = (kind for kind in _KINDS if kind.evidence > Evidence.MODEL_FORMAT)
    return _first_match(stronger, start) or _model_kind(file) or _first_match(weaker, start)


def kind_of(file: InputFile) -> FileKind | None:
    """Returns None for a file of no known kind, which it has then read to its end."""
    if kind := _kind_at_start(file):
        return kind
    if kind := next((kind for kind in _KINDS if file.name.endswith(kind.endings)), None):
        return kind
    if is_stream(file.path):  # It can be read only once.
        return next((kind for kind in _KINDS if kind.is_streamed), None)
    for chunk in file.chunks():
        for kind in _KINDS:
            if kind.occurs_in and kind.occurs_in(chunk):
                return kind
    return None


def is_model(path: Path) -> bool:
    """Says whether a file is to be run, and not read. MLIR that onnx-mlir wrote is read, as a pass log is."""
    if is_stream(path):
        return False
    if python_function(path) or saved_model_folder(path):
        return True
    if path.is_dir():
        return False
    file = InputFile(path)
    kind = _kind_at_start(file)
    if kind is MLIR_MODULE:
        return not HAS_ONNX_DIALECT.search(file.start)
    return kind in (*GRAPH_MODELS, OTHER_MODEL)
