"""This module tells a model's format by its content, and knows that a SavedModel is a folder."""

import hashlib
import os
import re
from pathlib import Path
from typing import Literal

from opblame.io.files import BLOCK, STDIN, file_sha256, head, unpacked, unpacked_blocks
from opblame.io.packed import is_packed
from opblame.io.plain_text import clean_text, refuse_other_encodings
from opblame.model.errors import OpblameError

ModelFormat = Literal["onnx", "mlir", "mlir-bytecode", "openvino", "tf-mlir", "savedmodel", "keras"]

_MLIR_START = re.compile(
    r'^[ \t]*(?:module\b|func +@|[#!][\w.$]+ *=|\{-#|"\w+\.[\w.]+"\('
    r"|\w+\.(?:func|global|module|executable)\b)",
    re.MULTILINE,
)

_TF_OP = re.compile(r'"tf\.[A-Z_]\w*"\(|tf_executor\.graph')

_SAVED_MODEL = "saved_model.pb"

_KERAS = re.compile(rb"PK\x03\x04.{26}(metadata\.json|config\.json|model\.weights\.h5)", re.DOTALL)
"""A zip archive, known by its first member."""

_FLATBUFFERS = {
    b"ORTM": ("an .ort file, ONNX Runtime's own format", "give the .onnx file that it was converted from"),
    b"TFL3": ("a .tflite file", "give the SavedModel or the .keras file that it was converted from"),
}

_LOOKALIKES = (
    (b"\x89hdf", "an HDF5 file, such as Keras' old .h5", 'save it again: model.save("model.keras")'),
    (b"version https://git-lfs", "a Git LFS pointer, not the model itself", "fetch it: git lfs pull"),
    (b"<!doctype html", "a web page, not a model", "download the raw file"),
    (b"<html", "a web page, not a model", "download the raw file"),
    (b"pk\x03\x04", "a zip archive or a PyTorch checkpoint", "unpack it, or export it: torch.onnx.export"),
    (b"sqlite format 3", "a capture or a database, not a model", "to read a capture: opblame top FILE"),
)


class UnknownFormat(OpblameError):
    """A file is no model, and nothing that people take for one."""


def saved_model(path: Path) -> Path | None:
    """The folder of the SavedModel that `path` is, or is the main file of."""
    folder = path.parent if path.name == _SAVED_MODEL else path
    return folder if os.path.isfile(folder / _SAVED_MODEL) else None  # noqa: PTH113  (it raises on no name)


def sha256(path: Path) -> str:
    if folder := saved_model(path):
        parts = [folder / _SAVED_MODEL, *sorted(folder.glob("variables/*"))]
        return hashlib.sha256("".join(map(file_sha256, parts)).encode()).hexdigest()
    return file_sha256(path)


def peek_format(path: Path) -> ModelFormat:
    """Of a file that may be compressed."""
    if saved_model(path) or not is_packed(head(path)):
        return model_format(path, path)
    start, blocks = b"", unpacked_blocks(path)
    while len(start) < BLOCK and (block := next(blocks, b"")):
        start += block
    return model_format_of(start[:BLOCK], path)


def model_format(content: Path, shown: Path) -> ModelFormat:
    """Tells the format by content. `shown` is the name by which the user knows the file."""
    return "savedmodel" if saved_model(content) else model_format_of(head(content), shown)


def refuse_flatbuffer(start: bytes, shown: Path) -> None:
    if start[4:8] in _FLATBUFFERS:
        what, hint = _FLATBUFFERS[start[4:8]]
        raise OpblameError(f"{shown} is {what}, which opblame does not read", hint)


def model_format_of(start: bytes, shown: Path) -> ModelFormat:
    if not start:
        raise OpblameError(f"{shown} is empty", "export or download the model again")
    if _KERAS.match(start):
        return "keras"
    refuse_flatbuffer(start, shown)
    for prefix, what, hint in _LOOKALIKES:
        if start.lstrip().lower().startswith(prefix):
            raise OpblameError(f"{shown} is {what}", hint)
    if start.startswith(b"ML\xefR"):
        return "mlir-bytecode"
    # A serialised ModelProto starts with field 1, `ir_version`, a small number.
    if start[0] == 0x08 and start[1:2] < b"\x40":
        return "onnx"
    text = clean_text(start)
    if re.match(r"\s*(<\?xml[^>]*>\s*)?(?><!--.*?-->\s*)*+<net\b", text, re.DOTALL):
        return "openvino"
    if _TF_OP.search(text):
        return "tf-mlir"
    if _MLIR_START.search(text):
        return "mlir"
    refuse_other_encodings(text.encode(), "standard input" if shown == STDIN else shown)
    raise UnknownFormat(
        f"{shown} is neither an ONNX model nor MLIR nor OpenVINO IR",
        "give an .onnx, .mlir or .xml file, or a SavedModel; for a oneDNN log, use `opblame top`",
    )


def model_content(path: Path, folder: Path) -> Path:
    """Returns a SavedModel's folder, or else the model's file, unpacked into `folder` if need be."""
    return saved_model(path) or unpacked(path, folder)
