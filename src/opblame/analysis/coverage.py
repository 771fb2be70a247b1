"""How much a capture knows of what became of its nodes. What it could not tie is no fact."""

from functools import cached_property

from opblame.model.capture import Capture
from opblame.model.compilation import GRAPH, SOURCE, Launch


class Coverage:
    def __init__(self, capture: Capture) -> None:
        self._capture = capture

    @cached_property
    def goes_by_names(self) -> bool:
        """Whether only names tie its launches to nodes, so that a launch lacks those fused into it."""
        capture = self._capture
        if graph := capture.graph(GRAPH):
            return not graph.has_edges
        return capture.about.is_imported and bool(capture.launches) and list(capture.stages) == [SOURCE]

    @cached_property
    def lacks_model(self) -> bool:
        """Whether its nodes are only the ops of a profile."""
        source = self._capture.graph(SOURCE)
        return self.goes_by_names and not (source and source.has_edges)

    @cached_property
    def _untied(self) -> list[Launch]:
        """The kernels that ran with no node, or a guessed one. A plain fill or copy has no kernel."""
        timed = zip(self._capture.launches, self._capture.launch_times, strict=True)
        return [launch for launch, time in timed if time.calls and launch.kernel and not launch.is_matched]

    def may_hide(self, node: int) -> bool:
        """Whether a node that no launch is known to compute may have run all the same."""
        fate = self._capture.nodes[node].fate
        if fate == "constant":
            return False
        if fate == "removed":
            return any(not launch.nodes for launch in self._untied)
        return self.goes_by_names or bool(self._untied)
