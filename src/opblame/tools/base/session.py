"""One model on one backend: how it is compiled, and how runners for it are started."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.build.profiler_cost import NO_LIMITS
from opblame.formats.model_formats import ModelFormat, model_content, model_format
from opblame.model.compilation import Basis
from opblame.model.errors import OpblameError
from opblame.model.piece import Cutter
from opblame.model.profile import Profile
from opblame.model.setup import Setup
from opblame.model.timing import Finding, Inference, Work
from opblame.runtime.inputs import Array, InputRequest
from opblame.runtime.processes import Processes
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import ProfiledRunner, Runner
from opblame.runtime.sampler import Hit
from opblame.tools.base.recipes import shell_environment
from opblame.tools.base.tool import Progress

STATE_NOTE = "the model keeps state, which is put back to its start before each inference, outside the timer"


@dataclass
class Job:
    """What a backend is given to open a session."""

    model: Path
    setup: Setup
    inputs: InputRequest
    passes: bool
    """Whether the program is wanted after each pass."""
    processes: Processes
    """Starts every process, and owns the folder for temporary files."""
    progress: Progress
    builder: CaptureBuilder
    profiled: bool = True
    """False if there will be only plain runs, which need no launches."""
    whole: Path | None = None
    """The model that this one was cut from. If that is code, it may register ops that the piece needs."""
    may_use_device_timeline: bool = False
    """Whether the capture may have a device's times. Rounds and replays weigh the host's spans."""

    def content(self) -> tuple[Path, ModelFormat]:
        """Returns the model's file, unpacked if need be, and its format, which the backend reads."""
        content = model_content(self.model, self.processes.folder)
        return content.absolute(), model_format(content, self.model)


class Session(ABC):
    """The compiler and the runtime run in other processes. A backend must give the abstract methods."""

    timeline: Basis = "exact"
    """`exact` if spans are measured. Otherwise only their lengths are, and they are laid end to end."""
    takes_turns = False
    """Whether a recording may alternate between its plain and its profiled runner."""
    has_one_runner_at_a_time = False
    """Whether `start` ends the profiled runner, so that a recording must profile first."""
    max_profiled_runs: int | None = None
    """A limit for a recording, where each profiled inference costs far more than its own time."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.builder = job.builder
        self.inputs: dict[str, Array] = {}
        """What `compile` chose to run the model on."""
        self.output_names: list[str] = []
        """The outputs have these names, if those in the model's graph say nothing to a user."""
        self.profiler_limits = NO_LIMITS
        self.computes_on_host = True
        """This is false if another processor may do the work, to which this machine's limits do not apply."""
        self.weights_digest = ""
        """If code makes the weights anew in each process, this tells whether two sessions have the same."""
        self.calling_files: Collection[str] = ()
        """The compiled kernels in these files call libraries, so samples should say who the caller was."""

    @abstractmethod
    def compile(self) -> None:
        """Compiles the model. The builder gets each stage as it appears, so that a failure loses none."""

    @abstractmethod
    def start(self) -> Runner:
        """Returns the plain runner, which no profiler disturbs. `close` ends it."""

    @abstractmethod
    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        """Returns a profiled runner, whose spans refer to the builder's launches.

        A recording asks once, and `close` ends that runner. Each round of a comparison asks for a `fresh`
        one, in a new process that the caller ends.
        """

    def expect_fresh_runner(self) -> None:  # noqa: B027
        """May start the process of the next `fresh` runner, while nothing is being timed."""

    def settle(self) -> None:  # noqa: B027
        """Waits until that process is idle, so that timing can go on."""

    def close(self) -> None:  # noqa: B027  (a session need not keep a process)
        """Ends the session's own processes. Fresh runners, `cutter` and `script` still work."""

    def take_inputs(self, request: InputRequest) -> bool:
        """Gives the plain runner other inputs, if that needs no new session. Returns whether it did."""
        return False

    # What a recording asks besides.

    def expected_launches(self) -> int:
        """Returns about how many launches an inference has, which limits how many are profiled."""
        return len(self.builder.launches)

    def before_turn(self) -> None:  # noqa: B027
        """Is called before each turn of a recording, for what must be measured on the same machine."""

    def device_profile(self) -> Profile | None:
        """After the profile: if a device did the work, does what `complete` would, and returns its times.

        They are sums, with a step for each inference.
        """
        return None

    def complete(self, hits: Sequence[Hit]) -> None:  # noqa: B027
        """After the profile: hands the builder the stages and launches that only a run can show."""

    def address_of(self, hit: Hit) -> int | None:
        """Returns the address in `asm` of a place that the sampler saw, if that place is listed."""
        return None

    def counted_work(self) -> Sequence[Work]:
        """Returns the work of each launch, if the graphs that the builder has do not tell it."""
        return ()

    def findings(self, inferences: Sequence[Inference]) -> Sequence[Finding]:
        """Returns what only the compiler can point at, with its time in these inferences."""
        return ()

    def recipe(self, model: str) -> list[str]:
        """Returns the lines of Python or of a shell that run the file `model` so without opblame."""
        return shell_environment(self.job.setup)

    # What reproducers and the search for a wrong node need.

    def cutter(self) -> Cutter:
        """Returns what cuts pieces out of the model's own file."""
        raise OpblameError(f"{self.job.setup.backend} cannot run a piece of a model", "use another backend")

    def script(self, folder: Path, model: str) -> Script:
        """Says how to run the model without opblame, from a copy named `model` in `folder`.

        It may put further files there.
        """
        raise OpblameError(f"{self.job.setup.backend} has no stand-alone script", "use another backend")
