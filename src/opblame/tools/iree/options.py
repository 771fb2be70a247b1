"""From a setup to the command lines of IREE's tools."""

import os
import shlex
import shutil
import sys
from pathlib import Path

from opblame.model.errors import OpblameError
from opblame.model.privacy import without_folders
from opblame.model.setup import Setup
from opblame.tools.iree.installation import compiler_tool

DISPATCHES, FLOW, STREAM = "dispatch-creation", "flow", "stream"
PHASES = (
    *("input", "abi", "preprocessing", "global-optimization", DISPATCHES, FLOW, STREAM),
    *("executable-sources", "executable-configurations", "executable-targets"),
)

_KEYS = ("threads", "flag", "run_flag", "device", "function", "weights", "shapes", "python")

_TARGET = {"--iree-hal-target-device": "local", "--iree-hal-local-target-device-backends": "llvm-cpu"}
_DEFAULTS = {
    "--iree-llvmcpu-target-cpu": "host",
    # The embedded linker drops symbols, and its loader maps code without a file to know it by.
    "--iree-llvmcpu-link-embedded": "false",
    "--iree-llvmcpu-debug-symbols": "true",
}
_DEMOTION = "--iree-input-demote-f64-to-f32"
_OVERRIDES = {
    "--iree-hal-target-backends": tuple(_TARGET),
    "--iree-llvmcpu-target-cpu-features": ("--iree-llvmcpu-target-cpu",),
}
_OURS = {
    "flag": (
        "--compile-to",
        "--compile-mode",
        "--mlir-print-",
        "--mlir-elide-",
        "--iree-hal-dump-executable-binaries-to",
    ),
    "run_flag": ("--benchmark_", "--device_profiling_", "--device=", "--function", "--input", "--output="),
}


class Options:
    def __init__(self, setup: Setup, root: Path | None = None) -> None:
        setup.allow(_KEYS)
        self.root = root
        """Of the installation, if it is not our own."""
        self.threads = setup.count("threads")
        self.device = setup.choice("device", "local-task", "local-sync")
        self.function = setup.get("function")
        self.inline_weights = setup.choice("weights", "external", "inline") == "inline"
        self.static_shapes = setup.choice("shapes", "static", "dynamic") == "static"
        if self.device == "local-sync" and (self.threads or 1) > 1:
            raise OpblameError("setup: device=local-sync runs on one thread", "leave out threads= or device=")
        flags = _user_flags(setup, "flag")
        starts = [flag for flag in flags if flag.startswith("--compile-from")]
        flags = [flag for flag in flags if flag not in starts]
        start = starts[-1].partition("=")[2] if starts else "start"
        if start not in ("start", *PHASES):
            raise OpblameError(f"setup: cannot compile from '{start}'", f"use one of: {', '.join(PHASES)}")
        self.done_phases = PHASES[: ("start", *PHASES).index(start)]
        given = {flag.partition("=")[0] for flag in flags}
        given |= {name for flag in given for name in _OVERRIDES.get(flag, ())}
        defaults = (_TARGET | _DEFAULTS).items()
        self.compile_flags = [f"{name}={value}" for name, value in defaults if name not in given] + flags
        self.run_flags = [f"--device={self.device}", *_user_flags(setup, "run_flag")]
        if self.threads:
            self.run_flags.append(f"--task_topology_group_count={self.threads}")

    def keep_float64(self) -> None:
        """IREE would compute in float32, and take the bytes of a float64 argument for float32 values."""
        if not any(flag.startswith(_DEMOTION) for flag in self.compile_flags):
            self.compile_flags.append(f"{_DEMOTION}=false")

    def settings(self) -> dict[str, str]:
        return {"compile_flags": " ".join(map(without_folders, self.compile_flags)), "device": self.device}

    def linker_flags(self, folder: Path) -> list[str]:
        """On a machine with no linker, a script that runs the one in IREE's wheel."""
        named = "IREE_LLVM_SYSTEM_LINKER_PATH" in os.environ
        named |= any(flag.startswith("--iree-llvmcpu-system-linker-path") for flag in self.compile_flags)
        if named or sys.platform != "linux" or shutil.which("ld") or shutil.which("ld.lld"):
            return []
        script = folder / "ld"
        script.write_text(
            f'#!/bin/sh\nexec {shlex.quote(str(compiler_tool("iree-lld", self.root)))} -flavor gnu "$@"\n'
        )
        script.chmod(0o755)
        return [f"--iree-llvmcpu-system-linker-path={script}"]


def _user_flags(setup: Setup, key: str) -> list[str]:
    flags = []
    for given in setup.all(key):
        if not given.startswith("-"):
            raise OpblameError(f"setup: {key}={given} is not a flag", f"write {key}=--name=value")
        flag = f"--{given.lstrip('-')}"
        if flag.startswith(_OURS[key]) or flag.partition("=")[0] == "--o":
            raise OpblameError(f"setup: opblame sets {given.partition('=')[0]} itself", "leave it out")
        flags.append(flag)
    return flags
