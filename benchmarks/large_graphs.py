"""Measures `record` of 30,000 nodes, and `report` and `diff` of 50,000.

    python benchmarks/large_graphs.py [--keep FOLDER] [--only record,views]

Exit status 1 means that a target was missed.
"""

import argparse
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
import onnx
from measuring import OPBLAME, finish, released_source, report, run, seconds
from onnx import TensorProto, helper, numpy_helper

WIDTH = 16
ROUNDS = 3
BARE = """
import json, os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.enable_profiling, options.profile_file_prefix = True, sys.argv[1]
session = onnxruntime.InferenceSession(sys.argv[1], options)
for _ in range(int(sys.argv[2])):
    session.run(None, {"x": numpy.zeros((1, 16), numpy.float32)})
profile = session.end_profiling()
json.load(open(profile))
os.remove(profile)
"""
BLOCKS = {
    "plain": ("Sin", "Cos", "Tanh", "Abs", "Neg"),
    "fused": ("MatMul", "Add", "Relu", "Mul", "Tanh"),
}
"""ONNX Runtime leaves the first as it is. Of the second it makes one op of the first three, in two steps."""


def write_model(path: Path, node_count: int, block: tuple[str, ...]) -> Path:
    random = np.random.default_rng(0)
    nodes = []
    weights = []
    last = "x"
    for index in range(node_count):
        number, position = divmod(index, len(block))
        op = block[position]
        inputs = [last]
        if op in ("MatMul", "Add", "Mul"):
            shape = (WIDTH, WIDTH) if op == "MatMul" else (WIDTH,)
            weights.append(numpy_helper.from_array(random.random(shape, np.float32) - 0.5, f"w{index}"))
            inputs.append(f"w{index}")
        last = f"t{index}"
        nodes.append(helper.make_node(op, inputs, [last], f"/blocks.{number}/{'abcde'[position]}/{op}"))
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, WIDTH]) for name in ("x", last)]
    graph = helper.make_graph(nodes, "large", ends[:1], ends[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def measure_record(folder: Path, name: str) -> None:
    model = write_model(folder / f"{name}-30.onnx", 30_000, BLOCKS[name])
    capture = model.with_suffix(".opb")
    pairs = []
    for _ in range(ROUNDS):
        ours = seconds([*OPBLAME, "record", model, "-o", capture])
        with closing(sqlite3.connect(capture)) as database:
            [(runs,)] = database.execute("SELECT count(*) FROM inferences WHERE profiled")
        pairs.append((ours, seconds([sys.executable, "-c", BARE, model, runs + 1])))  # One is the warm-up.
    detail = f"{median(ours for ours, _ in pairs):.1f} s, and {median(bare for _, bare in pairs):.1f} s"
    report(f"{name}: record, over the bare script", median(a / b for a, b in pairs), "x", 1.5, detail)


def measure_views(folder: Path, name: str, released: dict[str, str]) -> None:
    model = write_model(folder / f"{name}-50.onnx", 50_000, BLOCKS[name])
    a, b = (folder / f"{name}-{side}.opb" for side in "ab")
    for capture in (a, b):
        if not capture.exists():
            seconds([*OPBLAME, "record", model, "--on", "ort,threads=1", "-o", capture])
    for words in (["report", a, "-o", folder / "page.html"], ["diff", a, b]):
        pairs = [(run(*OPBLAME, *words), run(*OPBLAME, *words, environment=released)) for _ in range(ROUNDS)]
        for column, (what, unit, target) in enumerate([("time", "s", 0.333), ("memory", "MB", 0.5)]):
            now, before = (median(pair[side][column] for pair in pairs) for side in (0, 1))
            detail = f"{now:.1f} {unit}, and {before:.1f} {unit}"
            report(f"{name}: {words[0]}, {what} over the release's", now / before, "x", target, detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the captures, which are then made only once")
    parser.add_argument("--only", default="record,views")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        released = released_source(Path(temporary))
        for name in BLOCKS:
            if "record" in arguments.only:
                measure_record(folder, name)
            if "views" in arguments.only:
                measure_views(folder, name, released)
    finish()


if __name__ == "__main__":
    main()
