"""Says what differs between two captures in one group of nodes. A cause is evidence, and no proof.

Each side is described by traits, which are texts by kind of cause. A trait that differs is a cause.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from opblame.analysis.changes.alignment import Alignment
from opblame.analysis.changes.divergence import Divergence
from opblame.analysis.changes.groups import Group
from opblame.analysis.changes.node_pairs import model_key
from opblame.analysis.changes.normalised_lines import attributes
from opblame.analysis.changes.pairs import differences
from opblame.analysis.coverage import executed_has_edges
from opblame.analysis.remembering import once_per_capture
from opblame.analysis.results.changes import Cause
from opblame.analysis.results.stages import HotLoop
from opblame.analysis.time.hot_loop import hot_loop
from opblame.analysis.totals import times_by_launch
from opblame.model.capture import About, Capture
from opblame.model.compilation import ASM, FATES, GRAPH, SOURCE, Launch
from opblame.model.graph import UNKNOWN, Graph
from opblame.model.timing import LineTime

_IGNORED_VERSIONS = ("opblame", "python")
"""These versions are those of the measuring, and not of what was measured."""
_MIN_LOOP_SAMPLES = 12
"""A hot loop needs this many samples, or two runs of the same code could each point at another loop."""
_MIN_LOOP_SHARE = 0.6
"""For the same reason, a hot loop needs this share of its launches' time."""

_Traits = dict[str, str]


def _join_counted(texts: Iterable[str], separator: str = ", ") -> str:
    """Joins texts in sorted order, with a count on those that repeat: `Add, Relu x2`."""
    counts = sorted(Counter(texts).items())
    return separator.join(f"{text} x{count}" if count > 1 else text for text, count in counts)


def _join_distinct(texts: Iterable[str]) -> str:
    """Joins the distinct texts that are not empty, in sorted order."""
    return ", ".join(sorted({text for text in texts if text}))


def run_traits(about: About) -> _Traits:
    """Returns the traits of a whole run."""
    unstated_threads = "" if about.is_imported else "the default"  # A profile does not state its threads.
    versions = [f"{name} {text}" for name, text in about.versions.items() if name not in _IGNORED_VERSIONS]
    return {
        "backend": about.backend,
        "setup": about.setup,
        "version": ", ".join(versions),
        "threads": str(about.threads or unstated_threads),
        "machine": about.machine.get("processor", ""),
        "device": about.machine.get("device", ""),
        "inputs": ", ".join(f"{name} {text}" for name, text in sorted(about.inputs.items())),
    }


def _loop_traits(loop: HotLoop) -> _Traits:
    """Returns the traits of a hot loop's machine code."""
    bits = loop["vector_bits"]
    if bits is None:
        width = "scalable"
    elif bits:
        width = f"{bits} bits"
    else:
        width = "scalar"
    mix = loop["mix"]
    commonest_first = sorted(mix, key=lambda kind: (-mix[kind], kind))
    return {
        "vector width": width,
        "instructions": ", ".join(f"{mix[kind]} {kind}" for kind in commonest_first),
    }


@once_per_capture
def details_by_line(capture: Capture) -> dict[int, dict[str, str]]:
    """Returns the details of each executed op that has any, along with the layout of its first output."""
    root = capture.graph(GRAPH) or Graph()
    details = {}
    distinct: dict[tuple[int, str], dict[str, str]] = {}  # Ops of a capture share equal details.
    for graph, op in root.walk():
        if op.details:
            layout = graph.tensors.get(op.outputs[0], UNKNOWN).layout if op.outputs else ""
            key = (id(op.details), layout)
            if key not in distinct:
                distinct[key] = {**op.details, "layout": layout}
            details[op.line] = distinct[key]
    return details


class _Side:
    """Reads the traits of one capture's launches, nodes and loops."""

    def __init__(self, capture: Capture) -> None:
        self.capture = capture
        self.has_edges = executed_has_edges(capture) is not False
        self._details = details_by_line(capture)

    def _that_ran(self, indexes: list[int]) -> list[Launch]:
        capture = self.capture
        return [capture.launches[index] for index in indexes if capture.launch_times[index].calls]

    def computing(self, indexes: list[int]) -> list[Launch]:
        """Returns those of the launches that ran, and are no inserted work."""
        return [launch for launch in self._that_ran(indexes) if not launch.inserted]

    def form_of_launch(self, indexes: list[int]) -> tuple[object, ...] | None:
        """Returns all that the traits and the calls of a lone launch come from, or None for several."""
        if len(indexes) != 1:
            return None
        capture = self.capture
        launch = capture.launches[indexes[0]]
        calls = capture.launch_times[indexes[0]].calls
        return (
            launch.kernel,
            launch.type,
            launch.inserted,
            self._details_of(launch),
            self._fusion_text(launch),
            calls,
        )

    def launch_traits(self, indexes: list[int], are_nodes_known: bool) -> _Traits:
        """Returns the traits of those of the launches that ran."""
        computing = self.computing(indexes)
        inserted = [launch for launch in self._that_ran(indexes) if launch.inserted]
        op_details = [self._details_of(launch) for launch in computing]

        traits = {"implementation": _join_distinct(launch.plain_kernel for launch in computing)}
        if self.has_edges:
            traits["layout"] = _join_distinct(
                details["layout"] or "plain" for details in op_details if details
            )
        traits["precision"] = _join_distinct(details.get("precision", "") for details in op_details)
        if are_nodes_known:
            traits["fusion"] = _join_counted((self._fusion_text(launch) for launch in computing), " | ")
            traits["inserted"] = _join_counted(launch.type for launch in inserted) or "none"
        return traits

    def _details_of(self, launch: Launch) -> dict[str, str]:
        if launch.site and launch.site.stage == GRAPH:
            return self._details.get(launch.site.line, {})
        return {}

    def _fusion_text(self, launch: Launch) -> str:
        """Joins the types of a launch's nodes: the leader's, then the others' in the model's order."""
        if len(launch.nodes) == 1:
            return self.capture.nodes[launch.nodes[0]].type
        nodes = [*launch.nodes[:1], *sorted(launch.nodes[1:])]
        return "+".join(self.capture.nodes[node].type for node in nodes)

    def ms_of(self, indexes: list[int]) -> float:
        """Returns the recorded time of these launches."""
        return sum(self.capture.launch_times[index].ms for index in indexes)

    def max_calls(self, indexes: list[int]) -> float:
        """Returns how often in an inference the most frequent of the launches runs."""
        return round(max(self.capture.launch_times[index].calls for index in indexes), 2)

    @cached_property
    def _shapes_by_line(self) -> dict[int, str]:
        """Returns the input and output shapes for each line of `source` where all of them are known."""
        def_use = self.capture.def_use(SOURCE)
        shapes = {}
        for index, op in enumerate(def_use.ops):
            inputs = [def_use.tensor(index, name) for name in op.inputs if name]
            outputs = [def_use.tensor(index, name) for name in op.outputs if name]
            if all(tensor.sizes is not None for tensor in (*inputs, *outputs)):
                shapes[op.line] = f"{' '.join(map(str, inputs))} to {' '.join(map(str, outputs))}"
        return shapes

    def node_traits(self, index: int) -> _Traits:
        """Returns the traits of a node of the model."""
        node = self.capture.nodes[index]
        source_line = self.capture.listing(SOURCE)[node.line]
        return {
            "type": node.type,
            "shape": self._shapes_by_line.get(node.line, ""),
            "attributes": " ".join(attributes(source_line)) or "none",
        }

    @cached_property
    def _instruction_times(self) -> dict[int, list[LineTime]]:
        """Returns the times of each launch's instructions, without those whose launch is guessed."""
        if ASM not in self.capture.stages:
            return {}
        return times_by_launch(time for time in self.capture.line_times(ASM) if time.basis != "guessed")

    def dominant_loop(self, indexes: list[int]) -> HotLoop | None:
        """Returns the loop that holds most of the launches' time, if there clearly is one."""
        times = [time for index in indexes for time in self._instruction_times.get(index, ())]
        nodes = {node for index in indexes for node in self.capture.launches[index].nodes}
        loop = hot_loop(self.capture, times, nodes, times)
        launch_ms = self.ms_of(indexes)
        if loop and loop["samples"] >= _MIN_LOOP_SAMPLES and loop["ms"] >= _MIN_LOOP_SHARE * launch_ms:
            return loop
        return None


class Causes:
    """Finds the causes for the groups of an alignment."""

    def __init__(self, alignment: Alignment) -> None:
        self._a = _Side(alignment.a)
        self._b = _Side(alignment.b)
        self._divergence = Divergence(alignment)
        a_about = alignment.a.about
        b_about = alignment.b.about
        self.everywhere = differences(run_traits(a_about), run_traits(b_about))
        """The causes that concern the whole run."""
        self._may_nodes_differ = (
            model_key(alignment.a) != model_key(alignment.b) or a_about.inputs != b_about.inputs
        )
        self._is_by_lines = alignment.is_by_lines
        self._is_rerun = not self.everywhere and not self._may_nodes_differ
        # A profile's events lack the domains that a graph adds to its kernels' names.
        self._are_kernels_comparable = self._a.has_edges == self._b.has_edges

    def structural(self, group: Group) -> list[Cause]:
        """Returns the causes that a group's nodes and launches show."""
        if group.parts:
            return self._of_most_parts(group)
        if group.is_unmatched or group.is_doubtful:
            return []
        if not group.a_launches or not group.b_launches:
            return self._fate_causes(group)

        causes = []
        if self._may_nodes_differ and group.is_known and not self._is_by_lines:
            causes += self._node_causes(group)

        form = self._a.form_of_launch(group.a_launches)
        if form and form == self._b.form_of_launch(group.b_launches):  # Most groups are spared the texts.
            return causes
        a_traits = self._a.launch_traits(group.a_launches, group.is_known)
        b_traits = self._b.launch_traits(group.b_launches, group.is_known)
        if not self._are_kernels_comparable:
            del a_traits["implementation"]
        # Two forms of a model have other names for the same ops, which is no change in what runs as one.
        if self._is_by_lines and self._has_equal_launch_counts(group):
            a_traits.pop("fusion", None)
        causes += differences(a_traits, b_traits)

        a_calls = self._a.max_calls(group.a_launches)
        b_calls = self._b.max_calls(group.b_launches)
        if a_calls and b_calls and a_calls != b_calls:
            causes.append({"kind": "calls", "a": a_calls, "b": b_calls})
        return causes

    def _of_most_parts(self, group: Group) -> list[Cause]:
        """Returns the causes that at least half of a merged group's time has."""
        ms_by_cause: dict[tuple[str, str | float, str | float], float] = defaultdict(float)
        total_ms = 0.0
        for part in group.parts:
            ms = self._a.ms_of(part.a_launches) + self._b.ms_of(part.b_launches)
            total_ms += ms
            for cause in self.structural(part):
                ms_by_cause[cause["kind"], cause["a"], cause["b"]] += ms
        return [
            {"kind": kind, "a": a, "b": b} for (kind, a, b), ms in ms_by_cause.items() if 2 * ms >= total_ms
        ]

    def _has_equal_launch_counts(self, group: Group) -> bool:
        return len(self._a.computing(group.a_launches)) == len(self._b.computing(group.b_launches))

    def in_depth(self, group: Group) -> list[Cause]:
        """Returns the causes in a group's machine code and passes.

        They take long to find, so they are only asked for where a row is slower or faster.
        """
        if self._is_rerun or not group.is_known or group.parts:
            return []
        causes = []
        a_loop = self._a.dominant_loop(group.a_launches)
        b_loop = self._b.dominant_loop(group.b_launches)
        if a_loop and b_loop and not a_loop["in_calls"] and not b_loop["in_calls"]:
            causes += differences(_loop_traits(a_loop), _loop_traits(b_loop))
        first_pass = self._divergence.first_pass(group.members)
        if first_pass:
            causes.append(first_pass)
        return causes

    def first_pass(self, groups: Iterable[Group]) -> Cause | None:
        """Returns the first pass after which any of these groups differs."""
        if self._is_rerun:
            return None
        members = [member for group in groups if group.is_known for member in group.members]
        return self._divergence.first_pass(members)

    def _node_causes(self, group: Group) -> list[Cause]:
        """Returns the first difference of each kind in the group's nodes, and the nodes that a side lacks."""
        first_by_kind: dict[str, Cause] = {}
        removed = []
        added = []
        for member in group.members:
            if member.a is not None and member.b is not None:
                for cause in differences(self._a.node_traits(member.a), self._b.node_traits(member.b)):
                    first_by_kind.setdefault(cause["kind"], cause)
            elif member.a is not None:
                removed.append(self._a.capture.nodes[member.a].name)
            elif member.b is not None:
                added.append(self._b.capture.nodes[member.b].name)

        causes = list(first_by_kind.values())
        if (removed or added) and not group.is_rewritten:  # There, `fusion` has their types.
            causes.append(
                {"kind": "nodes", "a": ", ".join(removed) or "none", "b": ", ".join(added) or "none"}
            )
        return causes

    def _fate_causes(self, group: Group) -> list[Cause]:
        """Says why the group's leading node runs on one side only, if both models have it."""
        if not group.members or group.is_rewritten:
            return []
        leader = group.members[0]
        if leader.a is None or leader.b is None:
            return []
        a_fate = "runs" if group.a_launches else FATES[self._a.capture.nodes[leader.a].fate]
        b_fate = "runs" if group.b_launches else FATES[self._b.capture.nodes[leader.b].fate]
        return [{"kind": "fate", "a": a_fate, "b": b_fate}]
