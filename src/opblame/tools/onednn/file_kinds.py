"""Tells oneDNN's verbose log from other files."""

from opblame.tools.base.file_kinds import Evidence, FileKind
from opblame.tools.onednn.blocks import has_marker

VERBOSE_LOG = FileKind(
    "oneDNN's log",
    Evidence.LOG_LINE,
    matches=lambda head: has_marker(head.data),
    occurs_in=lambda text: has_marker(text.encode()),
    is_streamed=True,
)
