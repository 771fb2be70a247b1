"""Measures opblame on ONNX Runtime and OpenVINO, each figure beside a baseline from the same run.

    PYTHONPATH=tests python benchmarks/runtimes.py [MODEL] [--only record,matching,printing,load]

The machine should be otherwise idle. Exit status 1 means that a target was missed.
"""

import argparse
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import onnx
import reference_models
from measuring import OPBLAME, finish, paired, report, seconds

import opblame
from opblame.build.builder import CaptureBuilder
from opblame.build.matching import Matcher
from opblame.build.matching.hints import hints_of, with_hints
from opblame.experiment.request import Request
from opblame.formats.onnx.input_specs import input_specs
from opblame.model.capture import Discard
from opblame.model.gc_pause import collector_paused
from opblame.model.graph import Graph
from opblame.runtime.inputs import InputRequest, make_inputs

SETUPS = ("ort,threads=1", "openvino,threads=1,precision=f32")
QUIET = """
import os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None
"""
BARE = """
import numpy
backend, model, inputs, counts = sys.argv[1], sys.argv[2], dict(numpy.load(sys.argv[3])), sys.argv[4:]
for profiled, count in enumerate(map(int, counts)):
    if backend == "ort":
        import onnxruntime
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.enable_profiling = 1, bool(profiled)
        options.profile_file_prefix = sys.argv[3]
        session = onnxruntime.InferenceSession(model, options)
        for _ in range(count):
            session.run(None, inputs)
        if profiled:
            os.remove(session.end_profiling())
    else:
        import openvino
        core = openvino.Core()
        read = core.read_model(model)
        read.reshape({name: array.shape for name, array in inputs.items()})
        config = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "PERF_COUNT": bool(profiled)}
        request = core.compile_model(read, "CPU", config).create_infer_request()
        for _ in range(count):
            request.infer(inputs)
"""
BENCHMARK_APP = "from openvino.tools.benchmark.main import main; main()"
PAIRS = 4


def best_of(count: int, work: Callable[[], object]) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        with collector_paused():
            work()
        times.append(time.perf_counter() - start)
    return min(times)


def repeated(graph: Graph, count: int) -> Graph:
    """Copies side by side, each with names of its own."""
    whole = Graph(known_as=None if graph.known_as is None else {})
    for index in range(count):

        def own(names, index=index):
            return [name and f"{index}{name}" for name in names]

        for original in graph.ops:
            hints = hints_of(original)
            name, named_after = own([original.name, hints.named_after])
            hints = replace(hints, named_after=named_after, made_from=tuple(own(hints.made_from)))
            op = with_hints(original, hints)
            op.name, op.inputs, op.outputs = name, own(op.inputs), own(op.outputs)
            whole.ops.append(op)
        whole.inputs += own(graph.inputs)
        whole.outputs += own(graph.outputs)
        whole.tensors |= zip(own(graph.tensors), graph.tensors.values(), strict=True)
        whole.constants |= zip(own(graph.constants), graph.constants.values(), strict=True)
        for name, names in (graph.known_as or {}).items():
            whole.known_as[f"{index}{name}"] = tuple(own(names))
    return whole


class Graphs(Discard):
    def add_graph(self, stage: str, graph: Graph) -> None:
        setattr(self, stage, graph)


class Bench:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.folder = name, folder
        self.seconds = 20 if name == "piper" else 7
        """Of a load test, with `bench`'s warm-up of a tenth. Piper's inferences are few and uneven."""
        self.model, options = reference_models.with_options(name, folder)
        request = InputRequest(options.get("shapes", {}), options.get("inputs"))
        self.arrays = make_inputs(input_specs(onnx.load(self.model), self.model), request)
        self.inputs = folder / "inputs.npz"
        np.savez(self.inputs, **self.arrays)

    def record(self) -> None:
        capture = self.folder / "run.opb"
        for setup in SETUPS:
            backend, rounds = setup.partition(",")[0], []
            for _ in range(3):
                command = ["record", self.model, "--on", setup, "--inputs", self.inputs, "-o", capture]
                ours = seconds([*OPBLAME, *command, "--no-passes"])
                with closing(sqlite3.connect(capture)) as database:
                    [(runs,)] = database.execute("SELECT count(*) FROM inferences WHERE profiled")
                count = runs + 1 + runs // 10  # With the warm-up. A trial of two goes before the plain ones.
                bare = seconds(
                    [sys.executable, "-c", QUIET + BARE, backend, self.model, self.inputs, count + 2, count]
                )
                rounds.append(((ours - 1) / bare, ours, bare))
            ratio, ours, bare = median(rounds)
            report(
                f"{backend}: record --no-passes, less 1 s",
                ratio,
                "x",
                1.5,
                f"{ours:.1f} s against {bare:.1f} s",
            )
            with opblame.open(capture) as run:
                top, asm = run.top(), run.show("asm", hot=True)
            total, launched = top["total_ms"], sum(row["ms"] for row in top["rows"])
            bases = ", ".join(f"{ms / launched:.0%} {basis}" for basis, ms in top["basis_ms"].items() if ms)
            report(
                f"{backend}: launch time without a node",
                100 - 100 * top["attributed_ms"] / launched,
                "%",
                1,
                bases,
            )
            report(
                f"{backend}: time outside launches",
                100 - 100 * launched / total,
                "%",
                None,
                f"of {total:.1f} ms",
            )
            bases = ", ".join(f"{ms / total:.0%} {basis}" for basis, ms in asm["basis_ms"].items() if ms)
            report(
                f"{backend}: time on instructions",
                100 - 100 * asm["unattributed_ms"] / total,
                "%",
                None,
                bases,
            )

    def matching(self) -> None:
        for setup in SETUPS if self.name == "piper" else ():
            request = Request(self.model, setup, inputs=self.inputs)
            graphs = Graphs(request.about)
            with request.compiled(CaptureBuilder(graphs)) as session:
                runner = session.start_profiled()
                runner.run(1)
                runner.profile()
                session.complete([])
            times = {}
            for count in (1, 8):
                source, target = repeated(graphs.source, count), repeated(graphs.graph, count)
                times[count] = best_of(3, lambda source=source, target=target: Matcher(source).match(target))
            backend, nodes = setup.partition(",")[0], len(graphs.source.ops)
            report(f"{backend}: matching {nodes:,} nodes", times[1], "s", 2)
            report(f"{backend}: time per node, with 8 times as many", times[8] / times[1] / 8, "x", 1.5)

    def printing(self) -> None:
        if self.name == "resnet50":
            from opblame import ovhelper

            core = ovhelper.ov.Core()
            reading = best_of(3, partial(core.read_model, self.model))
            taken = best_of(3, partial(ovhelper.generate_str, core.read_model(self.model)))
            report("ovhelper.generate_str", taken, "s", 0.5, f"{taken / reading:.1f}x reading the model")
            opblame.record(self.model, SETUPS[1], capture := self.folder / "print.opb", runs=1).close()
            python = median(seconds([sys.executable, "-c", ""]) for _ in range(5))
            taken = median(seconds([*OPBLAME, "show", capture, "source", "--details"]) for _ in range(5))
            report("opblame show source --details", taken, "s", 0.5, f"{taken / python:.0f}x an empty Python")

    def _benchmark_app(self, streams: int) -> subprocess.Popen[str]:
        """Once it has begun to measure."""
        files = []
        for index, (name, array) in enumerate(self.arrays.items()):
            np.save(self.folder / f"{index}.npy", array)
            # It cannot parse a name with a slash, and a lone input needs none.
            files.append(f"{name}:" * (len(self.arrays) > 1) + str(self.folder / f"{index}.npy"))
        shapes = ",".join(
            f"{name}{json.dumps(array.shape)}".replace(" ", "") for name, array in self.arrays.items()
        )
        options = {
            "-m": self.model,
            "-i": ",".join(files),
            "-shape": shapes,
            "-t": self.seconds,
            "-hint": "none",
        }
        options |= {"-api": "sync" if streams == 1 else "async", "-infer_precision": "f32"}
        options |= dict.fromkeys(("-nthreads", "-nstreams", "-nireq"), streams)
        options |= {"-ip": "f32"} if self.name == "resnet50" else {}  # Or it would take an image for bytes.
        words = [str(word) for option in options.items() for word in option]
        command = [sys.executable, "-u", "-c", QUIET + BENCHMARK_APP, *words]
        app = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        next(line for line in app.stdout if "First inference took" in line)
        return app

    def _together(self, streams: int) -> list[float]:
        """Both measure at once on the same cores, so that whatever slows the machine slows both."""
        with ExitStack() as stack:
            cores, pool, outputs = os.sched_getaffinity(0), stack.enter_context(ThreadPoolExecutor(1)), []
            os.sched_setaffinity(0, sorted(cores)[:streams])
            stack.callback(os.sched_setaffinity, 0, cores)

            def output_of(app: subprocess.Popen[str]) -> str:
                """Busy loops then stand in for it, or the rest of `bench` would have the cores to itself."""
                output = app.communicate()[0]
                for _ in range(streams):
                    stack.callback(subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]).kill)
                return output

            def start_app(step: str) -> None:
                if step == f"running with {streams} in flight":
                    outputs.append(pool.submit(output_of, self._benchmark_app(streams)))

            setup = f"openvino,threads={streams},streams={streams},precision=f32"
            result = opblame.bench(
                self.model, setup, inputs=self.inputs, seconds=self.seconds / 1.1, progress=start_app
            )
            row, output = result["rows"][-1], outputs[0].result()
        if streams == 1:
            return [float(re.search(r"Median: +([\d.]+)", output)[1]), row["latency_ms"]["p50"]]
        return [float(re.search(r"Throughput: +([\d.]+)", output)[1]), row["per_second"]]

    def load(self) -> None:
        for name, streams in (("latency", 1), ("throughput", 2)):
            paired(
                f"bench against benchmark_app: {name}",
                partial(self._together, streams),
                PAIRS,
                5,
                either_way=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", nargs="?", choices=reference_models.NAMES)
    parser.add_argument("--only", default="record,matching,printing,load")
    arguments = parser.parse_args()
    for name in [arguments.model] if arguments.model else reference_models.NAMES:
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as folder:
            bench = Bench(name, Path(folder))
            for part in arguments.only.split(","):
                getattr(bench, part)()
    finish()


if __name__ == "__main__":
    main()
