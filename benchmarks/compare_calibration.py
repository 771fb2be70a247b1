"""How often `compare`, at its default settings, reports what is not there, and misses what is; and how soon.

PYTHONPATH=tests python benchmarks/compare_calibration.py
    [--only speed|ort|openvino|iree|real] [--scale 0.25] [--keep FOLDER]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import count, product
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from measuring import OPBLAME, finish, released_source, report, seconds
from onnx import helper
from reference_models import minilm, resnet50, with_more_work
from zoo import LIGHT

SHAPE = ["--shape", "input_ids=1x128"]
DECIDED = ("slower", "faster")
BASELINE_EVERY = 4
_numbers = count()


class Runner:
    def __init__(self, folder: Path, keeps: bool) -> None:
        self.folder = folder
        self.keeps = keeps
        self.seconds: list[float] = []

    def compare(self, name: str, *words: object) -> dict[str, Any]:
        output, start = self.folder / f"{name}-{next(_numbers)}.opb", time.perf_counter()
        command = [*OPBLAME, "compare", *map(str, words), "--json"]
        if self.keeps:
            command += ["-o", str(output)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        self.seconds.append(time.perf_counter() - start)
        result = json.loads(done.stdout)
        found = [f"{row['name']} {row['paired_ratio']:.2f}x" for row in decided(result)][:3]
        whole = result["end_to_end"]
        print(
            f"    {output.stem}: {self.seconds[-1]:.1f} s, {result['rounds']} rounds,",
            f"whole {whole['ratio']:.3f}x {whole['verdict']}",
            *found,
        )
        sys.stdout.flush()
        return result


def decided(result: dict[str, Any]) -> list[dict[str, Any]]:
    return [row for row in (*result["rows"], *result["pooled"]) if row["verdict"] in DECIDED]


@contextmanager
def busy() -> Iterator[None]:
    """A neighbour that takes a core and sweeps the caches."""
    code = "import numpy as np\na = np.ones(1 << 22)\nwhile True: a += 1"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        try:
            yield
        finally:
            process.kill()


def false_alarms(runner: Runner, setup: str, times: int, allowed: int) -> None:
    alarms, seen = 0, []
    for number in range(times):
        with busy() if number % 2 else nullcontext():
            name = f"{setup}-{'busy' if number % 2 else 'quiet'}"
            result = runner.compare(name, minilm(), "--on", setup, "--on", setup, *SHAPE)
        alarms += bool(decided(result)) or result["end_to_end"]["verdict"] in DECIDED
        seen.append(100 * result["detectable"])
    report(f"{setup}: comparisons with a false verdict, of {times}", alarms, "", allowed)
    report(f"{setup}: smallest change seen in a row, quiet", np.median(seen[::2]), "%")
    report(f"{setup}: the same beside a busy process", np.median(seen[1::2]), "%")


def planted_model(runner: Runner, number: int, more: float) -> tuple[str, Path]:
    node = f"/encoder/layer.{number % 6}/{('output', 'intermediate')[number // 6 % 2]}/dense/MatMul"
    return node, with_more_work(minilm(), node, more, runner.folder / "planted.onnx")


def baseline_command(folder: Path) -> list[object]:
    """The release's `compare` always ran ten rounds."""
    source = released_source(folder)["PYTHONPATH"]
    return ["env", f"PYTHONPATH={source}", sys.executable, "-m", "opblame", "compare"]


def speed(runner: Runner, times: int) -> None:
    """A trial counts if it finds the node, alone, within 40% of the baseline's time."""
    baseline = baseline_command(runner.folder)
    baseline_seconds, shares, found = [], [], []
    for number in range(times):
        node, heavier = planted_model(runner, number, 0.2)
        os.sync()  # Writing the model back would disturb the first rounds.
        if number % BASELINE_EVERY == 0:
            baseline_seconds.append(seconds([*baseline, minilm(), heavier, "--rounds", 10, *SHAPE]))
        result = runner.compare("speed", minilm(), heavier, *SHAPE)
        found.append([(row["verdict"], row["nodes"]) for row in decided(result)] == [("slower", [node])])
        shares.append(100 * runner.seconds[-1] / baseline_seconds[-1])
    detail = f"{min(shares):.0f}% to {max(shares):.0f}% of {np.median(baseline_seconds):.1f} s"
    report("ort: median time to find +20%, of the baseline's", np.median(shares), "%", 40, detail)
    report(f"ort: +20% not found alone, of {times}", found.count(False), "", times // 20)
    late = sum(not is_found or share > 40 for is_found, share in zip(found, shares, strict=True))
    report(f"ort: not found alone within 40%, of {times}", late, "", times // 20)


def planted(runner: Runner, setup: str, more: float, times: int, allowed: int) -> None:
    missed, ratios, shares = 0, [], []
    for number in range(times):
        node, heavier = planted_model(runner, number, more)
        result = runner.compare(f"{setup}-planted", minilm(), heavier, "--on", setup, *SHAPE)
        [row] = [row for row in result["rows"] if node in row["nodes"]]
        missed += not (row["verdict"] == "slower" and decided(result) == [row])
        ratios.append(100 * (row["paired_ratio"] - 1))
        shares.append(100 * row["a_ms"] / result["a"]["total_ms"])
    detail = f"measured {min(ratios):+.0f}% to {max(ratios):+.0f}%, in {np.median(shares):.1f}% of the time"
    report(f"{setup}: +{more:.0%} not found alone, of {times}", missed, "", allowed, detail)


def real_changes(runner: Runner) -> None:
    path, shape = runner.folder / "round.onnx", [4096, 128]
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Round", ["x"], ["y"], "round")], "round", *ends)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    [row] = decided(runner.compare("round", path, "--on", "ort==1.20.0", "--on", "ort==1.21.0"))
    report("Round, ONNX Runtime 1.21.0 against 1.20.0", 1 / row["paired_ratio"], "x", detail=row["verdict"])
    words = ["bisect", str(path), "--good", "ort==1.18.0", "--bad", "ort==1.22.0", "--json"]
    first_bad = json.loads(subprocess.check_output([*OPBLAME, *words]))["first_bad"]
    report("Round: bisect does not end at 1.21.0", first_bad != "ort==1.21.0", "", 0, first_bad)

    model = resnet50(runner.folder)
    rows = runner.compare("nchwc", model, "--on", "ort,opt=99", "--on", "ort,opt=2")["rows"]
    lost = [row for row in rows if any("nchwc.Conv" in str(cause["a"]) for cause in row["causes"])]
    slower = sum(row["verdict"] == "slower" for row in lost)
    report("ResNet-50: Convs not seen to lose NCHWc, of 53", 53 - len(lost), "", 0, f"{slower} are slower")
    aligned = runner.compare("runtimes", model, "--on", "ort", "--on", "openvino")["aligned"]
    report("ResNet-50: time not aligned, ort and openvino", 100 * (1 - aligned), "%", 2)
    for name, setup in product(("inception_v1", "inception_v2"), ("openvino", "iree")):
        quickly = ["--rounds", 2, "--budget", 5, "--no-passes"]
        twins = runner.compare(
            name, LIGHT / f"light_{name}.onnx", "--on", "ort,opt=2", "--on", setup, *quickly
        )
        report(f"{name}: time not aligned, ort and {setup}", 100 * (1 - twins["aligned"]), "%", 2)
    first = runner.compare("O3", model, "--on", "iree", "--on", "iree,flag=--iree-opt-level=O3")["first_pass"]
    report("ResNet-50: no first differing pass at O3", first is None, "", 0, str(first))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["speed", "ort", "openvino", "iree", "real"])
    parser.add_argument("--scale", type=float, default=1.0, help="of the number of comparisons")
    parser.add_argument("--keep", type=Path, help="a folder for the comparisons")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(options.keep or Path(folder), keeps=bool(options.keep))
        runner.folder.mkdir(exist_ok=True)
        if options.only in (None, "speed"):
            speed(runner, max(1, round(20 * options.scale)))
        if options.only in (None, "ort"):
            false_alarms(runner, "ort", 2 * max(1, round(50 * options.scale)), int(2 * options.scale))
            report(
                "ort: the longest comparison",
                max(runner.seconds),
                "s",
                120,
                f"median {np.median(runner.seconds):.0f}",
            )
        for setup in ("openvino", "iree"):
            if options.only in (None, setup):
                planted(runner, setup, 0.5, max(1, round(2 * options.scale)), 0)
                false_alarms(runner, setup, 2 * max(1, round(2 * options.scale)), 0)
        if options.only in (None, "real"):
            real_changes(runner)
    finish()


if __name__ == "__main__":
    main()
