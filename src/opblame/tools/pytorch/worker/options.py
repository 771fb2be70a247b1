"""Sets Inductor's options from the setup, and tells which of them the user's own code has set."""

from __future__ import annotations

import ast
import difflib
from typing import Any

from . import private
from .user_code import UserError

_WORDS = {"true": True, "false": False, "none": None}
_ALL_OPTIONS = "threads, mode, dynamic, fullgraph, python, env.NAME, and those of torch._inductor.config"


def _value(text: str) -> Any:
    try:
        return _WORDS[text.lower()] if text.lower() in _WORDS else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


class Options:
    """Inductor's options, and their values before the setup or the user's code changed any."""

    def __init__(self) -> None:
        self._config = private.inductor_config()
        self._names = private.option_names()
        self._initial = self._values()

    def _values(self) -> dict[str, Any]:
        values = {name: getattr(self._config, name) for name in self._names}
        return {name: value for name, value in values.items() if isinstance(value, (bool, int, float, str))}

    def changed(self) -> dict[str, Any]:
        """Returns those that now have another plain value."""
        return {name: value for name, value in self._values().items() if value != self._initial.get(name)}

    def apply(self, options: dict[str, str]) -> None:
        """Sets options whose values are given as text."""
        for name, text in options.items():
            if name not in self._names:
                similar = ", ".join(difflib.get_close_matches(name, self._names))
                hint = f"did you mean: {similar}" if similar else f"its options are: {_ALL_OPTIONS}"
                raise UserError(f"setup: inductor has no option '{name}'", hint)
            value = _value(text)
            if isinstance(getattr(self._config, name), bool):
                if value not in (0, 1):
                    raise UserError(f"setup: {name}={text} is neither true nor false", f"write {name}=1 or 0")
                value = bool(value)
            setattr(self._config, name, value)

    def bypass_cache(self) -> None:
        """Has every pass run, which none does for a graph in the cache. Compiled C++ stays cached."""
        self._config.fx_graph_cache = False
