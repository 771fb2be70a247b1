"""Measures the backends `torch` and `inductor` on real models: what they cover, align and cost.

Name some of the models to measure only those.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import OPBLAME, finish, report, seconds

import opblame
from opblame.api.run import file_of

HERE = Path(__file__).parent
MODELS = sys.argv[1:] or ["minilm", "distilgpt2", "resnet50", "tiny_ops"]
RUNS = 30
"""A timed `record` makes this many plain inferences, and as many profiled ones."""
PAIRS = 5


def plain_command(*words):
    return [sys.executable, HERE / "torch_plain.py", *map(str, words)]


def plain(*words):
    done = subprocess.run(plain_command(*words), capture_output=True, text=True, check=True)
    return json.loads(done.stdout) if words[0] != "export" else None


def model_of(name):
    return f"{HERE / 'torch_models.py'}:{name}"


def launch_ms(run):
    return sum(row["ms"] for row in run.top()["rows"])


def profiled_cost(run):
    """The median of the profiled inferences over that of the plain ones. They take turns in one process."""
    lengths = file_of(run).capture.inference_lengths()
    return 100 * (median(lengths) / run.top()["latency_ms"] - 1)


def report_coverage(title, run, target):
    total = launch_ms(run)
    on_lines = sum(row["ms"] for row in run.top("line")["rows"])
    in_modules = sum(row["ms"] for row in run.top("scope")["rows"] if row["name"] != "(no scope)")
    report(f"{title}: no line or no module", 100 * (1 - min(on_lines, in_modules) / total), "%", target)


def report_alignment(title, a, b):
    """Counts as aligned only the rows that have time on both sides."""
    rows = opblame.diff(a, b)["rows"]
    aligned = [row for row in rows if row["a_ms"] and row["b_ms"] and row["type"] != "untied"]
    share = min(
        sum(row[side] for row in aligned) / sum(row[side] for row in rows) for side in ("a_ms", "b_ms")
    )
    report(f"{title}: not aligned", 100 * (1 - share), "%", 2)


def report_agreement(name, threads, folder):
    """The peer is the sum of all ops' own time in `torch.profiler`'s table. Fresh processes take turns.

    With two threads, a whole process of either side can be a fifth slower than the next. So each side's
    fastest one counts.
    """
    ours = []
    theirs = []
    for _ in range(PAIRS):
        with opblame.record(model_of(name), f"torch,threads={threads}", folder / "run.opb", runs=RUNS) as run:
            ours.append(launch_ms(run))
        theirs.append(plain("profile", name, "torch", threads, RUNS))
    ranges = " and ".join(f"{min(times):.1f} to {max(times):.1f} ms" for times in (ours, theirs))
    difference = 100 * (min(ours) / min(theirs) - 1)
    report("torch: op time against torch.profiler's", difference, "%", 5, ranges, either_way=True)


def report_record_time(name, backend, threads, folder):
    record = ["record", model_of(name), "--on", f"{backend},threads={threads}", "--runs", RUNS]
    ours = seconds([*OPBLAME, *record, "-o", folder / "timed.opb"])
    theirs = seconds(plain_command("run", name, backend, threads, 2 * RUNS))
    report(
        f"{backend}: record over a plain program", ours / theirs, "x", 1.5, f"{ours:.0f} s and {theirs:.0f} s"
    )


def measure(name, threads, folder):
    print(f"{name}, threads={threads}")
    captures = {}
    for backend, max_uncovered, max_cost in (("torch", 1, 5), ("inductor", 3, 3)):
        captures[backend] = folder / f"{backend}.opb"
        with opblame.record(
            model_of(name), f"{backend},threads={threads}", captures[backend], runs=100
        ) as run:
            report_coverage(backend, run, max_uncovered)
            report(f"{backend}: cost of a profiled inference", profiled_cost(run), "%", max_cost)
            if backend == "inductor":
                ours = [row["text"] for row in run.show("cpp")["rows"]]
                theirs = plain("code", name, backend, threads, 0).split("\n")
                differing = sum(a != b for a, b in zip(ours, theirs, strict=False)) + abs(
                    len(ours) - len(theirs)
                )
                report("inductor: generated lines that differ", differing, "", 0, f"of {len(ours):,}")
        report_record_time(name, backend, threads, folder)
    report_agreement(name, threads, folder)
    report_alignment("torch and inductor", captures["torch"], captures["inductor"])
    export = folder / f"{name}.onnx"
    if not export.exists():
        plain("export", name, "torch", threads, export)
    opblame.record(export, f"ort,threads={threads}", folder / "ort.opb", passes=False).close()
    report_alignment("torch and ort", captures["torch"], folder / "ort.opb")


def measure_tiny_ops(folder):
    print("tiny_ops, threads=1")
    with opblame.record(model_of("tiny_ops"), "torch,threads=1", folder / "run.opb") as run:
        report("torch: cost of a profiled inference", profiled_cost(run), "%", 15)


os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
with tempfile.TemporaryDirectory() as scratch:
    for model_name in MODELS:
        if model_name == "tiny_ops":
            measure_tiny_ops(Path(scratch))
            continue
        for thread_count in (1, 2):
            measure(model_name, thread_count, Path(scratch))
finish()
