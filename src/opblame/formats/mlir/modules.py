"""Tells apart the modules of one text. Each has its own aliases, symbols and names."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from opblame.formats.mlir.outline import Outline
from opblame.formats.mlir.syntax import defined_symbol

_ALIAS_USE = re.compile(r"[#!][\w.$-]+(?![\w.$<-])")
_LOCATION_DEFINITION = re.compile(r"\S+ *= *loc\(")
_SPLIT_MARK = "// -----"
"""`--split-input-file` cuts a file into chunks at these lines."""

_MODULE = "builtin.module"


class _Module(NamedTuple):
    chunk: int
    line: int
    """It is 0 for the implicit module around a chunk's top-level ops."""


def _labels_of(modules: list[_Module], texts: list[str]) -> dict[_Module, str]:
    """Labels each module by its symbol if that is unique, and otherwise by its position."""
    symbols = [defined_symbol(texts[module.line - 1]) if module.line else None for module in modules]
    symbol_counts = Counter(symbols)
    labels = {}
    for position, (module, symbol) in enumerate(zip(modules, symbols, strict=True)):
        labels[module] = symbol if symbol and symbol_counts[symbol] == 1 else f"module#{position}"
    return labels


def module_labels(outline: Outline) -> list[str] | None:
    """Returns the label of each line's module, or None if all the ops are in one module."""
    if outline.ops.count(_MODULE) < 2 and _SPLIT_MARK not in outline.texts:
        return None
    module_of_line: list[_Module] = []
    module_lines = {0}
    modules_with_ops: dict[_Module, None] = {}  # It serves as an ordered set.
    chunk = 0
    for number, (text, op, parent) in enumerate(
        zip(outline.texts, outline.ops, outline.parents, strict=True), 1
    ):
        if text == _SPLIT_MARK:
            chunk += 1
        # A module inside another kind of op, such as an executable, is a part of the program around it.
        if op == _MODULE and parent in module_lines:
            module_lines.add(number)
            module_of_line.append(_Module(chunk, number))
            continue
        module = module_of_line[parent - 1] if parent else _Module(chunk, 0)
        module_of_line.append(module)
        if op:
            modules_with_ops[module] = None
    if len(modules_with_ops) < 2:
        return None
    labels = _labels_of(list(modules_with_ops), outline.texts)
    return [labels.get(module, "") for module in module_of_line]


def replace_aliases(text: str, replacements: Mapping[str, str]) -> str:
    """Replaces each use of one of these aliases."""
    return _ALIAS_USE.sub(lambda use: replacements.get(use[0], use[0]), text)


def _defined_name(definition: str) -> str:
    return definition.partition("=")[0].strip()


def _count_trailing_locations(definitions: list[str], undefined: set[str]) -> int:
    """Returns how many of the definitions after an op belong to it. It uses the aliases `undefined`.

    The printer puts the locations of ops after them, and each after those that it is made of.
    """
    count = 0
    for position, definition in enumerate(definitions, 1):
        name = _defined_name(definition)
        if name in undefined and _LOCATION_DEFINITION.match(definition):
            undefined.remove(name)
            count = position
    return count


def rename_clashing_aliases(codes: list[str], definitions: dict[int, str], ends: list[int]) -> None:
    """Renames the aliases that several modules define, in `codes` and `definitions`.

    `codes` are the lines, `definitions` those that define an alias, by index, and `ends` the indexes of the
    lines on which a top-level op ends. An alias stands before its first use, or right after the op.
    """
    definition_counts = Counter(map(_defined_name, definitions.values()))
    if max(definition_counts.values(), default=0) < 2:
        return
    new_names: dict[str, str] = {}

    def bring_into_scope(indexes: list[int]) -> None:
        for index in indexes:
            name = _defined_name(definitions[index])
            if definition_counts[name] > 1:
                new_names[name] = f"{name[0]}at{index}.{name[1:]}"
        for index in indexes:
            definitions[index] = replace_aliases(definitions[index], new_names)

    start = 0
    leading = [index for index in definitions if index < min(ends, default=0)]
    for end, next_end in zip(ends, [*ends[1:], len(codes)], strict=True):
        op_lines = codes[start : end + 1]
        used = {name for code in op_lines for name in _ALIAS_USE.findall(code)}
        defined_before = {_defined_name(definitions[index]) for index in leading}
        following = [index for index in range(end + 1, next_end) if index in definitions]
        trailing_count = _count_trailing_locations(
            [definitions[index] for index in following], used - defined_before
        )
        bring_into_scope(leading)
        bring_into_scope(following[:trailing_count])
        codes[start : end + 1] = [replace_aliases(code, new_names) for code in op_lines]
        start = end + 1
        leading = following[trailing_count:]
