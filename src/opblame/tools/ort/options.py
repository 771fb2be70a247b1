"""Turns a setup into the settings of an ONNX Runtime session."""

import difflib
from typing import Any

from opblame.model.errors import OpblameError
from opblame.model.setup import Setup

LEVELS = {0: "none", 1: "basic", 2: "extended", 3: "layout", 99: "all"}
"""This has the name of each level of optimisation."""
CPU = "CPUExecutionProvider"

_OPBLAME_KEYS = ("threads", "opt", "provider", "shapes", "cache", "library", "python")
_ATTRIBUTES = (
    *("inter_op_num_threads", "intra_op_num_threads", "execution_mode", "execution_order"),
    *("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse", "use_deterministic_compute"),
)
"""A setup may set these attributes of `SessionOptions`."""
_NATIVE_KEY_PATTERN = rf"(session|optimization|mlas|ep|provider|entry|dim)\..+|{'|'.join(_ATTRIBUTES)}"
_NATIVE_KEY_HELP = (
    "ONNX Runtime's own: provider.KEY, dim.NAME, "
    "a configuration entry such as session.intra_op.allow_spinning, or " + ", ".join(_ATTRIBUTES)
)
_MIN_TYPO_SIMILARITY = 0.85
"""A key that is this much like a known one is taken for a typo."""
_ATTRIBUTE_WORDS = {"false": 0, "true": 1, "sequential": 0, "parallel": 1}


def _parse_attribute(key: str, value: str) -> int:
    if value.isdecimal():
        return int(value)
    if value.lower() in _ATTRIBUTE_WORDS:
        return _ATTRIBUTE_WORDS[value.lower()]
    raise OpblameError(f"setup: {key}={value} is not known", "give a whole number, true or false")


def _parse_level(setup: Setup) -> int:
    """Reads `opt=`, a level's number or name. The highest is the first choice, and so the default."""
    levels_by_word = {}
    for level, name in reversed(LEVELS.items()):
        levels_by_word[str(level)] = level
        levels_by_word[name] = level
    return levels_by_word[setup.choice("opt", *levels_by_word)]


def _short_provider_name(name: str) -> str:
    return name.lower().removesuffix("executionprovider")


class Options:
    """Holds the options of a setup, checked as far as that needs no runtime."""

    def __init__(self, setup: Setup) -> None:
        self._attributes: dict[str, int] = {}
        self._provider_options: dict[str, str] = {}
        self._entries: dict[str, str] = {}
        self._fixed_sizes: dict[str, int] = {}
        self.keys_to_check: list[str] = []
        """These configuration entries must be known to the runtime. One given as `entry.KEY` need not be."""
        for key, value in setup.allow(_OPBLAME_KEYS, _NATIVE_KEY_PATTERN, _NATIVE_KEY_HELP).items():
            self._add_native_option(key, value)
        if threads := setup.count("threads"):
            self._attributes["intra_op_num_threads"] = threads
        self.threads = self._attributes.get("intra_op_num_threads") or None
        self.level = _parse_level(setup)
        self.static_shapes = setup.choice("shapes", "dynamic", "static") == "static"
        self.shares_cache = setup.choice("cache", "copied", "shared") == "shared"
        self._wanted_providers = setup.all("provider") or [CPU]
        self._libraries = setup.libraries()

    def _add_native_option(self, key: str, value: str) -> None:
        if "." not in key:
            self._attributes[key] = _parse_attribute(key, value)
        elif key.startswith("provider."):
            self._provider_options[key.removeprefix("provider.")] = value
        elif key.startswith("dim."):
            self._fixed_sizes[key.removeprefix("dim.")] = _parse_attribute(key, value)
        elif key.startswith("entry."):
            self._entries[key.removeprefix("entry.")] = value
        else:
            self._entries[key] = value
            self.keys_to_check.append(key)

    def check_keys(self, known_keys: list[str], version: str) -> None:
        """Refuses an unknown key. ONNX Runtime would ignore it, and run another setup than was asked for."""
        for key in self.keys_to_check:
            if key in known_keys:
                continue
            similar = difflib.get_close_matches(key, known_keys, n=1, cutoff=_MIN_TYPO_SIMILARITY)
            # A provider's own options are `ep.PROVIDER.KEY`, and its library may lie anywhere.
            if key.startswith("ep.") and key.count(".") > 1 and not similar:
                continue
            hint = f"to pass it all the same, write entry.{key}"
            if similar:
                hint = f"did you mean {similar[0]}? Or, {hint}"
            raise OpblameError(
                f"setup: ONNX Runtime {version} has no configuration entry '{key}', and would ignore it", hint
            )

    def providers(self, about: dict[str, Any]) -> list[str]:
        """Returns the providers' full names. ONNX Runtime would take an unknown name for the CPU."""
        available = {_short_provider_name(name): name for name in about["providers"]}
        providers = []
        for name in self._wanted_providers:
            if _short_provider_name(name) not in available:
                raise OpblameError(
                    f"setup: ONNX Runtime {about['version']} has no provider '{name}'",
                    f"it has: {', '.join(available)}; "
                    "for others, use python= with onnxruntime-gpu or the like",
                )
            providers.append(available[_short_provider_name(name)])
        return providers

    def settings(
        self, about: dict[str, Any], symbolic_sizes: dict[str, int], level: int | None = None
    ) -> dict[str, Any]:
        """Returns what a worker needs to open a session. A `level` takes the place of the setup's."""
        if self.level not in about["levels"]:
            raise OpblameError(
                f"setup: ONNX Runtime {about['version']} has no opt={self.level}",
                f"use one of: {', '.join(map(str, about['levels']))}",
            )
        first_provider, *other_providers = self.providers(about)
        providers = [[first_provider, self._provider_options]]
        providers += [[name, {}] for name in other_providers]
        return {
            "attributes": {
                **self._attributes,
                "graph_optimization_level": self.level if level is None else level,
            },
            "entries": self._entries,
            "libraries": self._libraries,
            "sizes": symbolic_sizes if self.static_shapes else self._fixed_sizes,
            "shares_cache": self.shares_cache,
            "providers": providers,
        }
