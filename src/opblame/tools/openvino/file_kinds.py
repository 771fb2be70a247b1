"""How OpenVINO's execution graph and the counters of `benchmark_app` are told from other files."""

import re

from opblame.tools.base.file_kinds import Evidence, FileHead, FileKind
from opblame.tools.openvino.counter_reports import IS_REPORT

_EXECUTED_LAYER = re.compile(r"\s*(?=<)(?>.*?<net\b).*?<data [^<>]*execOrder=", re.DOTALL)


def _starts_with_counters(head: FileHead) -> bool:
    return not head.may_be_model and bool(IS_REPORT.search(head.text))


def _has_counters(text: str) -> bool:
    # The plain search is far quicker than the pattern.
    return "layerType" in text and bool(IS_REPORT.search(text))


EXECUTION_GRAPH = FileKind(
    "OpenVINO's execution graph", Evidence.HEADER, lambda head: bool(_EXECUTED_LAYER.match(head.text))
)
COUNTERS = FileKind("OpenVINO's counters", Evidence.PRINTED_TEXT, _starts_with_counters, _has_counters)
