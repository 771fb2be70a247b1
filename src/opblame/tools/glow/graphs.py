"""Glow's graph, as `-dump-graph` prints it, without edges, and as its dot file has it, with them."""

import re
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from opblame.model.graph import UNKNOWN, Graph, Op
from opblame.tools.glow.kinds import SAVE, matching_kind
from opblame.tools.glow.types import read_type, without_values

_FIELD = re.compile(r"([A-Za-z]\w*) : ?(.*)")
_NAME = re.compile(r"[Nn]ame : ")
_WRAP = 100
_LABEL = re.compile(r'^[ \t]*label = "(.*)"$', re.MULTILINE)
_RECORD = re.compile(r"\{(\w+\\l.*\\l)\}")
_PORT = re.compile(r"(?<!\\)<(\w+)>")
_EDGE = re.compile(r'^\s*"?([\w.]+)"?:(\w+) -> "?([\w.]+)"?:(\w+)', re.MULTILINE)
STORAGE = ("Constant", "Placeholder", "Variable")


class Record(NamedTuple):
    kind: str
    name: str
    fields: dict[str, str]
    results: list[str]
    """The fields that are its results."""


def result_name(node: str, number: int) -> str:
    return f"{node}:{number}" if number else node


def _record(kind: str, lines: list[str]) -> Record | None:
    """None if it is cut off."""
    fields: dict[str, str] = {}
    name, after_users = "", None
    for line in lines:
        found = _FIELD.fullmatch(line)
        if found and found[1].lower() == "name":
            name = found[2].strip('"')
        elif found and found[1].lower() == "users":
            after_users = len(fields)
        elif found:
            fields[found[1]] = without_values(found[2])
        elif not fields and name and len(name) % _WRAP == 0:
            name += line
        elif after_users is not None:
            break  # Nothing ends a dump, so this is the tool's next output.
    if after_users is None or not name:
        return None
    later = [key for key in list(fields)[after_users:] if read_type(fields[key]) is not UNKNOWN]
    # A list of inputs comes after `Users` too.
    results = [key for key in later if not (key[-1].isdigit() and f"{key.rstrip('0123456789')}0" in later)]
    return Record(kind, name, fields, results)


def read_records(lines: list[str]) -> Iterator[Record | None]:
    """A record starts with a bare kind, and so does the rest of a long name; only a kind has a name next."""
    starts = [index - 1 for index, line in enumerate(lines) if index and _NAME.match(line)]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        yield _record(lines[start].strip(), lines[start + 1 : end])


def in_order(graph: Graph) -> Graph:
    """Without dead nodes, and each node after those that feed it, as a walk back from the results meets them.
    Raises ValueError for a cycle."""
    writers = {name: op for op in graph.ops for name in op.outputs}
    feeders = {op.name: [writers[name].name for name in op.inputs if name in writers] for op in graph.ops}
    try:
        TopologicalSorter(feeders).prepare()
    except CycleError as error:
        raise ValueError("its edges form a cycle") from error
    by_name, done = {op.name: op for op in graph.ops}, dict[str, Op]()
    saves = sorted(op.name for op in graph.ops if matching_kind(op.type) is SAVE and op.inputs)
    pending = (saves or list(by_name))[::-1]
    while pending:
        if waiting := [name for name in feeders[pending[-1]] if name not in done]:
            pending += waiting[::-1]
        else:
            done.setdefault(pending[-1], by_name[pending.pop()])
    graph.ops = list(done.values())
    return graph


def assemble(records: Iterable[Record], inputs: dict[str, list[str]]) -> Graph:
    """`inputs` are by node. What a Save writes to is the graph's output, and no input."""
    graph, placeholders = Graph(), []
    for kind, name, fields, results in records:
        if kind in STORAGE:
            graph.tensors[name] = read_type(fields.get("Output", fields.get("output", "")))
            if kind == "Constant":
                graph.constants[name] = ""
            else:
                placeholders.append(name)
            continue
        outputs = [result_name(name, number) for number in range(len(results))]
        graph.tensors |= {
            output: read_type(fields[key]) for output, key in zip(outputs, results, strict=True)
        }
        members = {key: text for key, text in fields.items() if read_type(text) is UNKNOWN}
        op = Op(name, kind, inputs.get(name, []), outputs, members)
        if matching_kind(kind) is SAVE and len(op.inputs) == 2:
            op.inputs, op.outputs = op.inputs[:1], op.inputs[1:]
            graph.outputs += op.outputs
        graph.ops.append(op)
    read = {name for op in graph.ops for name in op.inputs}
    graph.inputs = [name for name in placeholders if name not in graph.outputs and (name in read or not read)]
    return in_order(graph)


def read_dot(text: str) -> Graph:
    """Raises ValueError for one that is not whole."""
    if not text.rstrip().endswith("}") or not (labels := _LABEL.findall(text)):
        raise ValueError("it ends before the graph does")
    records: dict[str, Record] = {}
    ports: dict[str, list[str]] = {}
    for label in labels:
        if not (found := _RECORD.search(label)):
            continue  # That of a cluster.
        kind, *lines = (re.sub(r"\\(.)", r"\1", line) for line in found[1].split("\\l"))
        if not (record := _record(kind, lines)):
            raise ValueError(f"a {kind} lacks its name or its users")
        records[record.name] = record._replace(results=_PORT.findall(label, found.end()))
        ports[record.name] = _PORT.findall(label, 0, found.start())
    try:
        fed = {
            (user, slot): result_name(
                node, 0 if records[node].kind in STORAGE else records[node].results.index(result)
            )
            for node, result, user, slot in _EDGE.findall(text)
        }
        return assemble(
            records.values(), {name: [fed[name, slot] for slot in slots] for name, slots in ports.items()}
        )
    except KeyError as error:
        raise ValueError("its edges do not fit its nodes") from error
