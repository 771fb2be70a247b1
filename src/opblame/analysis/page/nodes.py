"""Builds the page's tables of nodes and of scopes, as one list per column."""

from typing import Any

from opblame.analysis.python_lines.booking import booked_frames
from opblame.analysis.remembering import once_per_capture
from opblame.analysis.totals import charged_nodes, remarks_by_line
from opblame.model.capture import Capture
from opblame.model.compilation import SOURCE, enclosing_scopes

_NO_SCOPE = -1


@once_per_capture
def scope_times(capture: Capture) -> dict[str, float]:
    """Returns the time of each scope with all inside it: that of the launches that its nodes lead.

    A scope comes after the one that it is in.
    """
    ms: dict[str, float] = {}
    around = {
        scope: list(enclosing_scopes(scope)) for scope in dict.fromkeys(node.scope for node in capture.nodes)
    }
    for scopes in around.values():
        for scope in reversed(scopes):
            ms[scope] = 0.0
    for launch, time in zip(capture.launches, capture.launch_times, strict=True):
        if launch.nodes:
            for scope in around[capture.nodes[launch.nodes[0]].scope]:
                ms[scope] += time.ms
    return ms


def scope_table(capture: Capture) -> dict[str, Any]:
    """Returns the scopes. `of_node` has each node's, and -1 stands for none."""
    ms = scope_times(capture)
    index_of = {scope: index for index, scope in enumerate(ms)}
    return {
        "names": list(ms),
        "parents": [index_of.get(scope.rpartition("/")[0], _NO_SCOPE) for scope in ms],
        "ms": list(ms.values()),
        "of_node": [index_of.get(node.scope, _NO_SCOPE) for node in capture.nodes],
    }


def _python_lines(capture: Capture) -> dict[int, tuple[str, str]]:
    """Returns the place and the text of the booked line of each node that has one."""
    return {
        index: (f"{frame.place}{' (a guess)' if frame.is_guess else ''}", frame.text)
        for index, frame in enumerate(booked_frames(capture.nodes))
        if frame
    }


def node_table(capture: Capture) -> dict[str, Any]:
    """Returns the nodes, each with the time that `blame` gives it.

    `group` is the size of the largest fused group from whose time a node's own cannot be told apart.
    """
    nodes = capture.nodes
    ms = [0.0] * len(nodes)
    group_sizes = [1] * len(nodes)
    for time in capture.line_times(SOURCE):
        charged = charged_nodes(capture, time)
        for index in charged:
            ms[index] += time.ms
            group_sizes[index] = max(group_sizes[index], len(charged))

    remarks = remarks_by_line(capture)
    remark_texts = {}
    for index, node in enumerate(nodes):
        if node.line in remarks:
            remark_texts[index] = [remark["text"] for remark in remarks[node.line]]
    return {
        "names": [node.name for node in nodes],
        "types": [node.type for node in nodes],
        "fates": [node.fate for node in nodes],
        "ms": ms,
        "group": group_sizes,
        "remarks": remark_texts,
        "python": _python_lines(capture),
    }
