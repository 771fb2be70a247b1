"""Runs onnx-mlir, and words its refusals."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from opblame.formats.mlir.elided_constants import without_values
from opblame.formats.mlir.locations import parse_location
from opblame.formats.mlir.onnx_dialect import is_wrapper, onnx_type
from opblame.model.compilation import Node
from opblame.model.errors import OpblameError, RunError
from opblame.model.setup import Setup
from opblame.runtime.processes import Child, Processes

ONLY_CHANGES = "--mlir-print-ir-after-change"
LOCATED, WITHOUT_WEIGHTS = "--mlir-print-debuginfo", "--mlir-elide-elementsattrs-if-larger=16"

_OURS = re.compile(
    r"--?(o$|o=|Emit|mlir-(print|elide)|preserve|profile-ir|[iI]nstrument|enable-debug-info|tag=)"
)
_ERROR = re.compile(r"^(?:loc\((.*?)\): )?.*?(?:error|Error|ERROR): (.*)", re.MULTILINE)
_PROGRESS = re.compile(r"^(\[\d/\d\] |==\w+-REPORT==).*\n", re.MULTILINE)
_END = 1 << 16


def _program(setup: Setup) -> str:
    given = setup.get("compiler")
    if found := shutil.which(os.path.expanduser(given or "onnx-mlir")):  # noqa: PTH111  (it raises on no user)
        return found
    raise OpblameError(
        f"setup: compiler={given} is no program", "name the onnx-mlir in your build's bin folder"
    )


def _culprit(location: str | None, reason: str, nodes: Sequence[Node]) -> str:
    """Of an op that it cannot lower, it says only the type."""
    keys = (key for chain in parse_location(location or "", {}) for key in chain)
    names = [key for key in keys if isinstance(key, str) and not is_wrapper(key)][:1]
    if not names and (op := re.search(r"'(onnx\.\w+)'", reason)):
        names = [node.name for node in nodes if node.type == onnx_type(op[1])]
    others = f" or another of its {len(names)} of that type" * (len(names) > 1)
    return f"node '{names[0]}'{others}" if names else "the model"


class Compiler:
    def __init__(self, setup: Setup, processes: Processes) -> None:
        setup.allow(("opt", "flag", "threads", "shapes", "compiler"))
        self._processes, self._program = processes, _program(setup)
        self.threads = setup.count("threads") or (None if "--parallel" in setup.all("flag") else 1)
        self.static_shapes = setup.choice("shapes", "static", "dynamic") == "static"
        level, flags = setup.choice("opt", "3", "2", "1", "0"), setup.all("flag")
        for flag in flags:
            if not flag.startswith("-") or _OURS.match(flag):
                why = "is one that opblame sets itself" if flag.startswith("-") else "is no flag"
                raise OpblameError(f"setup: flag={flag} {why}", "give flags such as flag=--march=native")
        self.flags = [f"-O{level}"] * (not any(re.fullmatch(r"--?O\d", flag) for flag in flags)) + flags
        self.flags += ["--parallel"] * (self.threads != 1 and "--parallel" not in flags)

    def version(self) -> str:
        child = self._processes.start("onnx-mlir", [self._program, "--version"])
        said = child.output() if self._processes.wait(child) else ""
        if found := re.search(r"onnx-mlir version ([^,\n]+)", said):
            return found[1].strip()
        raise OpblameError(
            f"{self._program} is not onnx-mlir", "name the compiler: --on onnx-mlir,compiler=PATH"
        )

    def start(self, source: Path, name: str, flags: Sequence[str]) -> tuple[Child, Path]:
        """And the stem of its outputs, which is the same for each build, since its symbols end in it."""
        stem = self._processes.folder / name / "model"
        stem.parent.mkdir()
        command: list[str | Path] = [self._program, *self.flags, *flags, source, "-o", stem]
        return self._processes.start("onnx-mlir", command), stem

    def dumping(self, name: str) -> tuple[list[str], Path]:
        """The flags, and the folder that they fill. Standard error is written a character at a time."""
        folder = self._processes.folder / f"passes-{name}"
        return [
            "--mlir-print-ir-after-all",
            f"--mlir-print-ir-tree-dir={folder}",
            LOCATED,
            WITHOUT_WEIGHTS,
        ], folder

    def finish(self, child: Child, shown: Path, nodes: Sequence[Node]) -> None:
        if self._processes.wait(child):
            return
        with child.log.open("rb") as file:
            file.seek(max(0, child.log.stat().st_size - _END))
            said = _PROGRESS.sub("", child.output() + file.read().decode(errors="replace"))
        found = _ERROR.search(said)
        reason = self._processes.without_folder(found[2] if found else said.strip().partition("\n")[0])
        what = _culprit(found[1] if found else None, reason, nodes)
        raise RunError(
            f"{shown}: onnx-mlir cannot compile {what}: {without_values(reason)[:400]}",
            "check the flags; for an op that it lacks, try another opset or backend",
        )
