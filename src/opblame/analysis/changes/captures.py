"""Pairs the launches of captures by their nodes, in the smallest groups that both sides cover whole."""

from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import NamedTuple

from opblame.analysis.changes.pairs import Measure, Pair, Sides, differences
from opblame.analysis.results import Cause
from opblame.model.capture import Capture, is_alarm
from opblame.model.program import GRAPH, Launch, Node, group_name

_STEADY_INFERENCES = 3
_OURS = ("opblame", "python")


class _Ran(NamedTuple):
    launch: Launch
    nodes: list[Node]
    keys: list[str]
    """What joins it to other launches."""
    measure: Measure
    calls: float
    details: dict[str, str]


def _launches(capture: Capture) -> Iterator[_Ran]:
    """A name that stands for a position holds only within one model."""
    model = capture.about.model_sha256
    series, graph = capture.launch_series(), capture.graph(GRAPH)
    details = {op.line: op.details for _, op in graph.walk()} if graph else {}
    for index, (launch, time) in enumerate(zip(capture.launches, capture.launch_times, strict=True)):
        if not time.calls and (launch.inserted or not launch.nodes):
            continue
        nodes = [capture.nodes[node] for node in launch.nodes]
        keys = [f"{model}:{node.name}" if f"{node.type}#" in node.name else f":{node.name}" for node in nodes]
        keys = keys[:1] if launch.inserted else keys
        # Its spans include any body and any overlap, and its mean time does not.
        spans = series.get(index, [])
        scale = time.ms / fmean(spans) if any(spans) else 0.0
        fastest, typical = (scale * pick(spans or [0.0]) for pick in (min, median))
        measure = Measure(time.ms, 1, fastest, typical, time.ms, len(spans) >= _STEADY_INFERENCES)
        own = details.get(launch.site.line, {}) if launch.site and launch.site.stage == GRAPH else {}
        yield _Ran(launch, nodes, keys or [f"no node:{launch.type}"], measure, time.calls, own)


def _groups(runs: Sequence[list[_Ran]]) -> Iterator[list[list[_Ran]]]:
    """For each group, its launches in each run."""
    leaders: dict[str, str] = {}

    def leader(key: str) -> str:
        while (above := leaders.setdefault(key, key)) != key:
            leaders[key] = key = leaders[above]
        return key

    for ran in (ran for run in runs for ran in run):
        for key in ran.keys[1:]:
            leaders[leader(key)] = leader(ran.keys[0])
    groups: dict[str, list[list[_Ran]]] = {}
    for number, run in enumerate(runs):
        for ran in run:
            groups.setdefault(leader(ran.keys[0]), [[] for _ in runs])[number].append(ran)
    return (group for group in groups.values() if any(ran.calls for run in group for ran in run))


def _measure(launches: Sequence[_Ran]) -> Measure:
    """For one inference, since the sides may do the work in different numbers of launches."""
    ms, _, fastest, typical, first, _ = map(sum, zip(*(ran.measure for ran in launches), strict=True))
    return Measure(ms, 1, fastest, typical, first, all(ran.measure.steady for ran in launches if ran.calls))


def _traits(launches: Sequence[_Ran]) -> dict[str, str]:
    own = [ran for ran in launches if not ran.launch.inserted and ran.calls]

    def joined(texts: Iterator[str]) -> str:
        return ", ".join(sorted(set(filter(None, texts))))

    return {
        # IREE numbers its kernels, so that one more dispatch renames all later ones.
        "implementation": joined(
            (ran.launch.kernel or "").rpartition("dispatch_")[2].lstrip("0123456789_") for ran in own
        ),
        "layout": joined(ran.details.get("layout", "plain" * bool(ran.details)) for ran in own),
        "precision": joined(ran.details.get("precision", "") for ran in own),
        "fusion": " | ".join(sorted("+".join(node.type for node in ran.nodes) for ran in own)),
        "inserted": ", ".join(sorted(ran.launch.type for ran in launches if ran.launch.inserted)) or "none",
    }


def _causes(a: Sequence[_Ran], b: Sequence[_Ran]) -> list[Cause]:
    causes = differences(_traits(a), _traits(b))
    calls = [round(max(ran.calls for ran in side), 2) for side in (a, b)]
    if calls[0] != calls[1] and all(calls):
        causes.append({"kind": "calls", "a": calls[0], "b": calls[1]})
    return causes


def _circumstances(captures: Sequence[Capture]) -> dict[str, str]:
    about = captures[0].about
    return {
        "backend": about.backend,
        "setup": about.setup,
        "version": ", ".join(f"{name} {text}" for name, text in about.versions.items() if name not in _OURS),
        "threads": str(about.threads or "the default"),
        "machine": about.machine.get("processor", ""),
        "inputs": ", ".join(f"{name} {text}" for name, text in about.inputs.items()),
    }


def pair_launches(a: Sequence[Capture], b: Sequence[Capture]) -> Sides:
    captures = [*a, *b]
    pairs = []
    for group in _groups([list(_launches(capture)) for capture in captures]):
        old, new = ([run for run in side if run] for side in (group[: len(a)], group[len(a) :]))
        launches = sorted(
            (ran for run in group for ran in run), key=lambda r: (r.launch.inserted, -r.measure.ms)
        )
        nodes = list({node.name: node for ran in launches for node in ran.nodes[: len(ran.keys)]}.values())
        name, kind = (
            (group_name(nodes), nodes[0].type)
            if nodes
            else (f"{launches[0].launch.type} of no node", launches[0].launch.type)
        )
        causes = _causes(old[0], new[0]) if old and new else []
        pairs.append(
            Pair(
                name,
                kind,
                list(map(_measure, old)),
                list(map(_measure, new)),
                causes,
                [n.name for n in nodes],
            )
        )
    notes = [
        f"{each.about.model}: {note}" for each in captures for note in each.about.notes if is_alarm(note)
    ]
    if len({capture.about.model_sha256 for capture in captures}) > 1:
        notes.append("the models differ, so nodes match by name; one without a name is removed or added")
    return Sides(pairs, differences(_circumstances(a), _circumstances(b)), notes)
