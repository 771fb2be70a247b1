"""How Glow's files are told from others."""

import re

from opblame.tools.base.file_kinds import Evidence, FileHead, FileKind
from opblame.tools.glow.console_output import IS_OUTPUT

_LOG_START = re.compile(r'\s*\{\s*"log"\s*:\s*"Glow Compilation Log"')
_DOT_START = re.compile(r"\s*digraph DAG \{")
_OWN_EVENT = re.compile(
    # PyTorch up to 1.9 and Paddle have the category `Operator` too, but give no `kind`.
    r'"cat"\s*:\s*"glow"|HostManager::runNetwork|\A(?=.*?"cat"\s*:\s*"Operator").*?"kind"\s*:',
    re.DOTALL,
)


def _is_trace(head: FileHead) -> bool:
    return head.is_trace and bool(_OWN_EVENT.search(head.text))


def _starts_with_dump(head: FileHead) -> bool:
    return not head.may_be_model and bool(IS_OUTPUT.search(head.text))


def _has_dump(text: str) -> bool:
    # The plain searches are far quicker than the pattern.
    return ("structure" in text or "declare {" in text) and bool(IS_OUTPUT.search(text))


CONSOLE_OUTPUT = FileKind("Glow's output", Evidence.PRINTED_TEXT, _starts_with_dump, _has_dump)
DOT_GRAPH = FileKind("Glow's dot file", Evidence.HEADER, lambda head: bool(_DOT_START.match(head.text)))
COMPILATION_LOG = FileKind("Glow's log", Evidence.HEADER, lambda head: bool(_LOG_START.match(head.text)))
TRACE = FileKind("Glow's trace", Evidence.TRACE_EVENT, _is_trace)
