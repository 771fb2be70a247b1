"""Public profiles of GPUs give the figures that were worked out for them without opblame."""

import csv
import gzip
import json
from collections import Counter

import pytest
from places import SHARED
from support import assert_conserved_everywhere, cli

import opblame

SAMPLES = SHARED / "samples/gpu"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not SAMPLES.exists(), reason="the public profiles are in ../shared, which is absent"),
]


def answers():
    if not SAMPLES.exists():
        return {}
    with (SAMPLES / "ANSWERS.tsv").open() as file:
        return {row["file"]: row for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)}


ANSWERS = answers()
TIMELINES = [name for name, row in ANSWERS.items() if not row["format"].startswith("trtexec")]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """Returns the capture of a sample, which is imported once."""
    folder = tmp_path_factory.mktemp("samples")

    def capture(start):
        [path] = [SAMPLES / name for name in ANSWERS if name.startswith(start)]
        output = folder / f"{path.name}.opb"
        if not output.exists():
            opblame.import_files(path, output).close()
        return output

    return capture


def top(path, by=None):
    with opblame.open(path) as run:
        return run.top(by, limit=None)


def to_a_microsecond(text):
    return pytest.approx(float(text) / 1000, abs=0.001)


@pytest.mark.parametrize("name", TIMELINES)
def test_the_figures_of_the_whole_profile(sample, name):
    answer, result = ANSWERS[name], top(sample(name))
    device = result["device"]
    columns = {
        "kernel_ms": "kernel_sum_us",
        "copy_ms": "copy_sum_us",
        "busy_ms": "busy_us",
        "span_ms": "span_us",
        "communication_ms": "comm_us",
        "exposed_communication_ms": "comm_exposed_us",
    }
    assert {key: device[key] for key in columns} == {
        key: to_a_microsecond(answer[column]) for key, column in columns.items()
    }
    assert (
        device["kernels"],
        len(device["devices"]),
        sum(each["streams"] for each in device["devices"]),
    ) == (
        int(answer["kernels"]),
        int(answer["devices"]),
        int(answer["streams"]),
    )
    idle = 100 * device["idle_ms"] / device["span_ms"] / len(device["devices"])
    assert idle == pytest.approx(float(answer["idle_pct"]), abs=0.01)
    assert sum(gap["ms"] for gap in device["gaps"]) == pytest.approx(device["idle_ms"])
    assert (result["timeline"], result["alarms"]) == ("device", [])
    assert result["total_ms"] == pytest.approx(device["kernel_ms"] + device["copy_ms"])


@pytest.mark.parametrize("name", TIMELINES)
def test_the_steps(sample, name):
    answer, device = ANSWERS[name], top(sample(name))["device"]
    steps = device["steps"]
    assert len(steps) == int(answer["steps"])
    if steps:
        assert sum(step["ms"] for step in steps) / len(steps) == to_a_microsecond(answer["step_mean_us"])
        expected = [to_a_microsecond(text) for text in answer["step_kernel_us"].split()]
        assert [step["kernel_ms"] for step in steps] == expected
        assert device["no_step_kernel_ms"] == to_a_microsecond(answer["no_step_kernel_us"])


@pytest.mark.parametrize("name", TIMELINES)
def test_the_time_without_an_op(sample, name):
    answer, device = ANSWERS[name], top(sample(name))["device"]
    percent = {why: 100 * ms / device["kernel_ms"] for why, ms in device["without_op"].items()}
    assert 100 - sum(percent.values()) == pytest.approx(float(answer["op_pct"]), abs=0.01)
    if answer["launch_pct"] != "-":
        assert 100 - percent.get("no_launch_call", 0) == pytest.approx(float(answer["launch_pct"]), abs=0.01)
    if answer["graph_pct"] != "-":
        replayed = 100 * device["graph_replay_ms"] / device["kernel_ms"]
        assert replayed == pytest.approx(float(answer["graph_pct"]), abs=0.01)


@pytest.mark.parametrize("name", TIMELINES)
def test_the_slowest_kernel(sample, name):
    kernel, _, microseconds = ANSWERS[name]["top_kernel_us"].rpartition("=")
    rows = top(sample(name), "kernel")["rows"]
    assert rows[0]["name"].startswith(kernel)
    assert rows[0]["ms"] == to_a_microsecond(microseconds)


@pytest.mark.parametrize("name", [name for name in TIMELINES if ANSWERS[name]["top3_inner_us"] != "-"])
def test_the_slowest_ops(sample, name):
    expected = dict(each.rpartition("=")[::2] for each in ANSWERS[name]["top3_inner_us"].split(" | "))
    if ANSWERS[name]["format"] == "xplane":
        found = Counter()
        for row in top(sample(name), "launch")["rows"]:
            found[row["name"].rpartition("(")[2].rstrip(")")] += row["ms"]
    else:
        found = {row["name"][:80]: row["ms"] for row in top(sample(name), "type")["rows"]}
    # One says nothing, and the other is a scope around the replay of a graph. Both have other names here.
    for wrapper in ("record_param_comms", "CompiledFunctionBackward"):
        expected.pop(wrapper, None)
    assert {op: found[op] for op in expected} == {op: to_a_microsecond(us) for op, us in expected.items()}


@pytest.mark.parametrize("name", ["bert-h100", "jax", "nsys", "recsys-rank0", "vllm"])
def test_both_timelines_conserve_their_time(sample, name):
    with opblame.open(sample(name)) as run:
        assert_conserved_everywhere(run)
        assert_conserved_everywhere(run.timeline("host"))


@pytest.mark.parametrize(
    ("name", "bound"),
    [("bert-h100", "the host"), ("compile-triton", "the device"), ("recsys-rank0", "communication")],
)
def test_the_first_line_says_what_bounds_the_run(sample, name, bound):
    assert cli("top", sample(name)).stdout.startswith(f"Bound by {bound}: ")


def test_backward_ops_have_the_modules_of_their_forward_ops(sample):
    rows = top(sample("resnet-train"), "launch")["rows"]
    backward = [row["name"] for row in rows if "ConvolutionBackward" in row["name"]]
    assert len(backward) > 20
    assert all("/Conv2d_" in name for name in backward)


def test_an_op_that_blocks_in_a_copy_is_waiting(sample):
    with opblame.open(sample("compiled-graphs"), timeline="host") as run:
        result = run.top("type")
    assert result["device_wait_ms"] > 5 * 145
    assert {row["name"]: row["ms"] for row in result["rows"]}["aten::to"] < 20


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_the_layers_of_tensorrt(imported, precision):
    name = f"trt-resnet-{precision}.profile.json.gz"
    answer = ANSWERS[name]
    result = imported(SAMPLES / name, SAMPLES / name.replace("profile", "layers")).top(limit=None)
    assert (len(result["rows"]), result["total_ms"]) == (
        int(answer["kernels"]),
        to_a_microsecond(answer["kernel_sum_us"]),
    )
    with_nodes = sum(row["ms"] for row in result["rows"] if row["nodes"])
    assert 100 * with_nodes / result["total_ms"] == pytest.approx(float(answer["op_pct"]), abs=0.01)
    layer, _, microseconds = answer["top_kernel_us"].rpartition("=")
    first = result["rows"][0]
    assert (first["nodes"], first["ms"]) == (layer.split(" + "), to_a_microsecond(microseconds))


def test_more_workers_load_the_data_faster_and_leave_the_kernels(sample):
    done = cli("diff", sample("resnet50-v100-workers0"), sample("resnet50-v100-workers4"), "--fail-above", 5)
    assert " ".join(done.stdout.split()).startswith(
        "B's step is 20% faster, mostly from less idle time in data loading. "
        "The kernels' total time did not change."
    )


def test_attention_takes_three_times_as_long_on_another_gpu(sample):
    text = " ".join(cli("diff", sample("bert-h100"), sample("bert-mi300")).stdout.split())
    assert "aten::scaled_dot_product_attention takes 3.0 times as long" in text
    assert "pytorch_flash::flash_fwd_kernel => attn_fwd" in text


@pytest.mark.parametrize(
    ("name", "kernel", "op"),
    [
        ("bert-h100", "layer_norm", "aten::layer_norm"),
        ("compile-triton-mi300", "attn_fwd", "attention"),
        ("qwen-h100", "silu", "aten::silu"),
    ],
)
def test_an_op_whose_kernels_doubled_fails_the_gate(sample, tmp_path, name, kernel, op):
    trace = json.loads(gzip.decompress((SAMPLES / f"{name}.json.gz").read_bytes()))
    for event in trace["traceEvents"]:
        if event.get("cat") == "kernel" and kernel in event["name"]:
            event["dur"] *= 2
    (doubled := tmp_path / "doubled.json").write_text(json.dumps(trace))
    failures = opblame.diff(sample(name), doubled, fail_above=20)["failures"]
    assert any(op in failure for failure in failures)
    assert opblame.diff(sample(name), sample(name), fail_above=1)["failures"] == []
