"""Tells OpenVINO's execution graph and the counters of `benchmark_app` from other files."""

import re

from opblame.tools.base.file_kinds import Evidence, FileHead, FileKind

_COUNTER_REPORT = re.compile(
    r'(?i:execStatus"? *[;,\t] *"?layerType)'  # The header of a table.
    r'|"(?:avg|detailed|sorted)_performance"'  # A key of a JSON report.
    r"|layerType: \S+ *(?:execType|real_?[tT]ime): "  # A line of `-pc`.
)
_EXECUTED_LAYER = re.compile(r"\s*(?=<)(?>.*?<net\b).*?<data [^<>]*execOrder=", re.DOTALL)
"""This matches XML with a `<net>`, and after that a layer that has its place in the order of running."""


def _is_execution_graph(head: FileHead) -> bool:
    return bool(_EXECUTED_LAYER.match(head.text))


def _starts_with_counters(head: FileHead) -> bool:
    return not head.may_be_model and bool(_COUNTER_REPORT.search(head.text))


def _has_counters(text: str) -> bool:
    # The plain search is far quicker than the pattern.
    return "layerType" in text and bool(_COUNTER_REPORT.search(text))


EXECUTION_GRAPH = FileKind("OpenVINO's execution graph", Evidence.HEADER, _is_execution_graph)
COUNTERS = FileKind("OpenVINO's counters", Evidence.PRINTED_TEXT, _starts_with_counters, _has_counters)
