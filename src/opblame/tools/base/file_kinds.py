"""How a tool says which files are its own. A file is known by its content, never by its name."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from opblame.formats.chrome.events import IS_TRACE
from opblame.io.plain_text import clean_text

_PROTOBUF_START = b"\x08"
"""An ONNX model starts with its field 1, which is a number."""


class FileHead:
    """The first block of a file, unpacked."""

    def __init__(self, data: bytes) -> None:
        self.data = data

    @cached_property
    def text(self) -> str:
        return clean_text(self.data)

    @cached_property
    def is_trace(self) -> bool:
        """Whether it is in Chrome's trace format, which several tools write."""
        return self.text.lstrip().startswith(("[", "{")) and bool(IS_TRACE.search(self.text))

    @property
    def may_be_model(self) -> bool:
        """Whether it starts as an ONNX model does. A model may hold any text."""
        return self.data.startswith(_PROTOBUF_START)


class Evidence(IntEnum):
    """What a kind of file is known by. A file may fit several kinds, and then the first of these wins."""

    MAGIC_NUMBER = 0
    LOG_LINE = 1
    """A line with a marker, among a program's other output."""
    TRACE_EVENT = 2
    """An event that only one producer of Chrome traces writes."""
    TRACE = 3
    HEADER = 4
    PRINTED_TEXT = 5
    """A table or a dump, among a program's other output."""
    MODEL_FORMAT = 6
    LINE_SHAPE = 7
    """Lines that look right, but have no marker."""


@dataclass(frozen=True)
class FileKind:
    """One kind of file that an importer reads."""

    name: str
    evidence: Evidence
    matches: Callable[[FileHead], bool] | None = None
    """None for a model, which is known by `formats`."""
    occurs_in: Callable[[str], bool] | None = None
    """For a kind whose first sign may come after any amount of other output: tests a later part of a file."""
    endings: tuple[str, ...] = ()
    """For a closed format that is only ever refused: a file of no known content is known by these too."""
    is_streamed: bool = False
    """Whether its reader takes a pipe as it comes. A pipe of no known kind is then taken for this one."""


CHROME_TRACE = FileKind("Chrome trace", Evidence.TRACE, lambda head: head.is_trace)
ONNX_MODEL = FileKind("ONNX model", Evidence.MODEL_FORMAT)
OPENVINO_MODEL = FileKind("OpenVINO IR", Evidence.MODEL_FORMAT)
MLIR_MODULE = FileKind("MLIR module", Evidence.MODEL_FORMAT)
OTHER_MODEL = FileKind("model that can only be run", Evidence.MODEL_FORMAT)

GRAPH_MODELS = (ONNX_MODEL, OPENVINO_MODEL)
"""These give an import its nodes, but are nothing to import by themselves."""
