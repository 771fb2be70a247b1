"""Makes the nodes and the launches of a device's profile in which ops enclose the launch calls."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opblame.build.builder import CaptureBuilder
from opblame.build.device.call_sites import NO_EVENT, SiteFinder, Sites
from opblame.build.device.contexts import Context
from opblame.build.device.graph_replays import graph_captures, place_replayed_kernels
from opblame.build.device.launches import NO_OP, Kernel, device_profile, group_kernels, without_op
from opblame.build.device.run import DeviceRun
from opblame.build.program import Program
from opblame.formats.timeline.columns import Numbering, Numbers
from opblame.formats.timeline.events import Timeline, check_op_count
from opblame.model.compilation import SOURCE, Launch, Line, Listing, Node, Place
from opblame.model.device import DeviceLaunch, short_kernel_name
from opblame.model.op_kinds import kind_of_op
from opblame.model.profile import Profile
from opblame.model.python_lines import Stack, names_by_stack
from opblame.model.timing import Work

_FIRST_LINES_NOTE = (
    "a line of Python is the first of its function, since the profile does not name the others"
)


class _Caller(NamedTuple):
    """This is a context in which kernels were launched, without what does not tell rows apart."""

    context: Context
    is_from_capture: bool


class _NodeKey(NamedTuple):
    name: str
    type: str
    scope: str
    frames: Stack


def _sites_of_work(run: DeviceRun, finder: SiteFinder) -> Sites:
    calls = run.calls[run.has_work]
    of_calls = Sites.nowhere(len(run.calls) + 1)  # The last is for the work that has no call.
    for column, found in zip(
        of_calls, finder.find(run.timeline, calls["thread"], calls["start"]), strict=True
    ):
        column[:-1][run.has_work] = found
    return Sites(*(column[run.call] for column in of_calls))


def _callers(
    finder: SiteFinder, contexts: Numbers, is_from_capture: Numbers
) -> tuple[list[_Caller], Numbers]:
    """Returns the distinct callers, and which of them launched each row of the work."""
    keys, key_of_work = np.unique(2 * contexts + is_from_capture, return_inverse=True)
    callers = Numbering[_Caller]()
    numbers = []
    for key in keys.tolist():
        context = finder.contexts[key // 2]._replace(operations=None)
        is_known = context.inner or context.scope or context.frames
        numbers.append(callers[_Caller(context, bool(key % 2))] if is_known else NO_OP)
    return callers.in_order, np.array(numbers)[key_of_work]


def _node_key(caller: _Caller, kernel: Kernel) -> _NodeKey | None:
    """A kernel that no op launched is a node by its own name, so that it has its scope and its lines."""
    context = caller.context
    if context.op:
        op, label = context.op, context.label
    elif context.inner:
        op = label = context.inner
    elif kernel.reason == "graph_replay" and not caller.is_from_capture:
        return None
    else:
        op = label = kernel.own_type
    if f"/{context.scope}".endswith(f"/{label}"):
        return _NodeKey(context.scope, op, context.scope, context.frames)
    return _NodeKey(f"{context.scope}/{label}" if context.scope else label, op, context.scope, context.frames)


def _add_nodes(builder: CaptureBuilder, keys: Sequence[_NodeKey], python_root: Path | None) -> list[Node]:
    numbered_names = names_by_stack((key.name, key.frames) for key in keys)
    nodes: list[Node] = []
    lines = []
    taken: set[str] = set()
    for index, key in enumerate(keys):
        name = numbered_names.get((key.name, key.frames), key.name)
        while name in taken:
            name += "'"
        taken.add(name)
        nodes.append(Node(name, key.type, line=index + 1, scope=key.scope, frames=key.frames))
        lines.append(
            Line(f"{key.type} {name}", key.type, weight=kind_of_op(key.type), basis="exact", nodes=(index,))
        )
    builder.add_source(nodes, Program(Listing(lines)), python_root=python_root)
    return nodes


def _describe(kernel: Kernel, caller: _Caller, node: Node) -> tuple[Launch, DeviceLaunch]:
    context = caller.context
    name = node.name
    if kernel.reason == "graph_replay" and not caller.is_from_capture:
        name = f"{node.name}/{kernel.title}"
        detail = DeviceLaunch(kernel.kind, op=f"{node.type}/{short_kernel_name(kernel.name)}")
    elif context.inner:
        shapes = f" for {context.forward}" if context.forward else context.shapes
        detail = DeviceLaunch(kernel.kind, op=node.type, shapes=shapes)
    else:
        detail = DeviceLaunch(kernel.kind, "outside_ops")
    place = Place(SOURCE, node.line)
    launch = Launch(
        name=name,
        type=context.inner if context.inner and kernel.kind != "copy" else kernel.own_type,
        kernel=kernel.name,
        nodes=(node.line - 1,),
        basis="inferred" if caller.is_from_capture else "exact",
        site=place,
        lead=place,
    )
    return launch, detail


def _counted_work(run: DeviceRun, finder: SiteFinder, sites: Sites, launches: Numbers) -> list[Work]:
    """Gives each kernel of an op the rate of the whole op. Nothing says how they share its arithmetic."""
    operations = np.array([float(context.operations or 0) for context in finder.contexts])[sites.context]
    is_counted = run.is_kernel & (operations > 0) & (sites.counted_call != NO_EVENT)
    _, op_call = np.unique(sites.counted_call[is_counted], return_inverse=True)
    durations = run.durations[is_counted]
    shares = durations / np.bincount(op_call, durations)[op_call].clip(min=1)

    calls = np.bincount(launches)
    flops = np.bincount(launches[is_counted], operations[is_counted] * shares, len(calls))
    flops[np.bincount(launches[is_counted], minlength=len(calls)) < calls] = 0
    sizes = np.bincount(launches, run.work["bytes"])
    means = zip((flops / calls).tolist(), (sizes / calls).tolist(), strict=True)
    return [Work(round(operations) or None, round(size) or None) for operations, size in means]


def profile_of_traced_ops(
    run: DeviceRun,
    builder: CaptureBuilder,
    with_captures: Sequence[Timeline] = (),
    python_root: Path | None = None,
) -> Profile:
    """Gives the builder the ops as nodes, and their kernels as launches. Returns the profile.

    `with_captures` are other timelines, in which the graphs that this one replays were captured.
    """
    finder = SiteFinder()
    sites = _sites_of_work(run, finder)
    is_from_capture = np.zeros(len(run.work), bool)
    replayed = np.flatnonzero(run.is_replayed & run.is_kernel)
    if len(replayed):
        captures = [
            each for timeline in (run.timeline, *with_captures) for each in graph_captures(timeline, finder)
        ]
        if captures:
            placed = place_replayed_kernels(
                run.timeline, replayed, run.call[replayed], captures, finder, sites
            )
            is_from_capture[placed] = True

    callers, caller_of_work = _callers(finder, sites.context, is_from_capture)
    kernels, launch_of_work = group_kernels(run, caller_of_work)
    keys = [None if kernel.op == NO_OP else _node_key(callers[kernel.op], kernel) for kernel in kernels]
    node_numbers = Numbering[_NodeKey]()
    node_of_kernel = [None if key is None else node_numbers[key] for key in keys]
    check_op_count(len(node_numbers), run.timeline.shown)
    nodes = _add_nodes(builder, node_numbers.in_order, python_root)
    if run.timeline.frames and any(node.frames for node in nodes):
        builder.note(_FIRST_LINES_NOTE)

    described = [
        without_op(kernel) if node is None else _describe(kernel, callers[kernel.op], nodes[node])
        for kernel, node in zip(kernels, node_of_kernel, strict=True)
    ]
    # A kernel that is known by its own name is a call of its own.
    is_named_by_op = np.array([bool(detail.op) for _, detail in described])[launch_of_work]
    is_named_by_op &= is_from_capture | ~run.is_replayed
    op_calls = np.where(is_named_by_op, sites.op_call, NO_EVENT - np.arange(1, len(run.work) + 1))
    profile = device_profile(run, builder, described, launch_of_work, op_calls)
    return replace(profile, counted_work=_counted_work(run, finder, sites, launch_of_work))
