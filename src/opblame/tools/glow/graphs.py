"""Reads Glow's graph from `-dump-graph`, which prints no edges, and from a dot file, which has them."""

import re
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from opblame.model.graph import UNKNOWN, Graph, Op
from opblame.tools.glow.kinds import SAVE, matching_kind
from opblame.tools.glow.types import read_type, result_name, without_values

STORAGE = ("Constant", "Placeholder", "Variable")
"""Nodes of these kinds hold a tensor, and are not ops."""

_FIELD = re.compile(r"(?P<key>[A-Za-z]\w*) : ?(?P<value>.*)")
_NAME_FIELD = re.compile(r"[Nn]ame : ")
_NAME_WRAP_WIDTH = 100
"""Glow breaks a long name into lines of this length."""

_DOT_LABEL = re.compile(r'^[ \t]*label = "(.*)"$', re.MULTILINE)
# A node's label has its input ports, then its record with `\l` after each line, then its result ports.
_DOT_RECORD = re.compile(r"\{(\w+\\l.*\\l)\}")
_DOT_PORT = re.compile(r"(?<!\\)<(\w+)>")
_DOT_EDGE = re.compile(
    r'^\s*"?(?P<producer>[\w.]+)"?:(?P<result>\w+) -> "?(?P<consumer>[\w.]+)"?:(?P<port>\w+)', re.MULTILINE
)


class Record(NamedTuple):
    """What Glow prints about one node."""

    kind: str
    name: str
    fields: dict[str, str]
    results: list[str]
    """These keys of `fields` are the node's results."""


def _result_keys(fields: dict[str, str], first_after_users: int) -> list[str]:
    """Returns the typed fields after `Users`, except a list of inputs (`Inputs0`, `Inputs1`, ...)."""
    typed = [key for key in list(fields)[first_after_users:] if read_type(fields[key]) is not UNKNOWN]

    def is_list_item(key: str) -> bool:
        return key[-1].isdigit() and key.rstrip("0123456789") + "0" in typed

    return [key for key in typed if not is_list_item(key)]


def _read_record(kind: str, lines: list[str]) -> Record | None:
    """Reads the lines after a node's kind. Returns None if the record is cut off."""
    fields: dict[str, str] = {}
    name = ""
    first_after_users = None
    for line in lines:
        if match := _FIELD.fullmatch(line):
            key, value = match.groups()
            if key.lower() == "name":
                name = value.strip('"')
            elif key.lower() == "users":
                first_after_users = len(fields)
            else:
                fields[key] = without_values(value)
        elif not fields and name and len(name) % _NAME_WRAP_WIDTH == 0:
            name += line
        elif first_after_users is not None:
            break  # Nothing ends a dump, so this is the tool's next output.
    if first_after_users is None or not name:
        return None
    return Record(kind, name, fields, _result_keys(fields, first_after_users))


def read_records(lines: list[str]) -> Iterator[Record | None]:
    """Yields the record of each node in a printed graph, or None for one that is cut off.

    A record starts with a bare kind. The rest of a long name looks the same, but only a kind has a name next.
    """
    starts = [index - 1 for index in range(1, len(lines)) if _NAME_FIELD.match(lines[index])]
    ends = [*starts[1:], len(lines)]
    for start, end in zip(starts, ends, strict=False):
        yield _read_record(lines[start].strip(), lines[start + 1 : end])


def sort_live_ops(graph: Graph) -> None:
    """Drops dead ops, and puts the rest in the post-order of a depth-first walk back from the Saves.

    Raises ValueError for a cycle.
    """
    producer_of = {value: op.name for op in graph.ops for value in op.outputs}
    producers = {}
    for op in graph.ops:
        producers[op.name] = [producer_of[value] for value in op.inputs if value in producer_of]
    try:
        TopologicalSorter(producers).prepare()
    except CycleError as error:
        raise ValueError("its edges form a cycle") from error

    ops_by_name = {op.name: op for op in graph.ops}
    saves = sorted(op.name for op in graph.ops if matching_kind(op.type) is SAVE and op.inputs)
    roots = saves or list(ops_by_name)
    visited: dict[str, Op] = {}
    stack = list(reversed(roots))
    while stack:
        unvisited = [name for name in producers[stack[-1]] if name not in visited]
        if unvisited:
            stack += reversed(unvisited)
        else:
            name = stack.pop()
            visited.setdefault(name, ops_by_name[name])
    graph.ops = list(visited.values())


def _add_op(graph: Graph, record: Record, inputs: list[str]) -> None:
    outputs = [result_name(record.name, number) for number in range(len(record.results))]
    for output, key in zip(outputs, record.results, strict=True):
        graph.tensors[output] = read_type(record.fields[key])
    attributes = {key: text for key, text in record.fields.items() if read_type(text) is UNKNOWN}
    if matching_kind(record.kind) is SAVE and len(inputs) == 2:
        # Glow lists the placeholder that a Save writes to as its second input. It is the graph's output.
        saved_value, placeholder = inputs
        inputs = [saved_value]
        outputs = [placeholder]
        graph.outputs.append(placeholder)
    graph.ops.append(Op(record.name, record.kind, inputs, outputs, attributes))


def assemble_graph(records: Iterable[Record], inputs_by_node: dict[str, list[str]]) -> Graph:
    """Makes a graph of the records of its nodes. `inputs_by_node` is empty for a dump without edges."""
    graph = Graph()
    placeholders = []
    for record in records:
        if record.kind not in STORAGE:
            _add_op(graph, record, inputs_by_node.get(record.name, []))
            continue
        type_text = record.fields.get("Output", record.fields.get("output", ""))
        graph.tensors[record.name] = read_type(type_text)
        if record.kind == "Constant":
            graph.constants[record.name] = ""
        else:
            placeholders.append(record.name)

    graph.inputs = [name for name in placeholders if name not in graph.outputs]
    used_values = {value for op in graph.ops for value in op.inputs}
    if used_values:
        graph.inputs = [name for name in graph.inputs if name in used_values]
    sort_live_ops(graph)
    return graph


def _read_dot_edges(text: str, records: dict[str, Record]) -> dict[tuple[str, str], str]:
    """Returns the value that arrives at each node and input port."""
    values = {}
    for producer, result, consumer, port in _DOT_EDGE.findall(text):
        record = records[producer]
        number = 0 if record.kind in STORAGE else record.results.index(result)
        values[consumer, port] = result_name(producer, number)
    return values


def read_dot(text: str) -> Graph:
    """Reads a dot file that Glow wrote. Raises ValueError for one that is cut off or damaged."""
    labels = _DOT_LABEL.findall(text)
    if not text.rstrip().endswith("}") or not labels:
        raise ValueError("it ends before the graph does")
    records: dict[str, Record] = {}
    input_ports: dict[str, list[str]] = {}
    for label in labels:
        match = _DOT_RECORD.search(label)
        if not match:
            continue  # This is the label of a cluster.
        kind, *lines = (re.sub(r"\\(.)", r"\1", escaped) for escaped in match[1].split("\\l"))
        record = _read_record(kind, lines)
        if not record:
            raise ValueError(f"a {kind} lacks its name or its users")
        records[record.name] = record._replace(results=_DOT_PORT.findall(label, match.end()))
        input_ports[record.name] = _DOT_PORT.findall(label, 0, match.start())
    try:
        values = _read_dot_edges(text, records)
        inputs_by_node = {}
        for node, ports in input_ports.items():
            inputs_by_node[node] = [values[node, port] for port in ports]
        return assemble_graph(records.values(), inputs_by_node)
    except KeyError as error:
        raise ValueError("its edges do not fit its nodes") from error
