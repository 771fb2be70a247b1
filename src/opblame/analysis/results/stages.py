"""Defines the answers of `passes`, `show` and `blame`."""

from typing import NotRequired, TypedDict

from opblame.analysis.results.common_keys import RunResult, Timed
from opblame.analysis.results.python_lines import BlamedLine, FrameRow, LinesTime, PythonLine
from opblame.analysis.results.repeats import Repeats
from opblame.analysis.results.top import LoggedOperation
from opblame.model.compilation import Basis
from opblame.model.device import TimelineName


class PassRow(TypedDict):
    """One stage, with the ops that it removed and added."""

    stage: str
    name: str
    kind: str
    whole: bool
    """It is false if the stage holds only some functions."""
    ops: int
    ops_with_origin: int
    """How many ops have an origin that the compiler kept."""
    ops_inferred: int
    """How many ops have an origin that opblame recovered."""
    origins_lost: int
    removed: dict[str, int]
    added: dict[str, int]
    node_ops: NotRequired[int]
    fused_with: NotRequired[list[str]]


class Loss(TypedDict):
    """A pass that loses origins, with the stages in which it does."""

    name: str
    origins_lost: int
    stages: list[str]


class Passes(RunResult):
    """The answer of `passes`."""

    node: str | None
    rows: list[PassRow]
    lost_most: list[Loss]
    python_files: list[str]
    """The files that `show RUN python` lists."""


class LineRef(TypedDict):
    """One line of a stage."""

    stage: str
    line: int
    text: str


class RemarkRow(TypedDict):
    """A compiler's remark on whether it vectorised or parallelised a node."""

    kind: str
    applied: bool
    text: str


class ShowRow(TypedDict):
    """One line of a listing. Which optional keys it has depends on the stage and on the options."""

    line: int
    text: str
    ms: float
    nodes: list[str]
    origins: list[int]
    basis: Basis | None
    address: NotRequired[str]
    bytes: NotRequired[str]
    kernel: NotRequired[str]
    ir: NotRequired[LineRef | None]
    change: NotRequired[str]
    unit: NotRequired[str]
    before: NotRequired[str]
    details: NotRequired[dict[str, str]]
    fate: NotRequired[str]
    remarks: NotRequired[list[RemarkRow]]
    file: NotRequired[str]
    function: NotRequired[str]
    shared_ms: NotRequired[float]
    """The part of `ms` that is the time of the undivided groups which this line of Python leads."""
    below_ms: NotRequired[float]
    """The time that passes through this line of Python, and is in another row."""
    groups: NotRequired[list[LinesTime]]


class Show(Timed):
    """The answer of `show`."""

    stage: str
    name: str
    base: str | None
    """The stage that the rows' `origins` point into."""
    node: str | None
    waiting_ms: float
    """The time of threads that spin or wait, in `asm`. It is in no row, and so is unattributed."""
    rows: list[ShowRow]


class Step(TypedDict):
    """What one stage did to a node."""

    stage: str
    name: str
    what: str
    key: bool
    """Whether the terminal shows this step."""
    removed: dict[str, int]
    added: dict[str, int]
    fused_with: list[str]


class NodeStory(TypedDict):
    """What the compiler did to one node."""

    name: str
    type: str
    line: int
    text: str
    where: str
    fate: str
    steps: list[Step]
    remarks: list[RemarkRow]


class BlamedLaunch(TypedDict):
    """A launch that has some of the target's time."""

    id: str
    name: str
    kernel: str | None
    ms: float
    """The target's part of the launch's time."""
    launch_ms: float
    calls: float
    samples: int
    nodes: list[str]
    basis: Basis | None
    shares_kernel_with: list[str]


class NodeShare(TypedDict):
    """The part of the target's time that belongs to some nodes."""

    nodes: list[str]
    ms: float
    basis: Basis | None


class TraceRow(LineRef):
    """A line that is related to the target, with its time."""

    ms: float
    basis: Basis | None


class LoopFigures(TypedDict):
    """The figures of the loop that holds most of the target's samples."""

    kernel: str
    is_loop: bool
    ms: float
    launch_ms: float
    """The time of the launches that ran it."""
    samples: int
    in_calls: bool
    """Whether most of the target's time is in functions that the loop calls. Its width then says little."""
    scalar: bool
    vector_bits: int | None
    """The width of its vectors: 0 for scalar code, and None for scalable vectors."""


class HotLoop(LoopFigures):
    """That loop with its instructions."""

    mix: dict[str, int]
    """How many of its instructions are of each kind."""
    rows: list[ShowRow]


class Blame(RunResult):
    """The answer of `blame`."""

    timeline: TimelineName
    kind: str
    name: str
    ms: float
    nodes: list[str]
    shares: list[NodeShare]
    launches: list[BlamedLaunch]
    story: NodeStory | None
    other_stories: list[NodeStory]
    """For a line of Python, those of its slowest nodes of other types."""
    python: BlamedLine | None
    """It is None unless the target is a line of Python."""
    stack: list[FrameRow]
    """The frames of the target's leading node, with the outermost first."""
    lines: list[PythonLine]
    """The lines of Python that the target's nodes are booked to."""
    layer: Repeats | None
    """It is None unless the target is a layer."""
    trace: list[TraceRow]
    hot_loop: HotLoop | None
    waiting_ms: float
    """The part of `ms` in which threads spin or wait, which is in no instruction's row."""
    operations: list[LoggedOperation]
    """The target's operations. It is empty except for a log."""


class StageFile(TypedDict):
    """The file that `show --all` wrote for one stage."""

    file: str
    stage: str
    name: str
    kind: str
    base: str | None
    lines: int
    ms: float
    elsewhere_ms: float
    unattributed_ms: float


class StageIndex(RunResult):
    """The answer of `show --all`."""

    rows: list[StageFile]
