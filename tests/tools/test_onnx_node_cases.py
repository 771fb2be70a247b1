"""A seeded sample of ONNX's backend node tests. `make bench-nodes` runs them all."""

import random

import pytest
from onnx_node_cases import AGREES, NOT_RUN, REFUSED, all_cases, outcome

pytestmark = pytest.mark.runtime

SAMPLE = 40


def test_what_bare_onnx_runtime_runs_is_recorded_and_agrees():
    cases = random.Random(0).sample(all_cases(), SAMPLE)
    outcomes = {case.name: outcome(case) for case in cases}
    fine = (AGREES, REFUSED, NOT_RUN)
    assert {name: found for name, found in outcomes.items() if found[0] not in fine} == {}
    assert sum(kind == AGREES for kind, _ in outcomes.values()) >= SAMPLE // 2
