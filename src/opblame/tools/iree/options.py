"""Turns a setup into the command lines of IREE's tools."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from opblame.model.errors import OpblameError
from opblame.model.privacy import without_folders
from opblame.model.setup import Setup
from opblame.tools.iree.installation import compiler_tool

START = "start"
"""The value of `--compile-from` for a module that has been through no phase."""
DISPATCH_CREATION = "dispatch-creation"
FLOW = "flow"
STREAM = "stream"
PHASES = (
    "input",
    "abi",
    "preprocessing",
    "global-optimization",
    DISPATCH_CREATION,
    FLOW,
    STREAM,
    "executable-sources",
    "executable-configurations",
    "executable-targets",
)
"""The phases of `iree-compile` that become stages, in their order."""

_SETUP_KEYS = ("threads", "flag", "run_flag", "device", "function", "weights", "shapes", "python")

_TARGET_FLAGS = {"--iree-hal-target-device": "local", "--iree-hal-local-target-device-backends": "llvm-cpu"}
FLAGS_FOR_SAMPLING = {
    # The embedded linker drops symbols, and its loader maps code without a file to know it by.
    "--iree-llvmcpu-link-embedded": "false",
    "--iree-llvmcpu-debug-symbols": "true",
}
_DEFAULT_FLAGS = {**_TARGET_FLAGS, "--iree-llvmcpu-target-cpu": "host", **FLAGS_FOR_SAMPLING}
_DEFAULTS_REPLACED_BY = {
    "--iree-hal-target-backends": tuple(_TARGET_FLAGS),
    "--iree-llvmcpu-target-cpu-features": ("--iree-llvmcpu-target-cpu",),
}
"""A user's flag replaces the default of the same name. These replace defaults of other names."""
_DEMOTE_FLOAT64 = "--iree-input-demote-f64-to-f32"
_RESERVED_PREFIXES = {
    "flag": (
        "--compile-to",
        "--compile-mode",
        "--mlir-print-",
        "--mlir-elide-",
        "--iree-hal-dump-executable-binaries-to",
    ),
    "run_flag": ("--benchmark_", "--device_profiling_", "--device=", "--function", "--input", "--output="),
}
"""The flags that opblame sets itself, by the setup's key that must not give them."""


class Options:
    """The checked options of a setup such as `iree,threads=2,flag=...`."""

    def __init__(self, setup: Setup, root: Path | None = None) -> None:
        setup.allow(_SETUP_KEYS)
        self.root = root
        """The folder of the package `iree`, or None if that is in our own environment."""
        self.threads = setup.count("threads")
        self.device = setup.choice("device", "local-task", "local-sync")
        self.function = setup.get("function")
        self.inline_weights = setup.choice("weights", "external", "inline") == "inline"
        self.static_shapes = setup.choice("shapes", "static", "dynamic") == "static"
        if self.device == "local-sync" and (self.threads or 1) > 1:
            raise OpblameError("setup: device=local-sync runs on one thread", "leave out threads= or device=")

        flags = _user_flags(setup, "flag")
        start_flags = [flag for flag in flags if flag.startswith("--compile-from")]
        self.done_phases = _done_phases(start_flags)
        """The phases that the user's module has been through already."""
        self.compile_flags = _with_defaults([flag for flag in flags if flag not in start_flags])
        self.run_flags = [f"--device={self.device}", *_user_flags(setup, "run_flag")]
        """The first of them is always `--device`."""
        if self.threads:
            self.run_flags.append(f"--task_topology_group_count={self.threads}")

    def keep_float64(self) -> None:
        """Turns off the demotion of float64, unless the user has set it.

        IREE would compute in float32, and take the bytes of a float64 argument for float32 values.
        """
        if not self._has_compile_flag(_DEMOTE_FLOAT64):
            self.compile_flags.append(f"{_DEMOTE_FLOAT64}=false")

    def settings(self) -> dict[str, str]:
        """Returns what the capture keeps of these options."""
        return {"compile_flags": " ".join(map(without_folders, self.compile_flags)), "device": self.device}

    def linker_flags(self, folder: Path) -> list[str]:
        """Returns flags that name a script around the linker in IREE's wheel, if the machine has none."""
        flag = "--iree-llvmcpu-system-linker-path"
        user_chose_linker = "IREE_LLVM_SYSTEM_LINKER_PATH" in os.environ or self._has_compile_flag(flag)
        if user_chose_linker or sys.platform != "linux" or shutil.which("ld") or shutil.which("ld.lld"):
            return []
        linker = shlex.quote(str(compiler_tool("iree-lld", self.root)))
        script = folder / "ld"
        script.write_text(f'#!/bin/sh\nexec {linker} -flavor gnu "$@"\n')
        script.chmod(0o755)
        return [f"{flag}={script}"]

    def _has_compile_flag(self, name: str) -> bool:
        return any(flag.startswith(name) for flag in self.compile_flags)


def _user_flags(setup: Setup, key: str) -> list[str]:
    """Returns the flags that the setup gives under `key`, each with two dashes."""
    flags = []
    for given in setup.all(key):
        if not given.startswith("-"):
            raise OpblameError(f"setup: {key}={given} is not a flag", f"write {key}=--name=value")
        flag = f"--{given.lstrip('-')}"
        if flag.startswith(_RESERVED_PREFIXES[key]) or _flag_name(flag) == "--o":
            raise OpblameError(f"setup: opblame sets {_flag_name(given)} itself", "leave it out")
        flags.append(flag)
    return flags


def _flag_name(flag: str) -> str:
    return flag.partition("=")[0]


def _done_phases(start_flags: list[str]) -> tuple[str, ...]:
    """Returns the phases up to and including the one that the last `--compile-from` names."""
    phase = start_flags[-1].partition("=")[2] if start_flags else START
    if phase == START:
        return ()
    if phase not in PHASES:
        raise OpblameError(f"setup: cannot compile from '{phase}'", f"use one of: {', '.join(PHASES)}")
    return PHASES[: PHASES.index(phase) + 1]


def _with_defaults(user_flags: list[str]) -> list[str]:
    """Returns the user's flags, after those of our defaults that they do not replace."""
    replaced = set()
    for name in map(_flag_name, user_flags):
        replaced.add(name)
        replaced.update(_DEFAULTS_REPLACED_BY.get(name, ()))
    defaults = [f"{name}={value}" for name, value in _DEFAULT_FLAGS.items() if name not in replaced]
    return defaults + user_flags
