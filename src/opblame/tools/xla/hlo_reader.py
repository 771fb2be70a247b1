"""Reads an HLO module as XLA prints it, and leaves out the values of weights."""

import math
import re
from collections.abc import Iterator

from opblame.formats.elided_weights import MAX_ELEMENTS, STRING, without_encoded_bytes, without_long_lists
from opblame.tools.xla.hlo import ARRAY_TYPE, Computation, HloModule, Instruction, integers_in
from opblame.tools.xla.python_frames import FrameTables

_NAME = r"[\w.\-]+"
_TYPE = r"\(.*?\)|\S+"
"""A tuple's type is in parentheses, and any other has no space."""

_COMPUTATION_HEADER = re.compile(rf"(?P<entry>ENTRY )?%?(?P<name>{_NAME}) .*\{{$")
_INSTRUCTION = re.compile(
    rf"\s+(?P<root>ROOT )?%?(?P<name>{_NAME}) = (?P<type>{_TYPE}) "
    r"(?P<opcode>[a-z][\w\-]*)\((?P<operands>.*?)\)(?P<attributes>,.*|)$"
)
_OPERAND = re.compile(rf"%({_NAME})")
_BARE_OPERAND = re.compile(r"\b[A-Za-z_][\w.\-]*(?=,|$)")
"""XLA can also print names without `%`."""
_CALLED = re.compile(rf"\b(calls|to_apply|body|condition|\w+_computations?)=(\{{[^}}]*\}}|%?{_NAME})")
"""Matches a role, and one computation or a list of them in braces."""
_METADATA = re.compile(rf',? metadata=\{{(?P<fields>(?:[^"}}]|{STRING})*)\}}')
_METADATA_FIELD = re.compile(r'(op_name|op_type)="((?:[^"\\]|\\.)*)"')

_LITERAL_START = re.compile(r"constant\(|literal=")
_CONSTANT_START = re.compile(rf"\s+(?:ROOT )?%?{_NAME} = (?P<type>{_TYPE}) constant\(")
_PARENTHESIS = re.compile(r"[()]")
_INDEX_COMMENT = re.compile(r"/\*i\d+=\d+\*/")
_LIST_START = re.compile(r"\{(?!\s*\"?[A-Za-z_]\w*\"?[=:])|\[")
"""Matches a bracket, or a brace that is not followed by a key."""


def read_hlo(text: str) -> HloModule:
    """Reads as much of a module as there is. `is_whole` says whether that was all."""
    hlo = HloModule()
    tables = FrameTables()
    computation: Computation | None = None
    for line in _logical_lines(text):
        metadata = _METADATA.search(line)
        if metadata:
            line = line.replace(metadata[0], "")
        number = len(hlo.texts) + 1
        if computation:
            line = _without_weights(line)
            if match := _INSTRUCTION.match(line):
                computation.instructions.append(_instruction(match, metadata, number, tables))
                if match["root"]:
                    computation.root = match["name"]
            elif line.startswith("}"):
                computation = None
            elif not line.strip():
                continue
        elif header := _COMPUTATION_HEADER.match(line):
            computation = Computation(header["name"], number)
            hlo.computations[computation.name] = computation
            if header["entry"]:
                hlo.entry = computation
        elif not line.startswith("HloModule"):
            tables.read_line(line)
            continue
        hlo.texts.append(line)
    return hlo


def _instruction(
    match: re.Match[str], metadata: re.Match[str] | None, line: int, tables: FrameTables
) -> Instruction:
    operands = _OPERAND.findall(match["operands"])
    if not operands and match["opcode"] != "constant":  # A constant's `true` or `inf` is no operand.
        operands = _BARE_OPERAND.findall(match["operands"])
    fields = dict(_METADATA_FIELD.findall(metadata["fields"])) if metadata else {}
    return Instruction(
        name=match["name"],
        opcode=match["opcode"],
        type=match["type"],
        operands=operands,
        called=_called_computations(match["attributes"]),
        op_name=fields.get("op_name", ""),
        op_type=fields.get("op_type", ""),
        line=line,
        attributes=match["attributes"],
        frames=tables.frames_of(metadata["fields"]) if metadata else (),
    )


def _called_computations(attributes: str) -> dict[str, str]:
    """Returns the computations by their role. Those in a list are the branches of a conditional."""
    called: dict[str, str] = {}
    for role, value in _CALLED.findall(attributes):
        names = re.findall(_NAME, value)
        if len(names) == 1:
            called[role] = names[0]
        else:
            for index, name in enumerate(names):
                called[f"branch{index}"] = name
    return called


def _logical_lines(text: str) -> Iterator[str]:
    """Yields the lines, and joins those that a literal of several dimensions runs over."""
    pieces: list[str] = []
    depth = 0
    for line in text.split("\n"):
        if not pieces and not _LITERAL_START.search(line):
            yield line
            continue
        code = re.sub(STRING, "", line)
        depth += code.count("{") - code.count("}") + code.count("(") - code.count(")")
        pieces.append(line.strip() if pieces else line)
        if depth <= 0:
            yield " ".join(pieces)
            pieces = []
            depth = 0


def _without_weights(line: str) -> str:
    """Elides long literals. XLA prints those of constants on request, and those of custom calls always."""
    constant = _CONSTANT_START.match(line)
    if constant and _element_count(constant["type"]) > MAX_ELEMENTS:
        line = constant[0] + "{...}" + line[_closing_parenthesis(line, constant.end()) :]
    if line.count(",") >= MAX_ELEMENTS:
        line = without_long_lists(_INDEX_COMMENT.sub("", line), _LIST_START)
    return without_encoded_bytes(line)


def _element_count(type_text: str) -> int:
    """Returns the number of elements of an array, or of all the arrays in a tuple."""
    return sum(math.prod(integers_in(array["sizes"])) for array in ARRAY_TYPE.finditer(type_text))


def _closing_parenthesis(line: str, start: int) -> int:
    """Returns where the parenthesis that is open at `start` closes, or else the end of the line."""
    depth = 1
    for parenthesis in _PARENTHESIS.finditer(line, start):
        depth += 1 if parenthesis[0] == "(" else -1
        if not depth:
            return parenthesis.start()
    return len(line)
