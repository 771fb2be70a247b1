"""Describes the shapes of one call, and sorts calls into bins of like shapes.

The cache, the mask and the positions of a decoder all follow from its tokens and its context. So they are
left out of its shapes, and the length of the context stands there like an input.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from .decoder_names import CACHE_LENGTH_AXIS, MASKS, TOKENS, is_cache, is_growing_cache

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Sequence

    Shapes = tuple[tuple[str, tuple[int, ...]], ...]

CONTEXT = "context"
PROMPT = "prompt"
DECODE = "decode"
CONTEXT_OFFSET = 64
"""Contexts are compared after adding this, since a few cached tokens cost nothing beside the weights."""

_DERIVED_INPUTS = ("position_ids", "cache_position", "beam_idx", "use_cache_branch")


class CallShapes(NamedTuple):
    """The inputs of one call that decide how much work it is."""

    phase: str
    """It is `PROMPT` or `DECODE` for a decoder with a cache, and otherwise empty."""
    inputs: Shapes
    """A decoder's start with its tokens, and end with its context."""

    @property
    def dimensions(self) -> list[int]:
        """Gives all the sizes in one list."""
        return [size for _, shape in self.inputs for size in shape]

    @property
    def size(self) -> int:
        """Gives a number that grows with the work, by which calls of one bin are compared."""
        if self.phase:
            return math.prod(self.inputs[0][1]) * (self.inputs[-1][1][0] + CONTEXT_OFFSET)
        return sum(math.prod(shape) for _, shape in self.inputs)

    def bin_key(self) -> Hashable:
        """Returns what calls have in common whose sizes lie between the same powers of two."""
        sizes = self.dimensions
        if self.phase:
            sizes[-1] += CONTEXT_OFFSET
        ranks = tuple((name, len(shape)) for name, shape in self.inputs)
        return self.phase, ranks, tuple(map(_size_class, sizes))

    def coarse_key(self) -> Hashable:
        """Returns a key that has few values however the shapes vary."""
        return self.phase, _size_class(self.size)


def _size_class(size: int) -> int:
    return (size - 1).bit_length() if size else -1


def decoder_shapes(inputs: Shapes, context: int) -> CallShapes:
    """Returns the shapes of a decoder's call, whose first input has the new tokens."""
    tokens = inputs[0][1]
    is_one_token = len(tokens) < 2 or tokens[1] == 1
    return CallShapes(DECODE if context and is_one_token else PROMPT, (*inputs, (CONTEXT, (context,))))


class InputRoles:
    """Knows what each input of a model is for, by its name."""

    def __init__(self, names: Sequence[str], keeps_cache: bool = False) -> None:
        """`keeps_cache` says that the model has a cache which is none of its inputs."""
        self.cache = next(filter(is_growing_cache, names), None)
        self.is_decoder = bool(names) and (keeps_cache or self.cache is not None)
        self.tokens = None
        self.mask = None
        self.described = list(names)
        """The shapes of these inputs describe a call."""
        others = [name for name in names if not is_cache(name) and name not in _DERIVED_INPUTS]
        if not self.is_decoder or not others:
            self.is_decoder = False
            return
        self.tokens = next((name for name in TOKENS if name in names), others[0])
        self.mask = next((name for name in MASKS if name in names and name != self.tokens), None)
        self.described = [self.tokens, *(name for name in others if name not in (self.tokens, self.mask))]

    def shapes(self, shape_of: Callable[[str], tuple[int, ...]], context: int | None = None) -> CallShapes:
        """Returns the shapes of a call. Without a `context`, the mask or else the cache tells that."""
        inputs = tuple([(name, shape_of(name)) for name in self.described])
        if not self.is_decoder:
            return CallShapes("", inputs)
        if context is None:
            context = self._context(shape_of, inputs[0][1])
        return decoder_shapes(inputs, context)

    def _context(self, shape_of: Callable[[str], tuple[int, ...]], tokens: tuple[int, ...]) -> int:
        mask = shape_of(self.mask) if self.mask else ()
        if mask and len(tokens) > 1:
            return max(0, mask[-1] - tokens[1])
        cache = shape_of(self.cache) if self.cache else ()
        return cache[CACHE_LENGTH_AXIS] if len(cache) > 1 else 0
