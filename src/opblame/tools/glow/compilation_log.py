"""Replays `-compilation-log`, which has every node that was made, rewired or deleted, and no types."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from opblame.model.graph import Graph
from opblame.tools.glow.graphs import STORAGE, Record, assemble_graph
from opblame.tools.glow.types import result_name

_MAX_SCOPE_DEPTH = 64
"""A log whose scopes nest deeper than this is taken to be damaged."""
_MAX_RESULT_NUMBER = 64
"""This limits how many results a damaged log can give to one node."""
_LOWERING_SCOPE = re.compile(r"lower\w+Node")


class LoggedGraph(NamedTuple):
    """The graph as a pass left it."""

    title: str
    graph: Graph
    replaced: dict[str, str]
    """This maps a node that took over the users of another to the name of that other node."""


class CompilationLog(NamedTuple):
    """What one log says."""

    graphs: list[LoggedGraph]
    """These are the graph as it was imported, and after each pass that changed it."""
    commit: str
    """Glow was built from this commit."""


def _value_name(text: str) -> str:
    """Returns our name for a value that the log calls `NODE:NUMBER`."""
    node, _, number = text.rpartition(":")
    return result_name(node, int(number))


def _node_of(value: str) -> str:
    return value.partition(":")[0]


def _is_change(entry: dict[str, Any]) -> bool:
    """Tells a change to a node from a scope, whose only key is its name."""
    return len(entry) > 1


class _Replay:
    """Keeps the graph's current nodes while the log's changes are applied in order."""

    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}
        self._inputs: dict[str, list[str]] = {}
        self._replaced: dict[str, str] = {}
        self._is_changed = False

    def replay_scope(self, title: str, entries: list[Any], depth: int = 0) -> Iterator[LoggedGraph]:
        """Yields the graph after each run of changes. The changes before the first scope are the import."""
        if depth > _MAX_SCOPE_DEPTH:
            raise ValueError("its scopes nest too deeply")
        for entry in entries:
            if _is_change(entry):
                self._apply(entry)
                continue
            [(scope, inner_entries)] = entry.items()
            if _LOWERING_SCOPE.fullmatch(scope) and all(map(_is_change, inner_entries)):
                # There is such a scope for each node, and together they are one pass.
                for change in inner_entries:
                    self._apply(change)
                continue
            yield from self._snapshot_if_changed(title)
            yield from self.replay_scope(scope.rpartition("::")[2], inner_entries, depth + 1)
            if depth == 0:
                title = "compile"
        yield from self._snapshot_if_changed(title)

    def _apply(self, change: dict[str, Any]) -> None:
        if "create" in change:
            node = change["create"]
            self._kinds[node] = str(change["kind"])
            self._inputs[node] = [_value_name(value) for value in change["inputs"]]
            self._replaced.pop(node, None)
        elif "delete" in change:
            self._kinds.pop(change["delete"], None)
        else:
            self._change_input(change)
        if change["kind"] not in STORAGE and "delete" not in change:
            self._is_changed = True

    def _change_input(self, change: dict[str, Any]) -> None:
        inputs = self._inputs.get(change["input_change"])
        if not inputs or change["after"] == "NONE":
            return
        before = _value_name(change["before"])
        after = _value_name(change["after"])
        if before in inputs:
            inputs[inputs.index(before)] = after
        self._replaced.setdefault(_node_of(after), _node_of(before))

    def _result_counts(self) -> dict[str, int]:
        """Infers each node's number of results from their uses, since the log does not state it."""
        counts = dict.fromkeys(self._kinds, 1)
        for consumer in self._kinds:
            for value in self._inputs[consumer]:
                producer, _, number = value.partition(":")
                needed = min(int(number or 0), _MAX_RESULT_NUMBER) + 1
                counts[producer] = max(counts.get(producer, 1), needed)
        return counts

    def _snapshot_if_changed(self, title: str) -> Iterator[LoggedGraph]:
        if not self._is_changed:
            return
        self._is_changed = False
        result_counts = self._result_counts()
        records = []
        for name, kind in self._kinds.items():
            results = [str(number) for number in range(result_counts[name])]
            records.append(Record(kind, name, fields=dict.fromkeys(results, ""), results=results))
        graph = assemble_graph(records, {name: list(self._inputs[name]) for name in self._kinds})
        for op in graph.ops:
            op.attributes = {}  # The untyped results above were taken for attributes.
        replaced = {op.name: self._replaced[op.name] for op in graph.ops if op.name in self._replaced}
        yield LoggedGraph(title, graph, replaced)


def read_log(text: str) -> CompilationLog:
    """Replays a whole log. Raises ValueError for one that is cut off or damaged."""
    try:
        log = json.loads(text)
        graphs = list(_Replay().replay_scope("import", log["passes"]))
        return CompilationLog(graphs, commit=str(log.get("commitHash", "")))
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("an entry lacks a field") from error
