"""Chrome traces of PyTorch, XLA and Glow: scopes, devices, modules, time stamps and cold starts."""

import json

import pytest
from support import assert_conserved_everywhere, cli, matmul_model, model, node, saved, tensor, weight

import opblame


def event(category, name, start, length, thread=1, process=1, **arguments):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": process,
        "tid": thread,
        "ts": start,
        "dur": length,
        "args": arguments,
    }


def write(path, *events):
    path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    return path


def top(*files):
    with opblame.import_files(files, files[0].with_suffix(".opb")) as run:
        assert_conserved_everywhere(run)
        return run.top()


def times(result):
    return {row["name"]: pytest.approx(row["ms"]) for row in result["rows"] if row["calls"]}


GPU_EVENTS = [
    event("user_annotation", "ProfilerStep#1", 0, 12_000),
    event("cpu_op", "aten::conv2d", 100, 6000),
    event("cpu_op", "aten::cudnn_convolution", 200, 5800),
    event("cuda_runtime", "cudaLaunchKernel", 300, 4000),
    event("cpu_op", "aten::relu", 7000, 1000),
]


def named_device(title, kernel_us):
    return [
        {"ph": "M", "name": "process_name", "pid": 5, "args": {"name": title}},
        event("", "ProfilerStep#1", 0, 1000),
        event("", "run", 0, 900),
        event("", "gemm", 500, kernel_us, 1, 5),
    ]


DEVICES = {
    "unknown category": lambda us: [*GPU_EVENTS, event("mtia_ccp_events", "conv", 4400, us, 7, 0)],
    "xprof": lambda us: named_device("/device:GPU:0", us),
    "tpu": lambda us: named_device("/device:TPU:0 (pid 3)", us),
    "autograd": lambda us: [*named_device("", 0)[1:3], event("", "mm", 0, us, 0, "CUDA functions")],
    "launches alone": lambda us: GPU_EVENTS,
    "ops alone": lambda us: GPU_EVENTS[:3],
}


@pytest.mark.slow
@pytest.mark.parametrize("producer", DEVICES)
def test_no_gate_passes_on_a_device_that_does_not_count(tmp_path, producer):
    a, b = (write(tmp_path / f"{us}.json", *DEVICES[producer](us)) for us in (9000, 90_000))
    done = cli("diff", a, b, "--fail-above", 10, status=2)
    assert "THE TIMES ARE THE HOST'S" in done.stdout


def test_a_device_counts_its_streams_once_and_not_the_rows_that_repeat_them(tmp_path):
    stream = {"ph": "M", "name": "thread_name", "pid": 5, "tid": 1, "args": {"name": "Stream #7(Compute)"}}
    result = top(
        write(
            tmp_path / "t.json",
            stream,
            *named_device("/device:GPU:0", 9000),
            event("", "step", 0, 20_000, 2, 5),
        )
    )
    assert "kernels took 9.000 ms" in result["alarms"][0]
    assert times(result) == {"run": 0.9}


def test_a_trace_of_an_unknown_device_alone_is_refused(tmp_path):
    with pytest.raises(opblame.OpblameError, match="a device's work that is not read"):
        top(write(tmp_path / "t.json", event("npu_task", "gemm", 0, 9000)))


def test_an_annotation_without_an_op_is_a_row(tmp_path):
    events = [
        event("user_annotation", "ProfilerStep#1", 0, 10_000),
        event("cpu_op", "aten::mm", 100, 2000),
        event("user_annotation", "gloo:all_reduce", 2200, 90_000, 2),
    ]
    result = top(write(tmp_path / "t.json", *events))
    assert (times(result), result["total_ms"]) == ({"gloo:all_reduce": 90, "aten::mm": 2}, 100)


def test_an_annotation_that_is_mostly_no_op_is_named_in_a_note(tmp_path):
    events = [event("user_annotation", "load", 0, 100_000), event("cpu_op", "aten::stack", 10, 2000)]
    result = top(write(tmp_path / "t.json", *events))
    assert result["unattributed_ms"] == 98
    assert any("98.000 ms (98%) in load" in note for note in result["notes"])


@pytest.mark.parametrize("category", ["cpu_op", "Operator"])
@pytest.mark.parametrize(
    "wrapper", ["Torch-Compiled Region: 0/0", "forward", "my_scripted_function", "CompiledFunctionBackward"]
)
def test_a_compiled_region_or_a_scripted_function_is_a_scope(tmp_path, category, wrapper):
    inside = [("aten::linear", 100, 6000), ("aten::addmm", 200, 5000), ("aten::relu", 6100, 3000)]
    result = top(
        write(tmp_path / "t.json", *(event(category, *each) for each in [(wrapper, 0, 10_000), *inside]))
    )
    assert times(result) == {f"{wrapper}/aten::linear": 6, f"{wrapper}/aten::relu": 3}
    assert result["unattributed_ms"] == pytest.approx(1)


def test_inductors_fused_kernels_are_a_row_under_one_name(tmp_path):
    events = [
        event("user_annotation", "## Call CompiledFxGraph f3xk2 ##", 0, 5000),
        event("cpu_op", "aten::mm", 10, 4000),
    ]
    assert times(top(write(tmp_path / "t.json", *events))) == {
        "CompiledFxGraph/aten::mm": 4,
        "CompiledFxGraph": 1,
    }


EPOCH_NS = 1_767_225_600_000_000_000
STAMPS = {
    "digits": (1100, lambda ns: f"{ns // 1000}.{ns % 1000:03}"),
    "one digit": (1100, lambda ns: f"{ns // 1000}.{ns % 1000 // 100}"),
    "rounded by the producer": (1100, lambda ns: repr(ns / 1000)),
    "whole": (3000, lambda ns: str(ns // 1000)),
}


@pytest.mark.parametrize("spelling", STAMPS)
def test_no_call_vanishes_with_time_stamps_since_1970(tmp_path, spelling):
    length, stamp = STAMPS[spelling]
    events = (
        f'{{"ph":"X","cat":"cpu_op","name":"aten::add",'
        f'"ts":{stamp(EPOCH_NS + i * length)},"dur":{length / 1000}}}'
        for i in range(100)
    )
    (path := tmp_path / "t.json").write_text(f"[{','.join(events)}]")
    [row] = top(path)["rows"]
    assert (row["calls"], row["ms"]) == (100, pytest.approx(100 * length / 1e6))


def steps(*lengths):
    events, start = [event("user_annotation", "all", 0, sum(lengths))], 0
    for number, length in enumerate(lengths):
        events.append(event("user_annotation", f"ProfilerStep#{number}", start, length))
        if length > 100:
            events.append(event("cpu_op", "aten::mm", start + 50, length - 100))
        start += length
    return events


def test_a_cold_first_step_is_set_apart(tmp_path):
    result = top(write(tmp_path / "t.json", *steps(40_000, 2000, 2000)))
    assert (result["first_ms"], result["total_ms"], times(result)) == (40, 4, {"all/aten::mm": 3.8})


def test_the_empty_step_at_the_end_is_no_inference(tmp_path):
    path = write(tmp_path / "t.json", *steps(2000, 20))
    result = top(path)
    assert (result["first_ms"], times(result)) == (None, {"all/aten::mm": 1.9})
    assert opblame.diff(path, path)["rows"][0]["a_ms"] == pytest.approx(1.9)


def test_glows_cold_first_inference_is_set_apart(tmp_path):
    events = [
        event("Operator", "act", 50_000 * i, us, kind="relu") for i, us in enumerate([9000, 1000, 1000])
    ]
    result = top(write(tmp_path / "t.json", *events))
    assert (result["first_ms"], result["total_ms"], result["rows"][0]["calls"]) == (9, 2, 2)


def test_onnx_mlirs_cold_first_inference_is_set_apart_and_models_do_not_merge(tmp_path):
    def log(name, node_name, *lengths):
        lines = (
            f"==START-REPORT==\n==PERF-REPORT==, onnx.Relu, {node_name}, after, 0.00{ms}000, 0.00{ms}000\n"
            for ms in lengths
        )
        (tmp_path / name).write_text("".join(lines))
        return tmp_path / name

    result = top(log("a.log", "act", 9, 1, 1))
    assert (result["first_ms"], result["total_ms"]) == (9, 2)
    assert top(log("b.log", "act", 1), log("c.log", "act", 1))["total_ms"] == 2
    with pytest.raises(opblame.OpblameError, match="are of several models"):
        top(log("d.log", "act", 1), log("e.log", "other", 1))


def test_a_trace_and_a_model_of_which_one_is_quantised(tmp_path):
    nodes = [
        node("QuantizeLinear", "x s", "q", "x_QuantizeLinear"),
        node("DequantizeLinear", "q s", "d", "dq"),
    ]
    nodes += [node("MatMul", "d w", "m", "mm"), node("Relu", "m", "y", "relu")]
    ends = [tensor("x", [4, 4])], [tensor("y", [4, 4])]
    int8 = saved(model(nodes, *ends, [weight("w", 4, 4), weight("s", 1)]), tmp_path / "int8.onnx")
    plain = [event("", "mm", 0, 5), event("", "relu", 5, 5)]
    quantised = write(tmp_path / "q.json", *plain, event("", "x_QuantizeLinear", 10, 5))
    assert len(top(quantised, int8)["rows"]) == 3
    with pytest.raises(opblame.OpblameError, match="it ran a quantised model"):
        top(quantised, matmul_model(tmp_path / "f.onnx", 4))
    with pytest.raises(opblame.OpblameError, match="nothing ran quantised"):
        top(write(tmp_path / "f.json", *plain), int8)


HLO = """HloModule {name}, is_scheduled=true
%body (p: f32[2]) -> f32[2] {{
  %p = f32[2]{{0}} parameter(0)
  ROOT %n = f32[2]{{0}} negate(%p), metadata={{op_name="{op}"}}
}}
ENTRY %main (x: f32[2]) -> f32[2] {{
  %x = f32[2]{{0}} parameter(0)
  ROOT %fusion = f32[2]{{0}} fusion(%x), kind=kLoop, calls=%body
}}
"""


def dump(folder, *names):
    """The first module is the largest."""
    folder.mkdir()
    for number, name in enumerate(names):
        text = HLO.format(name=name, op="neg" * (9 - number))
        (folder / f"module_000{number}.{name}.cpu_after_optimizations.txt").write_text(text)
    return folder


def test_xlas_events_belong_to_a_module(tmp_path):
    events = [
        event("", "fusion", 0, 1000, hlo_module="jit_f"),
        event("", "fusion", 2000, 3000, hlo_module="jit_g"),
    ]
    path = write(tmp_path / "t.json", *events)
    assert times(top(path)) == {"jit_f/fusion": 1, "jit_g/fusion": 3}
    result = top(path, dump(tmp_path / "dump", "jit_idle", "jit_f", "jit_g"))
    assert (result["total_ms"], result["alarms"]) == (1, [])
    assert "25% of XLA's time; the rest is in jit_g 3.000 ms" in result["notes"][0]


def test_two_compilations_of_one_function_are_told_by_their_numbers_or_raise_an_alarm(tmp_path):
    folder = dump(tmp_path / "dump", "jit_f", "jit_f")
    events = [
        event("", "fusion", 5000 * i, 1000 + 2000 * i, hlo_module="jit_f", program_id=i) for i in (0, 1)
    ]
    result = top(write(tmp_path / "t.json", *events), folder)
    assert (result["total_ms"], result["alarms"]) == (1, [])
    for stated in ({"hlo_module": "jit_f"}, {}):
        result = top(write(tmp_path / "u.json", event("", "fusion", 0, 1000, **stated)), folder)
        assert result["alarms"][0].startswith("THE TIMES MAY BE OF SEVERAL MODULES")


def test_a_fusion_without_metadata_is_not_inserted_and_no_node_is_removed(tmp_path):
    (folder := tmp_path / "dump").mkdir()
    text = HLO.format(name="m", op="neg")
    bare = text.replace(', metadata={op_name="neg"}', "").replace("%fusion", "%broadcast_negate_fusion")
    (folder / "module_0000.m.before_optimizations.txt").write_text(text)
    (folder / "module_0000.m.cpu_after_optimizations.txt").write_text(bare)
    result = top(write(tmp_path / "t.json", event("", "broadcast_negate_fusion", 0, 1000)), folder)
    assert [(row["nodes"], row["inserted"]) for row in result["rows"]] == [([], False)]
    assert "removed" not in result["nodes_not_run"]
