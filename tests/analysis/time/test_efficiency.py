"""Work from shapes, findings, and OpenVINO's timeline, all with made-up times."""

import random

import pytest
from made_up import CODE, FMA, MS

import opblame
from opblame.analysis.time.efficiency import efficiency
from opblame.api.run import file_of
from opblame.build.builder import CaptureBuilder
from opblame.build.launch_times import launch_times
from opblame.build.sample_fitting import fit_samples
from opblame.experiment.finishing import finish_capture
from opblame.model.capture import About
from opblame.model.compilation import Code, Kernel, Launch
from opblame.model.graph import Graph, Op, Tensor
from opblame.model.profile import Profile
from opblame.model.timing import Inference, Sample, Span
from opblame.runtime.host import Timed
from opblame.store.writer import CaptureWriter
from opblame.tools.openvino.counters import inferences


def f32(*shape):
    return Tensor("f32", shape)


def top_of(tmp_path, source, graph, ms):
    """`ms` has the time of each op of `graph`. An inference takes 100 ms."""
    about = About("m", "", "toy", "toy", "", latency_ms=100.0, total_ms=100.0)
    with CaptureWriter(tmp_path / "m.opb", about) as writer:
        builder = CaptureBuilder(writer)
        builder.add_source_graph(source)
        builder.add_executed_graph(graph, range(len(ms)))
        spans = [Span(i, i * 100 * MS, i * 100 * MS + round(time * MS)) for i, time in enumerate(ms)]
        times = launch_times([Inference(100.0, spans)], builder.launches, [])
        finish_capture(builder, Profile(about.total_ms, times))
        writer.finish(tmp_path / "m.opb")
    with opblame.open(tmp_path / "m.opb") as run:
        return run.top()


def chain(count=5, kernels=()):
    ops = [Op(f"mm{k}", "MatMul", [f"t{k}", "w"], [f"t{k + 1}"]) for k in range(count)]
    for op, kernel in zip(ops, kernels, strict=False):
        op.details["kernel"] = kernel
    tensors = {"w": f32(100, 100)} | {f"t{k}": f32(50, 100) for k in range(count + 1)}
    return Graph(["t0"], [f"t{count}"], ops, tensors, {"w": ""})


@pytest.mark.parametrize(
    ("kind", "x", "w", "y", "flops"),
    [
        ("MatMul", (2, 5, 7), (7, 3), (2, 5, 3), 2 * 2 * 5 * 7 * 3),
        ("Gemm", (7, 5), (3, 7), (5, 3), 2 * 5 * 7 * 3),
        ("Conv", (1, 8, 10, 10), (6, 4, 3, 3), (1, 6, 4, 4), 2 * 6 * 16 * 4 * 9),
        ("ConvTranspose", (1, 8, 10), (8, 4, 16), (1, 4, 80), 2 * 8 * 10 * 4 * 16),
        ("Add", (4, 9), (9,), (4, 9), 36),
    ],
)
def test_rates_are_work_over_time(tmp_path, kind, x, w, y, flops):
    def graph():
        return Graph(
            ["x"],
            ["y"],
            [Op("n", kind, ["x", "w"], ["y"])],
            {"x": f32(*x), "w": f32(*w), "y": f32(*y)},
            {"w": ""},
        )

    [row] = top_of(tmp_path, graph(), graph(), [2.0])["rows"]
    assert row["gflop_s"] == pytest.approx(flops / 2e6)
    assert row["gb_s"] == pytest.approx(sum(f32(*shape).bytes for shape in (x, w, y)) / 2e6)


def test_even_launches_give_no_finding(tmp_path):
    assert top_of(tmp_path, chain(), chain(), [10, 12, 9, 20, 11])["findings"] == []


def test_a_launch_far_below_its_peers(tmp_path):
    [finding] = top_of(tmp_path, chain(), chain(), [10, 10, 10, 50, 10])["findings"]
    assert (finding["kind"], finding["launches"], finding["ms"]) == (
        "below-peers",
        ["launch:3"],
        pytest.approx(40),
    )
    assert finding["evidence"] == "0.02 GFLOP/s; the median of 4 other MatMul launches is 0.1"


def test_a_reference_kernel_but_not_one_that_only_prefetches(tmp_path):
    kernels = ["MatMul/ref_any_f32", "MatMul/prefetch_f32", "MatMul/refined"]
    [finding] = top_of(tmp_path, chain(3), chain(3, kernels), [10, 10, 10])["findings"]
    assert (finding["kind"], finding["launches"], finding["ms"]) == ("reference-kernel", ["launch:0"], 10)


@pytest.mark.parametrize(("ms", "kinds"), [(8, ["conversions"]), (1, [])])
def test_time_lost_to_reorders(tmp_path, ms, kinds):
    graph = chain(1)
    graph.ops = [Op("r", "Reorder", ["t0"], ["blocked"]), Op("mm0", "MatMul", ["blocked", "w"], ["t1"])]
    top = top_of(tmp_path, chain(1), graph, [ms, 50])
    assert [finding["kind"] for finding in top["findings"]] == kinds
    assert (top["rows"][1]["name"], top["rows"][1]["inserted"]) == ("Reorder for MatMul mm0", True)


@pytest.mark.parametrize(("address", "kinds"), [(FMA, ["scalar-loop"]), (0x120, [])])
def test_a_scalar_hot_loop(toy, monkeypatch, address, kinds):
    capture, line = file_of(toy).require_capture(), CODE.addresses.index(address) + 1
    held = [capture.line_times("asm")[0]._replace(line=line, ms=4.0, samples=40)]
    monkeypatch.setattr(capture, "line_times", lambda stage: held)
    capture.launch_times[0] = capture.launch_times[0]._replace(samples=40)
    findings = efficiency(capture).findings
    assert [finding.kind for finding in findings] == kinds
    assert all(
        "`vfmadd231ss xmm0, xmm1, dword ptr [rbx]` at 0x108" in finding.evidence for finding in findings
    )


def test_a_loop_holds_only_what_its_body_leaves():
    launches = [
        Launch("loop", "Loop", None, (0,), "exact"),
        Launch("mm", "MatMul", None, (1,), "exact", within=0),
    ]
    spans = [Span(0, 0, 10 * MS), Span(1, MS, 4 * MS), Span(1, 5 * MS, 9 * MS)]
    assert [time[:2] for time in launch_times([Inference(11.0, spans)], launches, [])] == [(3, 1), (7, 2)]


def test_running_means_give_back_each_inference_without_the_warm_up():
    microseconds = [9000, 1000, 2000, 4000]
    timed = [Timed(0, 10 * MS, [sum(microseconds[: n + 1]) // (n + 1), 0]) for n in range(4)]
    found = inferences(timed, [7, 8], warm_up=1)
    assert [run.spans for run in found] == [[Span(7, 0, ms * MS)] for ms in (1, 2, 4)]


def test_samples_reach_launches_whose_starts_are_unknown():
    """Three launches of 2 ms run a kernel each. Before the second lie 4 ms that no counter saw."""
    code = Code("x86-64", [0x10, 0x20, 0x30], ["90"] * 3, [Kernel(f"k{i}", i + 1, i + 1) for i in range(3)])
    truth = {0: 0x10, 3: 0x20, 4: 0x30}
    runs = [
        Inference(10.0, [Span(i, (10 * n + 2 * i) * MS, (10 * n + 2 * i + 2) * MS) for i in range(3)])
        for n in range(60)
    ]
    times = sorted(random.Random(0).sample(range(600 * MS), 600))
    samples = fit_samples([Sample(t, 1, truth.get(t // (2 * MS) % 5)) for t in times], runs, code)
    named = [sample for sample in samples if sample.launch is not None and sample.address]
    assert {(sample.launch, sample.address) for sample in named} == {(0, 0x10), (1, 0x20), (2, 0x30)}
    assert len(named) > 0.9 * len([sample for sample in samples if sample.address])
