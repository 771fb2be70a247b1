"""Tells ONNX Runtime's profile from other Chrome traces."""

import re

from opblame.tools.base.file_kinds import Evidence, FileHead, FileKind

_ORT_CATEGORY = re.compile(r'"cat"\s*:\s*"(?:Session|Node)"')


def _is_profile(head: FileHead) -> bool:
    return head.is_trace and bool(_ORT_CATEGORY.search(head.text))


PROFILE = FileKind("ONNX Runtime's profile", Evidence.TRACE_EVENT, _is_profile)
