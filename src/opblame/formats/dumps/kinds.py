"""Tells by its content what a compiler, binutils or perf left in a file or a folder."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from opblame.formats.files import ELF, PERF_DATA, UnknownFormat, model_format_of
from opblame.formats.mlir.log import BANNER
from opblame.formats.onednn.blocks import has_marker, without_control_codes
from opblame.formats.onnx_mlir.reports import REPORT
from opblame.formats.plain_text import clean_text
from opblame.formats.streams import InputFile, is_stream

Kind = Literal["onnx", "mlir", "log", "elf", "objdump", "perf-data", "perf-script", "onednn", "model"]
"""A `log` has pass dumps, onnx-mlir's reports, or both. A `model` is one that can only be run."""

EXPECTED = (
    "import reads oneDNN verbose logs (ONEDNN_VERBOSE=1); MLIR, pass logs and folders of pass dumps; "
    "an ONNX model beside those; an ELF binary, or objdump's listing and line table; "
    "perf.data, or the output of perf script; and onnx-mlir's reports"
)

_MAGIC: dict[bytes, Kind] = {ELF: "elf", PERF_DATA: "perf-data"}
_OBJDUMP = re.compile(
    r"^(?:Disassembly of section \S+:|[0-9a-f]{8,16} <.*>:|File name +Line number +Starting address.*"
    r"|Program Headers:) *$",
    re.MULTILINE,
)
_PERF_SCRIPT = re.compile(
    r"PERF_RECORD_MMAP|^.*\d\.\d{6,9}: +(?:\d+ +)?[\w:/.=,-]+: *(?:[0-9a-f]+ .*)?$"
    r"|^(?:.*\d\.\d{6,9}:)?[ \t]+[0-9a-f]{4,16} (?:.+ )?\((?:[/.\[].*|\S+\.so\S*)\)$",
    re.MULTILINE,
)
_ROOT_FOLDER = "builtin_module_"
_LINE_START = 400


def _is_log(text: str) -> bool:
    return bool(("IR Dump " in text and BANNER.search(text)) or ("-REPORT==" in text and REPORT.search(text)))


def kind_at_start(file: InputFile) -> Kind | None:
    start = file.start
    if found := next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), None):
        return found
    if has_marker(start):
        return "onednn"
    text = clean_text(start)
    if _is_log(text):
        return "log"
    try:
        model = model_format_of(start, file.shown) if start else None
    except UnknownFormat:
        model = None
    if model:
        return "onnx" if model == "onnx" else "mlir" if model in ("mlir", "tf-mlir") else "model"
    if _OBJDUMP.search(text):
        return "objdump"
    if _PERF_SCRIPT.search("\n".join(line[:_LINE_START] for line in text.split("\n"))):
        return "perf-script"
    return None


def kind_of(file: InputFile) -> Kind | None:
    """A log's first line may come after any amount of other output, so an unknown file is read to its end."""
    if found := kind_at_start(file):
        return found
    for chunk in () if is_stream(file.path) else file.chunks():
        if _is_log(chunk) or has_marker(without_control_codes(chunk.encode())):
            return "log" if _is_log(chunk) else "onednn"
    return None


def is_tree(folder: Path) -> bool:
    """Whether it is what `--mlir-print-ir-tree-dir` makes for the module."""
    return folder.is_dir() and folder.absolute().name.startswith(_ROOT_FOLDER)


def entries(folder: Path) -> Iterator[Path]:
    """Its files that are not hidden, and its trees of dumps, which may lie one folder down."""
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            inner = sorted(path.glob(f"{_ROOT_FOLDER}*")) if path.is_dir() else []
            yield from filter(is_tree, inner) if inner and not is_tree(path) else [path]
