"""Counts the false verdicts of `diff` between identical runs, a third of them beside a busy process.

    PYTHONPATH=tests python benchmarks/diff_noise.py                # recordings of MiniLM on ONNX Runtime
    PYTHONPATH=tests python benchmarks/diff_noise.py COMMAND...     # oneDNN logs of a program

Exit status 1 means that more than one comparison in twenty had one.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import reference_models
from measuring import finish, report

import opblame

RUNS = 18
BUSY = "import numpy\na = numpy.ones((1024, 1024), 'f')\nwhile True: a @ a + numpy.ones((8, 1024, 1024), 'f')"


def record(path: Path, command: Sequence[str], busy: bool) -> opblame.Run:
    with ExitStack() as stack:
        for _ in range(os.cpu_count() * busy):
            stack.callback(subprocess.Popen([sys.executable, "-c", BUSY]).kill)
        if command:
            return opblame.record(command, "onednn", path)
        shapes = reference_models.MINILM_SHAPES
        return opblame.record(
            reference_models.minilm(), "ort,threads=1", path, shapes=shapes, runs=30, passes=False
        )


def count(name: str, comparisons: Sequence[tuple[Sequence[opblame.Run], ...]]) -> None:
    alarms = 0
    for a, b in comparisons:
        result = opblame.diff(a, b)
        verdicts = {row["verdict"] for row in (*result["rows"], *result["pooled"])}
        alarms += bool(verdicts & {"slower", "faster"} or result["outside_ms"])
    report(name, 100 * alarms / len(comparisons), "%", 5, f"{alarms} of {len(comparisons)} comparisons")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        # The busy runs come in a block, as they would if each side's runs were made together.
        busy = [number // 3 % 3 == 1 for number in range(RUNS)]
        runs = [
            stack.enter_context(record(Path(folder, f"{n}.opb"), sys.argv[1:], busy[n])) for n in range(RUNS)
        ]
        count("false verdicts, one run a side", list(itertools.combinations([[run] for run in runs], 2)))
        blocks = [runs[start : start + 3] for start in range(0, RUNS, 3)]
        count("three runs a side, one side after the other", list(itertools.combinations(blocks, 2)))
        count(
            "three runs a side, in turn",
            [(runs[at : at + 6 : 2], runs[at + 1 : at + 6 : 2]) for at in range(RUNS - 5)],
        )
    finish()


if __name__ == "__main__":
    main()
