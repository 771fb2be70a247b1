"""Replays `-compilation-log`, which has every node that was made, rewired or deleted, and no types."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from opblame.model.graph import Graph
from opblame.tools.glow.graphs import STORAGE, Record, assemble, result_name

_DEEPEST = 64


class LoggedGraph(NamedTuple):
    """The graph as a pass left it."""

    title: str
    graph: Graph
    replaced: dict[str, str]
    """For a node that took over the users of another, the name of that one."""


def _value(text: str) -> str:
    node, _, number = text.rpartition(":")
    return result_name(node, int(number))


class _Replay:
    def __init__(self) -> None:
        self._kinds: dict[str, str] = {}
        self._inputs: dict[str, list[str]] = {}
        self._replaced: dict[str, str] = {}
        self._is_changed = False

    def graphs(self, title: str, items: list[Any], depth: int = 0) -> Iterator[LoggedGraph]:
        """After each stretch of changes. What stands in no scope before the first is the import."""
        if depth > _DEEPEST:
            raise ValueError("its scopes nest too deeply")
        for item in items:
            if len(item) > 1:
                self._apply(item)
                continue
            [(scope, inner)] = item.items()
            if re.fullmatch(r"lower\w+Node", scope) and all(len(each) > 1 for each in inner):
                for each in inner:  # There is one for each node, and together they are one pass.
                    self._apply(each)
                continue
            yield from self._changed(title)
            yield from self.graphs(scope.rpartition("::")[2], inner, depth + 1)
            title = title if depth else "compile"
        yield from self._changed(title)

    def _apply(self, item: dict[str, Any]) -> None:
        if "create" in item:
            self._kinds[item["create"]] = str(item["kind"])
            self._inputs[item["create"]] = list(map(_value, item["inputs"]))
            self._replaced.pop(item["create"], None)
        elif "delete" in item:
            self._kinds.pop(item["delete"], None)
        elif (inputs := self._inputs.get(item["input_change"])) and item["after"] != "NONE":
            before, after = _value(item["before"]), _value(item["after"])
            if before in inputs:
                inputs[inputs.index(before)] = after
            self._replaced.setdefault(after.partition(":")[0], before.partition(":")[0])
        self._is_changed |= item["kind"] not in STORAGE and "delete" not in item

    def _changed(self, title: str) -> Iterator[LoggedGraph]:
        if not self._is_changed:
            return
        self._is_changed = False
        counts = dict.fromkeys(self._kinds, 1)
        for node, _, number in (value.partition(":") for name in self._kinds for value in self._inputs[name]):
            counts[node] = max(counts.get(node, 1), min(int(number or 0), _DEEPEST) + 1)
        records = [
            Record(kind, name, dict.fromkeys(slots, ""), slots)
            for name, kind in self._kinds.items()
            for slots in [list(map(str, range(counts[name])))]
        ]
        graph = assemble(records, {name: list(self._inputs[name]) for name in self._kinds})
        for op in graph.ops:
            op.attributes = {}
        replaced = {op.name: self._replaced[op.name] for op in graph.ops if op.name in self._replaced}
        yield LoggedGraph(title, graph, replaced)


def read_log(text: str) -> tuple[list[LoggedGraph], str]:
    """The graph as it was imported and after each pass that changed it, and Glow's commit.
    Raises ValueError for a log that is not whole."""
    try:
        log = json.loads(text)
        return list(_Replay().graphs("import", log["passes"])), str(log.get("commitHash", ""))
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError("an entry lacks a field") from error
