"""This module tells a model's format by its content, and knows that a SavedModel is a folder."""

import hashlib
import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

from opblame.formats.python_function import python_function, refuse_python_file, refuse_pytorch_file
from opblame.io.files import BLOCK, STDIN, file_sha256, head, unpacked, unpacked_blocks
from opblame.io.packed import is_packed
from opblame.io.plain_text import clean_text, refuse_other_encodings
from opblame.model.errors import OpblameError

ModelFormat = Literal[
    "onnx", "mlir", "mlir-bytecode", "openvino", "tf-mlir", "savedmodel", "keras", "pytorch"
]

_MLIR_START = re.compile(
    r"""^[ \t]*
        (?: module\b
          | func\ +@
          | [\#!][\w.$]+\ *=      # the definition of an alias
          | \{-\#                 # a section of resources
          | "\w+\.[\w.]+"\(       # an op in generic form
          | \w+\.(?:func|global|module|executable)\b
        )""",
    re.MULTILINE | re.VERBOSE,
)
_MLIR_BYTECODE_MAGIC = b"ML\xefR"

_OPENVINO_START = re.compile(r"\s*(<\?xml[^>]*>\s*)?(?><!--.*?-->\s*)*+<net\b", re.DOTALL)
"""Matches the root element `net`, after any XML declaration and comments."""

_TF_OP = re.compile(r'"tf\.[A-Z_]\w*"\(|tf_executor\.graph')

_SAVED_MODEL = "saved_model.pb"

_KERAS = re.compile(rb"PK\x03\x04.{26}(metadata\.json|config\.json|model\.weights\.h5)", re.DOTALL)
"""Matches a zip archive whose first member is one of those that Keras writes."""


class _Refusal(NamedTuple):
    """What a file that opblame cannot read is, and what the user should do."""

    what: str
    hint: str


_FLATBUFFERS = {
    b"ORTM": _Refusal(
        "an .ort file, ONNX Runtime's own format", "give the .onnx file that it was converted from"
    ),
    b"TFL3": _Refusal("a .tflite file", "give the SavedModel or the .keras file that it was converted from"),
}
"""The models that are FlatBuffers, by their file identifier."""

_LOOKALIKES = {
    b"\x89hdf": _Refusal("an HDF5 file, such as Keras' old .h5", 'save it again: model.save("model.keras")'),
    b"version https://git-lfs": _Refusal("a Git LFS pointer, not the model itself", "fetch it: git lfs pull"),
    b"<!doctype html": _Refusal("a web page, not a model", "download the raw file"),
    b"<html": _Refusal("a web page, not a model", "download the raw file"),
    b"pk\x03\x04": _Refusal(
        "a zip archive or a PyTorch checkpoint", "unpack it, or load it in a function: FILE.py:FUNCTION"
    ),
    b"sqlite format 3": _Refusal(
        "a capture or a database, not a model", "to read a capture: opblame top FILE"
    ),
}
"""The files that people mistake for a model, by their first bytes in lower case."""


class UnknownFormat(OpblameError):
    """A file is neither a model nor one of the files that people mistake for a model."""


def saved_model_folder(path: Path) -> Path | None:
    """Returns the SavedModel's folder if `path` is that folder or its `saved_model.pb`, and else None."""
    folder = path.parent if path.name == _SAVED_MODEL else path
    if os.path.isfile(folder / _SAVED_MODEL):  # noqa: PTH113  (Path.is_file raises on an invalid name)
        return folder
    return None


def sha256(path: Path) -> str:
    """Returns a model's digest. That of a SavedModel covers its graph and its variables."""
    if function := python_function(path):
        return hashlib.sha256(f"{file_sha256(function.file)}:{function.name}".encode()).hexdigest()
    if folder := saved_model_folder(path):
        parts = [folder / _SAVED_MODEL, *sorted(folder.glob("variables/*"))]
        return hashlib.sha256("".join(map(file_sha256, parts)).encode()).hexdigest()
    return file_sha256(path)


def peek_format(path: Path) -> ModelFormat:
    """Returns the format of a model that may be compressed, and unpacks only its start."""
    if python_function(path):
        return "pytorch"
    if saved_model_folder(path) or not is_packed(head(path)):
        return model_format(path, path)
    start = b""
    blocks = unpacked_blocks(path)
    while len(start) < BLOCK and (block := next(blocks, b"")):
        start += block
    return model_format_of(start[:BLOCK], path)


def model_format(content: Path, shown: Path) -> ModelFormat:
    """Returns the format of an unpacked model. `shown` is the name by which the user knows the file."""
    return "savedmodel" if saved_model_folder(content) else model_format_of(head(content), shown)


def refuse_flatbuffer(start: bytes, shown: Path) -> None:
    """Raises if these are the first bytes of an .ort or a .tflite file."""
    identifier = start[4:8]
    if refusal := _FLATBUFFERS.get(identifier):
        raise OpblameError(f"{shown} is {refusal.what}, which opblame does not read", refusal.hint)


def _starts_like_onnx(start: bytes) -> bool:
    """A serialised ModelProto starts with field 1, `ir_version`, which is a small number."""
    return start[0] == 0x08 and start[1:2] < b"\x40"


def model_format_of(start: bytes, shown: Path) -> ModelFormat:
    """Returns the format of the model that starts with these bytes, or raises if it is not a model."""
    if not start:
        raise OpblameError(f"{shown} is empty", "export or download the model again")
    if _KERAS.match(start):
        return "keras"
    refuse_flatbuffer(start, shown)
    refuse_pytorch_file(start, shown)
    refuse_python_file(start, shown)
    for prefix, refusal in _LOOKALIKES.items():
        if start.lstrip().lower().startswith(prefix):
            raise OpblameError(f"{shown} is {refusal.what}", refusal.hint)
    if start.startswith(_MLIR_BYTECODE_MAGIC):
        return "mlir-bytecode"
    if _starts_like_onnx(start):
        return "onnx"
    text = clean_text(start)
    if _OPENVINO_START.match(text):
        return "openvino"
    if _TF_OP.search(text):
        return "tf-mlir"
    if _MLIR_START.search(text):
        return "mlir"
    refuse_other_encodings(text.encode(), "standard input" if shown == STDIN else shown)
    raise UnknownFormat(
        f"{shown} is neither an ONNX model nor MLIR nor OpenVINO IR",
        "give an .onnx, .mlir or .xml file, a SavedModel, or FILE.py:FUNCTION for PyTorch; "
        "for a oneDNN log, use `opblame top`",
    )


def model_content(path: Path, folder: Path) -> Path:
    """Returns a SavedModel's folder, or else the model's file, unpacked into `folder` if need be."""
    return saved_model_folder(path) or unpacked(path, folder)
