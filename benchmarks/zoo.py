"""Runs every command on models that the tests have not seen, and prints how much time reaches a node.

    python benchmarks/zoo.py EXPORTS [--on BACKEND...] [--only MODEL...] [--keep FOLDER]

EXPORTS is the folder of `zoo_exports.py`. A model that a runtime refuses is a result.
Exit status 1 means that a command of opblame failed on a model that it had recorded.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import onnx
from measuring import OPBLAME, finish, missed

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
FORMATS = ("chrome", "pprof", "speedscope", "collapsed", "model-explorer", "csv", "parquet")


def command(folder: Path, *words: object) -> tuple[Any, str]:
    """Its answer, or else its message."""
    done = subprocess.run([*OPBLAME, *map(str, words), "--json"], cwd=folder, capture_output=True, text=True)
    if done.returncode in (0, 1):
        return json.loads(done.stdout), ""
    return None, done.stderr[done.stderr.find("error: ") :].partition("\n")[0][:300]


def misplaced(model: Path, top: Any) -> list[str]:
    """Nodes that lead the launch of a Conv or a product, and are neither."""
    graph = onnx.load(model, load_external_data=False).graph
    heavy = {node.name for node in graph.node if node.op_type in ("Conv", "MatMul", "Gemm")}
    launches = [row["nodes"] for row in top["rows"] if row["nodes"] and not row["inserted"]]
    return [nodes[0] for nodes in launches if nodes[0] not in heavy and heavy.intersection(nodes)]


def try_all(model: Path, on: str, folder: Path, top: Any) -> list[str]:
    """What failed, or has an answer that does not add up."""
    node = next(row["nodes"][0] for row in top["rows"] if row["nodes"] and not row["inserted"])
    stages = [row["stage"] for row in command(folder, "passes", "run.opb")[0]["rows"]]
    middle = stages[len(stages) // 2]
    views = [("top", "--by", by) for by in ("node", "kernel", "type", "scope")]
    views += [("show", stage) for stage in ("source", middle, "graph", "schedule")]
    views += [("show", middle, "--diff"), ("show", "asm", "--node", node), ("passes", "--node", node)]
    views += [("show", "graph", "--with", "schedule"), ("blame", node), ("graph", "-o", "run.svg")]
    views += [("memory",), ("report",), ("diff", "run.opb"), *(("export", "--to", to) for to in FORMATS)]
    commands = [(word, "run.opb", *rest) for word, *rest in views]
    commands += [("bench", model, "--on", on, "--count", 3), ("check", model, "--on", on)]
    commands += [("repro", model, node, "--on", on, "-o", "repro")]
    commands += [
        ("compare", model, "--on", "ort,opt=2", "--on", on, "--rounds", 2, "--budget", 10, "--no-passes")
    ]
    trouble = [f"{name} leads a contraction's launch" for name in misplaced(model, top)[:1]]
    missed.extend(f"{each} in {model.stem} on {on}" for each in trouble)
    for words in commands:
        result, why = command(folder, *words)
        if result and "elsewhere_ms" in result:
            parts = (
                sum(row["ms"] for row in result["rows"]) + result["elsewhere_ms"] + result["unattributed_ms"]
            )
            why = "its time does not add up" * (abs(parts - result["total_ms"]) > 1e-6 * result["total_ms"])
        if why:
            missed.append(f"{words[0]} of {model.stem} on {on}")
        elif words[0] == "check" and not result["ok"]:
            why = f"differs from the reference at {result['first_bad_node']} ({result['cause']})"
        elif words[0] == "compare" and result["aligned"] < 0.98:
            why = f"aligns {result['aligned']:.1%} with ort"
        trouble += [f"{words[0]}: {why}"] * bool(why)
    return trouble


def measure(model: Path, on: str, folder: Path) -> None:
    start, name = time.monotonic(), model.stem.removeprefix("light_")
    (folder := folder / f"{name}-{on}").mkdir(parents=True, exist_ok=True)
    top, why = command(folder, "record", model, "--on", on, "--runs", 5, "-o", "run.opb")
    if top is None:
        print(f"| {name} | {on} | | | {why} |", flush=True)
        return
    launched, trouble = sum(row["ms"] for row in top["rows"]), try_all(model, on, folder, top)
    shares = f"{top['attributed_ms'] / launched:.1%} | {top['basis_ms']['guessed'] / launched:.1%}"
    print(f"| {name} | {on} | {shares} | {'; '.join(trouble)} | {time.monotonic() - start:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("exports", type=Path)
    parser.add_argument("--on", nargs="+", default=["ort", "openvino", "iree"])
    parser.add_argument("--only", nargs="+", default=[""])
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    models = [path for path in sorted(LIGHT.glob("*.onnx")) if "resnet50" not in path.name]
    models += sorted(options.exports.absolute().glob("*.onnx"))
    print(
        "| Model | Backend | Launch time on a node | Guessed | Trouble | Seconds |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as temporary:
        for on in options.on:
            for model in (path for path in models if any(part in path.stem for part in options.only)):
                measure(model, on, options.keep or Path(temporary))
    finish()


if __name__ == "__main__":
    main()
