"""Makes the model's records from the rows of a capture's tables."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from opblame.model.compilation import Launch, Node, Place
from opblame.model.library_log import Call, Operation
from opblame.model.memory import Buffer
from opblame.model.python_lines import Stack
from opblame.model.records import maker_of, records

_new_place = maker_of(Place)


class _Shared(dict[Any, Any]):
    """Gives one object for all equal values. SQLite makes a new string for each row."""

    def __missing__(self, value: Any) -> Any:
        self[value] = value
        return value


def _parsed(column: Iterable[str | None]) -> list[Any]:
    """Parses a column of JSON in one call, which is ten times as fast as one for each row."""
    values: list[Any] = json.loads(f"[{','.join([text or 'null' for text in column])}]")
    return values


def nodes_from(rows: Iterable[Sequence[Any]], stacks: Mapping[int, Stack]) -> list[Node]:
    """Reads rows that have the fields of a `Node`, but for its frames."""
    shared = _Shared()
    return records(
        Node,
        (
            (name, shared[node_type], line, scope, where, shared[fate], stacks.get(index, ()))
            for index, (name, node_type, line, scope, where, fate) in enumerate(rows)
        ),
    )


def launches_from(rows: Sequence[Sequence[Any]]) -> list[Launch]:
    """Reads rows that have the fields of a `Launch`. An empty lead equals the site."""
    if not rows:
        return []
    names, types, kernels, nodes, bases, inserted, sites, leads, within = zip(*rows, strict=True)
    shared = _Shared()

    def places(column: Sequence[str | None]) -> list[Place | None]:
        return [place and _new_place((shared[place[0]], place[1])) for place in _parsed(column)]

    site_places = places(sites)
    lead_places = [
        site if text == "" else lead
        for text, site, lead in zip(leads, site_places, places(leads), strict=True)
    ]
    columns = (
        names,
        map(shared.__getitem__, types),
        map(shared.__getitem__, kernels),
        map(tuple, _parsed(nodes)),
        map(shared.__getitem__, bases),
        map(bool, inserted),
        site_places,
        lead_places,
        within,
    )
    return records(Launch, zip(*columns, strict=True))


def buffer_from(row: Sequence[Any]) -> Buffer:
    """Reads a row that has the fields of a `Buffer`."""
    name, size, first, last, writers, readers, views, arena, offset = row
    return Buffer(
        name=name,
        bytes=size,
        first=first,
        last=last,
        writers=tuple(json.loads(writers)),
        readers=tuple(json.loads(readers)),
        views=tuple(json.loads(views)),
        arena=arena,
        offset=offset,
    )


def operation_from(row: Sequence[Any]) -> Operation:
    """Reads a row that has the `OPERATION_COLUMNS`."""
    call = Call._make(row[: len(Call._fields)])
    *times, passed_over = row[len(Call._fields) :]
    return Operation._make((call, *times, tuple(json.loads(passed_over))))
