"""Tells the shapes of each inference in a profile, which lists those of its ops and not the model's inputs.

A decoder is known by the op that extends its cache. Of any other model, the first tensors that vary stand for
its inputs, under the names of the ops that read them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from opblame.model.graph import Shapes
from opblame.runtime.hook.call_shapes import CallShapes, decoder_shapes
from opblame.runtime.hook.decoder_names import CACHE_LENGTH_AXIS
from opblame.tools.ort.sites import Event, OpId

_EARLY_EVENTS = 64
"""The inputs are looked for in this many events at the start of an inference."""
_MAX_TENSORS = 3
_ATTENTION_TYPES = ("GroupQueryAttention", "MultiHeadAttention", "Attention")
_CACHE_EXTENDERS = {"Concat", *_ATTENTION_TYPES}
_CACHE_RANK = 4
_TOKENS = "tokens"


class _Step(NamedTuple):
    batch: int
    tokens: int
    context: int


class Traits(NamedTuple):
    """What is kept of an inference to tell its shapes."""

    early: dict[OpId, Shapes]
    step: _Step | None
    digest: int
    """Is equal for inferences on equal shapes, whatever the order and the names of their ops."""


def _step_of(event: Event) -> _Step | None:
    """Returns the decoder's step, if the event adds new keys to a cache."""
    inputs = [tensor.sizes or () for tensor in event.shapes.inputs]
    outputs = [tensor.sizes or () for tensor in event.shapes.outputs]
    if event.op.type == "Concat":
        if len(inputs) != 2 or not outputs or {len(sizes) for sizes in (*inputs, *outputs)} != {_CACHE_RANK}:
            return None
        past, new, present = (sizes[CACHE_LENGTH_AXIS] for sizes in (*inputs, outputs[0]))
        return _Step(outputs[0][0], new, past) if past + new == present else None
    if len(outputs) < 2 or len(outputs[0]) < 2 or len(outputs[1]) < _CACHE_RANK:
        return None
    batch, tokens = outputs[0][0], outputs[0][CACHE_LENGTH_AXIS]
    if outputs[1] in inputs:  # The cache is a buffer, whose length does not say how full it is.
        return None
    return _Step(batch, tokens, max(0, outputs[1][CACHE_LENGTH_AXIS] - tokens))


def traits_of(events: Sequence[Event]) -> Traits:
    """Returns what tells an inference's shapes."""
    steps = (_step_of(event) for event in events if event.op.type in _CACHE_EXTENDERS)
    early = {event.op: event.shapes for event in reversed(events[:_EARLY_EVENTS])}
    digest = hash(frozenset(event.shapes for event in events))
    return Traits(dict(reversed(early.items())), next(filter(None, steps), None), digest)


def _varying_tensors(inferences: Sequence[Traits]) -> dict[str, list[tuple[int, ...]]]:
    """Returns the shapes, in each inference, of the first tensors that vary in a way of their own."""
    tensors: dict[str, list[tuple[int, ...]]] = {}
    known_series: set[tuple[int, ...]] = set()
    for op, first in inferences[0].early.items():
        calls = [traits.early.get(op, Shapes()) for traits in inferences]
        if all(call is first for call in calls):
            continue
        for position in range(min(len(call.inputs) for call in calls)):
            shapes = [call.inputs[position].sizes or () for call in calls]
            series = {sizes for sizes in zip(*shapes, strict=False) if len(set(sizes)) > 1}
            if len(tensors) < _MAX_TENSORS and not series <= known_series:
                known_series |= series
                tensors[f"{op.name or op.type}:{position}"] = shapes
    return tensors


def shapes_of(inferences: Sequence[Traits]) -> list[CallShapes]:
    """Returns the shapes of each inference."""
    # Each session may hand out the names that it makes up in another order, which is no change of shapes.
    first_alike: dict[int, Traits] = {}
    tensors = _varying_tensors([first_alike.setdefault(traits.digest, traits) for traits in inferences])
    # Only a length that varies tells a cache from any other tensors that are joined.
    is_decoder = len({traits.step.context for traits in inferences if traits.step}) > 1
    shapes = []
    for index, traits in enumerate(inferences):
        if is_decoder and traits.step:
            batch, tokens, context = traits.step
            shapes.append(decoder_shapes(((_TOKENS, (batch, tokens)),), context))
        else:
            shapes.append(CallShapes("", tuple((name, each[index]) for name, each in tensors.items())))
    return shapes
