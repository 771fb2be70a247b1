"""Turns the events of a profile into spans of the optimised graph's ops, and gives those their shapes."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from opblame.build.matching.hints import HintedOp
from opblame.model.graph import UNKNOWN, Graph, Op, Shapes
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.model.timing import Span, Track
from opblame.tools.ort.optimised import edgeless_op
from opblame.tools.ort.options import CPU
from opblame.tools.ort.site_matching import Tie, Ties
from opblame.tools.ort.sites import Event, Kernel, OpId, Placed, Scope, Site, place, walk

_NANOSECONDS = 1000
"""In a microsecond."""


def _details(op: Op, holder: Graph, provider: str) -> dict[str, str]:
    result = next((holder.tensors.get(name, UNKNOWN) for name in op.outputs if name), UNKNOWN)
    domain = op.details.get("domain", "").rpartition("microsoft")[2].strip(".")
    kernel = f"{domain}.{op.type}" if domain else op.type
    if provider not in ("", CPU):
        kernel += f"@{provider.removesuffix('ExecutionProvider')}"
    details = {"kernel": kernel, "provider": provider, "layout": result.layout, "precision": result.dtype}
    return {key: text for key, text in (details | op.details).items() if text}


def _set_results(op: Op, holder: Graph) -> None:
    """Where its shapes vary, the graph gets the largest, which are those that decide the peak of memory."""
    largest = max(op.calls, key=lambda shapes: shapes.written, default=Shapes())
    outputs = [name for name in op.outputs if name]
    if len(largest.outputs) == len(outputs):
        for name, tensor in zip(outputs, largest.outputs, strict=True):
            holder.tensors[name] = tensor._replace(layout=holder.tensors.get(name, UNKNOWN).layout)


def _mark_time_guessed(op: Op) -> None:
    assert isinstance(op, HintedOp), "an optimised graph and a graph of events have only hinted ops"
    op.hints = replace(op.hints, is_time_guessed=True)


class SpanReader:
    """Ops are counted as `Graph.walk` does. An event of an op that the graph lacks adds one at its end."""

    def __init__(
        self, graph: Graph, top: Scope | None = None, ties: Mapping[Site, Tie] | None = None
    ) -> None:
        """A tree that was read already is given as `top`, with its `ties` to the graph."""
        self.graph = graph
        self.order: dict[int, None] = {}
        """The ops that ran, by when they first began."""
        self.positions: dict[Site, int] = {}
        """Each site's op."""
        self._top = {} if top is None else top
        self._ops = [op for _, op in graph.walk()]
        self._sessions: list[Mapping[OpId, Kernel]] = []
        """The kernels of each profile so far. A session gives one profile."""
        self._tracks: dict[int, Track] = defaultdict(lambda: Track("thread", len(self._tracks)))
        if ties:
            self._add_ties(ties)

    def spans(self, events: list[Event], kernels: Mapping[OpId, Kernel], zero: int) -> list[Span]:
        """Takes the events of one inference. `zero` is the profile's start on the samples' clock."""
        if not self._sessions or self._sessions[-1] is not kernels:
            self._sessions.append(kernels)
        placed = place(events, kernels, self._top, len(self._sessions) - 1)
        for event, site, _ in placed:
            site.calls[event.shapes] += 1
        if any(site not in self.positions for _, site, _ in placed):
            self._add_ties(Ties().of(self._top, self.graph))
        return self.spans_of(placed, zero)

    def spans_of(self, placed: Iterable[Placed], zero: int) -> list[Span]:
        spans = [
            Span(
                self.positions[site],
                zero + event.start * _NANOSECONDS,
                zero + event.end * _NANOSECONDS,
                self._tracks[event.thread],
            )
            for event, site, _ in placed
        ]
        spans.sort(key=lambda span: span.start)
        return spans

    def describe(self, kernels: Mapping[OpId, Kernel]) -> None:
        """Gives the ops the shapes of their calls, and their details."""
        providers: dict[int, str] = {}
        for op in self._ops:
            op.calls = Counter()
        for site, position in self.positions.items():
            self._ops[position].calls += site.calls
            if kernel := kernels.get(site.op.stated):
                providers[position] = kernel.provider
        for position, (holder, op) in enumerate(self.graph.walk()):
            _set_results(op, holder)
            op.details = _details(op, holder, providers.get(position, ""))

    def _add_ties(self, ties: Mapping[Site, Tie]) -> None:
        numbers = {id(op): position for position, op in enumerate(self._ops)}
        for site in walk(self._top):
            if site in self.positions:
                continue
            if tie := ties.get(site):
                if not tie.is_sure:
                    _mark_time_guessed(tie.op)
                self.positions[site] = numbers[id(tie.op)]
            else:
                self.positions[site] = self._elsewhere(site.op)
            self.order[self.positions[site]] = None

    def _elsewhere(self, stated: OpId) -> int:
        """Where a profile is cut, the events of a body lack the loop's own. An op's name may still tell."""
        named = [i for i, op in enumerate(self._ops) if (op.name, op.type) == (stated.name, stated.type)]
        if stated.name and len(named) == 1 and (self._ops[named[0]].outputs or named[0] not in self.order):
            return named[0]
        op = edgeless_op(stated.name, stated)
        if kind_of_op(op.type) is Kind.CONTROL:
            op.bodies = {"body": Graph()}
        self.graph.ops.append(op)
        self._ops.append(op)
        return len(self._ops) - 1
