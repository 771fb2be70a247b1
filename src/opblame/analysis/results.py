"""The answers. Each is at once what the Python API returns and what `--json` prints; see docs/json.md."""

from typing import Literal, NotRequired, TypedDict

from opblame.model.program import Basis

SCHEMA_VERSION = 1


class Result(TypedDict):
    schema_version: int
    notes: list[str]


class RunResult(Result):
    model: str
    setup: str
    threads: int | None
    latency_ms: float | None
    total_ms: float


class Timed(RunResult):
    """`rows` + `elsewhere_ms` + `unattributed_ms` = `total_ms`."""

    elsewhere_ms: float
    unattributed_ms: float
    basis_ms: dict[Basis, float]


class TopRow(TypedDict):
    id: str
    name: str
    type: str
    ms: float
    calls: float
    nodes: list[str]
    basis: Basis | None
    kernel: str | None
    inserted: bool
    samples: int
    gflop_s: float | None
    gb_s: float | None
    first_ms: NotRequired[float]
    steady_ms: NotRequired[float | None]
    creation_ms: NotRequired[float]
    reference: NotRequired[bool]
    passed_over: NotRequired[list[str]]


class LoggedOperation(TopRow):
    fields: dict[str, str | None]
    fastest_ms: float | None
    median_ms: float | None
    creations: int


class SkippedRow(TypedDict):
    reason: str
    lines: int
    where: str
    text: str


class LogTotals(TypedDict):
    lines: dict[str, int]
    first_ms: float
    creation_ms: float
    skipped: list[SkippedRow]


class FindingRow(TypedDict):
    kind: str
    text: str
    ms: float
    launches: list[str]
    evidence: str


class Top(Timed):
    about: dict[str, object]
    call_overhead_ms: float | None
    by: str
    attributed_ms: float
    rows: list[TopRow]
    findings: list[FindingRow]
    nodes_run: int
    nodes_not_run: dict[str, list[str]]
    log: LogTotals | None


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


class Vertex(TypedDict):
    id: str
    kind: str
    name: str
    type: str
    ms: float
    ops: int
    nodes: list[str]
    node_types: list[str]
    inserted: bool
    basis: Basis | None
    details: dict[str, str]


class Edge(TypedDict):
    source: str
    target: str
    tensors: list[str]
    dtype: str
    shape: list[int | str | None] | None
    layout: str
    bytes: int | None
    buffer: NotRequired[str]
    details: NotRequired[dict[str, str]]


class Summary(TypedDict):
    name: str
    ms: float
    count: int


class Drawing(Timed):
    stage: str
    scope: str | None
    rows: list[Vertex]
    edges: list[Edge]
    by_type: list[Summary]
    by_node: list[Summary]


class Load(TypedDict):
    requests: int
    inferences: int
    seconds: float
    per_second: float
    latency_ms: dict[str, float]
    warm_up_inferences: int
    warm_up_ms: float
    cpu_percent: float
    core_percent: list[float]


class Bench(Result):
    model: str
    setup: str
    threads: int | None
    about: dict[str, object]
    latency_ms: float
    call_overhead_ms: float | None
    first_ms: float
    peak_bytes: int | None
    resident_bytes: int
    rows: list[Load]


Verdict = Literal["slower", "faster", "same", "inconclusive", "added", "removed"]


class Cause(TypedDict):
    kind: str
    a: str | float
    b: str | float


class Change(TypedDict):
    """What a row of `diff` and one of `compare` both have."""

    name: str
    type: str
    nodes: list[str]
    a_ms: float
    b_ms: float
    a_calls: float
    b_calls: float
    ratio: float | None
    verdict: Verdict
    interval: list[float] | None
    why: str | None
    causes: list[Cause]


class ChangeRow(Change):
    fastest_ratio: float | None


class ComparedRow(Change):
    a_nodes: list[str]
    b_nodes: list[str]
    basis: Basis | None
    paired_ratio: float | None
    detectable: float | None


class DiffSide(TypedDict):
    names: list[str]
    setup: str
    versions: dict[str, str]
    total_ms: float
    latency_ms: float | None
    call_overhead_ms: float | None


class Changes(Result):
    a: DiffSide
    b: DiffSide
    causes: list[Cause]
    counts: dict[Verdict, int]
    added_nodes: list[str]
    removed_nodes: list[str]
    failures: list[str]


class Diff(Changes):
    confirmed_ms: float
    drift: dict[str, float] | None
    rows: list[ChangeRow]
    pooled: list[ChangeRow]
    benchdnn: "Batches | None"


class EndToEnd(TypedDict):
    a_ms: float
    b_ms: float
    ratio: float
    interval: list[float] | None
    verdict: Verdict
    detectable: float | None
    why: str | None


class Mismatch(TypedDict):
    index: list[int]
    expected: str
    actual: str


class OutputRow(TypedDict):
    name: str
    dtype: str
    shape: list[int]
    ok: bool
    problem: str | None
    wrong: int
    max_error: float | None
    excess: float | None
    rtol: float
    atol: float
    worst: Mismatch | None


class Outputs(TypedDict):
    agree: bool | None
    rows: list[OutputRow]


class Repro(Result):
    folder: str
    files: list[str]
    name: str
    nodes: list[str]
    model_ms: float
    piece_ms: float
    reproduces: bool | None
    why: str


class FirstBad(TypedDict):
    node: str
    type: str
    nodes: list[str]
    cause: str
    why: str
    tensor: OutputRow
    on_equal_inputs: OutputRow


class Dumped(OutputRow):
    node: str
    file: str
    reference_file: str


class Checked(Result):
    model: str
    setup: str
    against: str
    ok: bool
    first_bad_node: str | None
    cause: str | None
    first_bad: FirstBad | None
    rows: list[OutputRow]
    dumped: list[Dumped]
    repro: Repro | None


class Attempt(TypedDict):
    nodes: int
    ratio: float | None
    verdict: Verdict
    end_to_end: EndToEnd


class ComparedRepro(Repro):
    attempts: list[Attempt]


class Comparison(Changes):
    rounds: int
    end_to_end: EndToEnd
    outputs: Outputs
    first_pass: Cause | None
    aligned: float
    detectable: float | None
    rows: list[ComparedRow]
    pooled: list[ComparedRow]
    repro: ComparedRepro | None
    stopped: str | None


class BatchFile(TypedDict):
    file: str
    driver: str
    problems: int
    ms: float


class LeftOut(TypedDict):
    name: str
    ms: float
    why: str


class Batches(Result):
    version: str
    rows: list[BatchFile]
    left_out: list[LeftOut]


class Check(TypedDict):
    name: str
    ok: bool
    detail: str
    fix: str | None


class Doctor(Result):
    rows: list[Check]
