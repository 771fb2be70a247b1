"""Runs ONNX's backend node tests through `record`, `top` and `check`, beside bare ONNX Runtime.

    PYTHONPATH=tests python benchmarks/onnx_node_tests.py [--sample N] [--against reference] [NAME_PART ...]

Of the cases that bare ONNX Runtime runs, at least 99.5% must be recorded, with no traceback and no false
mismatch. `tests/onnx_node_cases.py` says which mismatches are false.
"""

import argparse
import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from onnx_node_cases import AGREES, FALSE_MISMATCH, NOT_RECORDED, NOT_RUN, TRACEBACK, all_cases, outcome

TARGET = 0.995


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*")
    parser.add_argument("--sample", type=int)
    parser.add_argument("--against")
    arguments = parser.parse_args()
    cases = [case for case in all_cases() if any(part in case.name for part in arguments.names or [""])]
    if arguments.sample:
        cases = random.Random(0).sample(cases, arguments.sample)
    counts = Counter()
    with ProcessPoolExecutor() as pool:
        outcomes = pool.map(partial(outcome, against=arguments.against), cases)
        for case, (kind, said) in zip(cases, outcomes, strict=True):
            counts[kind] += 1
            if kind not in (NOT_RUN, AGREES):
                print(f"{case.name}: {kind}: {said[:300]}", flush=True)
    ran = len(cases) - counts[NOT_RUN]
    recorded = 1 - (counts[NOT_RECORDED] + counts[TRACEBACK]) / ran
    print(f"{len(cases)} cases: " + ", ".join(f"{count} {kind}" for kind, count in counts.most_common()))
    print(f"recorded {recorded:.2%} of the {ran} that bare ONNX Runtime runs; the target is {TARGET:.1%}")
    sys.exit(recorded < TARGET or counts[TRACEBACK] > 0 or counts[FALSE_MISMATCH] > 0)


if __name__ == "__main__":
    main()
