"""The answers of `passes`, `show` and `blame`."""

from typing import NotRequired, TypedDict

from opblame.analysis.results.base import RunResult, Timed
from opblame.analysis.results.top import LoggedOperation
from opblame.model.compilation import Basis


class PassRow(TypedDict):
    stage: str
    name: str
    kind: str
    whole: bool
    ops: int
    ops_with_origin: int
    ops_inferred: int
    origins_lost: int
    removed: dict[str, int]
    added: dict[str, int]
    node_ops: NotRequired[int]
    fused_with: NotRequired[list[str]]


class Loss(TypedDict):
    name: str
    origins_lost: int
    stages: list[str]


class Passes(RunResult):
    node: str | None
    rows: list[PassRow]
    lost_most: list[Loss]


class LineRef(TypedDict):
    stage: str
    line: int
    text: str


class RemarkRow(TypedDict):
    kind: str
    applied: bool
    text: str


class ShowRow(TypedDict):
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


class Show(Timed):
    stage: str
    name: str
    base: str | None
    node: str | None
    waiting_ms: float
    """For `asm`: the time of threads that spin or wait. It is in no row, and so unattributed."""
    rows: list[ShowRow]


class Step(TypedDict):
    stage: str
    name: str
    what: str
    key: bool
    removed: dict[str, int]
    added: dict[str, int]
    fused_with: list[str]


class NodeStory(TypedDict):
    name: str
    type: str
    line: int
    text: str
    where: str
    fate: str
    steps: list[Step]
    remarks: list[RemarkRow]


class BlamedLaunch(TypedDict):
    id: str
    name: str
    kernel: str | None
    ms: float
    launch_ms: float
    calls: float
    samples: int
    nodes: list[str]
    basis: Basis | None
    shares_kernel_with: list[str]


class NodeShare(TypedDict):
    nodes: list[str]
    ms: float
    basis: Basis | None


class TraceRow(LineRef):
    ms: float
    basis: Basis | None


class HotLoop(TypedDict):
    kernel: str
    is_loop: bool
    ms: float
    launch_ms: float
    samples: int
    scalar: bool
    vector_bits: int | None
    mix: dict[str, int]
    rows: list[ShowRow]


class Blame(RunResult):
    kind: str
    name: str
    ms: float
    nodes: list[str]
    shares: list[NodeShare]
    launches: list[BlamedLaunch]
    story: NodeStory | None
    trace: list[TraceRow]
    hot_loop: HotLoop | None
    waiting_ms: float
    """The part of `ms` in which threads spin or wait, which is in no instruction's row."""
    operations: list[LoggedOperation]


class StageFile(TypedDict):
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
    rows: list[StageFile]
