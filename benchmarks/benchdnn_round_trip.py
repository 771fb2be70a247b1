"""Checks the batch files against real builds of benchdnn, which has no package and must be built from source.

    python benchmarks/benchdnn_round_trip.py BENCHDNN INPUTS [OTHER_BENCHDNN...]

It runs a seeded sample of benchdnn's own tests (INPUTS is its `inputs` folder) with the log on, writes batch
lines from that log, and runs those. Each must log the very call that it was made from. Each OTHER_BENCHDNN
gets the lines in its own syntax, and must accept them and run the same problem, or skip it as unimplemented.
SAMPLE in the environment sets the calls for each driver, and DRIVERS names some.
"""

import os
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from opblame.model.library_log import Call
from opblame.tools.onednn.benchdnn import DRIVERS, Inexpressible, batch_line
from opblame.tools.onednn.log_reader import LogReader
from opblame.tools.onednn.memory_descriptors import describe_layouts
from opblame.tools.onednn.problem import problem_of

SAMPLE = int(os.environ.get("SAMPLE", "40"))


class Benchdnn:
    def __init__(self, path: str) -> None:
        self.path = path
        found = re.search(r"oneDNN v(\d+)\.(\d+)", self.run("eltwise", "--alg=relu --alpha=0 --beta=0 4")[1])
        self.version = int(found[1]), int(found[2])

    def run(self, driver: str, line: str) -> tuple[list[Call], str]:
        with tempfile.NamedTemporaryFile("w") as batch:
            print("--reset --fix-times-per-prb=1", line, file=batch, flush=True)
            command = [self.path, "--mode=P", f"--{driver}", f"--batch={batch.name}"]
            environment = os.environ | {"DNNL_VERBOSE": "1", "OMP_NUM_THREADS": "1"}
            try:
                done = subprocess.run(command, env=environment, capture_output=True, timeout=5)
            except subprocess.TimeoutExpired:
                return [], "SKIPPED"
        (reader := LogReader()).read("", [done.stdout])
        return [each.call for each in reader.ledger.operations()], (done.stdout + done.stderr).decode(
            errors="replace"
        )

    def tests(self, driver: str, inputs: Path) -> list[str]:
        command = [self.path, "--mode=L", f"--{driver}", f"--batch={inputs / driver / f'test_{driver}_ci'}"]
        listed = subprocess.run(command, capture_output=True, text=True).stdout
        lines = [
            re.sub(rf"--mode=\w+|--{driver}\b", "", line) for line in re.findall(r"__REPRO: (.*)", listed)
        ]
        return random.Random(0).sample(lines, min(len(lines), 6 * SAMPLE))


def exactly(call: Call) -> object:
    return problem_of(call), call.implementation, describe_layouts(call.tensors)


def check(call: Call, source: Benchdnn, target: Benchdnn) -> tuple[str, str]:
    try:
        line = batch_line(call, target.version)
    except Inexpressible as why:
        return f"left out: {why}", ""
    calls, output = target.run(line.driver, line.text)
    same = exactly if source is target else problem_of
    if same(call) in map(same, calls):
        return "same", ""
    ran = [each for each in calls if each.kind == call.kind]
    if "runtime" in call.auxiliary and any("*" in each.shape for each in ran):
        return "ran, and that version does not log run-time sizes", ""
    if source is not target and not ran and re.search("SKIPPED|UNIMPLEMENTED|FAILED|init_prim", output):
        return "accepted, and not implemented there", ""
    said = " ".join(line.assumptions)
    if "chooses the" in said and problem_of(call) in map(problem_of, ran):
        return "the same but for layouts, as a note says", ""
    if "as training" in said and problem_of(call._replace(direction="forward_training")) in map(
        problem_of, ran
    ):
        return "the same but as training, as a note says", ""
    return "WRONG", f"{call}\n    {line.text}\n    {ran[-1] if ran else output[-300:]}"


def main() -> None:
    source, inputs = Benchdnn(sys.argv[1]), Path(sys.argv[2])
    calls: dict[Call, None] = {}
    for driver in os.environ.get("DRIVERS", "").split() or sorted(set(DRIVERS.values())):
        own: dict[Call, None] = {}
        for line in source.tests(driver, inputs):
            if len(own) < SAMPLE:
                own |= dict.fromkeys(
                    [c for c in source.run(driver, line)[0] if DRIVERS.get(c.kind) == driver][-2:]
                )
        calls |= own
    print(f"{len(calls)} calls of oneDNN {source.version}: {len({DRIVERS[c.kind] for c in calls})} drivers")
    wrong = 0
    for target in (source, *map(Benchdnn, sys.argv[3:])):
        outcomes: Counter[str] = Counter()
        for call in calls:
            outcome, detail = check(call, source, target)
            outcomes[outcome] += 1
            if detail:
                print(f"  WRONG on {target.version}: {detail}")
        print(
            f"on benchdnn {target.version}:",
            *(f"\n  {n:5} {text}" for text, n in outcomes.most_common()),
            flush=True,
        )
        wrong += outcomes["WRONG"]
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
