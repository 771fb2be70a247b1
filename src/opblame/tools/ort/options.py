"""From a setup to the settings of an ONNX Runtime session."""

import difflib
from typing import Any

from opblame.model.errors import OpblameError
from opblame.model.setup import Setup

LEVELS = {0: "none", 1: "basic", 2: "extended", 3: "layout", 99: "all"}
CPU = "CPUExecutionProvider"

_KEYS = ("threads", "opt", "provider", "shapes", "library", "python")
_ATTRIBUTES = (
    *("inter_op_num_threads", "intra_op_num_threads", "execution_mode", "execution_order"),
    *("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse", "use_deterministic_compute"),
)
_NATIVE = rf"(session|optimization|mlas|ep|provider|entry)\..+|{'|'.join(_ATTRIBUTES)}"
_DESCRIBED = (
    "ONNX Runtime's own: provider.KEY, a configuration entry such as session.intra_op.allow_spinning, or "
    + ", ".join(_ATTRIBUTES)
)
_NEAR = 0.85
"""A key that is this much like a known one is taken for a slip of the pen."""
_WORDS = {"false": 0, "true": 1, "sequential": 0, "parallel": 1}


def _number(key: str, value: str) -> int:
    if not value.isdecimal() and value.lower() not in _WORDS:
        raise OpblameError(f"setup: {key}={value} is not known", "give a whole number, true or false")
    return int(value) if value.isdecimal() else _WORDS[value.lower()]


class Options:
    def __init__(self, setup: Setup) -> None:
        native = setup.allow(_KEYS, _NATIVE, _DESCRIBED)
        self._attributes = {key: _number(key, value) for key, value in native.items() if "." not in key}
        if threads := setup.count("threads"):
            self._attributes["intra_op_num_threads"] = threads
        self.threads = self._attributes.get("intra_op_num_threads") or None
        words = {word: level for level, name in reversed(LEVELS.items()) for word in (str(level), name)}
        self.level = words[setup.choice("opt", *words)]
        self.static_shapes = setup.choice("shapes", "dynamic", "static") == "static"
        self._wanted = setup.all("provider") or [CPU]
        own = {key: value for key, value in native.items() if key.startswith("provider.")}
        self._provider_options = {key.partition(".")[2]: value for key, value in own.items()}
        entries = {key: value for key, value in native.items() if "." in key and key not in own}
        self._entries = {key.removeprefix("entry."): value for key, value in entries.items()}
        self.checked_keys = [key for key in entries if not key.startswith("entry.")]
        self._libraries = setup.libraries()

    def check_keys(self, known: list[str], version: str) -> None:
        """ONNX Runtime ignores a key that it does not know, and then the setup is not what was asked for."""
        for key in self.checked_keys:
            if key in known:
                continue
            near = difflib.get_close_matches(key, known, 1, _NEAR)
            # A provider's own options are `ep.PROVIDER.KEY`, and its library may lie anywhere.
            if key.startswith("ep.") and key.count(".") > 1 and not near:
                continue
            hint = f"to pass it all the same, write entry.{key}"
            raise OpblameError(
                f"setup: ONNX Runtime {version} has no configuration entry '{key}', and would ignore it",
                f"did you mean {near[0]}? Or, {hint}" if near else hint,
            )

    def providers(self, about: dict[str, Any]) -> list[str]:
        """By their full names. ONNX Runtime would take a name that it does not know for the CPU."""
        known = {name.lower().removesuffix("executionprovider"): name for name in about["providers"]}
        for name in self._wanted:
            if name.lower().removesuffix("executionprovider") not in known:
                raise OpblameError(
                    f"setup: ONNX Runtime {about['version']} has no provider '{name}'",
                    f"it has: {', '.join(known)}; for others, use python= with onnxruntime-gpu or the like",
                )
        return [known[name.lower().removesuffix("executionprovider")] for name in self._wanted]

    def settings(
        self, about: dict[str, Any], sizes: dict[str, int], level: int | None = None
    ) -> dict[str, Any]:
        """`sizes` are those of the symbolic dimensions."""
        if self.level not in about["levels"]:
            raise OpblameError(
                f"setup: ONNX Runtime {about['version']} has no opt={self.level}",
                f"use one of: {', '.join(map(str, about['levels']))}",
            )
        first, *rest = self.providers(about)
        return {
            "attributes": {
                **self._attributes,
                "graph_optimization_level": self.level if level is None else level,
            },
            "entries": self._entries,
            "libraries": self._libraries,
            "sizes": sizes if self.static_shapes else {},
            "providers": [[first, self._provider_options], *([name, {}] for name in rest)],
        }
