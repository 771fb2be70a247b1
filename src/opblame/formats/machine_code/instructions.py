"""Reads the kind, the width and the target from the text of an x86-64 (Intel) or AArch64 instruction."""

import re
from collections.abc import Sequence
from typing import NamedTuple

ARCHITECTURES = ("x86-64", "aarch64")
ARITHMETIC = ("multiply-add", "arithmetic")
"""These kinds of instruction compute on floats or vectors."""

_TARGET = re.compile(r"[ #](0x[0-9a-f]+)$")
_CALL = re.compile(r"(?:notrack |bnd )?call |bl |blr")
_JUMP = {
    "x86-64": re.compile(r"(?:notrack |bnd )?(?:(?P<always>jmp|ret|ud2|int3)\b|j)"),
    "aarch64": re.compile(r"(?P<always>b|br|ret|brk)(?: |$)|b\.|[ct]bn?z "),
}
"""These match a jump, a return or a trap. The group `always` matches one that never falls through."""


def _rules(*rules: tuple[str, str]) -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(pattern)) for kind, pattern in rules]


# The first rule that matches decides. "arithmetic" is on floats or vectors; "integer" is the rest.
_KINDS = {
    "x86-64": _rules(
        ("unknown", r"\(unknown"),
        ("branch", r"j|call|ret|notrack|bnd"),
        ("other", r"nop|prefetch|vzero|endbr|int3|ud2|v?p?xor(?:p[sd])? (\w+), \1(?:, \1)?$"),
        ("multiply-add", r"vfn?m(add|sub)|v?pmadd|vp?dp|tdp"),
        ("store", r"push|(\w*mov\w*|v?p?extr\w*|\w*scatter\w*) [^,]*\["),
        ("load", r"pop\b|tileload|(\w*mov\w*|\w*broadcast\w*|\w*gather\w*|v?p?ins\w*) .*\["),
        ("shuffle", r"v?p?(shuf|perm|unpck|blend|ins|extr|broadcast|align|ack[su]|mov[hl][lh]|mov\w*dup)"),
        ("move", r"[vk]?p?mov"),
        ("arithmetic", r".*[xyz]mm\d"),
    ),
    "aarch64": _rules(
        ("unknown", r"\(unknown"),
        ("branch", r"(b|bl|br|blr|ret)( |$)|b\.|[ct]bn?z "),
        ("other", r"nop|prf"),
        ("multiply-add", r"b?fn?m(la|ls|add|ad|sub|mla|opa)|(ml[as]|[su]+(dot|mmla|ml[as]l2?)|bfdot) [vz]"),
        ("store", r"st"),
        ("load", r"ld"),
        ("shuffle", r"(zip|uzp|trn|ext |tb[lx]|dup|ins|rev\d+ v)|[su]?mov .*\["),
        ("move", r"f?mov"),
        ("arithmetic", r"f|.* [vz]\d"),
    ),
}
_X86_SCALAR = re.compile(r"(?!v?p|\w*broadcast)\w*s[sdh] |v?cvt\w*s[sdhi]2|v?mov[dq] |v?p(ins|ext)r")
"""Matches an instruction that works on a single value in a vector register."""
_X86_WIDTHS = (("zmm", 512), ("ymm", 256), ("xmm", 128))
_ARM_LANES = re.compile(r"\bv\d+\.(\d+)([bhsd])")
"""Matches a vector register with its number and size of lanes, such as `v0.4s`."""
_ARM_SVE_REGISTER = re.compile(r"\bz\d")
_ARM_QUAD_REGISTER = re.compile(r"\bq\d")
_ARM_LANE_BITS = {"b": 8, "h": 16, "s": 32, "d": 64}

SCALABLE = -1
"""The width of an SVE vector, which only the processor knows."""


class Block(NamedTuple):
    """A basic block."""

    indexes: range
    """The positions of its instructions in the function."""
    successors: list[int]
    """The positions of its successors in the list of blocks."""


def kind_of(architecture: str, text: str) -> str:
    """Returns the kind of an instruction, such as `load` or `multiply-add`."""
    return next((kind for kind, pattern in _KINDS[architecture] if pattern.match(text)), "integer")


def vector_bits(architecture: str, text: str) -> int:
    """Returns an instruction's vector width, which is 0 for a scalar even in a vector register."""
    if architecture == "x86-64":
        return _x86_vector_bits(text)
    return _arm_vector_bits(text)


def _x86_vector_bits(text: str) -> int:
    if _X86_SCALAR.match(text):
        return 0
    return next((bits for register, bits in _X86_WIDTHS if register in text), 0)


def _arm_vector_bits(text: str) -> int:
    if _ARM_SVE_REGISTER.search(text):
        return SCALABLE
    widths = [int(lanes) * _ARM_LANE_BITS[size] for lanes, size in _ARM_LANES.findall(text)]
    if widths:
        return max(widths)
    return 128 if _ARM_QUAD_REGISTER.search(text) else 0


def _direct_target(text: str) -> int | None:
    target = _TARGET.search(text)
    return int(target[1], 16) if target else None


def jump_target(architecture: str, text: str) -> int | None:
    """Returns the address that a direct jump leads to, and None for any other instruction."""
    return _direct_target(text) if _JUMP[architecture].match(text) else None


def is_call(text: str) -> bool:
    """Says whether the instruction is a call, direct or through a pointer."""
    return bool(_CALL.match(text))


def call_target(text: str) -> int | None:
    """Returns the address that a direct call leads to, and None for any other instruction."""
    return _direct_target(text) if is_call(text) else None


def next_addresses(architecture: str, text: str, after: int) -> list[int]:
    """Returns the successors of an instruction that ends at `after`, as far as its text shows them."""
    jump = _JUMP[architecture].match(text)
    if not jump:
        return [after]
    successors = []
    target = _direct_target(text)
    if target is not None:
        successors.append(target)
    if not jump["always"]:
        successors.append(after)
    return successors


def _jump_successors(
    architecture: str, addresses: Sequence[int], texts: Sequence[str]
) -> dict[int, list[int]]:
    """Maps the index of each jump to those of the function's instructions that can follow it."""
    index_at = {address: index for index, address in enumerate(addresses)}
    successors: dict[int, list[int]] = {}
    for index, text in enumerate(texts):
        jump = _JUMP[architecture].match(text)
        if not jump:
            continue
        successors[index] = []
        target = _direct_target(text)
        if target in index_at:
            successors[index].append(index_at[target])
        if not jump["always"]:
            successors[index].append(index + 1)
    return successors


def basic_blocks(architecture: str, addresses: Sequence[int], texts: Sequence[str]) -> list[Block]:
    """Splits one function into basic blocks, of which the first is its entry."""
    jumps = _jump_successors(architecture, addresses, texts)
    leaders = {0}
    for index, targets in jumps.items():
        leaders.add(index + 1)
        leaders.update(targets)
    starts = sorted(leaders - {len(texts)})
    block_at = {start: number for number, start in enumerate(starts)}
    blocks = []
    for start, end in zip(starts, [*starts[1:], len(texts)], strict=True):
        targets = jumps.get(end - 1, [end])  # A block that ends in no jump falls through.
        successors = [block_at[target] for target in targets if target in block_at]
        blocks.append(Block(range(start, end), successors))
    return blocks
