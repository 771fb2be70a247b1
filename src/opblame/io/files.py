"""Files as people save them: compressed, in another encoding, or copied from a CI log."""

import hashlib
import os
import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, NoReturn

from opblame.io import limits
from opblame.io.packed import is_packed, refuse_early, unpack
from opblame.io.plain_text import clean_text, refuse_other_encodings
from opblame.model.errors import OpblameError, unreadable

ModelFormat = Literal["onnx", "mlir", "mlir-bytecode", "openvino", "tf-mlir", "savedmodel", "keras"]

STDIN = Path("-")
BLOCK = 1 << 16
ELF, PERF_DATA = b"\x7fELF", b"PERFILE2"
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


def head(path: Path, size: int = 1 << 16) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise unreadable(path, error) from error


def read_blocks(path: Path) -> Iterator[bytes]:
    try:
        with open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            yield from iter(partial(file.read, BLOCK), b"")
    except OSError as error:
        raise unreadable(path, error) from error


def whole_text(content: Path, shown: Path) -> str:
    if content.stat().st_size > limits.WHOLE_TEXT:
        raise limits.too_large(shown)
    text = clean_text(content.read_bytes())
    if "\0" in text:
        refuse_other_encodings(text.encode(), shown)
    return text


def write_whole(path: Path, content: str | bytes) -> None:
    """Under another name first, so that a failure leaves what was there."""
    data = content.encode() if isinstance(content, str) else content
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".opblame-{secrets.token_hex(6)}.tmp")
    try:
        if path.exists() and not path.is_file():  # A pipe or a device must stay what it is.
            path.write_bytes(data)
            return
        draft.write_bytes(data)
        draft.replace(target)
    except OSError as error:
        raise OpblameError(f"cannot write {path}: {error.strerror}", "choose another place") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def saved_model(path: Path) -> Path | None:
    """The folder of the SavedModel that `path` is, or is the main file of."""
    folder = path.parent if path.name == _SAVED_MODEL else path
    return folder if os.path.isfile(folder / _SAVED_MODEL) else None  # noqa: PTH113  (it raises on no name)


def sha256(path: Path) -> str:
    if folder := saved_model(path):
        parts = [folder / _SAVED_MODEL, *sorted(folder.glob("variables/*"))]
        return hashlib.sha256("".join(map(_file_sha256, parts)).encode()).hexdigest()
    return _file_sha256(path)


def _file_sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise unreadable(path, error) from error


def _plain_blocks(path: Path) -> Iterator[bytes]:
    def refuse(why: str) -> NoReturn:
        raise OpblameError(f"{path} is compressed, and cut off or damaged", "copy or download it again")

    return unpack(read_blocks(path), path, refuse)


def unpacked(path: Path, folder: Path) -> Path:
    """`path` itself, or its contents as a file in `folder` if it is compressed."""
    if saved := saved_model(path):
        return saved
    if not is_packed(head(path)):
        return path
    refuse_early(read_blocks(path), path)
    with (target := folder / "unpacked").open("wb") as plain:
        plain.writelines(_plain_blocks(path))
    return target


def peek_format(path: Path) -> ModelFormat:
    """Of a file that may be compressed."""
    if saved_model(path) or not is_packed(head(path)):
        return model_format(path, path)
    start, blocks = b"", _plain_blocks(path)
    while len(start) < BLOCK and (block := next(blocks, b"")):
        start += block
    return model_format_of(start[:BLOCK], path)


def contains(path: Path, *needles: bytes) -> bool:
    overlap, last = max(map(len, needles)), b""
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            last = last[-overlap:] + block
            if any(needle in last for needle in needles):
                return True
    return False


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


StrPath = str | os.PathLike[str]
