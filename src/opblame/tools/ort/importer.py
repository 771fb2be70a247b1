"""Imports profiles of ONNX Runtime, with the model if there is one."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from opblame.build.builder import CaptureBuilder
from opblame.formats.pseudocode import name_nodes
from opblame.io.streams import InputFile
from opblame.model.capture import About
from opblame.model.cold_start import is_cold
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph
from opblame.model.notes import Alarm, Unmeasured
from opblame.model.profile import Profile
from opblame.model.timing import Inference, LaunchTime, Span
from opblame.runtime.hook.intervals import busy_time
from opblame.tools.base.file_kinds import ONNX_MODEL
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.import_steps import check_names, read_model, set_apart, summed_profile
from opblame.tools.base.split_profile import Part, SplitProfile, group_inferences
from opblame.tools.base.tool import Progress
from opblame.tools.ort import model_checks as checks
from opblame.tools.ort.event_graph import build_event_graph, copy_names_and_types, distinct_site_names
from opblame.tools.ort.file_kinds import PROFILE
from opblame.tools.ort.inference_shapes import shapes_of
from opblame.tools.ort.optimised import tensor_in_name
from opblame.tools.ort.profile_reader import CountedPart, ProfileReader, is_asynchronous
from opblame.tools.ort.profile_sums import FileTotals, Totals
from opblame.tools.ort.reoptimise import SearchResult, SourceModel, find_profiled_graph
from opblame.tools.ort.site_matching import Match, SiteMatcher, expected_events
from opblame.tools.ort.sites import Scope, Site, walk_sites
from opblame.tools.ort.span_builder import SpanBuilder

_PROFILER_MICROSECONDS = 3
"""The profiler adds about this much to each event, and as much again between two."""
_NS_PER_MICROSECOND = 1000
_MAX_PROFILER_SHARE = 0.1
"""If the profiler's cost may be more than this share of the rows, an alarm says so."""


def _starts_cold(file: FileTotals) -> bool:
    """Says whether the file's first inference is far slower than later ones that do as much work.

    A first inference on larger inputs, such as a prompt before single tokens, is slow for good reason.
    """
    if not file.runs:
        return False
    first, *later = file.runs
    comparable = [run.microseconds for run in later if run.written_elements >= first.written_elements]
    return is_cold([first.microseconds, *comparable])


def _read_profile(profile: InputFile, totals: Totals, about: About) -> FileTotals:
    """Adds one file to the totals. Refuses a file that has no event of a node."""
    reader = ProfileReader(profile)
    file = totals.read(reader)
    damage_notes = reader.notes()
    about.notes += damage_notes
    if file.kernels:
        return file
    if damage_notes:
        raise OpblameError(
            f"{profile} has no whole event of a node: {damage_notes[-1]}",
            "give the file as end_profiling() wrote it",
        )
    raise OpblameError(f"{profile} has no event of a node", "run the model before end_profiling()")


def _read_profiles(files: ImportFiles, about: About, progress: Progress) -> Totals:
    """Sums up all the profiles, each without its first inference if that was cold."""
    totals = Totals()
    profiles = files.of(PROFILE)
    for profile in profiles:
        progress(f"reading {profile.name}")
        file = _read_profile(profile, totals, about)
        if _starts_cold(file):
            first_ms = totals.remove_first_run().microseconds / 1e3
            later_ms = [run.microseconds / 1e3 for run in file.runs]
            set_apart(about, first_ms, later_ms, profile.name if len(profiles) > 1 else "")
    if not totals.root:
        raise OpblameError(
            f"{profiles[0]} has no event of a node within an inference", "profile the model again"
        )
    checks.check_files_agree(totals, profiles)
    if not totals.runs:
        totals.count_unfinished()
    unfinished_events = sum(file.unfinished_events for file in totals.files)
    if unfinished_events:
        effect = "and do not count" if totals.runs else "and they count because no inference did"
        about.notes.append(f"{unfinished_events:,} events are of an inference that did not end, {effect}")
    return totals


def _profiler_microseconds(site: Site) -> int:
    """Estimates the part of a site's time that is the profiler's. A loop has what lies between its events."""
    event_count = site.calls.total()
    for body in site.bodies.values():
        event_count += sum(inner.calls.total() for inner in body.values())
    return min(site.microseconds, _PROFILER_MICROSECONDS * event_count)


def _device_alarms(totals: Totals) -> Iterator[Alarm]:
    """Yields an alarm if a device did work that the events of the ops do not cover."""
    providers = {kernel.provider for kernel in totals.kernels.values()}
    asynchronous = sorted(filter(is_asynchronous, providers))
    if totals.has_device_events:
        yield Unmeasured("THE TIMES ARE THE HOST'S: the device's kernels belong to no whole inference")
    elif asynchronous:
        yield Unmeasured(
            f"THE TIMES ARE THE HOST'S: {' and '.join(asynchronous)} only queues its work, and the profile "
            "does not say how long the device took"
        )


def _profiler_cost_alarms(totals: Totals) -> Iterator[Alarm]:
    """Yields an alarm if the profiler's own cost may be a large part of the rows."""
    sites = list(walk_sites(totals.root))
    cost = sum(map(_profiler_microseconds, sites))
    busy = totals.times.total()
    if cost > _MAX_PROFILER_SHARE * busy:
        event_count = sum(site.calls.total() for site in sites)
        yield Alarm(
            f"THE ROWS INCLUDE THE PROFILER'S COST: at about {_PROFILER_MICROSECONDS} microseconds for each "
            f"of {event_count:,} events it may be {cost / busy:.0%} of their time, so short ops look larger "
            "than they are; `opblame record` measures that cost and takes it out"
        )


def _match_without_model(root: Scope, about: About) -> SpanBuilder:
    about.notes.append("without the model, the nodes are the ops that ran, after any fusion; add the .onnx")
    graph, matches = build_event_graph(root, distinct_site_names(root))
    name_nodes(graph)
    return SpanBuilder(graph, root, matches)


def _names_to_check(names: Mapping[Site, str], model: Graph, optimised: Sequence[Graph]) -> list[list[str]]:
    """Returns, for each op that should have one of the model's names, the names that it may go by.

    A name that a release makes up for a fused op, often from its type, is no sign of another model.
    """
    optimised_names = {op.name for graph in optimised for _, op in graph.walk()}
    made_up_names = optimised_names - {op.name for _, op in model.walk()}
    to_check = []
    for site, name in names.items():
        is_named_by_type = name.partition("_token_")[0] == site.op.type
        if name not in made_up_names and not is_named_by_type:
            to_check.append([name, tensor_in_name(name)])
    return to_check


def _names_alone_note(search: SearchResult) -> str:
    if search.load_error:
        reason = f"cannot load the model ({search.load_error})"
    else:
        reason = "optimises the model into other ops than the profile has"
    return (
        f"the installed ONNX Runtime {reason}, so launches are matched to nodes by their names alone, and "
        "the nodes that were fused into them are not known"
    )


def _match_with_model(files: ImportFiles, totals: Totals, model: Graph, about: About) -> SpanBuilder:
    """Matches the sites to the graph that ran if the installed release makes that, and else by name."""
    model_file = files.of(ONNX_MODEL)[0]
    profile = files.of(PROFILE)[0]
    expected = expected_events(model)  # The profile has the names from before `name_nodes`.
    name_nodes(model)
    kept_nodes = SiteMatcher(expected, is_optimised=False).match(totals.root, model)
    checks.refuse_if_any(checks.input_mismatches(model, kept_nodes), profile, about.model)
    checks.refuse_if_any(checks.precision_mismatches(totals, model), profile, about.model)

    source = SourceModel(files.plain(model_file), model_file.shown, model, expected)
    search = find_profiled_graph(source, totals.root)
    if search.matching:
        about.notes.append(f"the profile matches {search.matching.optimiser}, so fused nodes are known")
        return SpanBuilder(search.matching.graph, totals.root, search.matching.matches)

    if forms := checks.known_forms(model, search.tried_graphs):
        checks.refuse_if_any(checks.op_mismatches(totals, forms), profile, about.model)
    names = {site: site.op.name for site in walk_sites(totals.root)}
    for site, match in kept_nodes.items():
        names[site] = match.op.name
    check_names(_names_to_check(names, model, search.tried_graphs), model, profile, about.model)
    about.notes.append(_names_alone_note(search))
    graph, matches = build_event_graph(totals.root, names)
    for site, match in kept_nodes.items():
        matches[site] = Match(matches[site].op, match.is_sure)
    return SpanBuilder(graph, totals.root, matches)


def _launch_times(positions: Mapping[Site, int], launch_count: int) -> list[LaunchTime]:
    """Sums the times and the calls of the sites of each launch."""
    times = [LaunchTime(ms=0.0, calls=0)] * launch_count
    for site, position in positions.items():
        so_far = times[position]
        times[position] = LaunchTime(so_far.ms + site.microseconds / 1e3, so_far.calls + site.calls.total())
    return times


def _inferences(totals: Totals, span_builder: SpanBuilder) -> list[Inference]:
    """Returns every inference. Only the last ones, whose events were kept, have spans."""
    runs = totals.runs
    spans: list[list[Span]] = [[] for _ in range(len(runs) - len(totals.latest_events))]
    spans += [span_builder.spans_of(events, start_ns=0) for events in totals.latest_events]
    return [Inference(run.microseconds / 1e3, run_spans) for run, run_spans in zip(runs, spans, strict=True)]


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile:
    """Imports all the inferences, and splits them into workloads if their shapes vary."""
    totals = _read_profiles(files, builder.about, progress)
    span_builder = _add_graphs(files, totals, progress, builder)
    if totals.has_device_events and (on_device := _device_profile(files, totals, span_builder, builder)):
        return on_device
    whole = _host_profile(totals, span_builder, builder)
    runs = totals.runs
    shapes = shapes_of([run.traits for run in runs]) if runs else []
    groups = group_inferences(shapes, [run.microseconds * _NS_PER_MICROSECOND for run in runs])
    if len(groups) < 2:
        return whole
    progress("sorting the inferences by their shapes")
    parts = _totals_of_parts(files, totals, [positions for _, positions in groups])
    wall_ms, outside_ms = _wall_and_outside_ms(totals)
    return SplitProfile(
        **vars(whole),
        runtime="ort",
        parts=[
            Part(group, partial(_import_totals, files, part, progress))
            for (group, _), part in zip(groups, parts, strict=True)
        ],
        wall_ms=wall_ms,
        outside_ms=outside_ms,
    )


def _totals_of_parts(files: ImportFiles, totals: Totals, parts: Sequence[Sequence[int]]) -> list[Totals]:
    """Reads the files again, to sum up each part. A part lists positions among all the runs of `totals`."""
    runs = [(index, run.number) for index, file in enumerate(totals.files) for run in file.runs]
    part_totals = [Totals() for _ in parts]
    totals_of_run = {
        runs[position]: sums for part, sums in zip(parts, part_totals, strict=True) for position in part
    }
    for index, profile in enumerate(files.of(PROFILE)):
        reader = ProfileReader(profile)
        for sums in part_totals:
            sums.start_file(reader)
        for number, inference in enumerate(reader.inferences()):
            if (index, number) in totals_of_run:
                totals_of_run[index, number].add_inference(number, inference)
    for sums in part_totals:
        sums.kernels = totals.kernels
    return part_totals


def _wall_and_outside_ms(totals: Totals) -> tuple[float, float]:
    """Returns the span of the inferences, and the part in which none ran. Each file has its own clock."""
    wall = busy = 0
    for file in totals.files:
        intervals = [(run.start, run.start + run.microseconds, run.microseconds) for run in file.runs]
        if intervals:
            wall += max(end for _, end, _ in intervals) - min(start for start, _, _ in intervals)
            busy += busy_time(intervals)
    return wall / 1e3, (wall - busy) / 1e3


def _import_totals(
    files: ImportFiles, totals: Totals, progress: Progress, builder: CaptureBuilder
) -> Profile:
    return _host_profile(totals, _add_graphs(files, totals, progress, builder), builder)


def _add_graphs(
    files: ImportFiles, totals: Totals, progress: Progress, builder: CaptureBuilder
) -> SpanBuilder:
    """Gives the builder the source and the executed graph, with a launch for each op."""
    about = builder.about
    first_profile = files.of(PROFILE)[0]
    model = read_model(files, about)
    if model is None:
        span_builder = _match_without_model(totals.root, about)
    else:
        progress("optimising the model again, to learn what was fused")
        span_builder = _match_with_model(files, totals, model, about)

    executed = span_builder.graph
    builder.add_source_graph(model or copy_names_and_types(executed))
    span_builder.annotate_ops(totals.kernels)
    builder.add_executed_graph(executed, list(span_builder.run_order), is_source=model is None)
    if model:
        mismatches = checks.weight_mismatches(model, executed, builder.launches)
        checks.refuse_if_any(mismatches, first_profile, about.model)
    about.model = about.model or first_profile.name
    about.setup = "ort"
    return span_builder


def _device_profile(
    files: ImportFiles, totals: Totals, span_builder: SpanBuilder, builder: CaptureBuilder
) -> Profile | None:
    """Reads the files again, for the kernels of the inferences that count."""
    from opblame.tools.ort.device_events import device_profile, read_device_events  # Few have any.

    parts = [
        CountedPart(
            profile,
            min(run.start for run in file.runs),
            max(run.start + run.microseconds for run in file.runs),
        )
        for profile, file in zip(files.of(PROFILE), totals.files, strict=True)
        if file.runs
    ]
    events = read_device_events(parts)
    return device_profile(events, span_builder.positions, builder) if events else None


def _host_profile(totals: Totals, span_builder: SpanBuilder, builder: CaptureBuilder) -> Profile:
    """Returns the times of the ops' own events."""
    about = builder.about
    about.notes += _device_alarms(totals)
    about.notes += _profiler_cost_alarms(totals)
    wall_ms = sum(run.microseconds for run in totals.runs) / 1e3
    busy_ms = totals.times.total() / 1e3
    if busy_ms > wall_ms > 0:
        about.notes.append("nodes ran at the same time, so the total is their sum, not wall time")
    times = _launch_times(span_builder.positions, len(builder.launches))
    return summed_profile(builder, times, max(wall_ms, busy_ms), _inferences(totals, span_builder))
