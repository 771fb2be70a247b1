"""What every backend offers, and what it is given."""

import re
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Protocol

from opblame.build.builder import CaptureBuilder
from opblame.io import files
from opblame.model.compilation import Basis, Launch
from opblame.model.errors import OpblameError, install_extra
from opblame.model.log import Log
from opblame.model.piece import Cutter
from opblame.model.setup import Setup
from opblame.model.timing import Inference
from opblame.runtime.host import Host
from opblame.runtime.inputs import Array, InputRequest
from opblame.runtime.processes import Processes
from opblame.runtime.reproducer_script import Script
from opblame.runtime.sampler import Hit, Sampler
from opblame.runtime.trial import Trial

_FORMAT_NAMES = {
    "onnx": "ONNX",
    "openvino": "OpenVINO IR",
    "mlir": "MLIR",
    "mlir-bytecode": "MLIR",
    "tf-mlir": "MLIR of TensorFlow's dialect",
    "savedmodel": "a SavedModel",
    "keras": "a Keras model",
}
STATE_NOTE = "the model keeps state, which is put back to its start before each inference, outside the timer"
_BUILDS = ("cpu", "gpu", "directml", "openvino", "qnn", "nightly")
"""A runtime's other builds are packages of their own, with the same module in them."""


@dataclass
class Job:
    model: Path
    setup: Setup
    inputs: InputRequest
    passes: bool
    processes: Processes
    """Starts every process, and owns the folder for temporary files."""
    progress: Callable[[str], None]
    profiled: bool = True
    """False if there will be only plain runs, which need no launches."""


def readable_content(job: Job, title: str, formats: Collection[str]) -> tuple[Path, str]:
    """The model's file, unpacked if need be, and its format. `title` names the runtime."""
    content = files.unpacked(job.model, job.processes.folder)
    if (found := files.model_format(content, job.model)) not in formats:
        from opblame.tools.registry import readers_of

        raise OpblameError(
            f"{job.model} is {_FORMAT_NAMES[found]}, which {title} does not read",
            f"use --on {readers_of(found)[0]}",
        )
    return content.absolute(), found


class Session(Protocol):
    """One model on one setup. The compiler and the runtime run in other processes."""

    launches: list[Launch]
    """What spans refer to. A profiled run adds any launch that `prepare` did not foresee."""

    inputs: dict[str, Array]
    """What `prepare` chose to run the model on."""

    timeline: Basis
    """`exact` if spans are measured. Otherwise only their lengths are, and they are laid end to end."""

    plain_in_turns: list[Inference] | None
    """The plain inferences that took turns with the last profile. None where the backend cannot do that."""

    def prepare(self, builder: CaptureBuilder) -> None:
        """Compiles, and hands `builder` each stage as it appears, so that a failure loses none."""

    def run(self, count: int, *, profile: bool = False, sampler: Sampler | None = None) -> list[Inference]:
        """`count` inferences after a warm-up; with `profile`, each has its launches' spans."""

    def outputs(self) -> list[Array]:
        """Of the last inference."""

    def complete(self, hits: Sequence[Hit]) -> None:
        """After the profiled run: adds the stages that only a run can show."""

    def address_of(self, hit: Hit) -> int | None:
        """The address in `asm` of a place that the sampler saw."""

    def host(self) -> Host:
        """A worker that holds the model, unobserved, for a load test."""

    def trial(self) -> Trial:
        """After `complete`: the compiled model in a fresh process."""

    def cutter(self) -> Cutter:
        """For the model's own file."""

    def script(self, folder: Path, model: str) -> Script:
        """How to run it without opblame, from a copy named `model` in `folder`, where more may be put."""

    def close(self) -> None:
        """Ends its workers. `trial`, `cutter` and `script` still work."""


@dataclass
class Program:
    command: Sequence[str]
    setup: Setup
    processes: Processes
    echo: Callable[[bytes], None]
    """Takes its own output."""


@dataclass(frozen=True)
class Watcher:
    """A library that is recorded inside the user's own program, and not on a model."""

    name: str
    watch: Callable[[Program], tuple[Log, int]]
    """Also returns the program's exit status."""


@dataclass(frozen=True)
class Backend:
    name: str
    packages: tuple[str, ...]
    formats: tuple[str, ...]
    open: Callable[[Job], Session]
    extra: str | None
    """Of opblame, that installs it. None for a dependency of its own."""
    numpy_2_from: tuple[int, ...] = ()
    """Its first release that works with numpy 2. Earlier ones do not all say so."""
    timed: bool = True
    """False for one that only gives results to check against."""
    stated: tuple[str, ...] = ()
    """The options whose effect a session states in its settings, whether or not they were given."""
    program: str = ""
    """A compiler that has no package, and must be on PATH or be named with `compiler=`."""

    def requirements(self, version: str) -> list[str]:
        old = tuple(map(int, re.findall(r"\d+", version))) < self.numpy_2_from
        return [*(f"{package}=={version}" for package in self.packages), "numpy<2" if old else "numpy"]

    @property
    def install_hint(self) -> str:
        if self.program:
            return f"build it, and put it on PATH or name it: --on {self.name},compiler=PATH"
        return install_extra(self.extra)

    def versions(self) -> dict[str, str]:
        """Of those of its packages that are installed."""
        found = {}
        for package in self.packages:
            for name in (package, *(f"{package}-{build}" for build in _BUILDS)):
                with suppress(metadata.PackageNotFoundError):
                    found[package] = metadata.version(name)
                    break
        return found

    def missing(self) -> list[str]:
        versions = self.versions()
        absent = [self.program] if self.program and not shutil.which(self.program) else []
        return absent + [package for package in self.packages if package not in versions]
