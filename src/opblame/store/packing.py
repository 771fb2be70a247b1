"""Packs the values that are too bulky for rows, listings and graphs, into compressed JSON and text.

A listing is stored as two blobs: its text, and its *links*, which are all the other fields of its lines.
Many lines are alike but for their parent and for where their origins start, and that start moves in small
steps. So the links are a JSON object with these lists:

- `kinds`: each distinct (op, weight, origins less the first origin, basis, nodes).
- `lines`: for each line, its position in `kinds`.
- `steps`: for each line, its first origin less that of the last line before it that has origins.
- `parents`: for each line, its parent.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import accumulate
from sys import intern
from typing import TYPE_CHECKING, Any

import zstandard

from opblame.io.limits import unpacks_too_far
from opblame.model.compilation import Line, Listing
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.records import records
from opblame.store.schema import as_json

if TYPE_CHECKING:
    from opblame.model.columns import Link

_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(6, window_log=24, write_checksum=True)
_TEXT_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(1, window_log=24, write_checksum=True)


def compress(data: bytes) -> bytes:
    """Returns the bytes as one zstd frame, with a checksum."""
    return zstandard.ZstdCompressor(compression_params=_COMPRESSION).compress(data)


def compress_text(data: bytes) -> bytes:
    """Does what `compress` does, six times as fast and an eighth larger. A pass log has gigabytes of text."""
    return zstandard.ZstdCompressor(compression_params=_TEXT_COMPRESSION).compress(data)


def compress_quickly(data: bytes) -> bytes:
    """Does what `compress` does, for columns of numbers, which a harder search would hardly shrink."""
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)


def decompress_bytes(data: bytes) -> bytes:
    """Returns the content of a zstd frame. It raises `ValueError` for one that claims an implausible size."""
    size = zstandard.frame_content_size(data)
    if unpacks_too_far(len(data), size):
        raise ValueError(f"a part of {len(data):,} bytes claims to hold {size:,}")
    return zstandard.decompress(data)


def decompress(data: bytes) -> str:
    """Returns the text of a zstd frame."""
    return decompress_bytes(data).decode()


def pack_listing(listing: Listing) -> tuple[str, str]:
    """Returns the listing's text, and its links as JSON."""
    import numpy as np  # A view, which only unpacks, does not wait for it.

    from opblame.model.columns import Column, in_columns

    listing = in_columns(listing)
    kinds = Column.of(list(map(_kind, listing.links.values)))
    # A line without origins takes the first origin of the line before it, and so makes no step.
    first_origins = listing.links.array(lambda link: link[2][0] if link[2] else -1, np.int64)
    has_origins = first_origins >= 0
    steps = np.zeros(len(listing), np.int64)
    steps[has_origins] = np.diff(first_origins[has_origins], prepend=0)
    links = {
        "kinds": kinds.values,
        "lines": kinds.ids[listing.links.ids].tolist(),
        "steps": steps.tolist(),
        "parents": listing.parents.tolist(),
    }
    return _join_texts(listing.texts), as_bulk_json(links)


def _kind(link: "Link") -> "Link":
    """Returns a link with its origins counted from the first."""
    op, weight, origins, basis, nodes = link
    # Most lines have one origin, and are spared the comprehension.
    offsets = (0,) if len(origins) == 1 else tuple([origin - origins[0] for origin in origins])
    return op, int(weight), offsets, basis, nodes


def as_bulk_json(value: object) -> str:
    """Does what `as_json` does, several times as fast, for plain lists, dictionaries, integers and names."""
    import msgspec

    try:
        return msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # A trace may have half of a surrogate pair in a name.
        return as_json(value)


def _join_texts(texts: Sequence[str]) -> str:
    """Joins the texts with line breaks. In the rare case that one has a break of its own, that is escaped."""
    joined = "\n".join(texts)
    if joined.count("\n") >= len(texts):
        joined = "\n".join([text.replace("\n", "\\n") for text in texts])
    return joined


def unpack_lines(text: str, packed_links: str, numbers: Sequence[int] | None = None) -> list[Line]:
    """Returns all the lines of a packed listing, or only those with these numbers."""
    links = json.loads(packed_links)
    if not links["lines"]:
        return []
    columns: list[list[Any]] = [
        text.split("\n"),
        links["lines"],
        list(accumulate(links["steps"])),
        links["parents"],
    ]
    if numbers is not None:
        indexes = [number - 1 for number in numbers]
        columns = [list(map(column.__getitem__, indexes)) for column in columns]
    texts, kinds, first_origins, parents = columns

    ops, weights, offsets, bases, nodes = zip(*links["kinds"], strict=True)
    offsets_by_line = map(offsets.__getitem__, kinds)
    origins = [
        # Most lines have one origin, and are spared the comprehension.
        (first,) if len(steps) == 1 else tuple([first + step for step in steps])
        for first, steps in zip(first_origins, offsets_by_line, strict=True)
    ]

    def by_line(column: Sequence[Any]) -> Iterator[Any]:
        return map(column.__getitem__, kinds)

    node_tuples = list(map(tuple, nodes))
    fields = (texts, by_line(ops), parents, by_line(weights), origins, by_line(bases), by_line(node_tuples))
    return records(Line, zip(*fields, strict=True))


def pack_graph(graph: Graph) -> dict[str, Any]:
    """Returns a graph for JSON, without attributes and constants' values, which the stage's text has."""
    ops = []
    for op in graph.ops:
        bodies = {name: pack_graph(body) for name, body in op.bodies.items()}
        ops.append([op.line, op.name, op.type, op.inputs, op.outputs, op.details, bodies])
    return {
        "inputs": graph.inputs,
        "outputs": graph.outputs,
        "constants": list(graph.constants),
        "tensors": graph.tensors,
        "ops": ops,
    }


def unpack_graph(packed: dict[str, Any]) -> Graph:
    """Returns the graph that `pack_graph` packed, and empties `packed`. Equal values become one object."""
    types: dict[tuple[Any, ...], Tensor] = {}
    tensors = {}
    for name, (dtype, shape, layout) in packed.pop("tensors").items():
        key = (dtype, None if shape is None else tuple(shape), layout)
        tensors[name] = types.get(key) or types.setdefault(key, Tensor(*key))

    distinct_details: dict[tuple[Any, ...], dict[str, str]] = {}
    ops = packed.pop("ops")
    for index, (line, name, op_type, inputs, outputs, details, bodies) in enumerate(ops):
        if bodies:
            bodies = {body_name: unpack_graph(body) for body_name, body in bodies.items()}
        details = distinct_details.setdefault(tuple(details.items()), details)
        ops[index] = Op(name, intern(op_type), inputs, outputs, {}, bodies, details, line=line)
    constants = dict.fromkeys(packed["constants"], "")
    return Graph(packed["inputs"], packed["outputs"], ops, tensors=tensors, constants=constants)
