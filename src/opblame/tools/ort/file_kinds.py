"""How ONNX Runtime's profile is told from other Chrome traces."""

import re

from opblame.tools.base.file_kinds import Evidence, FileHead, FileKind

_OWN_EVENT = re.compile(r'"cat"\s*:\s*"(?:Session|Node)"')


def _is_profile(head: FileHead) -> bool:
    return head.is_trace and bool(_OWN_EVENT.search(head.text))


PROFILE = FileKind("ONNX Runtime's profile", Evidence.TRACE_EVENT, _is_profile)
