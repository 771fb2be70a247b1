"""Tells by its content what a compiler, a runtime, binutils or perf left in a file or a folder."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from opblame.formats.chrome.events import IS_TRACE
from opblame.formats.mlir.log import BANNER
from opblame.formats.mlir.tree import ROOT_FOLDER, is_tree
from opblame.io.files import ELF, PERF_DATA, UnknownFormat, head, model_format_of, refuse_flatbuffer
from opblame.io.plain_text import clean_text
from opblame.io.streams import InputFile, is_stream
from opblame.tools.glow.console_output import IS_OUTPUT
from opblame.tools.onednn.blocks import has_marker, without_control_codes
from opblame.tools.onnx_mlir.reports import REPORT
from opblame.tools.openvino.counter_reports import IS_REPORT

Kind = Literal[
    "onnx", "mlir", "log", "elf", "objdump", "perf-data", "perf-script", "onednn", "model", "trace", "hlo",
    "glow", "glow-dot", "glow-log", "glow-trace", "ort-profile", "ov-model", "ov-graph", "ov-counters",
]  # fmt: skip
"""A `log` has pass dumps, onnx-mlir's reports, or both. A `model` is one that can only be run."""

EXPECTED = (
    "import reads oneDNN verbose logs (ONEDNN_VERBOSE=1); MLIR, pass logs and folders of pass dumps; "
    "an ELF binary, or objdump's listing and line table; perf.data, or the output of perf script; "
    "onnx-mlir's reports; Glow's dumps; profiles of ONNX Runtime and OpenVINO; Chrome traces; XLA's dumps; "
    "and a model beside those"
)
_SIGNS: dict[Kind, re.Pattern[str]] = {
    "glow-log": re.compile(r'\A\s*\{\s*"log"\s*:\s*"Glow Compilation Log"'),
    "glow-dot": re.compile(r"\A\s*digraph DAG \{"),
    "hlo": re.compile(r"\A\s*(?:HloModule |BufferAssignment:|HloLiveRange \(|Total bytes used: )"),
    "ov-graph": re.compile(r"\A\s*(?=<)(?>.*?<net\b).*?<data [^<>]*execOrder=", re.DOTALL),
    "ov-counters": IS_REPORT,
    "glow": IS_OUTPUT,
}
_TRACES: dict[Kind, re.Pattern[str]] = {
    "ort-profile": re.compile(r'"cat"\s*:\s*"(?:Session|Node)"'),
    "glow-trace": re.compile(
        # PyTorch up to 1.9 and Paddle have the category `Operator` too, but give no `kind`.
        r'"cat"\s*:\s*"glow"|HostManager::runNetwork|\A(?=.*?"cat"\s*:\s*"Operator").*?"kind"\s*:',
        re.DOTALL,
    ),
}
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
_MODELS: dict[str, Kind] = {"onnx": "onnx", "mlir": "mlir", "tf-mlir": "mlir", "openvino": "ov-model"}
_LINE_START = 400


def _is_log(text: str) -> bool:
    return bool(("IR Dump " in text and BANNER.search(text)) or ("-REPORT==" in text and REPORT.search(text)))


def _signed(text: str) -> Kind | None:
    return next((kind for kind, sign in _SIGNS.items() if sign.search(text)), None)


def kind_at_start(file: InputFile) -> Kind | None:
    if not is_stream(file.path):
        refuse_flatbuffer(head(file.path, 8), file.shown)  # Its first bytes would pass for UTF-32.
    start = file.start
    if found := next((kind for magic, kind in _MAGIC.items() if start.startswith(magic)), None):
        return found
    if has_marker(start):
        return "onednn"
    text = clean_text(start)
    if _is_log(text):
        return "log"
    if text.lstrip().startswith(("[", "{")) and IS_TRACE.search(text):
        return next((kind for kind, sign in _TRACES.items() if sign.search(text)), "trace")
    if not start.startswith(b"\x08") and (found := _signed(text)):  # A model may hold any text.
        return found
    try:
        model = model_format_of(start, file.shown) if start else None
    except UnknownFormat:
        model = None
    if model:
        return _MODELS.get(model, "model")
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
        if ("structure" in chunk or "declare {" in chunk or "layerType" in chunk) and (
            found := _signed(chunk)
        ):
            return found
    return None


def entries(folder: Path) -> Iterator[Path]:
    """Its files that are not hidden, and its trees of dumps, which may lie one folder down."""
    for path in sorted(folder.iterdir()):
        if not path.name.startswith("."):
            inner = sorted(path.glob(f"{ROOT_FOLDER}*")) if path.is_dir() else []
            yield from filter(is_tree, inner) if inner and not is_tree(path) else [path]
