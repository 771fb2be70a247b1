"""Reads the launches from the stream phase, and follows each back to its body before kernels were merged.

A launch's site is the line of its command in the stream phase.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from opblame.build.launches import make_launch, unmatched_launch
from opblame.formats.mlir.op_roles import Role, is_function, role
from opblame.formats.mlir.syntax import symbols
from opblame.model.compilation import Basis, Launch, Listing, Node, Place, group_name
from opblame.tools.iree.host_code import (
    COMMANDS,
    COPY,
    DISPATCH,
    EXECUTE,
    FILL,
    MODULE_LINE,
    functions_run_by,
    kernel_name,
    lines_in_loops,
)
from opblame.tools.iree.options import DISPATCH_CREATION, FLOW, STREAM

_TYPE_OF_COMMAND = {FILL: "Fill", COPY: "Copy"}
_TYPE_OF_MOVE = {
    "unpack": "Unpack",
    "unset_encoding": "Unpack",
    "pack": "Pack",
    "encod": "Pack",
    "linalg.fill": "Fill",
    "linalg.": "Relayout",
}
"""A dispatch that only moves data gets the type of the first of these that is part of an op's name in it."""


@dataclass
class Region:
    """One `stream.cmd.execute`, whose launches are submitted together."""

    function: int
    """The line of the host function that holds it."""
    in_loop: bool
    launches: list[int]


class Schedule(NamedTuple):
    """All the launches of an entry point, and the regions that they belong to."""

    launches: list[Launch]
    regions: list[Region]


class _Body(NamedTuple):
    """The lines that show what a dispatch computes."""

    stage: str
    lines: range
    is_shared: bool
    """Whether other dispatches run the same lines."""


def read_schedule(listings: dict[str, Listing], nodes: list[Node], entry: str) -> Schedule:
    """Returns the launches that a call of `entry` can make, in the order of the program."""
    stream = listings[STREAM]
    reader = _LaunchReader(listings, nodes)
    launches: list[Launch] = []
    regions: list[Region] = []
    for function in functions_run_by(stream, entry):
        in_loops = lines_in_loops(stream, function)
        for number in stream.inside(function):
            if stream[number].op == EXECUTE:
                first = len(launches)
                launches += reader.read_region(number)
                regions.append(Region(function, number in in_loops, list(range(first, len(launches)))))
    reader.add_absorbed_nodes(launches)
    reader.mark_inserted(launches)
    return Schedule(launches, regions)


def launch_without_nodes(kernel: str | None) -> Launch:
    """Returns a launch that cannot be matched to any node. A fill or a copy has no `kernel`."""
    return unmatched_launch(kernel or "fill or copy", "unknown", kernel)


def _move_type(ops: list[str]) -> str | None:
    """Returns the type of a dispatch with these ops if it only moves data, and None if it computes."""
    if any(role(op) >= Role.COMPUTE and op != "linalg.generic" for op in ops):
        return None
    for name_part, move_type in _TYPE_OF_MOVE.items():
        if any(name_part in op for op in ops):
            return move_type
    return "Copy"


def _site_line(launch: Launch) -> int:
    assert launch.site
    return launch.site.line


class _LaunchReader:
    """Makes a launch of each command, and then corrects those that depend on all the others."""

    def __init__(self, listings: dict[str, Listing], nodes: list[Node]) -> None:
        self._listings = listings
        self._nodes = nodes
        self._stream = listings[STREAM]
        self._kernel_lines = {
            symbols(line.text)[0]: number
            for number, line in self._stream
            if is_function(line.op) and line.parent != MODULE_LINE
        }
        self._dispatch_counts = Counter(
            kernel_name(line.text) for line in self._stream.lines if line.op == DISPATCH
        )
        self._mentioned_nodes: dict[int, tuple[int, ...]] = {}
        """Every node that a location in a dispatch names, by site."""
        self._move_types: dict[int, str] = {}
        """The type of each dispatch that only moves data, by site."""
        self._served: set[tuple[tuple[int, ...], int]] = set()
        """The origins of a fill or copy, paired with the site of each dispatch that has been given one."""

    def read_region(self, execute: int) -> list[Launch]:
        """Returns the launches of the execution region on this line."""
        stream = self._stream
        commands = [number for number in stream.inside(execute) if stream[number].op in COMMANDS]
        dispatches = {site: self._read_dispatch(site) for site in commands if stream[site].op == DISPATCH}
        launches: list[Launch] = []
        for is_dispatch, run in groupby(commands, key=lambda site: site in dispatches):
            sites = list(run)
            if is_dispatch:
                launches += [dispatches[site] for site in sites]
            else:
                later_dispatches = [site for site in dispatches if site > sites[0]]
                launches.append(self._read_fills_and_copies(sites, later_dispatches))
        return launches

    def add_absorbed_nodes(self, launches: list[Launch]) -> None:
        """Gives a node that lives on only in a merged location to the launches that have that location."""
        placed = {node for launch in launches for node in launch.nodes}
        for index, launch in enumerate(launches):
            mentioned = self._mentioned_nodes.get(_site_line(launch), ())
            absorbed = [node for node in mentioned if node not in placed]
            if absorbed:
                node_ids = (*launch.nodes, *absorbed)
                name = group_name([self._nodes[node] for node in node_ids])
                launches[index] = launch._replace(name=name, nodes=node_ids)

    def mark_inserted(self, launches: list[Launch]) -> None:
        """Marks a dispatch that only moves data as inserted, if its nodes compute in other launches.

        Otherwise moving data is the node's own work, as for a Concat.
        """
        computing_nodes: set[int] = set()
        for launch in launches:
            if launch.kernel and _site_line(launch) not in self._move_types:
                computing_nodes.update(launch.nodes)
        for index, launch in enumerate(launches):
            move_type = self._move_types.get(_site_line(launch))
            if move_type and computing_nodes.issuperset(launch.nodes):
                launches[index] = self._as_inserted(launch, move_type)

    def _read_dispatch(self, site: int) -> Launch:
        command = self._stream[site]
        kernel = kernel_name(command.text)
        body = self._find_body(site, kernel)
        listing = self._listings[body.stage]
        work = [
            number for number in body.lines if listing[number].op and role(listing[number].op) >= Role.HELPER
        ]
        if move_type := _move_type([listing[number].op for number in work]):
            self._move_types[site] = move_type

        # A shared kernel that IREE made later on has the locations of whichever launch needed it first.
        lead = 0 if body.is_shared else listing.leading(number for number in work if listing[number].nodes)
        if not lead:
            return self._make_launch(kernel, command.nodes, command.basis, site, Place(STREAM, site))

        members = [number for number in work if _is_member(listing[number].op)]
        self._mentioned_nodes[site] = listing.nodes_of(members)
        member_nodes = sorted(node for member in members for node in self._computed_nodes(body.stage, member))
        node_ids = (*self._computed_nodes(body.stage, lead), *member_nodes)
        basis: Basis = "exact" if command.basis == listing[lead].basis == "exact" else "inferred"
        return self._make_launch(kernel, node_ids, basis, site, Place(body.stage, lead))

    def _find_body(self, site: int, kernel: str) -> _Body:
        """Returns the body that the dispatch had when it was created, or else that of its kernel."""
        created = self._listings[DISPATCH_CREATION]
        for flow_line in self._stream[site].origins:
            for origin in self._listings[FLOW][flow_line].origins:
                if created[origin].op == "flow.dispatch.workgroups":
                    return _Body(DISPATCH_CREATION, created.inside(origin), is_shared=False)
        lines = self._stream.inside(self._kernel_lines[kernel]) if kernel in self._kernel_lines else range(0)
        return _Body(STREAM, lines, is_shared=self._dispatch_counts[kernel] != 1)

    def _computed_nodes(self, stage: str, number: int) -> tuple[int, ...]:
        """Returns the nodes that a line computes, by following its leading origin back until one is left.

        A merged location can also name an op that was folded in, whose own work is in another launch.
        """
        stages = list(self._listings)
        for level in range(stages.index(stage), 0, -1):
            line = self._listings[stages[level]][number]
            base = self._listings[stages[level - 1]]
            line_nodes = set(line.nodes)
            origins = [origin for origin in line.origins if not line_nodes.isdisjoint(base[origin].nodes)]
            if len(line.nodes) < 2 or not origins:
                return line.nodes
            number = base.leading(origins)
        return self._listings[stages[0]][number].nodes

    def _read_fills_and_copies(self, sites: list[int], later_dispatches: list[int]) -> Launch:
        """Makes one launch of consecutive fills and copies, since IREE times only the gap that they leave."""
        node_ids = tuple(node for site in sites for node in self._served_nodes(site, later_dispatches))
        first = sites[0]
        launch = self._make_launch(None, node_ids, "inferred", first, Place(STREAM, first))
        return self._as_inserted(launch, _TYPE_OF_COMMAND[self._stream[first].op])

    def _served_nodes(self, site: int, later_dispatches: list[int]) -> tuple[int, ...]:
        """Returns the nodes that a fill or copy works for.

        Equal fills were one op once, so each goes to the next consumer of that op that has none yet.
        """
        command = self._stream[site]
        if len(command.nodes) > 1:
            for dispatch in later_dispatches:
                consumers = set(command.nodes).intersection(self._stream[dispatch].nodes)
                if consumers and (command.origins, dispatch) not in self._served:
                    self._served.add((command.origins, dispatch))
                    return tuple(sorted(consumers))
        return command.nodes

    def _make_launch(
        self, kernel: str | None, node_ids: tuple[int, ...], basis: Basis | None, site: int, lead: Place
    ) -> Launch:
        node_ids = tuple(dict.fromkeys(node_ids))
        place = Place(STREAM, site)
        if not node_ids:
            return launch_without_nodes(kernel)._replace(site=place, lead=lead)
        return make_launch(self._nodes, node_ids, basis, op_type="", kernel=kernel, site=place, lead=lead)

    def _as_inserted(self, launch: Launch, move_type: str) -> Launch:
        """Returns the launch as one that only moves data for the sake of its nodes."""
        return make_launch(
            self._nodes,
            launch.nodes,
            launch.basis,
            op_type=move_type,
            kernel=launch.kernel,
            inserted=True,
            site=launch.site,
            lead=launch.lead,
            name=None if launch.nodes else move_type,
        )


def _is_member(op: str) -> bool:
    """Says whether an op in a body does a node's work, unlike a helper or a dispatch's load or store."""
    return role(op) > Role.HELPER and ".dispatch." not in op
