"""Limits, the findings that rest on precisions, and advice, all with made-up times."""

import shlex

import pytest
from places import FIXTURES
from support import cli, one_error

import opblame
from opblame.analysis.time.advice import advised
from opblame.build.builder import CaptureBuilder
from opblame.cli.main import app
from opblame.experiment.finishing import finish_capture
from opblame.model.capture import IMPORTED, About
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.machine_limits import given_limits
from opblame.model.profile import Profile
from opblame.model.timing import Finding, LaunchTime
from opblame.store.writer import CaptureWriter

KINDS = (
    *("scalar-loop", "reference-kernel", "conversions", "cache-copies", "below-peers", "far-from-limit"),
    *("unpacks-to-float", "int8-emulated", "precision-fallback", "waiting-threads", "python"),
)


def top_of(tmp_path, source, times, limits="f32=100,i8=400,memory=10", executed=None, by="launch", **about):
    limits = given_limits(limits) if isinstance(limits, str) else limits
    times = [time if isinstance(time, LaunchTime) else LaunchTime(time, 1) for time in times]
    total_ms = sum(time.ms for time in times)
    about = About("m.onnx", "", IMPORTED, "ort", "", limits=limits, total_ms=total_ms, **about)
    with CaptureWriter(tmp_path / "m.opb", about) as writer:
        builder = CaptureBuilder(writer)
        builder.add_source_graph(source())
        builder.add_executed_graph((executed or source)(), range(len(times)))
        finish_capture(builder, Profile(total_ms, times))
        writer.finish(tmp_path / "m.opb")
    with opblame.open(tmp_path / "m.opb") as run:
        return run.top(by)


def products(*rows, kind="MatMul", dtype="f32", **attributes):
    """Each product has this many rows, and weights of its own with a million elements."""

    def graph():
        ops, tensors = [], {}
        for k, count in enumerate(rows):
            ops.append(Op(f"mm{k}", kind, [f"x{k}", f"w{k}"], [f"y{k}"], dict(attributes)))
            tensors |= dict.fromkeys([f"x{k}", f"y{k}"], Tensor(dtype, (count, 1000)))
            tensors[f"w{k}"] = Tensor(dtype, (1000, 1000))
        inputs, outputs, weights = ([f"{name}{k}" for k in range(len(rows))] for name in "xyw")
        return Graph(inputs, outputs, ops, tensors, dict.fromkeys(weights, ""))

    return graph


def limits_of(top):
    return [(row["limit_ms"], row["bound"]) for row in top["rows"]]


def test_a_large_product_is_bound_by_arithmetic_and_a_flat_one_by_memory(tmp_path):
    top = top_of(tmp_path, products(500, 1), [20, 1])
    assert limits_of(top) == [(pytest.approx(10), "compute"), (pytest.approx(0.4008), "memory")]
    headroom = top["headroom"]
    assert (headroom["ms"], headroom["limit_ms"], headroom["bound"]) == (
        21,
        pytest.approx(10.4008),
        "compute",
    )
    assert limits_of(top_of(tmp_path, products(500, 1), [20, 1], by="type")) == [
        (pytest.approx(10.4008), "compute")
    ]


def test_a_limit_counts_every_call_in_the_ops_own_precision(tmp_path):
    top = top_of(tmp_path, products(500, kind="MatMulInteger", dtype="u8"), [LaunchTime(20, 3)])
    assert limits_of(top) == [(pytest.approx(7.5), "compute")]


def test_a_precision_without_a_rate_has_no_limit(tmp_path):
    assert limits_of(top_of(tmp_path, products(500, dtype="f64"), [20])) == [(None, None)]


def test_an_op_whose_arithmetic_is_unknown_is_not_called_bound_by_memory(tmp_path):
    assert limits_of(top_of(tmp_path, products(500, kind="Mystery"), [20])) == [(None, None)]


def test_a_beaten_limit_is_named_and_left_out(tmp_path):
    top = top_of(tmp_path, products(500, 500), [20, 9])
    assert limits_of(top)[1] == (None, None)
    assert (top["headroom"]["beaten"], top["headroom"]["ms"]) == (["launch:1"], 20)


def test_weights_come_from_where_all_of_them_fit(tmp_path):
    limits = given_limits("f32=1000")
    limits["bandwidths"] = [
        {"bytes": 1 << 20, "read_gb_s": 100, "mixed_gb_s": 100},
        {"bytes": 8 << 20, "read_gb_s": 10, "mixed_gb_s": 20},
    ]
    assert top_of(tmp_path, products(1), [1], limits)["rows"][0]["limit_ms"] == pytest.approx(0.04008)
    assert top_of(tmp_path, products(1, 1, 1), [1] * 3, limits)["rows"][0]["limit_ms"] == pytest.approx(0.4)


def test_a_convolutions_padding_need_not_be_multiplied(tmp_path):
    def graph():
        tensors = dict.fromkeys("xy", Tensor("f32", (1, 500, 7, 7))) | {"w": Tensor("f32", (500, 500, 3, 3))}
        return Graph(["x"], ["y"], [Op("conv", "Conv", ["x", "w"], ["y"])], tensors, {"w": ""})

    [row] = top_of(tmp_path, graph, [5])["rows"]
    assert row["limit_ms"] == pytest.approx(2 * 500 * 500 * 19 * 19 / 100e6)


@pytest.mark.parametrize(("level", "kinds"), [("0", ["unpacks-to-float"]), ("4", [])])
def test_packed_weights_that_are_unpacked_to_floats(tmp_path, level, kinds):
    top = top_of(tmp_path, products(1, kind="MatMulNBits", accuracy_level=level), [1])
    assert [finding["kind"] for finding in top["findings"]] == kinds
    assert all(
        each["command"] == "opblame tune m.onnx --on ort --min-cosine 0.99" for each in top["findings"]
    )


@pytest.mark.parametrize(("has_them", "kinds"), [(False, ["int8-emulated"]), (True, []), (None, [])])
def test_int8_on_a_processor_without_the_instructions(tmp_path, has_them, kinds):
    limits = given_limits("i8=400,memory=10") | {"int8_instructions": has_them}
    top = top_of(tmp_path, products(500, kind="MatMulInteger", dtype="u8"), [5], limits)
    assert [finding["kind"] for finding in top["findings"]] == kinds


def test_a_precision_that_fell_back(tmp_path):
    [finding] = top_of(tmp_path, products(500, dtype="f16"), [20], executed=products(500))["findings"]
    assert finding["text"] == "f16 falls back to f32 in 1 launch"
    [finding] = top_of(tmp_path, products(500), [20], settings={"precision": "bf16"})["findings"]
    assert finding["text"] == "bf16 falls back to f32 in 1 launch"


@pytest.mark.parametrize(("threads", "kinds"), [(2, ["waiting-threads"]), (16, [])])
def test_threads_that_mostly_wait(tmp_path, threads, kinds):
    times = [LaunchTime(20, 1, samples=500, waiting_ms=7)]
    assert [
        each["kind"] for each in top_of(tmp_path, products(500), times, threads=threads)["findings"]
    ] == kinds


def test_findings_are_ranked_by_what_could_be_won(tmp_path):
    def graph():
        both = products(500, 100)()
        both.ops[0].details["kernel"] = "ref"
        return both

    findings = top_of(tmp_path, graph, [15, 14])["findings"]
    gains = [(finding["kind"], finding["ms"], finding["gain_ms"]) for finding in findings]
    assert gains == [("far-from-limit", 14, pytest.approx(12)), ("reference-kernel", 15, pytest.approx(5))]


@pytest.mark.parametrize("backend", ["ort", "openvino", "iree", "torch", "inductor", "xla", IMPORTED])
@pytest.mark.parametrize("kind", [*KINDS, "graph-break", "recompile", "not-compiled"])
def test_all_advice_is_a_command_that_parses_and_says_that_it_was_not_measured(backend, kind):
    setup = "an MLIR compiler" if backend == IMPORTED else f"{backend},threads=2"
    about = About("-my model$(x).onnx", "", backend, setup, "", input_options=["--shape", "a b=1x8"])
    row = advised(about, Finding(kind, "", 1.0, [3], ""), 1.0, is_product=True)
    program, name, *words = shlex.split(row["command"])
    parameters = app.commands[name].make_context(name, words).params
    assert program == "opblame"
    assert row["advice"].endswith(f"not measured; try: {row['command']}")
    if name == "tune":
        assert (parameters["model"].name, parameters["shapes"]) == (about.model, {"a b": (1, 8)})


def test_an_import_has_limits_only_if_they_are_given(tmp_path):
    files = [FIXTURES / "ort/optimised.json", FIXTURES / "ort/mlp.onnx"]
    with opblame.import_files(files, tmp_path / "a.opb") as run:
        assert run.top()["headroom"] is None
        assert set(limits_of(run.top())) == {(None, None)}
    screen = cli("import", *files, "--limits", "f32=1000,memory=1000", "-o", tmp_path / "b.opb").stdout
    assert "of the given limits" in screen
    with opblame.open(tmp_path / "b.opb") as run:
        rows = [row for row in run.top()["rows"] if row["gflop_s"]]
    assert rows
    for row in rows:
        assert row["limit_ms"] / row["ms"] == pytest.approx(max(row["gflop_s"], row["gb_s"]) / 1000)


@pytest.mark.parametrize("text", ["f32", "f32=0", "f32=nan", "fp32=1", "here,threads=0", ""])
def test_bad_limits_are_refused(tmp_path, text):
    done = cli("import", FIXTURES / "ort/optimised.json", "--limits", text, cwd=tmp_path, status=2)
    assert "--limits" in one_error(done.stderr)
    assert not list(tmp_path.iterdir())
