"""Tells apart the modules of one text. Each has its own aliases, symbols and names."""

import re
from collections import Counter

from opblame.formats.mlir.syntax import Outline, defined_symbol

ALIAS_USE = re.compile(r"[#!][\w.$-]+(?![\w.$<-])")
SPLIT_MARK = "// -----"
"""What `--split-input-file` cuts a file at."""

_MODULE = "builtin.module"


def module_labels(outline: Outline) -> list[str] | None:
    """Returns each line's module, as its symbol or else its position. None if all ops are in one."""
    texts, ops, parents = outline.texts, outline.ops, outline.parents
    if ops.count(_MODULE) < 2 and SPLIT_MARK not in texts:
        return None
    # A module inside another kind of op, such as an executable, is a part of the program around it.
    owners: list[tuple[int, int]] = []
    modules, with_ops, chunk = {0}, dict[tuple[int, int], None](), 0
    for number, (text, op, parent) in enumerate(zip(texts, ops, parents, strict=True), 1):
        if text == SPLIT_MARK:
            chunk += 1
        if op == _MODULE and parent in modules:
            modules.add(number)
            owners.append((chunk, number))
            continue
        owners.append(owners[parent - 1] if parent else (chunk, 0))
        if op:
            with_ops[owners[-1]] = None
    if len(with_ops) < 2:
        return None
    symbols = {owner: defined_symbol(texts[owner[1] - 1]) if owner[1] else None for owner in with_ops}
    uses = Counter(symbols.values())
    labels = {
        owner: symbol if symbol and uses[symbol] == 1 else f"module#{position}"
        for position, (owner, symbol) in enumerate(symbols.items())
    }
    return [labels.get(owner, "") for owner in owners]


def _name(definition: str) -> str:
    return definition.partition("=")[0].strip()


def with_own_aliases(codes: list[str], definitions: dict[int, str], ends: list[int]) -> None:
    """Renames the aliases that several modules define, in `codes` and `definitions`.

    `codes` are the lines, `definitions` those that define an alias, by index, and `ends` the indexes of the
    lines on which a top-level op ends. An alias stands before its first use, or right after the op.
    """
    uses = Counter(map(_name, definitions.values()))
    if max(uses.values(), default=0) < 2:
        return
    current: dict[str, str] = {}

    def renamed(text: str) -> str:
        return ALIAS_USE.sub(lambda use: current.get(use[0], use[0]), text)

    def define(indexes: list[int]) -> set[str]:
        for index in indexes:
            if uses[name := _name(definitions[index])] > 1:
                current[name] = f"{name[0]}at{index}.{name[1:]}"
        names = {_name(definitions[index]) for index in indexes}
        definitions.update({index: renamed(definitions[index]) for index in indexes})
        return names

    start, leading = 0, [index for index in definitions if index < min(ends, default=0)]
    for end, next_end in zip(ends, [*ends[1:], len(codes)], strict=True):
        own = define(leading)
        following = [index for index in range(end + 1, next_end) if index in definitions]
        # The printer puts the locations of ops after them, and each after those that it is made of.
        wanted = {name for code in codes[start : end + 1] for name in ALIAS_USE.findall(code)} - own
        trailing = 0
        for count, index in enumerate(following, 1):
            name = _name(definitions[index])
            if name in wanted and re.match(r"\S+ *= *loc\(", definitions[index]):
                wanted.remove(name)
                trailing = count
        define(following[:trailing])
        codes[start : end + 1] = map(renamed, codes[start : end + 1])
        start, leading = end + 1, following[trailing:]
