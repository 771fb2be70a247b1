"""Reads the lines that ops came from out of a Python file, with a little of the function around each."""

import ast
import tokenize
import warnings
from collections.abc import Collection
from pathlib import Path

CONTEXT_LINES = 2
"""This many lines are kept before and after each line that an op came from."""

_MAX_FILE_BYTES = 8 << 20
"""A larger file is generated, and parsing it would take many seconds."""
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_STRINGS = (ast.Constant, ast.JoinedStr)


def _read_lines(path: Path) -> list[str]:
    """Returns the file's lines as Python decodes them, or none if it cannot be read."""
    try:
        if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
            return []
        with tokenize.open(path) as file:
            return file.readlines()
    except (OSError, SyntaxError, ValueError):
        return []


def _parse(lines: list[str]) -> list[ast.AST]:
    """Returns all the nodes of the syntax tree, or none if the file is for a newer Python than this."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return list(ast.walk(ast.parse("".join(lines))))
    except (SyntaxError, ValueError, RecursionError):
        return []


def _span(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _context(tree: list[ast.AST], numbers: Collection[int]) -> set[int]:
    """Returns the lines near these that are in the same function, and the first line of that function."""
    functions = [_span(node) for node in tree if isinstance(node, _FUNCTIONS)]
    context = set()
    for number in numbers:
        enclosing = [function for function in functions if number in function]
        if enclosing:
            function = min(enclosing, key=len)
            near = range(number - CONTEXT_LINES, number + CONTEXT_LINES + 1)
            context.update([function.start, *(line for line in near if line in function)])
    # Seen alone, a line from the middle of a string looks like code, so no secret in it would be found.
    for node in tree:
        if isinstance(node, _STRINGS) and len(_span(node)) > 1:
            context.difference_update(_span(node))
    return context


def read_with_context(path: Path, numbers: Collection[int]) -> dict[int, str]:
    """Returns these lines of the file and their context, by number. Lines that it lacks are left out."""
    lines = _read_lines(path)
    wanted = {number for number in numbers if number <= len(lines)}
    with_context = wanted | _context(_parse(lines), wanted)
    is_whole_file = all(number in with_context for number, line in enumerate(lines, 1) if line.strip())
    return {number: lines[number - 1] for number in sorted(wanted if is_whole_file else with_context)}
