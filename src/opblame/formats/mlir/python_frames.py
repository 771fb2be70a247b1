"""Reads the stack of Python frames out of an MLIR location, where its places are in Python files.

JAX writes `"op"(callsite("callee"("net.py":3:20) at "caller"("net.py":5:8)))`, and others write the like.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from opblame.formats.mlir.locations import LOCATION_TOKEN, skip_metadata
from opblame.formats.mlir.outline import Outline
from opblame.formats.mlir.syntax import symbols, unquote
from opblame.model.python_lines import MAX_FRAMES, Frame, Stack, common_callers

_FUNCTION_NAME = re.compile(r"[\w.<>]+")
_CREATES_TENSORFLOW_OP = re.compile(r"tensorflow[/\\]python[/\\]framework[/\\](ops|op_def_library)\.py$")
"""These files are always innermost. Where one stands as the outermost caller, the chain is backwards.

TensorFlow writes it so, and wraps the other end in the node's name, which is no function's.
"""


class _Parsed(NamedTuple):
    """Holds the frames of a location."""

    frames: Stack = ()
    name: str = ""
    """This name wraps its one place. It is a function's if anything encloses it, and otherwise the op's."""
    is_place: bool = False

    def as_inner(self) -> Stack:
        """Returns the frames, for a location that stands inside another."""
        if self.frames and _FUNCTION_NAME.fullmatch(self.name):
            return (self.frames[0]._replace(function=self.name),)
        return self.frames


def _combine(opener: str, children: list[_Parsed]) -> _Parsed:
    """Returns what `"name"(`, `callsite(` or `fused[` makes of the locations inside it."""
    if opener.startswith('"') and len(children) == 1 and children[0].is_place:
        return _Parsed(children[0].frames, name=unquote(opener.removesuffix("(")))
    stacks = [child.as_inner() for child in children]
    if opener == "callsite(" and len(stacks) == 2:
        callee, caller = stacks
        return _Parsed((*caller, *callee)[-MAX_FRAMES:])
    return _Parsed(common_callers(stacks))


class FrameReader:
    """Reads the locations of one text. An alias is parsed when it is first used."""

    def __init__(self, aliases: Mapping[str, str]) -> None:
        self._aliases = aliases
        self._parsed_aliases: dict[str, _Parsed] = {}

    def stack_of(self, location: str | None) -> Stack:
        """Returns the frames of what stands inside a `loc(...)`."""
        if not location or ('.py"' not in location and not self._aliases):
            return ()
        frames = self._parse(location, depth=0).frames
        if frames and _CREATES_TENSORFLOW_OP.search(frames[0].file):
            return tuple(frame._replace(function="") for frame in reversed(frames))
        return frames

    def _alias(self, name: str, depth: int) -> _Parsed:
        if name not in self._parsed_aliases:
            self._parsed_aliases[name] = _Parsed()  # An alias that uses itself finds this.
            if name in self._aliases and depth < MAX_FRAMES:
                self._parsed_aliases[name] = self._parse(self._aliases[name], depth + 1)
        return self._parsed_aliases[name]

    def _parse(self, text: str, depth: int) -> _Parsed:
        outermost: list[_Parsed] = []
        unclosed = [("", outermost)]  # It has the opening token and the children of each unclosed location.
        position = 0
        while token := LOCATION_TOKEN.search(text, position):
            position = token.end()
            word = token[0]
            _, siblings = unclosed[-1]
            if token["line"]:
                file = unquote(token["text"])
                frames = (Frame(file, int(token["line"])),) if file.endswith(".py") else ()
                siblings.append(_Parsed(frames, is_place=True))
            elif token["alias"]:
                siblings.append(self._alias(word, depth))
            elif word == "unknown" or (token["text"] and not token["wraps"]):
                siblings.append(_Parsed())
            elif word not in ")]":
                if word == "fused<":
                    position = skip_metadata(text, position)
                unclosed.append((word, []))
            elif len(unclosed) > 1:
                opener, children = unclosed.pop()
                _, siblings = unclosed[-1]
                siblings.append(_combine(opener, children))
        return outermost[0] if len(outermost) == 1 else _Parsed()


def _stacks_of_repeated_calls(outline: Outline, stacks: list[Stack]) -> set[Stack]:
    """Returns the stacks of the calls to each function that is called from several places."""
    by_callee: dict[str, set[Stack]] = {}
    for text, op, stack in zip(outline.texts, outline.ops, stacks, strict=True):
        if op.endswith("call"):
            for callee in symbols(text)[:1]:
                by_callee.setdefault(callee, set()).add(stack)
    return {stack for calls in by_callee.values() if len(calls) > 1 for stack in calls if stack}


def without_first_callers(outline: Outline, stacks: list[Stack], is_in_entry: list[bool]) -> list[Stack]:
    """Cuts one caller's frames off the ops of a function that has several callers.

    Such a function is traced once, so its ops name the first call, although they run for all of them.
    """
    calls = _stacks_of_repeated_calls(outline, stacks)
    if not calls:
        return stacks
    own_stacks = []
    for stack, in_entry in zip(stacks, is_in_entry, strict=True):
        depths = () if in_entry else (depth for depth in range(len(stack) + 1) if stack[:depth] in calls)
        own_stacks.append(stack[max(depths, default=0) :])
    return own_stacks
