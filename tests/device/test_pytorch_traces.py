"""A kernel's time reaches its op, module, line and step, and the host's time is kept apart."""

import gzip

import pytest
from made_up_traces import AUTOGRAD, MAIN, NCCL, Trace, ms_by, network, shapes
from support import cli, cli_json, one_error

import opblame
from opblame.build.device.summary import weigh_against_latency
from opblame.views.device import bound_sentence


@pytest.fixture
def read(imported, tmp_path):
    return lambda *traces: imported(*(each.write(tmp_path / f"{id(each)}.json") for each in traces))


def test_the_device_and_the_host_have_a_timeline_each(read):
    run = read(network(2))
    assert ms_by(run, "type") == {"aten::mm": 8, "aten::relu": 2}
    assert ms_by(run, "kernel") == {"gemm": 8, "clamp": 2}
    host = run.top("type", timeline="host")
    assert (host["timeline"], host["total_ms"]) == ("host", pytest.approx(10.2))
    assert ms_by(run.timeline("host"), "type") == {"aten::mm": 0.02, "aten::relu": 0.02, "aten::item": 0.02}
    assert host["device_wait_ms"] == pytest.approx(2 * 5.015)


def test_a_kernel_has_its_module_its_line_and_its_rate(read):
    run = read(network(2))
    first = run.top()["rows"][0]
    assert (first["name"], first["calls"]) == ("Linear_0/aten::mm[1000,2000][2000,500]", 2)
    assert first["gflop_s"] == pytest.approx(2 * 1000 * 2000 * 500 / 4e6)
    assert ms_by(run, "line") == {"net.py:7": 10}


@pytest.mark.parametrize(
    "categories",
    [
        {"kernel": "Kernel", "cuda_runtime": "Runtime", "cpu_op": "Operator", "user_annotation": "Operator"},
        {"cuda_runtime": "cuda_driver"},
        {"cuda_runtime": "xpu_runtime"},
    ],
    ids=str,
)
def test_each_release_and_vendor_gives_the_same_answer(read, categories):
    trace = network(2)
    for event in trace.events:
        event |= {"cat": categories.get(event["cat"], event["cat"]), "tid": str(event["tid"])}
    run = read(trace)
    assert ms_by(run, "type") == {"aten::mm": 8, "aten::relu": 2}
    assert [step["kernel_ms"] for step in run.top()["device"]["steps"]] == [5, 5]


def test_correlations_that_were_rewritten_as_floats_still_tie(read):
    trace = network(2)
    for event in trace.events:
        if "correlation" in event["args"]:
            event["args"]["correlation"] *= 1.0
    assert ms_by(read(trace), "type") == {"aten::mm": 8, "aten::relu": 2}


def test_overlapping_streams_are_summed_for_ops_and_count_once_as_busy(read):
    trace = Trace()
    trace.launch("aten::mm", 0, "gemm", 20, 1000)
    trace.launch("c10d::allreduce_", 10, NCCL, 520, 2000, stream=9)
    device = read(trace).top()["device"]
    assert (device["kernel_ms"], device["busy_ms"], device["exposed_communication_ms"]) == (3, 2.5, 1.5)
    assert device["bound"] == "communication"


def test_a_kernel_belongs_to_the_step_of_its_launch_call(read):
    trace = Trace()
    for number in range(2):
        trace.step(number, 100 * number, 100)
        trace.launch("aten::mm", 100 * number + 5, "gemm", 5000 + 1000 * number, 1000 + 500 * number)
    trace.kernel("earlier", 0, 5000, correlation=999)
    device = read(trace).top()["device"]
    assert [step["kernel_ms"] for step in device["steps"]] == [1, 1.5]
    assert (device["no_step_kernel_ms"], device["without_op"]) == (5, {"no_launch_call": 5})


def test_idle_time_goes_to_what_the_host_did(read, tmp_path):
    path = network(3, load_us=20_000).write(tmp_path / "t.json")
    device = cli_json("top", path)["device"]
    assert device["gaps"][0] == {"kind": "data_loading", "what": "data loading", "ms": 40}
    assert cli("top", path).stdout.startswith("Bound by the host: the GPU is idle for 73% of 55.2 ms")
    assert read(network(3)).top()["device"]["bound"] == "device"


def test_annotations_and_waits_on_the_devices_rows_are_no_work(read):
    trace = network(1)
    trace.add("gpu_user_annotation", "ProfilerStep#0", 20, 5000, 7, 0)
    trace.add("cuda_sync", "Stream Sync", 80, 5000, 7, 0)
    result = read(trace).top()
    assert (result["total_ms"], len(result["device"]["steps"]), result["alarms"]) == (5, 1, [])


@pytest.mark.parametrize("category", ["gpu_new_thing", "something", ""])
def test_an_unknown_category_of_a_device_is_never_the_hosts_time(read, category):
    trace = network(1)
    trace.add(category, "mystery", 6000, 70_000, 7, 0)
    run = read(trace)
    assert run.top()["alarms"][0].startswith("THE DEVICE DID MORE: 70.0 ms")
    assert run.top(timeline="host")["total_ms"] == pytest.approx(5.1)
    assert opblame.diff(run, run, fail_above=10)["failures"]


def test_a_copy_that_blocks_is_waiting_and_has_a_rate(read):
    trace = Trace()
    trace.launch("aten::mm", 0, "gemm", 20, 9000)
    trace.op("aten::to", 100, 10_000)
    call = trace.call("cudaMemcpyAsync", 110, 9980)
    trace.kernel(
        "Memcpy DtoH (Device -> Pageable)", 9020, 1000, call, category="gpu_memcpy", bytes=12_000_000
    )
    run = read(trace)
    assert ms_by(run.timeline("host"), "type") == {"aten::mm": 0.01, "aten::to": 0.02}
    copy = run.top()["rows"][1]
    assert (copy["nodes"], copy["ms"], copy["gb_s"]) == (["aten::to"], 1, pytest.approx(12))


@pytest.mark.parametrize("link", ["flow", "sequence number"])
def test_a_backward_op_has_the_module_of_its_forward_op(read, link):
    trace = Trace()
    for number in range(2):
        forward_at, backward_at = 100 * number + 5, 1000 - 100 * number
        numbered = {"Sequence number": 40 + number} if link == "sequence number" else {}
        trace.module(f"Linear_{number}", forward_at - 1, 20)
        trace.launch("aten::mm", forward_at, "gemm", 2000 + number, 1, **numbered)
        backward = {**numbered, "Fwd thread id": 1}
        trace.op("MmBackward0", backward_at, 30, AUTOGRAD, **backward)
        trace.launch("aten::mm", backward_at + 5, "gemm", 4000 - 1000 * number, 300 + 200 * number, AUTOGRAD)
        if link == "flow":
            flow = {"cat": "fwdbwd", "name": "fwdbwd", "id": number, "pid": MAIN}
            trace.events.append({**flow, "ph": "s", "tid": MAIN, "ts": forward_at})
            trace.events.append({**flow, "ph": "f", "tid": AUTOGRAD, "ts": backward_at})
    assert ms_by(read(trace), "scope") == {"Linear_1": 0.501, "Linear_0": 0.301}


def capture_graph(trace, kernels=("", "")):
    trace.call("cudaStreamBeginCapture", 0)
    for at, op, kernel in zip((10, 30), ("aten::mm", "aten::relu"), kernels, strict=True):
        trace.op(op, at, 10)
        trace.call("cudaLaunchKernel", at + 2, kernel=kernel)
    trace.call("cudaStreamEndCapture", 50)
    return trace


def replay_graph(trace, kernels=("gemm", "clamp")):
    for at in (1000, 9000):
        call = trace.call("cudaGraphLaunch", at)
        for position, kernel in enumerate(kernels):
            trace.kernel(kernel, at + 20 + 2000 * position, 2000 // (1 + position), call)
    return trace


def test_the_kernels_of_a_replay_are_listed_by_name(read):
    run = read(replay_graph(Trace()))
    assert ms_by(run, "launch") == {"gemm, replayed from a graph": 4, "clamp, replayed from a graph": 2}
    assert run.top()["device"]["without_op"] == {"graph_replay": 6}


@pytest.mark.parametrize("kernels", [("", ""), ("gemm", "clamp")], ids=["NVIDIA", "AMD"])
def test_the_capture_of_a_graph_ties_its_replays_to_ops(read, kernels):
    together = read(replay_graph(capture_graph(Trace(), kernels)))
    apart = read(replay_graph(Trace()), capture_graph(Trace(), kernels))
    for run in (together, apart):
        assert ms_by(run, "type") == {"aten::mm": 4, "aten::relu": 2}
        assert {row["basis"] for row in run.top()["rows"]} == {"inferred"}


@pytest.mark.parametrize(
    ("captured", "replayed"), [(("", ""), ("gemm", "clamp", "add")), (("conv", "tanh"), ("gemm", "clamp"))]
)
def test_the_capture_of_another_graph_ties_nothing(read, captured, replayed):
    result = read(replay_graph(capture_graph(Trace(), captured), replayed)).top()
    assert result["device"]["without_op"] == {"graph_replay": result["total_ms"]}


def test_a_kernel_outside_any_op_says_so(read):
    trace = Trace()
    trace.kernel("mine", 10, 500, trace.call("cudaLaunchKernel", 0))
    assert ms_by(read(trace), "launch") == {"mine, launched outside any op": 0.5}


def test_a_compiled_region_hides_no_op(read):
    trace = Trace()
    trace.op("Torch-Compiled Region: 0/0", 0, 100)
    trace.launch("aten::mm", 10, "gemm", 50, 700, **shapes([8, 8], [8, 8]))
    trace.launch("triton_poi_fused_silu_0", 30, "triton_poi_fused_silu_0", 750, 200)
    assert ms_by(read(trace), "type") == {"aten::mm": 0.7, "triton_poi_fused_silu_0": 0.2}


def test_launch_calls_whose_kernels_are_missing_raise_an_alarm(read):
    trace = network(2)
    trace.events = [event for event in trace.events if event["name"] != "gemm"]
    assert read(trace).top()["alarms"][0].startswith("KERNELS ARE MISSING: 2 of 4 launch calls")


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzip"])
def test_a_trace_that_is_cut_off_is_read_up_to_its_last_whole_event(imported, tmp_path, packed):
    text = network(2).write(tmp_path / "whole.json").read_bytes()
    text = text[: text.rindex(b'"clamp"')]
    (path := tmp_path / "cut.json").write_bytes(gzip.compress(text)[:-8] if packed else text)
    run = imported(path)
    assert ms_by(run, "kernel") == {"gemm": 8, "clamp": 1}
    assert any("CUT OFF" in alarm for alarm in run.top()["alarms"])


def test_a_run_without_a_device_has_no_timeline_of_one(tmp_path):
    trace = Trace()
    trace.op("aten::mm", 0, 500)
    path = trace.write(tmp_path / "t.json")
    assert cli_json("top", path, "--timeline", "host")["total_ms"] == 0.5
    assert "device" in one_error(cli("top", path, "--timeline", "device", status=2).stderr)


def test_names_stay_text_in_a_terminal(tmp_path):
    trace = network(2, mm_kernel="gemm\x1b[2J", deviceProperties=[{"id": 0, "name": "A100"}])
    trace.op("my::op\x1b]0;title\x07", 5030, 60)
    path = trace.write(tmp_path / "t.json")
    assert "\x1b" not in cli("top", path).stdout + cli("diff", path, path).stdout


@pytest.mark.parametrize(("latency_ms", "bound"), [(5.5, "device"), (20, "host")])
def test_a_recordings_bound_rests_on_the_latency_without_the_profiler(read, latency_ms, bound):
    device = read(network(3, load_us=20_000)).top()["device"]
    weigh_against_latency(device, latency_ms)
    assert bound_sentence(device).startswith(
        f"Bound by the {bound}: the GPU is busy for {5 / latency_ms:.0%} of"
    )
