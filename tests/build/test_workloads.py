"""How calls become workloads, and how the time in which any ran is kept."""

import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opblame.build.workloads import MAX_WORKLOADS, give_ids, new_workload
from opblame.runtime.hook.call_shapes import CallShapes, InputRoles, decoder_shapes
from opblame.runtime.hook.intervals import busy_time
from opblame.runtime.hook.process_log import ProcessLog, stored_intervals
from opblame.tools.base.split_profile import group_inferences


def workloads(shapes, nanoseconds=None):
    groups = group_inferences(shapes, nanoseconds or [1000] * len(shapes))
    result = [new_workload(group, "Net v2.onnx", "ort") for group, _ in groups]
    give_ids(result)
    return result


def text(batch, length):
    return CallShapes("", (("ids", (batch, length)),))


def generation(prompt, tokens):
    steps = [decoder_shapes((("ids", (1, 1)),), prompt + at) for at in range(tokens)]
    return [decoder_shapes((("ids", (1, prompt)),), 0), *steps]


def test_a_generation_is_a_prompt_and_its_steps():
    found = [(each.id, each.calls, each.shapes) for each in workloads(generation(8, 200))]
    assert found == [
        ("net-v2-prompt", 1, {"ids": "1x8", "context": "0"}),
        ("net-v2-decode", 200, {"ids": "1x1", "context": "8..207"}),
    ]


def test_a_short_and_a_long_context_stay_apart():
    found = workloads(generation(32, 60) + generation(1000, 60))
    assert [(each.id, each.shapes["context"]) for each in found if each.phase == "decode"] == [
        ("net-v2-decode-1", "32..91"),
        ("net-v2-decode-2", "1000..1059"),
    ]


def test_like_lengths_merge_across_a_power_of_two_and_other_batches_do_not():
    found = workloads([text(1, 120), text(1, 136), text(2, 128), text(1, 16)])
    assert [each.shapes["ids"] for each in found] == ["1x16", "1x120..136", "2x128"]


def test_any_variety_of_shapes_makes_few_workloads_that_have_every_call():
    shapes = [text(batch, length) for batch in range(1, 300, 7) for length in range(1, 9000, 41)]
    found = workloads(shapes)
    assert len(found) == MAX_WORKLOADS
    assert sum(each.calls for each in found) == len(shapes)


def test_percentiles_are_those_of_the_calls():
    nanoseconds = np.random.default_rng(0).lognormal(14, 1, 5000).astype(int).tolist()
    (found,) = workloads([text(1, 8)] * len(nanoseconds), nanoseconds)
    assert found.ms == pytest.approx(sum(nanoseconds) / 1e6)
    for name, percent in {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}.items():
        assert found.latency_ms[name] == pytest.approx(np.percentile(nanoseconds, percent) / 1e6, rel=0.02)


def test_the_context_comes_from_the_mask_or_else_from_the_cache():
    shapes = {"input_ids": (1, 1), "attention_mask": (1, 10), "past_key_values.0.key": (1, 2, 512, 8)}
    assert InputRoles(list(shapes)).shapes(shapes.get) == (
        "decode",
        (("input_ids", (1, 1)), ("context", (9,))),
    )
    del shapes["attention_mask"]
    assert InputRoles(list(shapes)).shapes(shapes.get).inputs[-1] == ("context", (512,))
    assert not InputRoles(["input_ids", "attention_mask", "past_values", "pasture"]).is_decoder


@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 30)), max_size=30))
def test_overlapping_calls_count_once(calls):
    moments = {moment for start, length in calls for moment in range(start, start + length)}
    assert busy_time((start, start + length, length) for start, length in calls) == len(moments)


@pytest.mark.parametrize(("threads", "tolerance"), [(1, 1e-4), (3, 0.02)])
def test_the_log_keeps_the_busy_time_of_more_calls_than_it_has_room_for(tmp_path, threads, tolerance):
    generator = random.Random(0)
    calls = []
    for _ in range(threads):
        time = 0
        for _ in range(20_000):
            start = time + generator.randrange(30_000)
            time = start + generator.randrange(1, 10_000)
            calls.append((start, time, time - start))
    log = ProcessLog(tmp_path)
    for start, end, _ in sorted(calls, key=lambda call: call[1]):
        log.add_interval(start, end)
    assert busy_time(stored_intervals(log.words)) == pytest.approx(busy_time(calls), rel=tolerance)
