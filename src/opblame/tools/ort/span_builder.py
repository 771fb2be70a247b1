"""Turns the events of a profile into spans of the optimised graph's ops, and gives those ops their shapes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from operator import attrgetter

from opblame.build.matching.hints import HintedOp
from opblame.model.graph import UNKNOWN, Graph, Op, Shapes
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.model.records import records
from opblame.model.timing import Span, Track
from opblame.tools.ort.optimised import edgeless_op
from opblame.tools.ort.options import CPU
from opblame.tools.ort.site_matching import Match, SiteMatcher
from opblame.tools.ort.sites import Event, Kernel, OpId, PlacedEvent, Scope, Site, place_events, walk_sites

_NANOSECONDS_PER_MICROSECOND = 1000


def _kernel_name(op: Op, provider: str) -> str:
    """Returns a name such as `Conv`, `nchwc.Conv` or `Conv@CUDA`."""
    domain = op.details.get("domain", "").rpartition("microsoft")[2].strip(".")
    name = f"{domain}.{op.type}" if domain else op.type
    if provider not in ("", CPU):
        name += f"@{provider.removesuffix('ExecutionProvider')}"
    return name


def _op_details(op: Op, graph: Graph, provider: str) -> dict[str, str]:
    """Returns the op's details, with its kernel, its provider, and its first result's layout and type."""
    outputs = [name for name in op.outputs if name]
    result = graph.tensors.get(outputs[0], UNKNOWN) if outputs else UNKNOWN
    details = {
        "kernel": _kernel_name(op, provider),
        "provider": provider,
        "layout": result.layout,
        "precision": result.dtype,
        **op.details,
    }
    return {key: text for key, text in details.items() if text}


def _set_result_shapes(op: Op, graph: Graph) -> None:
    """Gives the graph the largest shapes that the op wrote, since those decide the peak of memory."""
    largest = max(op.calls, key=lambda shapes: shapes.written, default=Shapes())
    outputs = [name for name in op.outputs if name]
    if len(largest.outputs) == len(outputs):
        for name, tensor in zip(outputs, largest.outputs, strict=True):
            layout = graph.tensors.get(name, UNKNOWN).layout
            graph.tensors[name] = tensor if layout == tensor.layout else tensor._replace(layout=layout)


def _mark_time_guessed(op: Op) -> None:
    assert isinstance(op, HintedOp), "an optimised graph and a graph of events have only hinted ops"
    op.hints = replace(op.hints, is_time_guessed=True)


class SpanBuilder:
    """Makes spans of events. An op's position is its place in `Graph.walk`.

    An event of an op that the graph lacks adds an op at the graph's end.
    """

    def __init__(
        self, graph: Graph, root: Scope | None = None, matches: Mapping[Site, Match] | None = None
    ) -> None:
        """Takes a tree of sites that was read already as `root`, with its `matches` in the graph."""
        self.graph = graph
        self.run_order: dict[int, None] = {}
        """This ordered set has the positions of the ops that ran, by when they first began."""
        self.positions: dict[Site, int] = {}
        """This has the position of each site's op."""
        self._root = {} if root is None else root
        self._ops = [op for _, op in graph.walk()]
        self._session_kernels: list[Mapping[OpId, Kernel]] = []
        """This has the kernels of each profile so far. A session gives one profile."""
        self._tracks: dict[int, Track] = defaultdict(lambda: Track("thread", len(self._tracks)))
        if matches:
            self._position_new_sites(matches)

    def add_inference(self, events: list[Event], kernels: Mapping[OpId, Kernel], start_ns: int) -> list[Span]:
        """Returns the spans of one inference. `start_ns` is the profile's start on the samples' clock."""
        if not self._session_kernels or self._session_kernels[-1] is not kernels:
            self._session_kernels.append(kernels)
        placed = place_events(events, kernels, self._root, session=len(self._session_kernels) - 1)
        for event, site, _ in placed:
            site.calls[event.shapes] += 1
        if any(site not in self.positions for _, site, _ in placed):
            self._position_new_sites(SiteMatcher().match(self._root, self.graph))
        return self.spans_of(placed, start_ns)

    def spans_of(self, placed: Iterable[PlacedEvent], start_ns: int) -> list[Span]:
        """Returns the spans of events whose sites have a position, sorted by their start."""
        spans = [
            (
                self.positions[site],
                start_ns + start * _NANOSECONDS_PER_MICROSECOND,
                start_ns + end * _NANOSECONDS_PER_MICROSECOND,
                self._tracks[thread],
            )
            for (_, start, end, _, thread), site, _ in placed
        ]
        return sorted(records(Span, spans), key=attrgetter("start"))

    def annotate_ops(self, kernels: Mapping[OpId, Kernel]) -> None:
        """Gives the ops the shapes of their calls, and their details."""
        providers: dict[int, str] = {}
        for op in self._ops:
            op.calls = {}
        for site, position in self.positions.items():
            calls = self._ops[position].calls
            for shapes, count in site.calls.items():
                calls[shapes] = calls.get(shapes, 0) + count
            if kernel := kernels.get(site.op.as_in_events):
                providers[position] = kernel.provider
        for position, (graph, op) in enumerate(self.graph.walk()):
            _set_result_shapes(op, graph)
            op.details = _op_details(op, graph, providers.get(position, ""))

    def _position_new_sites(self, matches: Mapping[Site, Match]) -> None:
        """Gives each site that has no position yet that of its op."""
        position_by_id = {id(op): position for position, op in enumerate(self._ops)}
        for site in walk_sites(self._root):
            if site in self.positions:
                continue
            if match := matches.get(site):
                if not match.is_sure:
                    _mark_time_guessed(match.op)
                position = position_by_id[id(match.op)]
            else:
                position = self._find_or_add_op(site.op)
            self.positions[site] = position
            self.run_order[position] = None

    def _find_or_add_op(self, op_id: OpId) -> int:
        """Returns the position for a site that matches no op of its scope.

        Where a profile is cut, the events of a body lack that of their loop. An op's name may still find it.
        """
        same_name = [
            position
            for position, op in enumerate(self._ops)
            if op.name == op_id.name and op.type == op_id.type
        ]
        if op_id.name and len(same_name) == 1:
            [position] = same_name
            # An op without edges that has run was added here for another site.
            if self._ops[position].outputs or position not in self.run_order:
                return position
        op = edgeless_op(op_id.name, op_id)
        if kind_of_op(op.type) is Kind.CONTROL:
            op.bodies = {"body": Graph()}
        self.graph.ops.append(op)
        self._ops.append(op)
        return len(self._ops) - 1
