"""Sets every shape, mask and position of a decoder with a KV cache, for `--prompt` and `--context`."""

import re
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from opblame.model.dtypes import dtype_named
from opblame.model.errors import OpblameError
from opblame.model.tensors import Dimension, TensorSpec, shape_text
from opblame.runtime.hook.decoder_names import (
    CACHE_LENGTH_AXIS,
    MASKS,
    STATE_PREFIX,
    TOKENS,
    is_cache,
    is_encoder_cache,
)
from opblame.runtime.input_shapes import Shape
from opblame.runtime.seeded_inputs import seeded_input
from opblame.runtime.value_files import Array

_MASK_RANK = 2
_PLAIN_CACHE_RANK = 4
"""Such a cache is batch, heads, length and head size. With one more axis, keys and values come first."""
_LENGTH_WORDS = re.compile("past|seq|total")


class Step(NamedTuple):
    """One call of a decoder."""

    tokens: int
    """It is given this many new tokens."""
    context: int
    """This many are in the cache already."""

    @classmethod
    def of(cls, prompt: int | None, context: int | None) -> "Step | None":
        """Returns the step that `--prompt` or `--context` names, or None if neither is given."""
        if prompt is not None and context is not None:
            raise OpblameError(
                "--prompt and --context are two different calls of a decoder", "give one, or use `bench`"
            )
        for option, length in (("--prompt", prompt), ("--context", context)):
            if length is not None and length < 1:
                raise OpblameError(f"{option} is {length}", "give a number of tokens, 1 or more")
        if prompt is not None:
            return cls(tokens=prompt, context=0)
        if context is not None:
            return cls(tokens=1, context=context)
        return None

    def __str__(self) -> str:
        return f"--context {self.context}" if self.context else f"--prompt {self.tokens}"


class StepRefused(OpblameError):
    """The model cannot make this step."""


def not_a_decoder(step: Step, reason: str) -> StepRefused:
    """Returns the error for a model whose inputs are not those of a decoder."""
    return StepRefused(
        f"{step} is for a decoder with a KV cache, and {reason}", "give its shapes with --shape or --inputs"
    )


def _first_named(names: Sequence[str], specs: Mapping[str, TensorSpec]) -> TensorSpec | None:
    return next((specs[name] for name in names if name in specs), None)


def _is_cache_or_state(spec: TensorSpec) -> bool:
    return is_cache(spec.name) or spec.name.startswith(STATE_PREFIX)


def _cache_seed(name: str) -> int:
    """Returns a number for a layer's keys or values that is the same under each exporter's names."""
    layer = re.findall(r"\d+", name)[:1]
    is_values = "value" in name.replace("key_value", "")
    return zlib.crc32(repr((layer, is_values)).encode())


class _StepInputs:
    """Makes the inputs of one step."""

    def __init__(
        self, specs: Sequence[TensorSpec], step: Step, shapes: Mapping[str, Shape], seed: int
    ) -> None:
        self._specs = {spec.name: spec for spec in specs}
        self._step = step
        self._shapes = shapes
        self._seed = seed
        tokens = _first_named(TOKENS, self._specs)
        if tokens is None:
            raise not_a_decoder(step, f"the model has no input named {' or '.join(TOKENS)}")
        self._tokens = tokens
        self._batch = self._batch_size()
        self.arrays: dict[str, Array] = {}

    def _batch_size(self) -> int:
        if self._tokens.name in self._shapes:
            return self._shapes[self._tokens.name][0]
        declared = self._tokens.shape[0] if self._tokens.shape else None
        return self._size_of(declared) or 1

    def _size_of(self, declared: Dimension) -> int | None:
        """Returns a dimension's size, if the model or `--shape` fixes it."""
        if isinstance(declared, str):
            return self._shapes[declared][0] if declared in self._shapes else None
        return declared

    def _shape(self, spec: TensorSpec, wanted: Mapping[int, int]) -> Shape:
        """Returns an input's shape, with the `wanted` size on some of its axes."""
        declared = spec.shape or (None,) * len(wanted)
        sizes = [self._size_of(size) for size in declared]
        for axis, size in wanted.items():
            if axis >= len(sizes) or (isinstance(declared[axis], int) and declared[axis] != size):
                raise StepRefused(
                    f"{self._step} does not fit input '{spec.name}', which is {shape_text(spec.shape)}",
                    "export the decoder with dynamic shapes, or give its inputs with --shape or --inputs",
                )
            sizes[axis] = size
        for dimension, known in zip(declared, sizes, strict=True):
            if known is None:
                example = f"{dimension}=N" if isinstance(dimension, str) else f"{spec.name}=SIZES"
                raise OpblameError(
                    f"{self._step} does not tell all of input '{spec.name}', {shape_text(spec.shape)}",
                    f"give the rest: --shape {example}",
                )
        return tuple(size or 0 for size in sizes)

    def _add_seeded(self, spec: TensorSpec, shape: Shape, *seeds: int) -> None:
        self.arrays[spec.name] = seeded_input(spec, shape, np.random.default_rng([self._seed, *seeds]))

    def _add_filled(self, spec: TensorSpec, shape: Shape, values: Array | int) -> None:
        self.arrays[spec.name] = np.broadcast_to(values, shape).astype(dtype_named(spec.dtype), order="C")

    def add_tokens(self) -> None:
        """Adds the new tokens, with the mask and the positions that go with them."""
        tokens, context = self._step
        self._add_seeded(self._tokens, self._shape(self._tokens, {0: self._batch, 1: tokens}))
        mask = _first_named(MASKS, self._specs)
        if mask:
            if mask.shape is not None and len(mask.shape) != _MASK_RANK:
                raise not_a_decoder(self._step, f"its mask is {shape_text(mask.shape)}, not batch by length")
            self._add_filled(mask, self._shape(mask, {0: self._batch, 1: context + tokens}), 1)
        for name in ("position_ids", "cache_position"):
            if spec := self._specs.get(name):
                has_batch = spec.shape is None or len(spec.shape) > 1
                wanted = {-2: self._batch, -1: tokens} if has_batch else {-1: tokens}
                self._add_filled(spec, self._shape(spec, wanted), np.arange(context, context + tokens))

    def add_switches(self) -> None:
        """Adds the small inputs by which some exporters tell a model about its cache."""
        tokens, context = self._step
        scalars = {
            "use_cache_branch": int(context > 0),
            "past_sequence_length": context,
            "total_sequence_length": context + tokens,
            "total_seq_len": context + tokens,
        }
        for name, value in scalars.items():
            if spec := self._specs.get(name):
                self._add_filled(spec, (1,) * len(spec.shape or ()), value)
        if spec := self._specs.get("beam_idx"):
            self._add_filled(spec, (self._batch,), np.arange(self._batch))

    def add_cache(self, spec: TensorSpec) -> None:
        """Adds one part of the cache. That of an encoder has the length that `--shape` gives it."""
        declared = spec.shape or ()
        if spec.name in self._shapes:
            shape = self._shapes[spec.name]
        elif len(declared) < _PLAIN_CACHE_RANK:
            raise not_a_decoder(self._step, f"'{spec.name}' is {shape_text(spec.shape)}, which is no cache")
        else:
            wanted = {len(declared) - _PLAIN_CACHE_RANK: self._batch}
            if not is_encoder_cache(spec.name):
                wanted[_length_axis(declared)] = self._step.context
            shape = self._shape(spec, wanted)
        self._add_seeded(spec, shape, _cache_seed(spec.name))


def _length_axis(declared: Sequence[Dimension]) -> int:
    for axis, dimension in enumerate(declared):
        if axis and isinstance(dimension, str) and _LENGTH_WORDS.search(dimension):
            return axis
    return CACHE_LENGTH_AXIS


def step_inputs(
    specs: Sequence[TensorSpec], step: Step, shapes: Mapping[str, Shape], seed: int, *, makes_cache: bool
) -> dict[str, Array]:
    """Returns the inputs that the step decides. `shapes` may give the batch, and sizes that it leaves open.

    `makes_cache` says that the model returns or keeps a cache, which is all that a prompt needs.
    """
    caches = [spec for spec in specs if _is_cache_or_state(spec)]
    if not caches and (step.context or not makes_cache):
        raise not_a_decoder(step, "the model takes none, under a name such as past_key_values.0.key")
    inputs = _StepInputs(specs, step, shapes, seed)
    inputs.add_tokens()
    inputs.add_switches()
    for spec in caches:
        inputs.add_cache(spec)
    return inputs.arrays
