"""What every backend offers, and what it is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from opblame.build.builder import CaptureBuilder
from opblame.formats.model_formats import model_content, model_format
from opblame.model.compilation import Basis, Launch
from opblame.model.piece import Cutter
from opblame.model.setup import Setup
from opblame.model.timing import Inference
from opblame.runtime.host import Host
from opblame.runtime.inputs import Array, InputRequest
from opblame.runtime.processes import Processes
from opblame.runtime.reproducer_script import Script
from opblame.runtime.sampler import Hit, Sampler
from opblame.runtime.trial import Trial

STATE_NOTE = "the model keeps state, which is put back to its start before each inference, outside the timer"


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

    def content(self) -> tuple[Path, files.ModelFormat]:
        """Returns the model's file, unpacked if need be, and its format, which the backend reads."""
        content = model_content(self.model, self.processes.folder)
        return content.absolute(), model_format(content, self.model)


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
