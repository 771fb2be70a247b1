"""Runs onnx-mlir, and turns its failures into errors that name a node."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from opblame.formats.mlir.elided_constants import without_values
from opblame.formats.mlir.locations import parse_location
from opblame.formats.mlir.onnx_dialect import is_wrapper, onnx_type
from opblame.model.compilation import Node
from opblame.model.errors import OpblameError, RunError
from opblame.model.setup import Setup
from opblame.runtime.inputs import Array
from opblame.runtime.processes import Child, Processes

PRINT_LOCATIONS = "--mlir-print-debuginfo"
ELIDE_WEIGHTS = "--mlir-elide-elementsattrs-if-larger=16"

_RESERVED_FLAG = re.compile(
    r"--?(o$|o=|Emit|mlir-(print|elide)|preserve|profile-ir|[iI]nstrument|enable-debug-info|tag=)"
)
"""Matches the flags that opblame sets itself: those for the output, the printer and the timers."""
_OPT_LEVEL_FLAG = re.compile(r"--?O\d")
_VERSION = re.compile(r"onnx-mlir version ([^,\n]+)")
_ERROR = re.compile(r"^(?:loc\((?P<location>.*?)\): )?.*?(?:error|Error|ERROR): (?P<reason>.*)", re.MULTILINE)
_PROGRESS_LINE = re.compile(r"^(\[\d/\d\] |==\w+-REPORT==).*\n", re.MULTILINE)
_QUOTED_OP = re.compile(r"'(onnx\.\w+)'")
_LOG_TAIL_BYTES = 1 << 16
_MAX_REASON_LENGTH = 400


class Build(NamedTuple):
    """A run of the compiler that has been started."""

    child: Child
    stem: Path
    """The path of its outputs, without their suffixes."""

    @property
    def library(self) -> Path:
        """The compiled model."""
        return self.stem.with_suffix(".so")

    @property
    def module(self) -> Path:
        """The MLIR that a run with an `--Emit` flag writes."""
        return self.stem.with_suffix(".onnx.mlir")


def dump_flags(folder: Path) -> list[str]:
    """Returns the flags that dump each pass into `folder`.

    Dumping to standard error would be slow, since that is written a character at a time.
    """
    return [
        "--mlir-print-ir-after-all",
        f"--mlir-print-ir-tree-dir={folder}",
        PRINT_LOCATIONS,
        ELIDE_WEIGHTS,
    ]


class Compiler:
    """The onnx-mlir that a setup names, with the setup's checked options."""

    def __init__(self, setup: Setup, processes: Processes) -> None:
        setup.allow(("opt", "flag", "threads", "shapes", "compiler"))
        self._processes = processes
        self._program = _find_program(setup)
        user_flags = setup.all("flag")
        self.threads = setup.count("threads")
        """It is None if the user gave `--parallel`, and left the number to OpenMP."""
        if not self.threads:
            self.threads = None if "--parallel" in user_flags else 1
        self.static_shapes = setup.choice("shapes", "static", "dynamic") == "static"
        level = setup.choice("opt", "3", "2", "1", "0")
        for flag in user_flags:
            _check_flag(flag)

        self.flags = list(user_flags)
        """Every build of the model gets these."""
        if not any(_OPT_LEVEL_FLAG.fullmatch(flag) for flag in user_flags):
            self.flags.insert(0, f"-O{level}")
        if self.threads != 1 and "--parallel" not in user_flags:
            self.flags.append("--parallel")

    def version(self) -> str:
        """Asks the program for its version, and raises if it is not onnx-mlir."""
        child = self._processes.start("onnx-mlir", [self._program, "--version"])
        output = child.output() if self._processes.wait(child) else ""
        if match := _VERSION.search(output):
            return match[1].strip()
        raise OpblameError(
            f"{self._program} is not onnx-mlir", "name the compiler: --on onnx-mlir,compiler=PATH"
        )

    def fix_input_shapes(self, inputs: Sequence[Array]) -> None:
        """Has all builds assume the shapes of these inputs, unless the user's flags give shapes."""
        shapes = []
        for index, array in enumerate(inputs):
            if array.ndim:
                shapes.append(f"{index}:{'x'.join(map(str, array.shape))}")
        if shapes and not any("shapeInformation=" in flag for flag in self.flags):
            self.flags.append(f"--shapeInformation={','.join(shapes)}")

    def remark_flags(self) -> list[str]:
        """Returns the flag that makes the compiler report on its loops, unless the user has given one."""
        if any("opt-report" in flag for flag in self.flags):
            return []
        return ["--opt-report=Parallel" if "--parallel" in self.flags else "--opt-report=Simd"]

    def start(self, source: Path, name: str, extra_flags: Sequence[str] = ()) -> Build:
        """Starts a build in a new folder `name`, and does not wait for it."""
        # The library's symbols end in the name of the output, so that is the same for every build.
        stem = self._processes.folder / name / "model"
        stem.parent.mkdir()
        command: list[str | Path] = [self._program, *self.flags, *extra_flags, source, "-o", stem]
        return Build(self._processes.start("onnx-mlir", command), stem)

    def finish(self, build: Build, model: Path, nodes: Sequence[Node]) -> None:
        """Waits for a build of `model`. If it fails, the error names the one of `nodes` that is at fault."""
        if self._processes.wait(build.child):
            return
        output = _PROGRESS_LINE.sub("", build.child.output() + _tail(build.child.log))
        if error := _ERROR.search(output):
            location, reason = error["location"], error["reason"]
        else:
            location, reason = None, output.strip().partition("\n")[0]
        reason = self._processes.without_folder(reason)
        culprit = _describe_culprit(location, reason, nodes)
        raise RunError(
            f"{model}: onnx-mlir cannot compile {culprit}: {without_values(reason)[:_MAX_REASON_LENGTH]}",
            "check the flags; for an op that it lacks, try another opset or backend",
        )


def _find_program(setup: Setup) -> str:
    given = setup.get("compiler")
    path = os.path.expanduser(given or "onnx-mlir")  # noqa: PTH111  (Path.expanduser raises on an unknown user)
    if program := shutil.which(path):
        return program
    raise OpblameError(
        f"setup: compiler={given} is not a program", "name the onnx-mlir in your build's bin folder"
    )


def _check_flag(flag: str) -> None:
    hint = "give flags such as flag=--march=native"
    if not flag.startswith("-"):
        raise OpblameError(f"setup: flag={flag} is not a flag", hint)
    if _RESERVED_FLAG.match(flag):
        raise OpblameError(f"setup: flag={flag} is one that opblame sets itself", hint)


def _tail(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        return file.read().decode(errors="replace")


def _describe_culprit(location: str | None, reason: str, nodes: Sequence[Node]) -> str:
    """Names the node that an error is about. Of an op that it cannot lower, onnx-mlir says only the type."""
    for chain in parse_location(location or "", {}):
        for key in chain:
            if isinstance(key, str) and not is_wrapper(key):
                return f"node '{key}'"
    op = _QUOTED_OP.search(reason)
    names = [node.name for node in nodes if node.type == onnx_type(op[1])] if op else []
    if not names:
        return "the model"
    if len(names) == 1:
        return f"node '{names[0]}'"
    return f"node '{names[0]}' or another of the {len(names)} nodes of that type"
