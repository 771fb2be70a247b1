"""Writes a call as a statement of Python for a piece of the model, and its settings as text for a listing."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from collections.abc import Callable

_MAX_LISTED_VALUES = 16
_MAX_SETTING_CHARACTERS = 80
_SPELLED_AS_PRINTED = (torch.dtype, torch.layout, torch.memory_format)


@dataclass
class Statement:
    """One call, with the values that it reads and writes by their names."""

    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    """These are its arguments that are no tensors."""
    written: list[str] = field(default_factory=list)
    """It writes these of its inputs in place."""
    after: list[str] = field(default_factory=list)
    """These are the results of earlier calls that wrote one of its inputs in place, through another view."""
    freed_before: list[str] = field(default_factory=list)
    """Python has let go of these storages since the call before."""
    code: list[str] | None = None
    """These lines make the call. A value stands there as `{name}`. It is None if that cannot be written."""


class Unspellable(Exception):
    """An argument is an object that no expression gives."""


def _spell_constant(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    if value is None or value is Ellipsis or type(value) in (bool, int, float, complex, str):
        return repr(value).replace("{", "{{").replace("}", "}}")
    if isinstance(value, _SPELLED_AS_PRINTED):
        return str(value)
    if isinstance(value, torch.device):
        return f"torch.device('{value}')"
    raise Unspellable(type(value).__name__)


def spell(value: Any, reference: Callable[[Any], str | None]) -> str:
    """Returns an argument as an expression. `reference` gives that of a tensor, and None for other values."""
    text = reference(value)
    if text is not None:
        return text
    if isinstance(value, slice):
        return f"slice{spell((value.start, value.stop, value.step), reference)}"
    if isinstance(value, (list, tuple)):
        items = ", ".join(spell(item, reference) for item in value)
        if isinstance(value, list):
            return f"[{items}]"
        return f"({items},)" if len(value) == 1 else f"({items})"
    return _spell_constant(value)


def spell_arguments(args: Any, kwargs: Any, reference: Callable[[Any], str | None]) -> str:
    """Returns what stands between the parentheses of a call."""
    words = [spell(value, reference) for value in args]
    words += [f"{key}={spell(value, reference)}" for key, value in kwargs.items()]
    return ", ".join(words)


def setting_text(value: Any) -> str:
    """Returns an argument for a listing. A long list may be weights, and an object may print anything."""
    if isinstance(value, slice):
        parts = (value.start, value.stop) if value.step is None else (value.start, value.stop, value.step)
        return ":".join("" if part is None else setting_text(part) for part in parts)
    if isinstance(value, (list, tuple)):
        text = f"[{','.join(map(setting_text, value[: _MAX_LISTED_VALUES + 1]))}]"
        is_long = len(value) > _MAX_LISTED_VALUES or text.count(",") > _MAX_LISTED_VALUES
        return f"[{len(value):,} values]" if is_long else text
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, torch.fx.Node):
        return str(value.name)
    try:
        text = _spell_constant(value).format()
    except Unspellable:
        return f"<{type(value).__name__}>"
    return text if len(text) <= _MAX_SETTING_CHARACTERS else f"<{len(text):,} characters>"
