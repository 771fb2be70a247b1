"""Measures opblame on IREE against its targets, each figure beside a baseline from the same run.

    PYTHONPATH=tests python benchmarks/iree_record.py [resnet50|minilm] [--only record,views,sampling,latency]

The machine should be otherwise idle. Exit status 1 means that a target was missed.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnx
import reference_models
from measuring import OPBLAME, Side, finish, in_turn, paired, report, seconds, together

import opblame
from opblame.build.builder import CaptureBuilder
from opblame.experiment.request import Request
from opblame.formats.onnx.input_specs import fix_shapes, input_specs
from opblame.model.capture import Discard
from opblame.model.setup import Setup
from opblame.runtime.inputs import InputRequest, make_inputs
from opblame.runtime.sampler import choose_sampler
from opblame.tools.base.session import Session
from opblame.tools.iree.installation import compiler_tool, runtime_tool
from opblame.tools.iree.options import Options

SETUP = "iree,threads=1"
PINNED = f"iree,run_flag=--task_topology_cpu_ids={min(os.sched_getaffinity(0))}"
DEFAULT_BUILD = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]
RECORD_AND_REPORT_MEMORY = """
import json, resource, sys, opblame
opblame.record(sys.argv[1], sys.argv[2], sys.argv[3], shapes=json.loads(sys.argv[4]))
own = [row.split()[1] for row in open("/proc/self/status") if row.startswith("VmHWM")]
print(*own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Bench:
    def __init__(self, model: Path, shapes: dict[str, tuple[int, ...]], runs: int, pairs: int, folder: Path):
        self.model, self.shapes, self.runs, self.pairs, self.folder = model, shapes, runs, pairs, folder
        self.capture = folder / "run.opb"
        # IREE's own tools get the model with its shapes fixed already, and the same inputs.
        proto = onnx.load(model)
        inputs = make_inputs(input_specs(proto, model), InputRequest(shapes))
        fix_shapes(proto, {name: array.shape for name, array in inputs.items()})
        proto.graph.name = "main"
        onnx.save(proto, folder / "plain.onnx")
        self.inputs = []
        for index, array in enumerate(inputs.values()):
            np.save(folder / f"{index}.npy", array)
            self.inputs.append(f"--input=@{folder / f'{index}.npy'}")

    def build(self, import_flags: list[str], compile_flags: list[str]) -> float:
        mlir = self.folder / "plain.mlir"
        importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx", self.folder / "plain.onnx"]
        taken = seconds([*importer, "--opset-version=17", "-o", mlir, *import_flags])
        return taken + seconds(
            [compiler_tool("iree-compile"), mlir, "-o", self.folder / "plain.vmfb", *compile_flags]
        )

    def run_plain(self, setup: str, count: int, *flags: str) -> tuple[float, float]:
        """The seconds that it all took, and the median milliseconds after the first inference."""
        times = self.folder / "times.json"
        command = [
            runtime_tool("iree-benchmark-module"),
            f"--module={self.folder / 'plain.vmfb'}",
            *self.inputs,
        ]
        command += ["--function=main", *Options(Setup.parse(setup)).run_flags, "--benchmark_min_time=1x"]
        taken = seconds([*command, f"--benchmark_repetitions={count}", f"--benchmark_out={times}", *flags])
        rows = [row for row in json.loads(times.read_text())["benchmarks"] if row["run_type"] == "iteration"]
        return taken, median(row["real_time"] for row in rows[1:])

    def record(self) -> None:
        start = time.perf_counter()
        arguments = [self.model, SETUP, self.capture, json.dumps(self.shapes)]
        output = subprocess.check_output([sys.executable, "-c", RECORD_AND_REPORT_MEMORY, *arguments])
        taken = time.perf_counter() - start
        with closing(sqlite3.connect(self.capture)) as database:
            [(runs,)] = database.execute("SELECT count(*) FROM inferences WHERE profiled")
        count = 2 + 2 * (runs + 1 + runs // 10)  # A trial, then both runs with their warm-up.
        weights = self.folder / "plain.irpa"
        flags = Options(Setup.parse(SETUP)).compile_flags
        plain = self.build(["--externalize-params", f"--save-params-to={weights}"], flags)
        plain += self.run_plain(SETUP, count, f"--parameters=model={weights}")[0]
        report(
            "record, all passes",
            taken / plain,
            "x",
            3,
            f"{taken:.1f} s against {plain:.1f} s, {count} inferences",
        )
        report("capture", self.capture.stat().st_size / 1e6, "MB", 15)
        own, child = (int(kilobytes) * 1024 / 1e6 for kilobytes in output.split())
        report("peak memory, own process", own, "MB", 500, f"largest child: {child:.0f} MB")

        with opblame.open(self.capture) as run:
            top = run.top("node")
            total = top["total_ms"]
            phases = [row["stage"] for row in run.passes()["rows"] if row["kind"] in ("source", "phase")]
            worst = max(run.show(stage, hot=True)["unattributed_ms"] for stage in phases)
            bases = ", ".join(f"{ms / total:.0%} {basis}" for basis, ms in top["basis_ms"].items() if ms)
            report("time that reaches no node", 100 * top["unattributed_ms"] / total, "%", 5, bases)
            report("time on no line, worst phase", 100 * worst / total, "%", 5)
            report("time on no instruction", 100 * run.show("asm", hot=True)["unattributed_ms"] / total, "%")

    def views(self) -> None:
        if not self.capture.exists():
            opblame.record(self.model, SETUP, self.capture, shapes=self.shapes).close()
        with opblame.open(self.capture) as run:
            node = run.top("node")["rows"][0]["id"]
            address = max(run.show("asm", hot=True)["rows"], key=lambda row: row["ms"])["address"]
            passes = [row for row in run.passes()["rows"] if row["kind"] == "pass"]
        largest = max(passes, key=lambda row: row["ops"])["stage"]
        python = median(seconds([sys.executable, "-c", ""]) for _ in range(5))
        for name, words in {
            "--help": ["--help"],
            "top": ["top", self.capture],
            "blame NODE": ["blame", self.capture, node],
            "blame ADDRESS": ["blame", self.capture, address],
            "show asm": ["show", self.capture, "asm"],
            "show asm --json": ["show", self.capture, "asm", "--json"],
            "show, largest pass": ["show", self.capture, largest],
            "show --diff --node, largest pass": ["show", self.capture, largest, "--diff", "--node", node],
            "show --diff, largest pass": ["show", self.capture, largest, "--diff"],
        }.items():
            taken = median(seconds([*OPBLAME, *words]) for _ in range(5))
            report(
                name, taken, "s", 0.2 if name == "--help" else 0.3, f"{taken / python:.0f}x an empty Python"
            )

    @contextmanager
    def session(self, setup: str) -> Iterator[Session]:
        request = Request(self.model, setup, self.shapes)
        with request.compiled(CaptureBuilder(Discard(request.about))) as session:
            yield session

    def side(self, session: Session, sampler: str | None = None, rate: int | None = None) -> Side:
        def measure() -> float:
            chosen = choose_sampler(sampler)[0] if sampler else None
            if chosen and rate:
                chosen.rate = rate
            runner = session.start_profiled(fresh=True) if sampler else session.start()
            return median(runner.run(self.runs, warm_up=1 + self.runs // 10, sampler=chosen))

        return measure

    def sampling(self) -> None:
        with self.session(PINNED) as plain, self.session(PINNED) as sampled:
            for name, pair, sampler, rate, target in (
                ("perf", together, "perf", None, 3),
                ("perf at 10x the rate, as a control", together, "perf", 9973, None),
                # A thread that ptrace has stopped would hand the core to the other side.
                ("ptrace, run in turn", in_turn, "ptrace", None, None),
            ):
                if choose_sampler(sampler)[0]:
                    sides = partial(pair, self.side(plain), self.side(sampled, sampler, rate))
                    paired(f"slow-down: {name}", sides, self.pairs, target)

    def latency(self) -> None:
        """IREE's default build has its weights inline and uses the embedded linker."""
        self.build([], DEFAULT_BUILD)
        for name, setup in (("our build", PINNED), ("with weights=inline", f"{PINNED},weights=inline")):
            with self.session(setup) as session:
                sides = partial(
                    together, lambda: self.run_plain(PINNED, self.runs + 1)[1], self.side(session)
                )
                paired(f"against the default build: {name}", sides, self.pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", nargs="?", choices=["resnet50", "minilm"])
    parser.add_argument("--only", default="record,views,sampling,latency")
    arguments = parser.parse_args()
    for name in [arguments.model] if arguments.model else ["resnet50", "minilm"]:
        print(f"{name} on {SETUP}", flush=True)
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            if name == "resnet50":
                bench = Bench(reference_models.resnet50(folder), {}, 3, 8, folder)
            else:
                bench = Bench(reference_models.minilm(), reference_models.MINILM_SHAPES, 9, 20, folder)
            for part in arguments.only.split(","):
                getattr(bench, part)()
    finish()


if __name__ == "__main__":
    main()
