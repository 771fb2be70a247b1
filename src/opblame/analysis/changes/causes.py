"""What differs between two captures in one group of nodes. Each is evidence, and no proof."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property

from opblame.analysis.changes.alignment import Alignment, Group
from opblame.analysis.changes.divergence import Divergence
from opblame.analysis.changes.normalised_lines import attributes
from opblame.analysis.changes.pairs import differences
from opblame.analysis.results.changes import Cause
from opblame.analysis.results.stages import HotLoop
from opblame.analysis.time.hot_loop import hot_loop
from opblame.model.capture import About, Capture
from opblame.model.compilation import ASM, FATES, GRAPH, SOURCE
from opblame.model.def_use import DefUse
from opblame.model.graph import UNKNOWN, Graph
from opblame.model.timing import LineTime

_OURS = ("opblame", "python")
_FEWEST_SAMPLES, _MOST_OF_IT = 12, 0.6
"""With less, two runs of the same code could each point at another loop."""


def _listed(texts: Iterable[str], mark: str = ", ") -> str:
    return mark.join(text + f" x{count}" * (count > 1) for text, count in sorted(Counter(texts).items()))


def _distinct(texts: Iterable[str]) -> str:
    return ", ".join(sorted(set(filter(None, texts))))


def _circumstances(about: About) -> dict[str, str]:
    unset = "" if about.is_imported else "the default"  # A profile does not state its threads.
    return {
        "backend": about.backend,
        "setup": about.setup,
        "version": ", ".join(f"{name} {text}" for name, text in about.versions.items() if name not in _OURS),
        "threads": str(about.threads or unset),
        "machine": about.machine.get("processor", ""),
        "inputs": ", ".join(f"{name} {text}" for name, text in about.inputs.items()),
    }


class _Side:
    def __init__(self, capture: Capture) -> None:
        self.capture, graph = capture, capture.graph(GRAPH)
        self.has_edges = graph is None or graph.has_edges
        self._details = {
            op.line: {
                **op.details,
                "layout": next((holder.tensors.get(n, UNKNOWN).layout for n in op.outputs), ""),
            }
            for holder, op in (graph.walk() if graph else ())
            if op.details
        }

    def traits(self, indexes: list[int], are_nodes_known: bool) -> dict[str, str]:
        capture = self.capture
        launches = [capture.launches[index] for index in indexes if capture.launch_times[index].calls]
        own = [launch for launch in launches if not launch.inserted]
        sites = (launch.site for launch in own)
        details = [self._details.get(site.line, {}) for site in sites if site and site.stage == GRAPH]
        traits = {"implementation": _distinct(launch.plain_kernel for launch in own)}
        if self.has_edges:
            traits["layout"] = _distinct(each["layout"] or "plain" for each in details if each)
        traits["precision"] = _distinct(each.get("precision", "") for each in details)
        if are_nodes_known:
            traits["fusion"] = _listed((self._types(launch.nodes) for launch in own), " | ")
            traits["inserted"] = _listed(launch.type for launch in launches if launch.inserted) or "none"
        return traits

    def _types(self, nodes: tuple[int, ...]) -> str:
        """The leading node's first, and the rest in the model's order, whatever order the runtime gave."""
        return "+".join(self.capture.nodes[node].type for node in (*nodes[:1], *sorted(nodes[1:])))

    @cached_property
    def _shapes(self) -> dict[int, str]:
        """By line of `source`, where all are known."""
        def_use, found = DefUse(self.capture.graph(SOURCE) or Graph()), {}
        for index, op in enumerate(def_use.ops):
            inputs, outputs = (
                [def_use.tensor(index, n) for n in names if n] for names in (op.inputs, op.outputs)
            )
            if all(tensor.sizes is not None for tensor in (*inputs, *outputs)):
                found[op.line] = f"{' '.join(map(str, inputs))} to {' '.join(map(str, outputs))}"
        return found

    def node(self, index: int) -> dict[str, str]:
        node = self.capture.nodes[index]
        stated = " ".join(attributes(self.capture.listing(SOURCE)[node.line])) or "none"
        return {"type": node.type, "shape": self._shapes.get(node.line, ""), "attributes": stated}

    @cached_property
    def _in_asm(self) -> dict[int, list[LineTime]]:
        held: dict[int, list[LineTime]] = {}
        for time in self.capture.line_times(ASM) if ASM in self.capture.stages else ():
            if time.basis != "guessed":
                held.setdefault(time.launch, []).append(time)
        return held

    def loop(self, indexes: list[int]) -> HotLoop | None:
        """The one that holds most of these launches' time."""
        times = [time for index in indexes for time in self._in_asm.get(index, ())]
        nodes = {node for index in indexes for node in self.capture.launches[index].nodes}
        loop = hot_loop(self.capture, times, nodes, times)
        ms = sum(self.capture.launch_times[index].ms for index in indexes)
        return (
            loop if loop and loop["samples"] >= _FEWEST_SAMPLES and loop["ms"] >= _MOST_OF_IT * ms else None
        )


def _code(loop: HotLoop) -> dict[str, str]:
    bits = loop["vector_bits"]
    return {
        "vector width": "scalable" if bits is None else f"{bits} bits" if bits else "scalar",
        "instructions": ", ".join(
            f"{count} {kind}" for kind, count in sorted(loop["mix"].items(), key=_by_count)
        ),
    }


def _by_count(item: tuple[str, int]) -> tuple[int, str]:
    return -item[1], item[0]


class Causes:
    def __init__(self, alignment: Alignment) -> None:
        self._a, self._b = _Side(alignment.a), _Side(alignment.b)
        a, b = alignment.a.about, alignment.b.about
        self.everywhere = differences(_circumstances(a), _circumstances(b))
        self._other_nodes = (a.model_sha256, a.inputs) != (b.model_sha256, b.inputs)
        self._is_rerun = not self.everywhere and not self._other_nodes
        # A profile's events lack the domains that a graph adds to its kernels' names.
        self._kernels_compare = self._a.has_edges == self._b.has_edges
        self.divergence = Divergence(alignment)

    def of(self, group: Group) -> list[Cause]:
        """Those that the structure shows."""
        a, b = group.launches[0], group.launches[-1]
        if group.is_unsure:
            return []
        if not a or not b:
            return list(self._absence(group))
        causes = list(self._in_nodes(group)) if self._other_nodes and group.is_known else []
        traits = self._a.traits(a, group.is_known), self._b.traits(b, group.is_known)
        if not self._kernels_compare:
            del traits[0]["implementation"]
        causes += differences(*traits)
        calls = [
            round(max(side.capture.launch_times[i].calls for i in ids), 2) for side, ids in self._both(a, b)
        ]
        if calls[0] != calls[1] and all(calls):
            causes.append({"kind": "calls", "a": calls[0], "b": calls[1]})
        return causes

    def in_depth(self, group: Group) -> list[Cause]:
        """Those in its code and its passes. They take long to find, and are for rows that have a verdict."""
        if self._is_rerun or not group.is_known:
            return []
        a, b = (side.loop(ids) for side, ids in self._both(group.launches[0], group.launches[-1]))
        causes = differences(_code(a), _code(b)) if a and b else []
        first = self.divergence.first(group.members)
        return [*causes, first] if first else causes

    def first_pass(self, groups: Iterable[Group]) -> Cause | None:
        """The first after which any of these groups differs."""
        members = [member for group in groups if group.is_known for member in group.members]
        return None if self._is_rerun else self.divergence.first(members)

    def _both(self, a: list[int], b: list[int]) -> list[tuple[_Side, list[int]]]:
        return [(self._a, a), (self._b, b)]

    def _in_nodes(self, group: Group) -> Iterator[Cause]:
        """Of each kind, the first."""
        found: dict[str, Cause] = {}
        for a, b in group.members:
            for cause in () if a is None or b is None else differences(self._a.node(a), self._b.node(b)):
                found.setdefault(cause["kind"], cause)
        yield from found.values()
        removed = [self._a.capture.nodes[a].name for a, b in group.members if a is not None and b is None]
        added = [self._b.capture.nodes[b].name for a, b in group.members if b is not None and a is None]
        if removed or added:
            yield {"kind": "nodes", "a": ", ".join(removed) or "none", "b": ", ".join(added) or "none"}

    def _absence(self, group: Group) -> Iterator[Cause]:
        """Why a node that both models have runs on one side only."""
        for a, b in group.members[:1]:
            if a is not None and b is not None:
                first = "runs" if group.launches[0] else FATES[self._a.capture.nodes[a].fate]
                second = "runs" if group.launches[-1] else FATES[self._b.capture.nodes[b].fate]
                yield {"kind": "fate", "a": first, "b": second}
