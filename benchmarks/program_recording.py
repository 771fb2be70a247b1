"""Measures `opblame record -- COMMAND` on real programs: what it costs them, and whether it is right.

python benchmarks/program_recording.py FOLDER [NAME...]

FOLDER is that of decoder_exports.py.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import reference_models
from measuring import OPBLAME, finish, paired, report, together
from program_support import rows_model
from scipy.optimize import brentq
from support import model, node, saved, tensor

import opblame
from opblame.runtime.program_log import prepare_hook
from opblame.tools.registry import HOOKS

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1", "KINETO_LOG_LEVEL": "6"}

PROGRAMS = Path(__file__).with_name("programs")
PAIRS = 4
MAX_SLOWDOWN = {"ort": 5, "openvino": 5, "torch": 15}
MAX_CLOCK_ERROR = 5
MAX_MISPLACED = 7
MIN_KEPT_SHARE = 0.02


class Program(NamedTuple):
    runtime: str
    script: str
    arguments: list[object]

    @property
    def words(self):
        return [str(PROGRAMS / self.script), *map(str, self.arguments)]


def printed(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    return json.loads(done.stdout.splitlines()[-1])


def alone(program, **options):
    return printed([sys.executable, *program.words], **options)


def hooked(program, **options):
    """Runs it as `record` does, without the replays, which come after the program has ended."""
    with tempfile.TemporaryDirectory() as folder:
        hooks = {hook.module: hook.file for hook in HOOKS.values() if hook.file}
        environment = prepare_hook(Path(folder), hooks, keeps_inputs=False, with_passes=True)
        return alone(program, env=environment, **options)


def measure_slowdown(name, program):
    """Both run at once on one core, and each reports its processor time from its first call to its last."""
    one_core = {"preexec_fn": lambda: os.sched_setaffinity(0, {0})}

    def pair():
        return together(lambda: alone(program, **one_core)["cpu"], lambda: hooked(program, **one_core)["cpu"])

    paired(f"{name}: slowdown", pair, PAIRS, MAX_SLOWDOWN[program.runtime])


def own_ms(row, calls):
    """Returns what the program's own clock says of a workload."""
    if row["phase"]:
        return sum(calls[row["phase"]])
    model_name = "minilm" if "input_ids" in row["shapes"] else "piper"
    low, _, high = next(iter(row["shapes"].values())).partition("x")[2].partition("..")
    lengths = range(int(low), int(high or low) + 1)
    return sum(sum(calls.get(f"{model_name} {length}", ())) for length in lengths)


def misplaced(a, b):
    """Returns the percentage of the time that two profiles give to different keys."""
    total_a, total_b = a.total(), b.total()
    return 50 * sum(abs(a[key] / total_a - b[key] / total_b) for key in {*a, *b})


def without_profiler(rows, plain_ms):
    """Takes the same cost out of each event, such that the rows add up to `plain_ms`."""

    def times(cost):
        return [max(row["ms"] - cost * row["calls"], MIN_KEPT_SHARE * row["ms"]) for row in rows]

    shortest = min(row["ms"] / row["calls"] for row in rows if row["ms"])
    most = min(3 * shortest, 0.02)
    if sum(times(0)) <= plain_ms:
        return times(0)
    return times(
        most if sum(times(most)) >= plain_ms else brentq(lambda c: sum(times(c)) - plain_ms, 0, most)
    )


def ort_profiles(program, run, folder):
    """Returns the nodes' times in the recording, and in a profile of every call."""
    ours, truth = Counter(), Counter()
    workloads = run.top()["rows"]
    for number, path in enumerate(word for word in program.arguments if isinstance(word, Path)):
        own = [row for row in workloads if row["model"] == path.name]
        steady_ms = sum(row["ms"] - row["warm_up_ms"] - row["profiler_ms"] for row in own)
        with opblame.import_files([folder / f"{number}.json", path], folder / "truth.opb") as imported:
            rows = imported.top("launch")["rows"]
        times = without_profiler(rows, json.loads((folder / "plain.json").read_text())[number])
        for row, ms in zip(rows, times, strict=True):
            truth[path.name, *row["nodes"][:1]] += ms * steady_ms / sum(times)
        for row in run.top("launch")["rows"]:
            ours[path.name, *row["nodes"][:1]] += sum(row["workloads"].get(each["id"], 0) for each in own)
    return ours, truth


def openvino_profiles(program, run, folder):
    rows = run.top("launch")["rows"]
    ours = Counter()
    leaders = {}
    for row in rows:
        leader = (row["nodes"] or [row["name"]])[0]
        ours[leader] += row["ms"]
        leaders |= {name: leader for name in row["nodes"] if name not in leaders}
    truth = Counter()
    for layer, seconds in json.loads((folder / "0.json").read_text()).items():
        truth[leaders.get(layer, layer)] += seconds
    return ours, truth


def torch_profiles(program, run, folder):
    ours = Counter()
    for workload in run.top()["rows"]:
        result = run.workload(workload["id"]).top()
        weight = (workload["ms"] - workload["profiler_ms"]) / (result["total_ms"] - result["profiler_ms"])
        for row in result["rows"]:
            ours[f"{workload['phase']} {row['id'].partition(':')[2]} {row['type']}"] += weight * row["ms"]
    return ours, Counter(json.loads((folder / "0.json").read_text()))


PROFILES = {"ort": ort_profiles, "openvino": openvino_profiles, "torch": torch_profiles}


def measure_answers(name, program, folder):
    expected = alone(program)["output"]
    path = folder / "run.opb"
    own = printed([*OPBLAME, "record", "-o", path, "--no-passes", "--", sys.executable, *program.words])
    report(f"{name}: outputs that changed", int(own["output"] != expected), "", 0)
    with opblame.open(path) as run:
        for row in run.top()["rows"]:
            clock_ms = own_ms(row, own["calls"])
            detail = f"{row['profiler_ms'] / row['ms']:.1%} of it is `profiler_ms`"
            error = 100 * (row["ms"] / clock_ms - 1)
            report(f"{name}: clock, {row['id'][-20:]}", error, "%", MAX_CLOCK_ERROR, detail, either_way=True)
        truths = []
        for _ in range(2):
            command = [sys.executable, PROGRAMS / "every_call.py", program.runtime, folder, *program.words]
            subprocess.run(command, check=True, capture_output=True)
            ours, truth = PROFILES[program.runtime](program, run, folder)
            truths.append(truth)
    worst = max(misplaced(ours, truth) for truth in truths)
    detail = f"the worse of two; those two differ by {misplaced(*truths):.1f}%"
    report(f"{name}: misplaced", worst, "%", MAX_MISPLACED, detail)


def measure_short_calls(folder):
    path = rows_model(folder / "rows.onnx", products=8)
    for runtime in MAX_SLOWDOWN:
        ms = median(alone(Program(runtime, "short_calls.py", [runtime, path, 100, 200]))["calls"]["call"])
        program = Program(runtime, "short_calls.py", [runtime, path, max(1, round(108 / ms) - 8), 3000])
        measure_slowdown(f"{runtime}, calls of {median(alone(program)['calls']['call']):.1f} ms", program)


def measure_million_calls(folder):
    proto = model([node("Shape", "x", "y")], [tensor("x", list("abcd"))], [tensor("y", [4], np.int64)])
    program = Program("ort", "many_shapes.py", [saved(proto, folder / "shape.onnx")])
    with_hook = hooked(program)
    report("a million shapes: added memory", (with_hook["memory"] - alone(program)["memory"]) / 1e6, "MB", 20)
    report("a million shapes: disk", with_hook["disk"] / 1e6, "MB", 20)


def main():
    exports = Path(sys.argv[1]).absolute()
    programs = {
        "generate": Program("torch", "generate.py", []),
        "optimum": Program("ort", "decode.py", [exports / "optimum/model.onnx"]),
        "genai-f32": Program("ort", "decode.py", [exports / "genai-f32/model.onnx"]),
        "genai-int4": Program("ort", "decode.py", [exports / "genai-int4/model.onnx"]),
        "stateful": Program("openvino", "decode.py", [exports / "stateful/openvino_model.xml"]),
        "service": Program("ort", "service.py", [reference_models.minilm(), reference_models.piper()]),
    }
    others = {"short": measure_short_calls, "million": measure_million_calls}
    for name in sys.argv[2:] or [*programs, *others]:
        with tempfile.TemporaryDirectory() as folder:
            if name in others:
                others[name](Path(folder))
            else:
                measure_answers(name, programs[name], Path(folder))
                measure_slowdown(name, programs[name])
    finish()


if __name__ == "__main__":
    main()
