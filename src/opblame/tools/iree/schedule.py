"""Reads the launches from the stream phase, and follows each back to the body that was its own."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from opblame.build.launches import make_launch, unmatched_launch
from opblame.formats.mlir.op_roles import Role, is_function, role
from opblame.formats.mlir.syntax import symbols
from opblame.model.compilation import Basis, Launch, Listing, Node, Place, group_name
from opblame.tools.iree.options import DISPATCHES, FLOW, STREAM

_DISPATCH = "stream.cmd.dispatch"
_MEMORY = {"stream.cmd.fill": "Fill", "stream.cmd.copy": "Copy"}
_MOVES = (
    *(("unpack", "Unpack"), ("unset_encoding", "Unpack"), ("pack", "Pack"), ("encod", "Pack")),
    *(("linalg.fill", "Fill"), ("linalg.", "Relayout")),
)
_LABEL = re.compile(r"\^\w+")


@dataclass
class Region:
    """One `stream.cmd.execute`: launches that are submitted together."""

    function: int
    in_loop: bool
    launches: list[int]


class Schedule(NamedTuple):
    launches: list[Launch]
    regions: list[Region]


def functions_run_by(listing: Listing, entry: str) -> list[int]:
    """The lines of the host functions that a call of `entry` can reach."""
    lines = {
        symbols(line.text)[0]: number
        for number, line in listing
        if line.parent == 1 and line.op.endswith(".func")
    }
    reached = [lines[entry]] if entry in lines else []
    for function in reached:
        for line in (listing[number] for number in listing.inside(function)):
            callee = lines.get(symbols(line.text)[0]) if line.op.endswith("call") else None
            if callee and callee not in reached:
                reached.append(callee)
    return sorted(reached)


def _looped(listing: Listing, function: int) -> set[int]:
    """The lines of a function that can run more than once in a call."""
    labels: dict[str, int] = {}
    looped: set[int] = set()
    for number in listing.inside(function):
        line = listing[number]
        if line.op in ("scf.for", "scf.while"):
            looped.update(listing.inside(number))
        elif line.op.startswith("cf."):
            for target in labels.keys() & _LABEL.findall(line.text):
                looped.update(range(labels[target], number))
        elif line.parent == function and (label := _LABEL.match(line.text.lstrip())):
            labels[label[0]] = number
    return looped


class _Reader:
    def __init__(self, listings: dict[str, Listing], nodes: list[Node]) -> None:
        self.bodies, self.flow, self.stream = (listings[name] for name in (DISPATCHES, FLOW, STREAM))
        self.listings, self.nodes = listings, nodes
        self.mentioned: dict[int, tuple[int, ...]] = {}
        """By site: every node that a location in the dispatch names."""
        self.kernels = {
            symbols(line.text)[0]: number
            for number, line in self.stream
            if is_function(line.op) and line.parent != 1
        }
        self.uses = Counter(symbols(line.text)[1] for line in self.stream.lines if line.op == _DISPATCH)
        self.moves: dict[int, str] = {}
        """By site: what a dispatch that only moves data does."""
        self._served: set[tuple[tuple[int, ...], int]] = set()

    def dispatch(self, number: int) -> Launch:
        line = self.stream[number]
        kernel = symbols(line.text)[1]
        own = [site for origin in line.origins for site in self.flow[origin].origins]
        own = [site for site in own if self.bodies[site].op == "flow.dispatch.workgroups"]
        shared = self.stream.inside(self.kernels[kernel]) if kernel in self.kernels else range(0)
        stage, listing, body = (
            (DISPATCHES, self.bodies, self.bodies.inside(own[0])) if own else (STREAM, self.stream, shared)
        )
        work = [n for n in body if listing[n].op and role(listing[n].op) >= Role.HELPER]
        ops = [listing[n].op for n in work]
        if all(role(op) < Role.COMPUTE or op == "linalg.generic" for op in ops):
            self.moves[number] = next(
                (kind for part, kind in _MOVES if any(part in op for op in ops)), "Copy"
            )
        # A kernel that IREE made later on has the locations of whichever launch needed it first.
        lead = listing.leading(n for n in work if listing[n].nodes) if own or self.uses[kernel] == 1 else 0
        if not lead:
            return self._launch(kernel, line.nodes, line.basis, number, Place(STREAM, number))
        members = [n for n in work if role(listing[n].op) > Role.HELPER and ".dispatch." not in listing[n].op]
        nodes = (
            *self._own_nodes(stage, lead),
            *sorted(n for m in members for n in self._own_nodes(stage, m)),
        )
        self.mentioned[number] = listing.nodes_of(members)
        basis: Basis = "exact" if line.basis == listing[lead].basis == "exact" else "inferred"
        return self._launch(kernel, nodes, basis, number, Place(stage, lead))

    def _own_nodes(self, stage: str, number: int) -> tuple[int, ...]:
        """A merged location can also name an op that was folded in, whose own work is in another launch."""
        names = list(self.listings)
        for level in range(names.index(stage), 0, -1):
            line, base = self.listings[names[level]][number], self.listings[names[level - 1]]
            origins = [
                origin for origin in line.origins if not set(line.nodes).isdisjoint(base[origin].nodes)
            ]
            if len(line.nodes) < 2 or not origins:
                return line.nodes
            number = base.leading(origins)
        return self.listings[names[0]][number].nodes

    def memory(self, numbers: list[int], later: list[Launch]) -> Launch:
        """Fills and copies that follow each other. IREE times only the gap that they leave."""
        nodes = [node for number in numbers for node in self._serves(number, later)]
        launch = self._launch(None, tuple(nodes), "inferred", numbers[0], Place(STREAM, numbers[0]))
        return as_inserted(launch, _MEMORY[self.stream[numbers[0]].op], self.nodes)

    def _serves(self, number: int, later: list[Launch]) -> tuple[int, ...]:
        """Equal fills were one op once, so each goes to the next user of that op that has none yet."""
        line = self.stream[number]
        if len(line.nodes) > 1:
            for launch in later:
                assert launch.site
                turn = (line.origins, launch.site.line)
                users = set(line.nodes).intersection(self.stream[launch.site.line].nodes)
                if users and turn not in self._served:
                    self._served.add(turn)
                    return tuple(sorted(users))
        return line.nodes

    def _launch(
        self, kernel: str | None, nodes: tuple[int, ...], basis: Basis | None, site: int, lead: Place
    ) -> Launch:
        nodes = tuple(dict.fromkeys(nodes))
        if not nodes:
            return unowned_launch(kernel)._replace(site=Place(STREAM, site), lead=lead)
        return make_launch(
            self.nodes, nodes, basis, op_type="", kernel=kernel, site=Place(STREAM, site), lead=lead
        )


def unowned_launch(kernel: str | None) -> Launch:
    return unmatched_launch(kernel or "fill or copy", "unknown", kernel)


def as_inserted(launch: Launch, kind: str, nodes: list[Node]) -> Launch:
    """Returns the launch as one that moves data, in the way that `kind` says, for the sake of its nodes."""
    return make_launch(
        nodes,
        launch.nodes,
        launch.basis,
        op_type=kind,
        kernel=launch.kernel,
        inserted=True,
        site=launch.site,
        lead=launch.lead,
        name=None if launch.nodes else kind,
    )


def read_schedule(listings: dict[str, Listing], nodes: list[Node], entry: str) -> Schedule:
    reader = _Reader(listings, nodes)
    stream = reader.stream
    schedule = Schedule([], [])
    for function in functions_run_by(stream, entry):
        looped = _looped(stream, function)
        for execute in (n for n in stream.inside(function) if stream[n].op == "stream.cmd.execute"):
            commands = [n for n in stream.inside(execute) if stream[n].op in (_DISPATCH, *_MEMORY)]
            dispatches = {n: reader.dispatch(n) for n in commands if stream[n].op == _DISPATCH}
            first = len(schedule.launches)
            for is_dispatch, run in groupby(commands, key=dispatches.__contains__):
                numbers = list(run)
                if is_dispatch:
                    schedule.launches.extend(dispatches[n] for n in numbers)
                else:
                    later = [launch for n, launch in dispatches.items() if n > numbers[0]]
                    schedule.launches.append(reader.memory(numbers, later))
            launches = list(range(first, len(schedule.launches)))
            schedule.regions.append(Region(function, execute in looped, launches))
    _add_absorbed(schedule.launches, reader)
    _mark_inserted(schedule.launches, reader)
    return schedule


def _add_absorbed(launches: list[Launch], reader: _Reader) -> None:
    """A node that lives on only in a merged location was absorbed by the launch that has it."""
    placed = {node for launch in launches for node in launch.nodes}
    for index, launch in enumerate(launches):
        mentioned = reader.mentioned.get(launch.site.line, ()) if launch.site else ()
        if absorbed := [node for node in mentioned if node not in placed]:
            nodes = (*launch.nodes, *absorbed)
            launches[index] = launch._replace(name=group_name([reader.nodes[n] for n in nodes]), nodes=nodes)


def _mark_inserted(launches: list[Launch], reader: _Reader) -> None:
    """Moving data is a node's own work, as for a Concat, unless that node computes in another launch."""
    kinds = [reader.moves.get(launch.site.line) if launch.site else None for launch in launches]
    computing = {
        node
        for launch, kind in zip(launches, kinds, strict=True)
        if launch.kernel and not kind
        for node in launch.nodes
    }
    for index, (launch, kind) in enumerate(zip(launches, kinds, strict=True)):
        if kind and computing.issuperset(launch.nodes):
            launches[index] = as_inserted(launch, kind, reader.nodes)
