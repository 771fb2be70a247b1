"""Knows the names that exporters give to the inputs of a decoder with a KV cache."""

from __future__ import annotations

import re

STATE_PREFIX = "state:"
"""A variable of a stateful model is set like an input, whose name is this and the variable's id."""

TOKENS = ("decoder_input_ids", "input_ids", "inputs_embeds")
MASKS = ("decoder_attention_mask", "attention_mask")
"""A model that has both names of a list uses the later one for its encoder."""

CACHE_LENGTH_AXIS = -2

_CACHE = re.compile(r"past(_key_values?|_key|_value|_kv)?(_self|_cross)?[._]\d+([._]\w+)*")
_ENCODER_CACHE = re.compile("encoder|cross")


def is_cache(name: str) -> bool:
    """Says whether an input is a part of a KV cache, such as `past_key_values.0.key` or `past_0`."""
    return _CACHE.fullmatch(name) is not None


def is_encoder_cache(name: str) -> bool:
    """Says whether a part of a cache holds an encoder's result, and so does not grow."""
    return _ENCODER_CACHE.search(name) is not None


def is_growing_cache(name: str) -> bool:
    """Says whether an input is a part of the cache that gets longer with each token."""
    return is_cache(name) and not is_encoder_cache(name)
