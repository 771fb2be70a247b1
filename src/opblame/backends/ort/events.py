"""Ties the events of a profile to the ops of the optimised graph."""

import re
from collections import Counter, defaultdict

from opblame.backends.ort.options import CPU
from opblame.formats.op_kinds import Kind, kind_of_op
from opblame.formats.ort.profile import Event, Kernel, spellings
from opblame.model.graph import UNKNOWN, Graph, Op
from opblame.model.timing import Span

_NUMBERED = re.compile(r"(.+)_\d+")


class EventReader:
    """Ops are counted as `Graph.walk` does. An event of an op that the graph lacks adds one at its end."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.order: dict[int, None] = {}
        """The ops that ran, by when they first began."""
        self._ops = list(graph.walk())
        position = {id(op): index for index, (_, op) in enumerate(self._ops)}
        self._outer: dict[int, int | None] = dict.fromkeys(range(len(self._ops)))
        self._named: dict[str, list[int]] = {}
        for index, (_, op) in enumerate(self._ops):
            self._outer |= {position[id(inner)]: index for body in op.bodies.values() for inner in body.ops}
            for name in set(spellings(op.name)) if op.name else ():
                self._named.setdefault(name, []).append(index)
        self._known: dict[tuple[str, int | None], int] = {}
        self._described: dict[int, str] = {}
        self._lengths: defaultdict[str, Counter[int]] = defaultdict(Counter)

    def spans(self, events: list[Event], kernels: dict[str, Kernel], zero: int) -> list[Span]:
        """`zero` is the profile's start on the samples' clock."""
        spans = []
        around: list[tuple[Event, int]] = []
        # A loop's event follows those of its body, so backwards each comes after those that enclose it.
        for position in reversed(range(len(events))):
            event = events[position]
            while around and event.start < around[-1][0].start:
                around.pop()
            outer = around[-1][1] if around else None
            index = self._known.get((event.name, outer))
            if index is None:
                index = self._find(
                    event.name, kernels[event.name], outer, events[max(0, position - 8) : position + 8]
                )
                self._described[index] = event.name
            self._lengths[event.name][index] += event.end - event.start + 1
            spans.append(Span(index, zero + event.start * 1000, zero + event.end * 1000))
            if self._ops[index][1].bodies:
                around.append((event, index))
        spans.sort(
            key=lambda span: (span.start, -span.end) if self._ops[span.launch][1].bodies else (span.start, 0)
        )
        self.order |= dict.fromkeys(span.launch for span in spans)
        return spans

    def shares(self, kernels: dict[str, Kernel]) -> dict[str, dict[int, float]]:
        """For each name, its ops with their parts of its time. Only ops in different bodies share a name."""
        for name in [name for name in kernels if name not in self._lengths]:
            self.spans([Event(name, 0, 0)], kernels, 0)
        return {name: {op: n / own.total() for op, n in own.items()} for name, own in self._lengths.items()}

    def describe(self, kernels: dict[str, Kernel]) -> None:
        """Gives the ops their shapes, as of the last inference, and their details."""
        for index, (holder, op) in enumerate(self._ops):
            kernel = kernels.get(self._described.get(index, ""))
            outputs = [name for name in op.outputs if name]
            if kernel and len(kernel.outputs) == len(outputs):
                for name, tensor in zip(outputs, kernel.outputs, strict=True):
                    holder.tensors[name] = tensor._replace(layout=holder.tensors.get(name, UNKNOWN).layout)
            result = holder.tensors.get(outputs[0], UNKNOWN) if outputs else UNKNOWN
            provider = kernel.provider if kernel else ""
            place = "" if provider in ("", CPU) else f"@{provider.removesuffix('ExecutionProvider')}"
            name = ".".join(
                filter(None, (op.details.get("domain", "").rpartition("microsoft")[2].strip("."), op.type))
            )
            details = {
                "kernel": name + place,
                "provider": provider,
                "layout": result.layout,
                "precision": result.dtype,
            }
            op.details = {key: text for key, text in (details | op.details).items() if text}

    def _find(self, name: str, kernel: Kernel, outer: int | None, neighbours: list[Event]) -> int:
        named = self._named.get(name, [])
        here = [index for index in named if self._outer[index] == outer] or named
        if len(here) > 1:
            # Both branches of an If have an op of this name. The events around it say which one ran.
            others = (self._named.get(event.name, []) for event in neighbours)
            holders = {id(self._ops[found[0]][0]) for found in others if len(found) == 1}
            return next((index for index in here if id(self._ops[index][0]) in holders), here[0])
        if not here and _NUMBERED.fullmatch(name):
            # The op has no name, and its events go by its type and a number that the saved model lacks.
            here = [
                index
                for index, (_, op) in enumerate(self._ops)
                if not op.name
                and op.type == kernel.type
                and self._outer[index] == outer
                and index not in self._described
            ][-1:]
        if not here:
            op = Op(name, kernel.type, [], [])
            if kind_of_op(op.type) is Kind.CONTROL:
                op.bodies = {"body": Graph()}
            here = [len(self._ops)]
            self.graph.ops.append(op)
            self._ops.append((self.graph, op))
            self._outer[here[0]], self._named[name] = None, here
        return self._known.setdefault((name, outer), here[0])
