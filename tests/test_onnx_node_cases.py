"""A seeded sample of ONNX's backend node tests. The benchmark of the same name runs them all."""

import random

import onnx_node_tests as benchmark

SAMPLE = 40


def test_what_bare_onnx_runtime_runs_is_recorded_and_agrees():
    cases = random.Random(0).sample(benchmark.all_cases(), SAMPLE)
    outcomes = {case.name: benchmark.outcome(case) for case in cases}
    fine = (benchmark.AGREES, benchmark.REFUSED, benchmark.NOT_RUN)
    assert {name: found for name, found in outcomes.items() if found[0] not in fine} == {}
    assert sum(kind == benchmark.AGREES for kind, _ in outcomes.values()) >= SAMPLE // 2
