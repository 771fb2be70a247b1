"""Tells the files of an MLIR compiler, of binutils and of perf from other files."""

import re

from opblame.formats.mlir.dump_splitting import BANNER
from opblame.io.files import ELF_MAGIC, PERF_DATA_MAGIC
from opblame.tools.base.file_kinds import Evidence, FileHead, FileKind
from opblame.tools.onnx_mlir.reports import REPORT

_OBJDUMP_LINE = re.compile(
    r"^(?:Disassembly of section \S+:"
    r"|[0-9a-f]{8,16} <.*>:"  # A function's label.
    r"|File name +Line number +Starting address.*"  # The head of a decoded line table.
    r"|Program Headers:) *$",
    re.MULTILINE,
)
_PERF_SCRIPT_LINE = re.compile(
    r"PERF_RECORD_MMAP"
    # A time, perhaps a period, an event's name, and perhaps an address.
    r"|^.*\d\.\d{6,9}: +(?:\d+ +)?[\w:/.=,-]+: *(?:[0-9a-f]+ .*)?$"
    # Perhaps a time, then an address, perhaps a symbol, and a file in parentheses.
    r"|^(?:.*\d\.\d{6,9}:)?[ \t]+[0-9a-f]{4,16} (?:.+ )?\((?:[/.\[].*|\S+\.so\S*)\)$",
    re.MULTILINE,
)
_MAX_LINE_LENGTH = 400
"""The pattern for perf's lines would be slow on a long line of another file."""


def _has_dumps_or_reports(text: str) -> bool:
    # The plain searches are far quicker than the patterns.
    if "IR Dump " in text and BANNER.search(text):
        return True
    return "-REPORT==" in text and REPORT.search(text) is not None


def _is_perf_script(head: FileHead) -> bool:
    line_starts = "\n".join(line[:_MAX_LINE_LENGTH] for line in head.text.split("\n"))
    return bool(_PERF_SCRIPT_LINE.search(line_starts))


COMPILER_LOG = FileKind(
    "pass log, or onnx-mlir's reports",
    Evidence.LOG_LINE,
    matches=lambda head: _has_dumps_or_reports(head.text),
    occurs_in=_has_dumps_or_reports,
)
BINARY = FileKind("ELF file", Evidence.MAGIC_NUMBER, lambda head: head.data.startswith(ELF_MAGIC))
OBJDUMP = FileKind(
    "objdump's output", Evidence.LINE_SHAPE, lambda head: bool(_OBJDUMP_LINE.search(head.text))
)
PERF_DATA = FileKind("perf.data", Evidence.MAGIC_NUMBER, lambda head: head.data.startswith(PERF_DATA_MAGIC))
PERF_SCRIPT = FileKind("output of perf script", Evidence.LINE_SHAPE, _is_perf_script)
