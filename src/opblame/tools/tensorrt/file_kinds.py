"""Tells the files of `trtexec` from other JSON."""

import re

from opblame.tools.base.file_kinds import Evidence, FileKind

_PROFILE_START = re.compile(
    r'\s*\[\s*\{\s*"(?:count"\s*:\s*\d+\s*\}|name"\s*:.{0,100000}?"averageMs"\s*:)', re.DOTALL
)
_LAYERS_START = re.compile(r'\s*\{\s*"(?:Layers|Bindings|I/O Tensors)"\s*:\s*\[')

PROFILE = FileKind("trtexec's profile", Evidence.HEADER, lambda head: bool(_PROFILE_START.match(head.text)))
LAYERS = FileKind("trtexec's layers", Evidence.HEADER, lambda head: bool(_LAYERS_START.match(head.text)))
