"""Checks the counts that the tests of GFLOP/s expect against PyTorch's own counter.

    python benchmarks/operation_counts.py

It needs PyTorch, and not opblame. Exit status 1 means that a count differs.
"""

import runpy
import sys
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

CASES = runpy.run_path(str(Path(__file__).resolve().parents[1] / "tests/counted_ops.py"))["CASES"]


def main() -> None:
    wrong = 0
    for name, case in CASES.items():
        with FlopCounterMode(display=False) as counter:
            case.in_torch(torch, torch.ones(case.left), torch.ones(case.right))
        counted = counter.get_total_flops()
        print(
            f"{name:24} {counted:12,}",
            "" if counted == case.count else f"but the tests expect {case.count:,}",
        )
        wrong += counted != case.count
    print(f"{len(CASES) - wrong} of {len(CASES)} counts are those of PyTorch {torch.__version__}")
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
