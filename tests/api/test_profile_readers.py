"""Properties of the readers of Glow's dumps and of other tools' profiles, on seeded input."""

import gzip
import json
import re
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_conserved_everywhere

import opblame
from opblame.formats.chrome.events import EventReader
from opblame.formats.chrome.timeline_reader import read_timeline
from opblame.formats.timeline.op_times import Trace
from opblame.io.streams import InputFile
from opblame.tools.glow.compilation_log import read_log
from opblame.tools.glow.console_output import read_output
from opblame.tools.glow.graphs import read_dot
from opblame.tools.glow.ir import read_function, read_plan
from opblame.tools.glow.types import read_type
from opblame.tools.openvino.counter_reports import read_counters
from opblame.tools.ort.profile_reader import ProfileReader
from opblame.tools.ort.profile_sums import Totals
from opblame.tools.xla.buffers import read_buffers

seeded = settings(derandomize=True, deadline=None, max_examples=60, database=None)
names = st.from_regex(r"[a-z][a-z0-9_]{0,5}", fullmatch=True) | st.sampled_from(
    ["n" * 100, "L" * 100 + "Relu", "x" * 250]
)
sizes = st.lists(st.integers(1, 999), min_size=1, max_size=4)


@contextmanager
def saved(text):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "file")).write_bytes(text.encode())
        yield path


@st.composite
def graphs(draw):
    """Each node's name, with those that feed it."""
    nodes = draw(st.lists(names, min_size=1, max_size=8, unique=True))
    return {
        n: draw(st.lists(st.sampled_from(nodes[:i]), max_size=3)) if i else [] for i, n in enumerate(nodes)
    }


def record(name, feeds):
    first, *rest = [name[at : at + 100] for at in range(0, len(name), 100)]
    inputs = [f"Inputs{i} : float<2>" for i in range(len(feeds))]
    return ["Concat", f"Name : {first}", *rest, "Dim : 0", "Users : 1", *inputs, "Result : float<2 x 3>"]


def dot(graph):
    text = "digraph DAG {\n"
    for name, feeds in graph.items():
        ports = "|".join(f"<Inputs{i}>Inputs{i}" for i in range(len(feeds)))
        body = "".join(f"{line}\\l" for line in record(name, feeds)).replace("<", "\\<").replace(">", "\\>")
        text += f'{name}[\n\tlabel = "{{{f"{{{ports}}}|" * bool(ports)}{{{body}}}|{{<Result>Result}}}}"\n];\n'
    edges = (
        f"{feed}:Result -> {n}:Inputs{i};\n" for n, feeds in graph.items() for i, feed in enumerate(feeds)
    )
    return text + "".join(edges) + "}"


def log(graph):
    made = [
        {"create": n, "kind": "Concat", "inputs": [f"{f}:0" for f in feeds]} for n, feeds in graph.items()
    ]
    return json.dumps({"log": "Glow Compilation Log", "passes": made})


@seeded
@given(
    sizes,
    st.sampled_from(
        [("float", "f32"), ("i8[S:0.02 O:-128][0.000,6.505]", "i8"), ("i8[scale:1 offset:0]", "i8")]
    ),
    st.sampled_from(["", ":64"]),
)
def test_a_type(shape, element, padding):
    assert read_type(f"{element[0]}<{' x '.join(map(str, shape))}{padding}>")[:2] == (
        element[1],
        tuple(shape),
    )


@seeded
@given(graphs())
def test_a_graph_reads_alike_as_text_dot_and_log(graph):
    lines = ["started.Graph structure f:", *(x for each in graph.items() for x in record(*each)), " File: a"]
    [printed] = read_output(lines).graphs
    assert [(op.name, op.outputs) for op in printed.ops] == [(name, [name]) for name in graph]
    for found in (read_dot(dot(graph)), read_log(log(graph))[0][0][1]):
        assert {op.name: op.inputs for op in found.ops} == graph


def function(spans):
    events = sorted((at, what, i) for i, (a, n, _) in enumerate(spans) for at, what in ((a, 0), (a + n, 1)))
    code = [
        f"  {k} %d{i} = deallocactivation @out %b{i}"
        if ends
        else f"  {k} %b{i} = allocactivation  {{ Ty: i8<{spans[i][2]}>}}"
        for k, (_, ends, i) in enumerate(events)
    ]
    return ["function f", "declare {", "}", "code {", *code, "}"]


lifetimes = st.lists(
    st.tuples(st.integers(0, 9), st.integers(0, 9), st.integers(1, 99)), min_size=1, max_size=8
)


@seeded
@given(lifetimes)
def test_the_peak_is_the_most_that_is_allocated_at_once(spans):
    assert sorted(b.bytes for b in read_plan(read_function(function(spans))).buffers) == sorted(
        s[2] for s in spans
    )
    with saved("\n".join(function(spans))) as path, opblame.open(path) as run:
        assert run.memory()["peak_bytes"] == max(
            sum(s for a, n, s in spans if a <= t <= a + n) for t in range(20)
        )


events = st.lists(
    st.fixed_dictionaries(
        {
            "name": st.text(max_size=6) | st.just('},{"ph"'),
            "ph": st.just("X"),
            "ts": st.integers(0, 50),
            "dur": st.integers(0, 50),
        },
        optional={"tid": st.integers(0, 1), "args": st.just({"a": [{"b": 1}, {"c": "]"}]})},
    ),
    min_size=1,
    max_size=12,
)


@seeded
@given(events, st.sampled_from([None, 2]), st.booleans(), st.sampled_from([1, 700]), st.floats(0.5, 1))
def test_a_trace_gives_its_whole_events_wherever_it_is_cut(some, indent, in_object, copies, part):
    some = some * copies
    text = json.dumps({"traceEvents": some, "more": [{"ph": "X"}]} if in_object else some, indent=indent)
    with saved(text) as path:
        assert list(reader := EventReader(InputFile(path))) == some
        assert reader.notes() == []
    with saved(text[: max(20, int(len(text) * part))]) as path:
        found = list(EventReader(InputFile(path)))
    assert found == some[: len(found)]
    assert len(found) >= (part - 0.05) * len(some) - 12


@seeded
@given(events)
def test_own_times_add_up_to_what_the_outermost_events_take(some):
    with saved(json.dumps(some)) as path:
        trace = Trace(read_timeline(EventReader(InputFile(path), exact=True), ""))
    assert sum(op.nanoseconds for op in trace.ops.values()) == trace.nanoseconds
    assert min(op.nanoseconds for op in trace.ops.values()) >= 0
    assert sum(op.calls for op in trace.ops.values()) == len(some)


def ort_profile(runs):
    lines = []
    for run in runs:
        lines += [
            f'{{"cat" : "Node","dur" :{n},"ts" :0,"ph" : "X","name" :"{name}_kernel_time","args" : {{}}}}'
            for name, n in run
        ]
        lines.append('{"cat" : "Session","dur" :99,"ts" :0,"ph" : "X","name" :"model_run","args" : {}}')
    return "[\n" + ",\n".join(lines) + "\n]\n"


@seeded
@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from(["a", 'q"uo', "b\\s\\x", "é"]), st.integers(0, 9)), max_size=5),
        min_size=1,
        max_size=4,
    )
)
def test_names_that_onnx_runtime_did_not_escape(runs):
    with saved(ort_profile(runs)) as path:
        (totals := Totals()).read(ProfileReader(InputFile(path)))
    flat = [event for run in runs for event in run]
    assert totals.times == {name: sum(n for other, n in flat if other == name) for name, _ in flat}
    assert len(totals.runs) == len(runs)


COLUMNS = ["layerName", "execStatus", "layerType", "execType", "realTime (ms)", "cpuTime (ms)"]


def counters(layers, mark=";"):
    rows = [
        mark.join([n, "Status.EXECUTED", "Convolution", "jit", f"{ms / 1000:.3f}", "0.0"]) for n, ms in layers
    ]
    return "\n".join([mark.join(COLUMNS), *rows, f"Total{mark * 4}1{mark}1", ""])


@seeded
@given(
    st.lists(st.tuples(st.text("ab;,/é", min_size=1), st.integers(1, 9999)), min_size=1),
    st.sampled_from(";,"),
)
def test_counters_are_the_mean_of_the_requests_that_ran(layers, mark):
    text = "".join(counters([(name, ms * k) for name, ms in layers], mark) for k in (1, 0, 3))
    assert [(c.name, c.ms) for c in read_counters(text)] == [(n, pytest.approx(ms / 500)) for n, ms in layers]


@seeded
@given(
    st.lists(st.tuples(names, st.sampled_from(["", "{}", "{1,0}"]), st.integers(0, 999), st.integers(0, 999)))
)
def test_xlas_values(values):
    lines = (
        f" value: <7 {n}.1{part} (phi) @0> (size={size},offset={at}): f32[]" for n, part, size, at in values
    )
    found = read_buffers("\n".join(["allocation 3: size 9, page 0, preallocated-temp:", *lines]))[1]
    assert [(v.instruction, v.part, v.size, v.offset) for v in found] == [
        (f"{n}.1", p or "{}", *r) for n, p, *r in values
    ]


GRAPH = {"a": [], "b": ["a"], "c": ["a", "b"]}
HLO = """HloModule m
%f (p: f32[2]) -> f32[2] {
  %p = f32[2]{0} parameter(0)
  ROOT %n = f32[2]{0} negate(%p), metadata={op_name="neg"}
}
ENTRY %main (x: f32[2]) -> f32[2] {
  %x = f32[2]{0} parameter(0)
  ROOT %y = f32[2]{0} fusion(%x), kind=kLoop, calls=%f
}
"""
WHOLE = [
    dot(GRAPH),
    log(GRAPH),
    "\n".join(["Graph structure f:", *(line for each in GRAPH.items() for line in record(*each))]),
    "\n".join(function([(0, 3, 8), (1, 1, 4)])).replace("code {", "code {\n  0 %r = relu @out %b0, @in %b1"),
    ort_profile([[("a", 1), ("b", 2)]] * 2),
    json.dumps(
        [{"ph": p, "name": "k", "ts": t, "dur": 2, "cat": "cpu_op", "args": {}} for t, p in enumerate("BXE")]
    ),
    json.dumps([{"ph": "X", "name": "k", "ts": 1, "dur": 2, "cat": "Operator", "args": {"kind": "relu"}}]),
    counters([("a", 1), ("b", 2)]),
    HLO,
]


@pytest.mark.slow
@pytest.mark.parametrize("whole", WHOLE, ids=range(len(WHOLE)))
@seeded
@given(
    st.floats(0, 1),
    st.integers(0, 40),
    st.sampled_from(["", "\n", '"', "[]", "-1", "null", "}", "9" * 30, "a", "NaN"]),
)
def test_damage_gives_an_answer_that_adds_up_or_a_message(whole, where, length, filling):
    at = int(where * len(whole))
    with (
        saved(whole[:at] + filling + whole[at + length :]) as path,
        suppress(opblame.OpblameError),
        opblame.open(path) as run,
    ):
        assert_conserved_everywhere(run)
        run.memory()


def test_counters_that_went_through_a_spreadsheet():
    rows = [COLUMNS, ["a;b", "EXECUTED", "Convolution", "jit", "0,25", "1"], ["Total", "", "", "", "1", "1"]]
    text = "\n".join("\t".join(f'"{cell}"' for cell in row) for row in rows)
    assert read_counters(text) == [("a;b", True, "Convolution", "jit", 0.25)]


@pytest.mark.parametrize("whole", WHOLE, ids=range(len(WHOLE)))
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.encode("utf-8-sig")),
        lambda text: re.sub("(?m)^", "2026-01-02T03:04:05.678Z \x1b[0m", text).encode(),
    ],
    ids=["windows", "gzip", "ci"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(whole, save):
    with saved(whole) as path:
        with opblame.open(path) as run:
            clean = run.top()["rows"], run.passes()["rows"]
        path.write_bytes(save(whole))
        with opblame.open(path) as run:
            assert (run.top()["rows"], run.passes()["rows"]) == clean


def test_work_on_weights_alone_is_not_part_of_an_inference():
    kinds = [("Input", []), ("Const", []), ("Reorder", [1]), ("Convolution", [0, 2]), ("RandomUniform", [1])]
    layers = edges = ""
    for i, (kind, feeds) in enumerate(kinds):
        ports = "".join(f'<port id="{port}"/>' for port in range(len(feeds)))
        layers += f'<layer id="{i}" name="n{i}" type="{kind}"><data execOrder="{i}" execTimeMcs="{i}000"/>'
        layers += f'<input>{ports}</input><output><port id="9" precision="FP32"/></output></layer>'
        for port, feed in enumerate(feeds):
            edges += f'<edge from-layer="{feed}" from-port="9" to-layer="{i}" to-port="{port}"/>'
    with (
        saved(f"<net><layers>{layers}</layers><edges>{edges}</edges></net>") as path,
        opblame.open(path) as run,
    ):
        assert run.top()["total_ms"] == 3 + 4
