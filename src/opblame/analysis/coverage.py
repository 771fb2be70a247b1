"""Says how much a capture knows about what became of its nodes.

A node that could not be matched to a launch may still have run, so its absence is never reported as a fact.
"""

from functools import cached_property

from opblame.analysis.remembering import once_per_capture
from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SOURCE, Launch


@once_per_capture
def executed_has_edges(capture: Capture) -> bool | None:
    """Says whether the graph that ran states what its ops read and write. It is None if there is none."""
    graph = capture.graph(GRAPH)
    return graph.has_edges if graph else None


class Coverage:
    """Describes the gaps in the match between one capture's launches and its nodes."""

    def __init__(self, capture: Capture) -> None:
        self._capture = capture

    @cached_property
    def is_matched_by_name_only(self) -> bool:
        """Says whether launches were matched by name only, and so lack the nodes fused into them."""
        capture = self._capture
        has_edges = executed_has_edges(capture)
        if has_edges is not None:
            return not has_edges
        return capture.about.is_imported and bool(capture.launches) and list(capture.stages) == [SOURCE]

    @cached_property
    def lacks_model(self) -> bool:
        """Says whether the nodes are only the ops of a profile, with no model behind them."""
        if not self.is_matched_by_name_only:
            return False
        source = self._capture.graph(SOURCE)
        return not (source and source.has_edges)

    @cached_property
    def _unmatched_launches(self) -> list[Launch]:
        """Lists the launches that ran a kernel with no node, or with a guessed one.

        A plain fill or copy has no kernel.
        """
        return [
            launch
            for launch, time in zip(self._capture.launches, self._capture.launch_times, strict=True)
            if time.calls and launch.kernel and not launch.is_matched
        ]

    def may_have_run_unmatched(self, node: int) -> bool:
        """Says whether a node that no launch is known to compute may have run all the same."""
        fate = self._capture.nodes[node].fate
        if fate == "constant":
            return False
        if fate == "removed":
            return any(not launch.nodes for launch in self._unmatched_launches)
        return self.is_matched_by_name_only or bool(self._unmatched_launches)
