"""What every backend offers, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Protocol

from opblame.backends.inputs import Array, InputRequest
from opblame.backends.processes import Processes
from opblame.backends.sampler import Sampler
from opblame.model.capture import Sink
from opblame.model.program import Launch
from opblame.model.setup import Setup
from opblame.model.timing import Inference


@dataclass
class Job:
    model: Path
    setup: Setup
    inputs: InputRequest
    passes: bool
    processes: Processes
    """Starts every process, and owns the folder for temporary files."""
    progress: Callable[[str], None]


class Session(Protocol):
    """One model on one setup. The compiler and the runtime run in other processes."""

    launches: list[Launch]
    """What spans refer to. A profiled run adds any launch that `prepare` did not foresee."""

    def prepare(self, sink: Sink) -> None:
        """Compiles, and hands `sink` each stage as it appears, so that a failure loses none."""

    def run(self, count: int, *, profile: bool = False, sampler: Sampler | None = None) -> list[Inference]:
        """`count` inferences after a warm-up; with `profile`, each has its launches' spans."""

    def outputs(self) -> list[Array]:
        """Of the last inference."""

    def address_of(self, file: str, offset: int) -> int | None:
        """The address in `asm` of a place that the sampler saw."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Backend:
    name: str
    packages: tuple[str, ...]
    open: Callable[[Job], Session]

    @property
    def install_hint(self) -> str:
        return f'in opblame\'s source folder: pip install ".[{self.name}]"'

    def versions(self) -> dict[str, str]:
        """Of those of its packages that are installed."""
        found = {}
        for package in self.packages:
            try:
                found[package] = metadata.version(package)
            except metadata.PackageNotFoundError:
                continue
        return found

    def missing(self) -> list[str]:
        versions = self.versions()
        return [package for package in self.packages if package not in versions]
