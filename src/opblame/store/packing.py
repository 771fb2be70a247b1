"""Packs the values that are too bulky for rows, listings and graphs, into compressed JSON and text.

A listing is stored as two blobs: its text, and its *links*, which are all the other fields of its lines.
Many lines are alike but for their parent and for where their origins start, and that start moves in small
steps. So the links are a JSON object with these lists:

- `kinds`: each distinct (op, weight, origins less the first origin, basis, nodes).
- `lines`: for each line, its position in `kinds`.
- `steps`: for each line, its first origin less that of the last line before it that has origins.
- `parents`: for each line, its parent.

A capture can have a million lines. The work for each line is therefore left to `zip`, `map` and `dict`
wherever it can be.
"""

import json
from collections.abc import Sequence
from itertools import accumulate
from operator import sub
from typing import Any

import zstandard

from opblame.io.limits import unpacks_too_far
from opblame.model.compilation import Line, Listing, new_line
from opblame.model.graph import Graph, Op, Tensor
from opblame.store.schema import as_json

_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(6, window_log=24, write_checksum=True)


def compress(data: bytes) -> bytes:
    """Returns the bytes as one zstd frame, with a checksum."""
    return zstandard.ZstdCompressor(compression_params=_COMPRESSION).compress(data)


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
    columns = list(zip(*listing.lines, strict=True)) if listing.lines else [()] * len(Line._fields)
    texts, ops, parents, weights, origins, bases, nodes = columns

    # Lines share their tuples of origins and of nodes, which can be long. So lines are first grouped by the
    # identity of those, and only one line of each group is looked at.
    groups = list(zip(ops, weights, map(id, origins), bases, map(id, nodes), strict=True))
    kinds: dict[tuple[Any, ...], int] = {}
    kind_by_group = {}
    for group, line in dict(zip(groups, listing.lines, strict=True)).items():
        line_origins = line.origins
        if len(line_origins) == 1:  # Most lines have one origin, and are spared the comprehension.
            offsets: tuple[int, ...] = (0,)
        else:
            offsets = tuple([origin - line_origins[0] for origin in line_origins])
        kind = (line.op, line.weight, offsets, line.basis, line.nodes)
        kind_by_group[group] = kinds.setdefault(kind, len(kinds))

    links = {
        "kinds": list(kinds),
        "lines": list(map(kind_by_group.__getitem__, groups)),
        "steps": _steps(origins),
        "parents": parents,
    }
    return _join_texts(texts), as_json(links)


def _steps(origins_by_line: Sequence[tuple[int, ...]]) -> list[int]:
    """Returns how far each line's first origin is from the one before. A line without origins has 0."""
    # `first` carries over to the lines that have no origins.
    first = 0
    first_origins = [first := origins[0] if origins else first for origins in origins_by_line]
    return list(map(sub, first_origins, [0, *first_origins]))


def _join_texts(texts: Sequence[str]) -> str:
    """Joins the texts with line breaks. In the rare case that one has a break of its own, that is escaped."""
    joined = "\n".join(texts)
    if joined.count("\n") >= len(texts):
        joined = "\n".join([text.replace("\n", "\\n") for text in texts])
    return joined


def unpack_lines(text: str, packed_links: str, numbers: Sequence[int] | None = None) -> list[Line]:
    """Returns all the lines of a packed listing, or only those with these numbers."""
    links = json.loads(packed_links)
    kinds = [
        (op, weight, offsets, basis, tuple(nodes)) for op, weight, offsets, basis, nodes in links["kinds"]
    ]
    texts = text.split("\n") if links["lines"] else []
    first_origins = list(accumulate(links["steps"]))
    columns = [texts, links["lines"], first_origins, links["parents"]]
    if numbers is not None:
        columns = [[column[number - 1] for number in numbers] for column in columns]

    lines = []
    for line_text, kind, first, parent in zip(*columns, strict=True):
        op, weight, offsets, basis, nodes = kinds[kind]
        # Most lines have one origin, and are spared the comprehension.
        origins = (first,) if len(offsets) == 1 else tuple([first + offset for offset in offsets])
        lines.append(new_line((line_text, op, parent, weight, origins, basis, nodes)))
    return lines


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
    """Returns the graph that `pack_graph` packed."""
    ops = []
    for line, name, op_type, inputs, outputs, details, packed_bodies in packed["ops"]:
        bodies = {body_name: unpack_graph(body) for body_name, body in packed_bodies.items()}
        ops.append(Op(name, op_type, inputs, outputs, bodies=bodies, details=details, line=line))
    tensors = {}
    for name, (dtype, shape, layout) in packed["tensors"].items():
        tensors[name] = Tensor(dtype, None if shape is None else tuple(shape), layout)
    constants = dict.fromkeys(packed["constants"], "")
    return Graph(packed["inputs"], packed["outputs"], ops, tensors=tensors, constants=constants)
