"""The profiler's cost and a thread's waiting are not the model's work."""

import os
import timeit
from statistics import fmean, median

import cases
import onnx
import onnxruntime
import pytest
from support import assert_conserved, cli, node

import opblame
from opblame.api.run import file_of
from opblame.build.profiler_cost import Cost, CostLimits, measured_cost, without_cost
from opblame.formats.machine_code.disassembly import Region
from opblame.formats.machine_code.spinning import spinning_stretches
from opblame.model.timing import LaunchTime
from opblame.runtime.host import Host


def test_the_cost_comes_out_of_the_gaps_and_then_out_of_each_event():
    times = [LaunchTime(3.005, 1), LaunchTime(5.5, 1000)]
    cost = measured_cost(times, profiled_ms=10.505, plain_ms=3.5)
    assert (cost.outside_ms, cost.per_event_ms) == pytest.approx((2.0, 0.005))
    assert [time.ms for time in without_cost(times, cost)] == pytest.approx([3.0, 0.5])


def test_small_launches_do_not_pay_for_a_large_one_that_the_profiler_slowed():
    """With no profiler, the large launch takes 3.5 ms and the 2,000 small ones 1 ms together."""
    times = [LaunchTime(4.3, 1), LaunchTime(8.0, 2000)]
    cost = measured_cost(times, profiled_ms=22.3, plain_ms=4.5, empty_launch_ms=0.00045)
    large, small = without_cost(times, cost)
    assert (large.ms, small.ms) == pytest.approx((4.3, 0.9), rel=0.01)


def test_small_launches_do_not_pay_for_the_samples_in_a_large_one():
    """Alone, the large launch takes 19.6 ms and the small ones 4. Samples are 2% of what was measured."""
    times = [LaunchTime(20.0, 1), LaunchTime(10.0, 2000)]
    cost = measured_cost(times, profiled_ms=40.0, plain_ms=23.6, sampler_share=0.02)
    assert [time.ms for time in without_cost(times, cost)] == pytest.approx([19.6, 4.0], rel=0.001)


def test_the_sampler_gets_no_more_than_the_profile_has_added():
    times = [LaunchTime(20.0, 1), LaunchTime(10.0, 2000)]
    cost = measured_cost(times, profiled_ms=30.0, plain_ms=29.7, sampler_share=0.05)
    assert [time.ms for time in without_cost(times, cost)] == pytest.approx([19.8, 9.9])


def test_a_launch_that_is_shorter_than_an_empty_one_keeps_its_time():
    cost = Cost(outside_ms=0.0, per_event_ms=0.003, empty_launch_ms=0.0005)
    assert without_cost([LaunchTime(0.0002, 1)], cost) == [LaunchTime(0.0002, 1)]


def test_a_slow_machine_is_not_taken_for_the_profiler():
    times = [LaunchTime(50.0, 1), LaunchTime(69.9, 1), LaunchTime(0.01, 1)]
    assert measured_cost(times, profiled_ms=120.0, plain_ms=100.0) == Cost(pytest.approx(0.09), 0.0)
    assert measured_cost(times, profiled_ms=120.0, plain_ms=130.0) == Cost(0.0, 0.0)


@pytest.mark.runtime
def test_no_launch_on_onnx_runtime_is_left_with_less_than_an_empty_one(tmp_path):
    model = cases.big_and_tiny(tmp_path / "m.onnx", tiny=500)
    with opblame.record(model, "ort,threads=1", tmp_path / "m.opb", runs=6, passes=False) as run:
        capture = file_of(run).contents
        empty_ms, times = capture.about.empty_launch_ms, capture.launch_times
    assert empty_ms > 0
    for time in times:
        measured_ms = time.ms + time.profiler_ms
        assert time.ms >= min(empty_ms, measured_ms) * (1 - 1e-6)


def bare_inference(model, value, output):
    """A function that runs one part of the model in ONNX Runtime itself, on one thread."""
    part = model.with_stem(value)
    onnx.utils.extract_model(str(model), str(part), [value], [output])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(part, options)
    feed = {value: cases.normal(*session.get_inputs()[0].shape)}
    return lambda: session.run(None, feed)


def share_of_the_first(*parts):
    """The parts take turns as they do in the model. Alone, a product can be a fifth faster."""
    rounds = [[timeit.timeit(part, number=1) for part in parts] for _ in range(7)]
    return median(seconds[0] / sum(seconds) for seconds in rounds)


@pytest.mark.runtime
@pytest.mark.alone
def test_a_large_op_keeps_its_share_beside_thousands_of_tiny_ones(tmp_path, monkeypatch):
    """The true share moves by 20 points within seconds on a shared core, so it is taken between the turns."""
    model = cases.big_and_tiny(tmp_path / "m.onnx")
    big, tiny = bare_inference(model, "x", "y"), bare_inference(model, "s0", "s2000")
    truths, errors, take_turn = [], [], Host.time

    def turn_after_the_truth(*arguments, **options):
        truths.append(share_of_the_first(big, tiny))
        return take_turn(*arguments, **options)

    monkeypatch.setattr(Host, "time", turn_after_the_truth)
    for _ in range(7):
        truths.clear()
        with opblame.record(model, "ort,threads=1", tmp_path / "m.opb", passes=False) as run:
            top = run.top("type")
        share = top["rows"][0]["ms"] / (top["total_ms"] - top["unattributed"]["profiler"])
        errors.append(share - fmean(truths))
    assert abs(median(errors)) < 0.07
    assert_conserved(top)
    assert sum(top["unattributed"].values()) == pytest.approx(top["unattributed_ms"])
    text = cli("top", tmp_path / "m.opb", "--by", "type").stdout
    assert f"{share:.1%}  MatMul" in text
    assert "without the profiler's" in text


def test_a_spinning_loop_is_found_with_the_functions_that_it_calls():
    code = bytes.fromhex(
        "55 4889e5 f390 5d c3"  # 0x00: a function that pauses.
        "8b07 c3"  # 0x08: one that polls.
        "e8f0ffffff e8f3ffffff 85c0 74f2 c3"  # 0x0b: the loop around both.
        "c5f458c2 ffc8 75f8 c3"  # 0x1a: a loop that works.
    )
    stretches = spinning_stretches(Region("x86-64", 0x100, code), [0x106, 0x10A, 0x110, 0x11E])
    spinning = {address for start, end in stretches for address in range(start, end)}
    assert spinning == set(range(0x100, 0x119))


@pytest.mark.parametrize(
    ("step", "in_pause", "is_waiting"),
    [
        ("8b470890", 5, True),  # A load.
        ("c5f458c2", 5, False),  # A sum of vectors.
        ("ff542408", 5, False),  # A task, called through a pointer.
        ("8b470890", 1, False),  # A load, in a loop that seldom pauses.
    ],
)
def test_a_wider_loop_is_waiting_if_it_only_polls(step, in_pause, is_waiting):
    code = bytes.fromhex(
        "f390 ffc9 75fa"  # 0x00: the small loop.
        f"{step} e805000000"  # 0x06: the step, and a call of the poll.
        "85c0 74ed c3"  # 0x0f: back to the small loop.
        "8b07 c3"  # 0x14: the poll.
    )
    sampled = [0x102] * in_pause + [0x10A, 0x10F, 0x114] * 3
    stretches = spinning_stretches(Region("x86-64", 0x100, code), sampled)
    spinning = {address for address in sampled if any(start <= address < end for start, end in stretches)}
    assert spinning == (set(sampled) if is_waiting else {0x102})


@pytest.mark.runtime
@pytest.mark.alone
def test_a_thread_that_spins_is_waiting_and_no_hot_loop(tmp_path):
    """ONNX Runtime runs CumSum on one thread, while the other spins for the next product."""
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("this machine has one CPU")
    nodes = []
    for i in range(8):
        nodes += [node("MatMul", f"x{i} w", f"m{i}"), node("CumSum", f"m{i} axis", f"x{i + 1}", f"sum{i}")]
    weights = {"w": cases.normal(128, 128) / 100, "axis": 1}
    model = cases.save(tmp_path / "m.onnx", nodes, [("x0", [256, 128])], [("x8", [256, 128])], weights)
    with opblame.record(model, "ort,threads=2", tmp_path / "m.opb", passes=False) as run:
        asm, blamed = run.show("asm"), run.blame("type:CumSum")
    if not any(launch["samples"] for launch in blamed["launches"]):
        pytest.skip("this machine allows no sampling")
    assert_conserved(asm)
    assert 0 < blamed["waiting_ms"] <= asm["waiting_ms"] <= asm["unattributed_ms"]
    assert blamed["waiting_ms"] > 0.2 * blamed["ms"]
    assert not [row for row in asm["rows"] if row["text"] == "pause" and row["ms"]]
    assert "Threads wait for" in cli("blame", tmp_path / "m.opb", "type:CumSum").stdout


def test_pythons_time_is_not_taken_for_the_profilers_because_the_machine_drifted():
    limits = CostLimits(outside_ms=0.1, per_event_ms=0.002)
    cost = measured_cost([LaunchTime(100.0, 1)], profiled_ms=104.0, plain_ms=100.0, limits=limits)
    assert (cost.outside_ms, cost.per_event_ms) == (0.1, 0.0)


def test_an_excess_that_no_drift_explains_is_the_profilers():
    limits = CostLimits(outside_ms=0.1, per_event_ms=0.0)
    cost = measured_cost([LaunchTime(0.1, 1)], profiled_ms=2.0, plain_ms=1.0, limits=limits)
    assert 0.9 < cost.outside_ms <= 1.0


def test_an_op_that_calls_others_bears_the_cost_of_their_events():
    times = [LaunchTime(0.1, 1), LaunchTime(0.1, 1)]
    limits = CostLimits(outside_ms=0.0, per_event_ms=0.002, events={0: 9})
    cost = measured_cost(times, profiled_ms=0.2, plain_ms=0.19, limits=limits)
    assert [time.profiler_ms for time in without_cost(times, cost)] == pytest.approx([0.009, 0.001])
