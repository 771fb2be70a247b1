"""Which op an event of ONNX Runtime's profile is, what counts, and what is refused."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic
from ort_profiles import as_of_another_release, evened, made_up_profile, op, ort_profile
from support import matmul_model, model, node, saved, tensor, weight

import opblame


def rows_of(run, *keys):
    return {row["name"]: tuple(row[key] for key in keys) for row in run.top()["rows"]}


def work_by_node(run):
    """Each MatMul of these models has another size, so its work says whose events it got."""
    rows = [row for row in run.top("launch")["rows"] if row["type"] == "MatMul"]
    return {row["nodes"][0]: round(row["gflop_s"] * row["ms"] * 1e6 / row["calls"]) for row in rows}


def test_events_without_a_name(imported, tmp_path):
    run = [op("", "Conv", 5000), op("", "Relu", 1000), op("", "Gemm", 4000), op("", "Relu", 500)]
    assert rows_of(imported(made_up_profile(tmp_path / "p.json", run, run)), "ms", "calls") == {
        **{"Conv#0": (10, 2), "Relu#1": (2, 2), "Gemm#2": (8, 2), "Relu#3": (1, 2)}
    }


@pytest.mark.parametrize("key", ["node_index", "graph_index"])
def test_events_that_share_a_name(imported, tmp_path, key):
    times = {"70": 300, "71": 4000, "72": 700}
    run = [op("QLinearConv", "QLinearConv", time, **{key: index}) for index, time in times.items()]
    assert rows_of(imported(made_up_profile(tmp_path / "p.json", run)), "ms", "calls") == {
        **{"QLinearConv#71": (4, 1), "QLinearConv#72": (0.7, 1), "QLinearConv#70": (0.3, 1)}
    }


def fan_model(path):
    """Constants shift the indexes, and one node has the name that the profiler makes up for another."""
    nodes = [node("Constant", "", f"w{n}", value=weight("", 32, n)) for n in (8, 16, 24, 40)]
    nodes += [node("MatMul", f"x w{n}", f"m{n}", "MatMul_0" if n == 24 else "") for n in (8, 16, 24, 40)]
    nodes += [node("Concat", "m16 m40 m8 m24", "c", axis=1), node("Tanh", "c", "y")]
    return saved(model(nodes, [tensor("x", [64, 32])], [tensor("y", [64, 88])]), path)


@pytest.mark.runtime
@pytest.mark.parametrize("how", ["plain", "by priority", "in parallel", "another release"])
def test_a_nameless_op_gets_its_own_node(imported, tmp_path, how):
    settings = {
        "by priority": {"execution_order": onnxruntime.ExecutionOrder.PRIORITY_BASED},
        "in parallel": {"execution_mode": onnxruntime.ExecutionMode.ORT_PARALLEL},
    }
    path = fan_model(tmp_path / "m.onnx")
    profile = ort_profile(path, **settings.get(how, {}))
    if how == "another release":
        profile = as_of_another_release(profile, "Tanh", "NewTanh")
    names = {"MatMul#4": 8, "MatMul#5": 16, "MatMul_0": 24, "MatMul#7": 40}
    assert work_by_node(imported(profile, path)) == {name: 2 * 64 * 32 * n for name, n in names.items()}


def branches_model(path, name, widths):
    """Two Ifs on one flag, whose four branches each have a MatMul with this name and with the index 0."""

    def branch(width, tag):
        steps = [node("MatMul", f"x w{tag}", f"m{tag}", name), node("ReduceMax", f"m{tag}", f"r{tag}")]
        return helper.make_graph(steps, tag, [], [tensor(f"r{tag}", [1, 1])], [weight(f"w{tag}", 32, width)])

    bodies = [branch(width, tag) for width, tag in zip(widths, "abcd", strict=True)]
    nodes = [
        node("If", "flag", "y", then_branch=bodies[0], else_branch=bodies[1]),
        node("If", "flag", "z", then_branch=bodies[2], else_branch=bodies[3]),
    ]
    inputs = [tensor("x", [64, 32]), tensor("flag", [], bool)]
    return saved(model(nodes, inputs, [tensor("y", [1, 1]), tensor("z", [1, 1])]), path)


def with_flags(path, *flags):
    feeds = [{"x": np.ones((64, 32), np.float32), "flag": np.array(flag)} for flag in flags]
    return evened(ort_profile(path, feeds=feeds))


@pytest.mark.runtime
@pytest.mark.parametrize("name", ["", "mm"])
@pytest.mark.parametrize("flags", [(True,), (False,), (True, False, False)], ids=str)
def test_names_and_indexes_that_repeat_in_bodies(imported, tmp_path, name, flags):
    path = branches_model(tmp_path / "m.onnx", name, (8, 16, 24, 40))
    expected = {}
    if True in flags:
        expected |= {"If#0/then_branch/MatMul#0": 8, "If#1/then_branch/MatMul#0": 24}
    if False in flags:
        expected |= {"If#0/else_branch/MatMul#0": 16, "If#1/else_branch/MatMul#0": 40}
    profile = with_flags(path, *flags)
    run = imported(profile, path)
    assert work_by_node(run) == {name: 2 * 64 * 32 * width for name, width in expected.items()}
    assert {row["basis"] for row in run.top()["rows"]} == {"exact"}
    by_names = imported(as_of_another_release(profile, "ReduceMax", "NewMax"), path)
    assert work_by_node(by_names) == work_by_node(run)
    assert [row["calls"] for row in imported(profile).top()["rows"]] == [len(flags)] * 6


@pytest.mark.runtime
def test_branches_that_nothing_tells_apart_are_a_guess(imported, tmp_path):
    path = branches_model(tmp_path / "m.onnx", "", (8, 8, 24, 40))
    rows = imported(with_flags(path, False), path).top()["rows"]
    assert {row["nodes"][0][:4]: row["basis"] for row in rows if row["type"] == "MatMul"} == {
        **{"If#0": "guessed", "If#1": "exact"}
    }


def layers_model(path, count=2, width=32, dtype=np.float32):
    nodes, weights = [], []
    for k in range(count):
        nodes += [
            node("MatMul", f"t{k} w{k}", f"m{k}", f"mm{k}"),
            node("Tanh", f"m{k}", f"t{k + 1}", f"f{k}"),
        ]
        weights.append(numpy_helper.from_array(np.ones((width if k else 32, width), dtype), f"w{k}"))
    ends = [tensor("t0", [4, 32], dtype)], [tensor(f"t{count}", [4, width], dtype)]
    return saved(model(nodes, *ends, weights), path)


@pytest.fixture(scope="module")
def relatives(tmp_path_factory):
    """Models whose nodes have the same names, each with its profile."""
    folder = tmp_path_factory.mktemp("relatives")
    paths = {"base": layers_model(folder / "base.onnx"), "int8": folder / "int8.onnx"}
    quantize_dynamic(paths["base"], paths["int8"])
    paths["wider"] = layers_model(folder / "wider.onnx", width=48)
    paths["deeper"] = layers_model(folder / "deeper.onnx", count=4)
    found = {name: (path, ort_profile(path)) for name, path in paths.items()}
    half = layers_model(folder / "half.onnx", dtype=np.float16)
    return found | {"half": (half, ort_profile(half, feeds=[{"t0": np.ones((4, 32), np.float16)}]))}


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("other", "why"),
    [("int8", "quantised"), ("wider", "has weights of"), ("deeper", "matrix products"), ("half", "half")],
)
def test_a_related_model_is_refused_both_ways(relatives, imported, other, why):
    (base, base_profile), (path, profile) = relatives["base"], relatives[other]
    for files in ((base_profile, path), (profile, base)):
        with pytest.raises(opblame.OpblameError, match=f"does not match {files[1].name}: .*{why}"):
            imported(*files)
    for files in ((base_profile, profile), (profile, base_profile, base)):
        with pytest.raises(opblame.OpblameError, match="are profiles of different models"):
            imported(*files)
    assert all(row["nodes"] for row in imported(profile, path).top()["rows"])


@pytest.mark.runtime
def test_profiles_of_one_model_add_up_whatever_their_shapes(imported, tmp_path):
    proto = onnx.load(matmul_model(tmp_path / "m.onnx", 32))
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "rows"
    paths = [saved(proto, tmp_path / f"{rows}.onnx") for rows in (4, 64)]
    profiles = [ort_profile(p, feeds=[{"x": np.ones((int(p.stem), 32), np.float32)}]) for p in paths]
    assert work_by_node(imported(*profiles, paths[0])) == {"mm": 2 * 34 * 32 * 32}


def timed_run(conv, relu, rows=1):
    shapes = {"output_type_shape": [{"float": [rows, 8]}]}
    return [op("c", "Conv", conv, 0, **shapes), op("r", "Relu", relu, 1, **shapes)]


def test_a_cold_first_inference_is_set_apart(imported, tmp_path):
    warm = [timed_run(3000, 1000)] * 4
    run = imported(made_up_profile(tmp_path / "cold.json", timed_run(4000, 40_000), *warm))
    top = run.top()
    assert (top["total_ms"], top["first_ms"]) == (16, 44)
    assert rows_of(run, "ms", "calls") == {"Conv c": (12, 4), "Relu r": (4, 4)}
    assert any("was cold, and does not count: it took 44.000 ms" in note for note in top["notes"])
    steady = imported(made_up_profile(tmp_path / "warm.json", *warm, *warm))
    assert (steady.top()["total_ms"], steady.top()["first_ms"]) == (32, None)
    result = opblame.diff(steady, run)
    assert (result["a"]["total_ms"], result["b"]["total_ms"], result["counts"]) == (4, 4, {"same": 2})


def test_each_file_has_its_own_cold_start(imported, tmp_path):
    firsts = {"a": timed_run(9000, 1000), "b": timed_run(3000, 1000), "c": timed_run(19_000, 1000)}
    files = [made_up_profile(tmp_path / f"{n}.json", run, timed_run(3000, 1000)) for n, run in firsts.items()]
    run = imported(*files)
    assert (run.top()["total_ms"], run.top()["first_ms"]) == (16, 30)
    assert rows_of(run, "ms", "calls") == {"Conv c": (12, 4), "Relu r": (4, 4)}


def test_a_first_inference_on_larger_inputs_is_not_cold(imported, tmp_path):
    runs = timed_run(30_000, 10_000, rows=10), timed_run(3000, 1000), timed_run(3000, 1000)
    top = imported(made_up_profile(tmp_path / "p.json", *runs)).top()
    assert (top["total_ms"], top["first_ms"]) == (48, None)


@pytest.mark.parametrize(("microseconds", "alarms"), [(5, 1), (500, 0)])
def test_many_short_events_raise_an_alarm_about_the_profiler(imported, tmp_path, microseconds, alarms):
    run = [op("mm", "MatMul", 1000, 0), *(op(f"n{k}", "Add", microseconds, k) for k in range(1, 200))]
    found = imported(made_up_profile(tmp_path / "p.json", run)).top()["alarms"]
    assert ["`opblame record`" in alarm for alarm in found] == [True] * alarms


@pytest.mark.parametrize(("provider", "is_measured"), [("CUDA", False), ("Dml", False), ("Dnnl", True)])
def test_a_provider_that_queues_its_work_is_not_measured(imported, tmp_path, provider, is_measured):
    events = [op("mm", "MatMul", 1000, 0, provider=f"{provider}ExecutionProvider")]
    run = imported(made_up_profile(tmp_path / "p.json", events))
    result = opblame.diff(run, run, fail_above=10)
    assert (not result["unmeasured"], not result["failures"]) == (is_measured, is_measured)


@pytest.mark.runtime
def test_events_that_were_sorted_by_time(imported, tmp_path):
    path = branches_model(tmp_path / "m.onnx", "", (8, 16, 24, 40))
    profile = ort_profile(path, feeds=[{"x": np.ones((64, 32), np.float32), "flag": np.array(True)}] * 3)
    events = sorted(json.loads(profile.read_text()), key=lambda event: (event["ts"], -event["dur"]))
    (tmp_path / "sorted.json").write_text(json.dumps(events, indent=1))
    assert rows_of(imported(tmp_path / "sorted.json"), "ms", "calls") == rows_of(
        imported(profile), "ms", "calls"
    )


@pytest.mark.runtime
def test_inferences_on_several_threads_at_once(imported, tmp_path):
    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "p")
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(layers_model(tmp_path / "m.onnx", 20, 512), options)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: session.run(None, {"t0": np.ones((4, 32), np.float32)}), range(12)))
    top = imported(tmp_path / session.end_profiling()).top()
    assert {row["calls"] for row in top["rows"]} == {11 if top["first_ms"] else 12}


@pytest.mark.runtime
def test_reorders_whose_names_each_session_shuffles(imported, tmp_path):
    """The model has no names either, and its convolutions run in another order each time."""
    widths = (16, 32, 32, 48, 64, 80)
    nodes = [node("Conv", f"x w{k}", f"y{k}") for k in range(len(widths))]
    weights = [weight(f"w{k}", width, 16, 3, 3) for k, width in enumerate(widths)]
    outputs = [tensor(f"y{k}", [1, width, 30, 30]) for k, width in enumerate(widths)]
    proto = model(nodes, [tensor("x", [1, 16, 32, 32])], outputs, weights)
    paths = [saved(proto, tmp_path / f"{name}.onnx") for name in "abc"]
    rows = imported(*map(ort_profile, paths), paths[0]).top()["rows"]
    for k, width in enumerate(widths):
        own = {row["type"]: row for row in rows if row["nodes"] == [f"Conv#{k}"]}
        nanoseconds = {kind: row["ms"] * 1e6 / row["calls"] for kind, row in own.items()}
        assert own["Conv"]["gflop_s"] * nanoseconds["Conv"] == pytest.approx(2 * width * 900 * 16 * 9)
        if reorder := own.get("ReorderOutput"):  # Only processors with a blocked layout have any.
            assert reorder["gb_s"] * nanoseconds["ReorderOutput"] == pytest.approx(2 * 4 * width * 900)
            assert (reorder["basis"], reorder["calls"]) == ("inferred", own["Conv"]["calls"])


def test_shuffled_names_are_no_change_of_shapes(imported, tmp_path):
    def profile(name, widths):
        run = [
            op(f"Reorder_token_{k}", "Reorder", 1000, k, input_type_shape=[{"float": [1, width]}])
            for k, width in enumerate(widths)
        ]
        return made_up_profile(tmp_path / name, run, run)

    first = profile("a.json", (16, 640))
    assert imported(first, profile("b.json", (640, 16))).top()["by"] == "launch"
    assert imported(first, profile("c.json", (160, 6400))).top()["by"] == "workload"


def test_an_event_whose_name_is_damaged_is_counted(imported, tmp_path):
    damaged = {**op("r", "Relu", 500, 1), "name": "r_kernel_time\0"}
    top = imported(made_up_profile(tmp_path / "p.json", [op("c", "Conv", 1000, 0), damaged])).top()
    assert (top["unattributed_ms"], top["notes"][0]) == (0.5, "p.json: skipped events that are damaged: 1")
