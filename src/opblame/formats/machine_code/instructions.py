"""What the text of an x86-64 (Intel syntax) or AArch64 instruction says: its kind, width and target."""

import re
from collections.abc import Sequence
from typing import NamedTuple

ARCHITECTURES = ("x86-64", "aarch64")
ARITHMETIC = ("multiply-add", "arithmetic")

_TARGET = re.compile(r"[ #](0x[0-9a-f]+)$")
_CALL = re.compile(r"(?:notrack |bnd )?call |bl |blr")
_JUMP = {
    "x86-64": re.compile(r"(?:notrack |bnd )?(?:(?P<always>jmp|ret|ud2|int3)\b|j)"),
    "aarch64": re.compile(r"(?P<always>b|br|ret|brk)(?: |$)|b\.|[ct]bn?z "),
}


def _rules(*rules: tuple[str, str]) -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(pattern)) for kind, pattern in rules]


# The first rule that matches holds. "arithmetic" is on floats or vectors; "integer" is the rest.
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
_X86_WIDTHS = (("zmm", 512), ("ymm", 256), ("xmm", 128))
_ARM_LANES = re.compile(r"\bv\d+\.(\d+)([bhsd])")
_ARM_BITS = {"b": 8, "h": 16, "s": 32, "d": 64}

SCALABLE = -1
"""The width of an SVE vector, which only the processor knows."""


class Block(NamedTuple):
    indexes: range
    successors: list[int]
    """Positions in the list of blocks."""


def kind_of(architecture: str, text: str) -> str:
    return next((kind for kind, pattern in _KINDS[architecture] if pattern.match(text)), "integer")


def vector_bits(architecture: str, text: str) -> int:
    """0 for an instruction on one value, even one that keeps it in a vector register."""
    if architecture == "x86-64":
        return 0 if _X86_SCALAR.match(text) else next((n for name, n in _X86_WIDTHS if name in text), 0)
    if re.search(r"\bz\d", text):
        return SCALABLE
    lanes = [int(count) * _ARM_BITS[size] for count, size in _ARM_LANES.findall(text)]
    return max(lanes, default=128 if re.search(r"\bq\d", text) else 0)


def jump_target(architecture: str, text: str) -> int | None:
    target = _TARGET.search(text) if _JUMP[architecture].match(text) else None
    return int(target[1], 16) if target else None


def is_call(text: str) -> bool:
    return bool(_CALL.match(text))


def call_target(text: str) -> int | None:
    """None for a call through a pointer, and for any other instruction."""
    target = _TARGET.search(text) if is_call(text) else None
    return int(target[1], 16) if target else None


def next_addresses(architecture: str, text: str, after: int) -> list[int]:
    """Where a function can go on from an instruction that ends at `after`, as far as its text says."""
    jump, target = _JUMP[architecture].match(text), jump_target(architecture, text)
    taken = [] if target is None else [target]
    return taken if jump and jump["always"] else [*taken, after]


def basic_blocks(architecture: str, addresses: Sequence[int], texts: Sequence[str]) -> list[Block]:
    """Of one function; the first block is its entry."""
    positions: dict[int | None, int] = {address: index for index, address in enumerate(addresses)}
    exits: dict[int, list[int]] = {}
    for index, text in enumerate(texts):
        if jump := _JUMP[architecture].match(text):
            taken = positions.get(jump_target(architecture, text))
            exits[index] = ([] if taken is None else [taken]) + ([] if jump["always"] else [index + 1])
    edges = {0, *(index + 1 for index in exits), *(to for targets in exits.values() for to in targets)}
    starts = sorted(edges - {len(texts)})
    numbers = {start: number for number, start in enumerate(starts)}
    return [
        Block(range(start, end), [numbers[to] for to in exits.get(end - 1, [end]) if to in numbers])
        for start, end in zip(starts, [*starts[1:], len(texts)], strict=True)
    ]
