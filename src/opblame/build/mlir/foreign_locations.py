"""Looks for signs that a file's locations point into another version of a phase, or into another model."""

from opblame.formats.mlir.document import Document
from opblame.formats.mlir.locations import FilePlace, Key, LocationIndex
from opblame.formats.mlir.onnx_dialect import is_made_up, is_wrapper, named_lines, stated_name
from opblame.formats.mlir.op_roles import Role, is_function, role
from opblame.formats.mlir.syntax import defined_symbol
from opblame.model.compilation import Line

_MAX_OFF_COLUMN_SHARE = 0.2
"""In the right version of a file, at most this share of the places miss the start of their op's name."""
_STARTS_OF_EMPTY_LINES = ("", "/", "}")
"""A blank line, a comment and a closing brace start like this."""


def _is_off_column(line: Line, column: int) -> bool:
    """Says whether the op's name should start at this column of the line, and does not."""
    if not line.op or not column or line.text.endswith("{"):
        return False
    word = line.text[column - 1 :].lstrip('"')
    word = word.partition("(")[0].partition(" ")[0].rstrip('"')
    if word.startswith("%"):  # What is made for an argument of a region stands at that argument.
        return False
    return not word or not (line.op.endswith(word) or word.startswith(line.op))


def why_places_do_not_fit(phase: LocationIndex, places: set[FilePlace]) -> str | None:
    """Returns why the places that name the phase's file cannot be in this version of it, if they cannot."""
    places_in_file = sorted(place for place in places if place.file == phase.file and place.line)
    off_column = []
    for place in places_in_file:
        if place.line > len(phase.listing):
            return f"it has no line {place.line}"
        line = phase.listing[place.line]
        if not line.op and line.text.lstrip()[:1] in _STARTS_OF_EMPTY_LINES:
            return f"its line {place.line} holds no op"
        if _is_off_column(line, place.column):
            off_column.append(place)
    if len(off_column) > max(1.0, _MAX_OFF_COLUMN_SHARE * len(places_in_file)):
        return f"no op starts at its line {off_column[0].line}, column {off_column[0].column}"
    return None


def why_functions_do_not_fit(phase: LocationIndex, document: Document) -> str | None:
    """Returns a description of a function that the document locates on another line than the phase has it.

    A shift by one line leaves most places on some op, but no function's place on its own first line.
    """
    if not phase.file:
        return None
    function_lines = {
        defined_symbol(line.text): number
        for number, line in phase.listing
        if is_function(line.op) and line.text.endswith("{")
    }
    outline = document.outline
    for text, op, location in zip(outline.texts, outline.ops, outline.locations, strict=True):
        if not is_function(op):
            continue
        symbol = defined_symbol(text)
        if symbol not in function_lines:
            continue
        keys = [key for chain in document.locations[location] for key in chain]
        stated_lines = {key.line for key in keys if isinstance(key, FilePlace) and key.file == phase.file}
        if stated_lines and function_lines[symbol] not in stated_lines:
            return f"@{symbol} is at its line {function_lines[symbol]}, and not at {min(stated_lines)}"
    return None


def _wrapped_name(chain: tuple[Key, ...]) -> str | None:
    """Returns the node's name from a location like `"onnx.Conv"("conv1")`, as onnx-mlir makes them."""
    if len(chain) < 2:
        return None
    outer, inner = chain[:2]
    if isinstance(outer, str) and is_wrapper(outer) and isinstance(inner, str):
        return inner
    return None


def foreign_node_names(phase: LocationIndex, document: Document) -> list[str]:
    """Returns the document's names of nodes that the phase lacks, if it lacks most. Otherwise it is empty."""
    outline = document.outline
    is_known: dict[str, bool] = {}
    for text, op in zip(outline.texts, outline.ops, strict=True):
        name = stated_name(text)
        if name and not is_made_up(name):
            lines, _ = named_lines(phase, op, name)
            is_known[name] = bool(lines)
    for location, op in zip(outline.locations, outline.ops, strict=True):
        if not op or role(op) <= Role.CONSTANT:
            continue
        for chain in document.locations[location]:
            name = _wrapped_name(chain)
            if name is not None:
                is_known[name] = bool(phase.lines(name))
    foreign_names = [name for name in is_known if not is_known[name]]
    return foreign_names if len(foreign_names) > len(is_known) / 2 else []
