"""What every backend offers, and what it is given."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Protocol

from opblame.backends.host import Host
from opblame.backends.inputs import Array, InputRequest
from opblame.backends.processes import Processes
from opblame.backends.sampler import Hit, Sampler
from opblame.model.capture import Sink, Tracer
from opblame.model.log import Log
from opblame.model.program import Basis, Launch
from opblame.model.setup import Setup
from opblame.model.timing import Inference

_BUILDS = ("gpu", "directml", "openvino", "qnn", "nightly")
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
    tracer: Tracer
    profiled: bool = True
    """False if there will be only plain runs, which need no launches."""


class Session(Protocol):
    """One model on one setup. The compiler and the runtime run in other processes."""

    launches: list[Launch]
    """What spans refer to. A profiled run adds any launch that `prepare` did not foresee."""

    timeline: Basis
    """`exact` if spans are measured. Otherwise only their lengths are, and they are laid end to end."""

    def prepare(self, sink: Sink) -> None:
        """Compiles, and hands `sink` each stage as it appears, so that a failure loses none."""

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

    def close(self) -> None: ...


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

    @property
    def install_hint(self) -> str:
        extra = f"[{self.extra}]" if self.extra else ""
        return f'in opblame\'s source folder: pip install ".{extra}"'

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
        return [package for package in self.packages if package not in versions]
