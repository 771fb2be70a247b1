"""Tells Glow's files from others."""

import re

from opblame.tools.base.file_kinds import Evidence, FileHead, FileKind

_OUTPUT_LINE = re.compile(
    r"^declare \{$"
    r"|Graph structure .*:$|Module structure:$"
    r"|(?:graph|ir) (?:before|after) pass \w+$"
    r"|\] Starting Pass #-?\d+: \w+ on Function: "
    r"|^- NodeOutputName: ",
    re.MULTILINE,
)
"""This matches a line that only Glow prints: of an IR dump, a graph dump, a pass, or a profile."""

_LOG_START = re.compile(r'\s*\{\s*"log"\s*:\s*"Glow Compilation Log"')
_DOT_START = re.compile(r"\s*digraph DAG \{")
_GLOW_EVENT = re.compile(
    r'"cat"\s*:\s*"glow"'
    r"|HostManager::runNetwork"
    # PyTorch up to 1.9 and Paddle have the category `Operator` too, but give no `kind`.
    r'|\A(?=.*?"cat"\s*:\s*"Operator").*?"kind"\s*:',
    re.DOTALL,
)


def _is_trace(head: FileHead) -> bool:
    return head.is_trace and bool(_GLOW_EVENT.search(head.text))


def _starts_with_dump(head: FileHead) -> bool:
    return not head.may_be_model and bool(_OUTPUT_LINE.search(head.text))


def _has_dump(text: str) -> bool:
    # The plain searches are far quicker than the pattern.
    return ("structure" in text or "declare {" in text) and bool(_OUTPUT_LINE.search(text))


CONSOLE_OUTPUT = FileKind(
    "Glow's output", Evidence.PRINTED_TEXT, matches=_starts_with_dump, occurs_in=_has_dump
)
DOT_GRAPH = FileKind("Glow's dot file", Evidence.HEADER, lambda head: bool(_DOT_START.match(head.text)))
COMPILATION_LOG = FileKind("Glow's log", Evidence.HEADER, lambda head: bool(_LOG_START.match(head.text)))
TRACE = FileKind("Glow's trace", Evidence.TRACE_EVENT, _is_trace)
