"""Defines the interfaces of a capture, which holds all that is known of one run of one model.

The builder fills a `Sink`, and analysis reads a `Capture`. `store` implements both.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from opblame.model.compilation import Code, Edit, Fate, Launch, Line, Listing, Node, NodeChange, Remark, Stage
from opblame.model.def_use import DefUse
from opblame.model.device import DeviceSummary, DeviceWork, HostTracks, TimelineName
from opblame.model.graph import Graph
from opblame.model.machine_limits import LaunchLimit, MachineLimits
from opblame.model.memory import Plan
from opblame.model.profile import Profile
from opblame.model.python_lines import PythonSource
from opblame.model.timing import Finding, Inference, Landmark, LaunchTime, LineTime, Work

IMPORTED = "import"
"""This stands in the place of a backend's name in a capture that was made of another tool's files."""
FROM_PROGRAM = "a call of the program"
"""This is the value of `About.inputs_from` in the capture of a program's workload."""
PYTHON_BETWEEN_LAUNCHES = "python"
"""This value of `About.between_launches` says that the time outside all launches is the interpreter's."""


@dataclass
class About:
    """This says what was run, where and how, and holds the headline times."""

    model: str
    """This is the name of the model's file, or of the imported file."""
    model_sha256: str
    """This hash tells whether two captures have the same model. It is empty if there is no model."""
    backend: str
    """This backend ran the model. It is `IMPORTED` if opblame ran nothing."""
    setup: str
    """This is the whole setup as text, without secrets and folders."""
    created: str
    """The capture was made at this date and time."""
    machine: dict[str, str] = field(default_factory=dict)
    """These facts describe the machine, such as its processor."""
    versions: dict[str, str] = field(default_factory=dict)
    """These are the releases of the software that took part."""
    settings: dict[str, str] = field(default_factory=dict)
    """The runtime ran with these settings."""
    inputs: dict[str, str] = field(default_factory=dict)
    """Each input had this type and shape."""
    inputs_from: str = ""
    """The inputs' values came from `seed N`, or from the user's file with `sha256 HASH`."""
    input_options: list[str] = field(default_factory=list)
    """These words of a command line give those inputs again. A file has only its name."""
    limits: MachineLimits | None = None
    """The machine could do this much, if that was measured or given."""
    machine_speed: float | None = None
    """At the end of the recording, its arithmetic ran at this share of that limit, if that was measured."""
    threads: int | None = None
    """The runtime used this many threads, if that is known."""
    latency_ms: float | None = None
    """An inference takes this long without a profiler. It is None if that was not measured."""
    total_ms: float = 0.0
    """Views account for this time. It is that of a profiled inference, or a sum if `is_sum` says so."""
    call_overhead_ms: float | None = None
    """A call that computes nothing takes this long, if the backend measures it. The latency includes it."""
    empty_launch_ms: float = 0.0
    """A launch that does no work takes this long without a profiler, if the backend measures it."""
    profiler_ms: float = 0.0
    """The profiler added this part of `total_ms`. It is in no launch's time."""
    between_launches: str = ""
    """This is `python` if the interpreter is what runs between the launches. Otherwise it is empty."""
    wall_ms: float | None = None
    """The whole program took this long, where only a library inside it was seen."""
    first_ms: float | None = None
    """An imported profile's cold first inference took this long. It is set apart, and not in `total_ms`."""
    are_means: bool = False
    """This says that the one imported inference is another tool's mean over many, and so is not cold."""
    sampler: str | None = None
    """This sampler took the samples, if any were taken."""
    timeline: TimelineName = "host"
    """The times are those of this side."""
    device: DeviceSummary | None = None
    """A run that had work on a device has these figures, on either timeline."""
    waiting_ms: float = 0.0
    """On the host's timeline, threads spent this part of `total_ms` waiting for a device. No row has it."""
    failure: str | None = None
    """This says why the recording stopped early, if it did."""
    notes: list[str] = field(default_factory=list)
    """Views show these notes and alarms with every answer about the capture."""

    @property
    def is_imported(self) -> bool:
        """Says whether the capture was made of another tool's files."""
        return self.backend == IMPORTED

    @property
    def runs_python(self) -> bool:
        """Says whether the model is Python's code, whose nodes are the ops that a traced inference called."""
        return self.between_launches == PYTHON_BETWEEN_LAUNCHES

    @property
    def is_sum(self) -> bool:
        """Says whether its times are sums over another tool's file, and not those of one inference."""
        return self.latency_ms is None and self.total_ms > 0


class Sink(Protocol):
    """A sink takes the parts of a capture from `CaptureBuilder`."""

    about: About
    """The builder and the tool fill this in as they go."""

    def add_nodes(self, nodes: Sequence[Node]) -> None:
        """Adds all the nodes of the model."""

    def add_python(self, nodes: Sequence[Node], source: PythonSource) -> None:
        """Adds the frames of those nodes, and the lines of Python that they name."""

    def add_stage(
        self,
        stage: Stage,
        listing: Listing,
        edits: Sequence[Edit] = (),
        changes: Mapping[int, NodeChange] | None = None,
    ) -> None:
        """Adds the next stage, with what it changed in the text and what it did to each node."""

    def add_graph(self, stage: str, graph: Graph) -> None:
        """Adds the dataflow behind a stage's lines, in place of any that was given before."""

    def add_fates(self, fates: Mapping[int, Fate]) -> None:
        """Says of some nodes why they are in no launch."""

    def add_code(self, code: Code) -> None:
        """Adds the addresses, the bytes and the kernels of `asm`."""

    def add_remarks(self, remarks: Sequence[Remark]) -> None:
        """Adds what the compiler said about the nodes."""

    def add_plan(self, plan: Plan) -> None:
        """Adds the compiler's own plan of its buffers."""

    def add_profile(self, launches: Sequence[Launch], profile: Profile) -> None:
        """Adds all the launches, with what was measured of them."""

    def add_times(self, stage: str, times: Iterable[LineTime], landmarks: Mapping[int, Landmark]) -> None:
        """Adds the times of a stage's lines, and the lines that stand for each launch there."""

    def add_efficiency(
        self, work: Sequence[Work], findings: Sequence[Finding], limits: Sequence[LaunchLimit] = ()
    ) -> None:
        """Adds the work of each launch, the findings, and each launch's limit if the machine's are known."""

    def so_far(self) -> "Capture":
        """Returns what it has been given, to be read back."""


class Discard:
    """This is the sink of a run that makes no capture. It keeps only `about`."""

    def __init__(self, about: About) -> None:
        self.about = about

    def _drop(self, *_: object, **__: object) -> None:
        """Ignores whatever it is given."""

    add_nodes = add_stage = add_graph = add_fates = add_code = add_remarks = add_plan = _drop
    add_python = add_profile = add_times = add_efficiency = _drop

    def so_far(self) -> "Capture":
        raise RuntimeError("a run that makes no capture has nothing to read back")


class Capture(Protocol):
    """This is a capture as analysis reads it. Stages go by their names, nodes and launches by position."""

    about: About
    """This says what was run, where and how."""

    @property
    def nodes(self) -> list[Node]:
        """Gives the nodes of the model."""

    @property
    def python_source(self) -> PythonSource:
        """Gives the lines of Python that nodes came from, with their context. It is empty if none did."""

    @property
    def stages(self) -> dict[str, Stage]:
        """Gives the stages by name, in the order in which the compiler made them."""

    @property
    def launches(self) -> list[Launch]:
        """Gives the launches, including any that never ran."""

    @property
    def launch_times(self) -> list[LaunchTime]:
        """Gives the time of each launch."""

    @property
    def code(self) -> Code | None:
        """Gives the addresses and the kernels of `asm`, if there is such a stage."""

    @property
    def work(self) -> list[Work]:
        """Gives the work of each launch."""

    @property
    def limits(self) -> list[LaunchLimit]:
        """Gives the least time of one call of each launch. It is empty without the machine's limits."""

    @property
    def findings(self) -> list[Finding]:
        """Gives what analysis found when the capture was made."""

    @property
    def remarks(self) -> list[Remark]:
        """Gives what the compiler said about the nodes."""

    @property
    def plan(self) -> Plan | None:
        """Gives the compiler's own plan of its buffers, if it stated one."""

    @property
    def device_work(self) -> DeviceWork | None:
        """Gives the kernels and copies, if the times are those of a device."""

    def host_tracks(self) -> HostTracks | None:
        """Returns what the host did beside a device, if that was stored."""

    def launch_series(self) -> dict[int, list[float]]:
        """Returns, by launch, the ms of its spans in each inference that counts and in which it ran."""

    def inferences(self) -> list[Inference]:
        """Returns the profiled inferences that count."""

    def median_inference(self) -> tuple[Inference, int] | None:
        """Returns the median of those of them that have spans, and their number."""

    def inference_lengths(self) -> list[float]:
        """Returns the ms of those inferences, without the cost of reading their spans."""

    def graph(self, stage: str) -> Graph | None:
        """Returns the dataflow behind a stage's lines, if it was stored."""

    def def_use(self, stage: str) -> DefUse:
        """Returns the index of that dataflow, which is empty if there is none."""

    def release(self) -> None:
        """Frees the graphs, listings and times that have been read. They are read again if asked for."""

    def has_same_lines(self, stage: str, other: str) -> bool:
        """Says whether two stages have equal listings, without reading them."""

    def listing(self, stage: str) -> Listing:
        """Returns all the lines of a stage."""

    def lines(self, stage: str, numbers: Sequence[int] | None) -> list[Line]:
        """Returns some lines of a stage, or all. Unlike `listing`, it keeps none in memory."""

    def texts(self, stage: str) -> list[str]:
        """Returns only the text of each of a stage's lines, which is quicker still."""

    def edits(self, stage: str) -> list[Edit]:
        """Returns the functions or modules that a stage changed."""

    def history(self, node: int) -> list[NodeChange]:
        """Returns what the stages did to a node, in their order."""

    def line_times(self, stage: str) -> list[LineTime]:
        """Returns the times of a stage's lines. Only `source`, the phases and `asm` have them stored."""

    def landmarks(self, stage: str) -> dict[int, Landmark]:
        """Returns, by launch, the lines that stand for it in a stage."""
