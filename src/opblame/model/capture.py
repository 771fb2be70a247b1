"""The two faces of a capture: the builder fills a `Sink`, and analysis reads a `Capture`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from opblame.model.compilation import Code, Edit, Fate, Launch, Line, Listing, Node, NodeChange, Remark, Stage
from opblame.model.graph import Graph
from opblame.model.memory import Plan
from opblame.model.profile import Profile
from opblame.model.timing import Finding, Inference, Landmark, LaunchTime, LineTime, Work

IMPORTED = "import"
"""In the place of a backend's name."""


@dataclass
class About:
    """What was run, where and how, and the headline times."""

    model: str
    model_sha256: str
    backend: str
    setup: str
    created: str
    machine: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    inputs: dict[str, str] = field(default_factory=dict)
    """Each input's type and shape."""
    inputs_from: str = ""
    """`seed N`, or `sha256 HASH` of the user's file."""
    threads: int | None = None
    latency_ms: float | None = None
    total_ms: float = 0.0
    call_overhead_ms: float | None = None
    """Of a call that computes nothing, where the backend measures it. It is a part of the latency."""
    empty_launch_ms: float = 0.0
    """Of a launch that does no work, with no profiler, where the backend measures it."""
    profiler_ms: float = 0.0
    """The part of `total_ms` that the profiler added. It is in no launch's time."""
    wall_ms: float | None = None
    """Of the whole program, where only a library inside it was seen."""
    first_ms: float | None = None
    """Of an imported profile's cold first inference, which is set apart: it is not in `total_ms`."""
    are_means: bool = False
    """Whether its one imported inference is another tool's mean over many, and so no cold first call."""
    sampler: str | None = None
    failure: str | None = None
    """Why the recording stopped early, if it did."""
    notes: list[str] = field(default_factory=list)

    @property
    def is_imported(self) -> bool:
        """Whether it was made of another tool's files."""
        return self.backend == IMPORTED

    @property
    def is_sum(self) -> bool:
        """Whether its times are sums over another tool's file, and not those of one inference."""
        return self.latency_ms is None and self.total_ms > 0


class Sink(Protocol):
    """Where `CaptureBuilder` puts a capture's parts."""

    about: About

    def add_nodes(self, nodes: Sequence[Node]) -> None: ...

    def add_stage(
        self,
        stage: Stage,
        listing: Listing,
        edits: Sequence[Edit] = (),
        changes: Mapping[int, NodeChange] | None = None,
    ) -> None: ...

    def add_graph(self, stage: str, graph: Graph) -> None:
        """The dataflow behind a stage's lines. It replaces any that was given before."""

    def add_fates(self, fates: Mapping[int, Fate]) -> None: ...

    def add_code(self, code: Code) -> None: ...

    def add_remarks(self, remarks: Sequence[Remark]) -> None: ...

    def add_plan(self, plan: Plan) -> None: ...

    def add_profile(self, launches: Sequence[Launch], profile: Profile) -> None: ...

    def add_times(self, stage: str, times: Iterable[LineTime], landmarks: Mapping[int, Landmark]) -> None: ...

    def add_efficiency(self, work: Sequence[Work], findings: Sequence[Finding]) -> None: ...

    def so_far(self) -> "Capture":
        """Returns what it has been given, to be read back."""


class Discard:
    """The sink of a run that makes no capture."""

    def __init__(self, about: About) -> None:
        self.about = about

    def _drop(self, *_: object, **__: object) -> None:
        """Only `about` is kept."""

    add_nodes = add_stage = add_graph = add_fates = add_code = add_remarks = add_plan = _drop
    add_profile = add_times = add_efficiency = _drop

    def so_far(self) -> "Capture":
        raise RuntimeError("a run that makes no capture has nothing to read back")


class Capture(Protocol):
    about: About

    @property
    def nodes(self) -> list[Node]: ...

    @property
    def stages(self) -> dict[str, Stage]:
        """By name, in the order in which the compiler made them."""

    @property
    def launches(self) -> list[Launch]: ...

    @property
    def launch_times(self) -> list[LaunchTime]: ...

    @property
    def code(self) -> Code | None: ...

    @property
    def work(self) -> list[Work]:
        """By launch."""

    @property
    def findings(self) -> list[Finding]: ...

    @property
    def remarks(self) -> list[Remark]: ...

    @property
    def plan(self) -> Plan | None:
        """The compiler's own."""

    def launch_series(self) -> dict[int, list[float]]:
        """By launch, the ms of its spans in each inference that counts and in which it ran."""

    def inferences(self) -> list[Inference]:
        """The profiled ones that count."""

    def inference_lengths(self) -> list[float]:
        """The ms of those, without the cost of reading their spans."""

    def graph(self, stage: str) -> Graph | None: ...

    def listing(self, stage: str) -> Listing: ...

    def lines(self, stage: str, numbers: Sequence[int]) -> list[Line]:
        """Quicker than `listing` for a part of a stage."""

    def texts(self, stage: str) -> list[str]:
        """Quicker still, for its text alone."""

    def edits(self, stage: str) -> list[Edit]: ...

    def history(self, node: int) -> list[NodeChange]: ...

    def line_times(self, stage: str) -> list[LineTime]:
        """Stored for `source`, the phases and `asm`; the other stages derive theirs."""

    def landmarks(self, stage: str) -> dict[int, Landmark]:
        """By launch."""
