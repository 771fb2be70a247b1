"""A profile of ONNX Runtime, with the model if there is one."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from opblame.build.builder import CaptureBuilder
from opblame.formats.pseudocode import name_nodes
from opblame.model.capture import About
from opblame.model.cold_start import is_cold
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph, Op
from opblame.model.notes import Alarm, Unmeasured
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime, Span
from opblame.tools.base.file_kinds import ONNX_MODEL
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import check_names, read_model, set_apart, summed_profile
from opblame.tools.base.tool import Progress
from opblame.tools.ort import model_checks as checks
from opblame.tools.ort.file_kinds import PROFILE
from opblame.tools.ort.optimised import edgeless_op, named_after
from opblame.tools.ort.profile_reader import ProfileReader, queues_its_work
from opblame.tools.ort.profile_sums import FileTotals, Totals
from opblame.tools.ort.replay import Model, replay
from opblame.tools.ort.site_matching import Tie, Ties, stated_nodes
from opblame.tools.ort.sites import OpId, Scope, Site, distinct_ops, walk
from opblame.tools.ort.span_reader import SpanReader

_PROFILER_MICROSECONDS = 3
"""The profiler adds about this much to each event, and as much again between two."""
_MAX_PROFILER_SHARE = 0.1
"""If the profiler's cost may be more than this share of the rows, an alarm says so."""


def _starts_cold(file: FileTotals) -> bool:
    """A first inference on larger inputs, such as a prompt before single tokens, is slow for good reason."""
    if not file.runs:
        return False
    first, *later = file.runs
    return is_cold([first.microseconds, *(run.microseconds for run in later if run.written >= first.written)])


def _read(files: ImportFiles, about: About, progress: Progress) -> Totals:
    totals, profiles = Totals(), files.of(PROFILE)
    for profile in profiles:
        progress(f"reading {profile.name}")
        file = totals.read(reader := ProfileReader(profile))
        about.notes += reader.notes()
        if not file.kernels and (damage := reader.notes()):
            raise OpblameError(
                f"{profile} has no whole event of a node: {damage[-1]}",
                "give the file as end_profiling() wrote it",
            )
        if not file.kernels:
            raise OpblameError(f"{profile} has no event of a node", "run the model before end_profiling()")
        if _starts_cold(file):
            first = totals.leave_out_first()
            later = [run.microseconds / 1e3 for run in file.runs]
            set_apart(about, first.microseconds / 1e3, later, profile.name if len(profiles) > 1 else "")
    if not totals.top:
        raise OpblameError(
            f"{profiles[0]} has no event of a node within an inference", "profile the model again"
        )
    checks.check_files(totals, profiles)
    if not totals.runs:
        totals.count_unfinished()
    if unfinished := sum(file.unfinished for file in totals.files):
        effect = "and do not count" if totals.runs else "and nothing else is there"
        about.notes.append(f"{unfinished:,} events are of an inference that did not end, {effect}")
    return totals


def _profiler_microseconds(site: Site) -> int:
    """Estimates the part of a site's time that is the profiler's. A loop has what lies between its events."""
    events = site.calls.total()
    events += sum(inner.calls.total() for body in site.bodies.values() for inner in body.values())
    return min(site.microseconds, _PROFILER_MICROSECONDS * events)


def _alarms(totals: Totals) -> Iterator[str]:
    queuing = sorted({each.provider for each in totals.kernels.values() if queues_its_work(each.provider)})
    if totals.device_time:
        yield Unmeasured(
            f"THE TIMES ARE THE HOST'S: kernels took {totals.device_time / 1e3:,.3f} ms on a device, "
            "which do not count"
        )
    elif queuing:
        yield Unmeasured(
            f"THE TIMES ARE THE HOST'S: {' and '.join(queuing)} only queues its work, and the profile does "
            "not say how long the device took"
        )
    sites = list(walk(totals.top))
    cost, busy = sum(map(_profiler_microseconds, sites)), totals.times.total()
    if cost > _MAX_PROFILER_SHARE * busy:
        events = sum(site.calls.total() for site in sites)
        yield Alarm(
            f"THE ROWS INCLUDE THE PROFILER'S COST: at about {_PROFILER_MICROSECONDS} microseconds for each "
            f"of {events:,} events it may be {cost / busy:.0%} of their time, so short ops look larger than "
            "they are; `opblame record` measures that cost and takes it out"
        )


def _graph_of_events(scopes: Sequence[Scope], names: Mapping[Site, str], ties: dict[Site, Tie]) -> Graph:
    """Makes ops without edges of the sites of scopes that stand for one graph, and adds them to `ties`."""
    sites: dict[OpId, list[Site]] = {}
    for scope in scopes:
        for stated, site in scope.items():
            sites.setdefault(stated, []).append(site)
    graph = Graph()
    for stated, own in sites.items():
        op = edgeless_op(names[own[0]], stated)
        bodies: dict[object, list[Scope]] = {}
        for site in own:
            ties[site] = Tie(op, True)
            for branch, body in site.bodies.items():
                named = frozenset(names[inner] for inner in body.values() if branch.ops)
                bodies.setdefault((branch.ops, named), []).append(body)
        for number, alike in enumerate(bodies.values()):
            op.bodies[f"body{number or ''}"] = _graph_of_events(alike, names, ties)
        graph.ops.append(op)
    return graph


def _own_names(scope: Scope, uses: Counter[str], prefix: str = "") -> dict[Site, str]:
    """An op that has no name, or another's, goes by its index and by the loop or branch that it is in."""
    names = {}
    for position, site in enumerate(scope.values()):
        name, index = site.op.name, site.op.node_index
        if not name or uses[name] > 1:
            name = f"{prefix}{name or site.op.type}#{position if index is None else index}"
        names[site] = name
        for body in site.bodies.values():
            names |= _own_names(body, uses, f"{name}/")
    return names


def _copy(graph: Graph) -> Graph:
    ops = [Op(op.name, op.type, [], []) for op in graph.ops]
    for op, original in zip(ops, graph.ops, strict=True):
        op.bodies = {name: _copy(body) for name, body in original.bodies.items()}
    return Graph(ops=ops)


def _without_model(totals: Totals, about: About) -> SpanReader:
    about.notes.append("without the model, the nodes are the ops that ran, after any fusion; add the .onnx")
    ties: dict[Site, Tie] = {}
    names = _own_names(totals.top, Counter(op.name for op in distinct_ops(totals.top)))
    graph = _graph_of_events([totals.top], names, ties)
    name_nodes(graph)
    return SpanReader(graph, totals.top, ties)


def _telling_names(names: Mapping[Site, str], model: Graph, optimised: Sequence[Graph]) -> list[list[str]]:
    """A name that a release makes up for a fused op, often of its type, is no sign of another model."""
    made_up = {op.name for graph in optimised for _, op in graph.walk()} - {op.name for _, op in model.walk()}
    return [
        [name, named_after(name)]
        for site, name in names.items()
        if name not in made_up and name.partition("_token_")[0] != site.op.type
    ]


def _with_model(files: ImportFiles, totals: Totals, model: Graph, about: About) -> SpanReader:
    file, shown = files.of(ONNX_MODEL)[0], files.of(PROFILE)[0]
    stated = stated_nodes(model)
    name_nodes(model)
    kept = Ties(stated, is_optimised=False).of(totals.top, model)
    checks.refuse(checks.other_inputs(model, kept), shown, about.model)
    checks.refuse(checks.other_precision(totals, model), shown, about.model)
    fit, optimised, failure = replay(Model(files.plain(file), file.shown, model, stated), totals.top)
    if fit:
        about.notes.append(f"the profile matches {fit.maker}, so fused nodes are known")
        return SpanReader(fit.graph, totals.top, fit.ties)

    if forms := checks.known_forms(model, optimised):
        checks.refuse(checks.other_ops(totals, forms), shown, about.model)
    names = {site: kept[site].op.name if site in kept else site.op.name for site in walk(totals.top)}
    check_names(_telling_names(names, model, optimised), model, shown, about.model)
    why = f"cannot load the model ({failure})" if failure else "makes other ops of the model"
    about.notes.append(
        f"the installed ONNX Runtime {why}, so launches are tied to nodes by their names alone, and lack "
        "those that were fused into them"
    )
    ties: dict[Site, Tie] = {}
    graph = _graph_of_events([totals.top], names, ties)
    for site, tie in kept.items():
        ties[site] = Tie(ties[site].op, tie.is_sure)
    return SpanReader(graph, totals.top, ties)


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile:
    about, shown = builder.about, files.of(PROFILE)[0]
    totals, model = _read(files, about, progress), read_model(files, about)
    about.notes += _alarms(totals)
    if model is None:
        reader = _without_model(totals, about)
    else:
        progress("optimising the model again, to learn what was fused")
        reader = _with_model(files, totals, model, about)
    builder.add_source_graph(model or _copy(reader.graph))
    reader.describe(totals.kernels)
    builder.add_executed_graph(reader.graph, list(reader.order), is_source=model is None)
    launches = builder.launches
    if model:
        checks.refuse(checks.other_weights(model, reader.graph, launches), shown, about.model)

    times = [LaunchTime(0.0, 0)] * len(launches)
    for site, index in reader.positions.items():
        ms, calls = times[index].ms, times[index].calls
        times[index] = LaunchTime(ms + site.microseconds / 1e3, calls + site.calls.total())
    lengths = [run.microseconds / 1e3 for run in totals.runs]
    total, busy = sum(run.microseconds for run in totals.runs) / 1e3, totals.times.total() / 1e3
    if busy > total > 0:
        about.notes.append("nodes ran at the same time, so the total is their sum, and no wall time")
    spans: list[list[Span]] = [[] for _ in range(len(lengths) - len(totals.latest))]
    spans += [reader.spans_of(placed, 0) for placed in totals.latest]
    about.model, about.setup = about.model or shown.name, "ort"
    inferences = [Inference(ms, own) for ms, own in zip(lengths, spans, strict=True)]
    return summed_profile(builder, times, max(total, busy), inferences)
