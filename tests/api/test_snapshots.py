"""The answers for each stored capture and each importer, compared with those in `snapshots/`.

Only the public API is used, so these tests hold while the code behind it moves. After a change that is
meant to alter an answer, write the snapshots again and review their diff:

    OPBLAME_UPDATE_SNAPSHOTS=1 pytest tests/api/test_snapshots.py

The inputs in `fixtures/` are real outputs of each tool, with folders cut from their paths:

    ort/       ONNX Runtime 1.32 on mlp.onnx, with all optimisations and with none. The model has no
               convolution, so the graph that an import makes of it is the same on every processor.
    openvino/  benchmark_app 2026.5 on cnn.onnx.
    xla/       TensorFlow 2.22: some passes of one module, whose name is shortened, and the profiler's
               events for its instructions, rewritten as a Chrome trace.
    mlir/      prog.mlir, lowered by mlir-opt 19, and its first samples under perf.
    onednn/    Some operations of a network in PyTorch 2.13, with AVX2 and with SSE4.1.
"""

import difflib
import json
import os
import zlib
from importlib import metadata

import pytest
from places import FIXTURES, ROOT

import opblame

SNAPSHOTS = ROOT / "tests/snapshots"
UPDATE_COMMAND = "OPBLAME_UPDATE_SNAPSHOTS=1 pytest tests/api/test_snapshots.py"

GROUPINGS = ("launch", "node", "kernel", "type", "scope", "layer")
LOG_GROUPINGS = ("operation", "primitive", "implementation")

MAX_ITEMS = 16
"""A longer list is stored as this many of its items and a checksum of all, to keep the files small.

If only a checksum differs, raise this number and write the snapshots before and after the change.
"""
MAX_DIFF_LINES = 80

CAPTURES = {
    "capture": "format-1.opb",
    "capture-with-plan": "plan-format-1.opb",
    "capture-of-log": "log-format-1.opb",
    "comparison-side-b": "comparison-format-1.opb:B",
    "program-workload": "program-format-1.opb:d-decode",
    "device": "device-format-1.opb",
    "ranks": "ranks-format-1.opb",
    "rank-0": "ranks-format-1.opb:rank0",
}
COMPARISONS = {"comparison": "comparison-format-1.opb"}

IMPORTS = {
    "ort": ["ort/optimised.json"],
    "ort-with-model": ["ort/optimised.json", "ort/mlp.onnx"],
    "ort-with-another-model": ["ort/optimised.json", "openvino/cnn.onnx"],
    "openvino-counters": ["openvino/counters.csv"],
    "openvino-graph": ["openvino/exec_graph.xml", "openvino/counters.csv"],
    "openvino-with-model": ["openvino/exec_graph.xml", "openvino/counters.csv", "openvino/cnn.onnx"],
    "pytorch": ["pytorch-2.13.trace.json.gz"],
    "xla": ["xla/dump", "xla/trace.json"],
    "glow": ["glow/float", "glow/smallnet.onnx.gz"],
    "onnx-mlir-samples": ["onnx_mlir/debug", "onnx_mlir/tiny.onnx.gz"],
    "onnx-mlir-reports": [
        "onnx_mlir/profile/run.log.gz",
        "onnx_mlir/reports/simd.log",
        "onnx_mlir/tiny.onnx.gz",
    ],
    "mlir-passes": ["mlir/passes.log"],
    "objdump-and-perf": [
        "mlir/prog.mlir",
        "mlir/listing.txt",
        "mlir/lines.txt",
        "mlir/segments.txt",
        "mlir/perf-script.txt",
    ],
    "onednn": ["onednn/avx2.log"],
}

DIFFS = {
    "diff-ort": (["ort/unoptimised.json"], ["ort/optimised.json"]),
    "diff-ort-with-model": (["ort/unoptimised.json", "ort/mlp.onnx"], ["ort/optimised.json", "ort/mlp.onnx"]),
    "diff-onednn": (["onednn/avx2.log"], ["onednn/sse41.log"]),
}

START_A_RUNTIME = {"ort-with-model", "ort-with-another-model", "openvino-with-model", "diff-ort-with-model"}
"""In these cases, the installed runtime reads the model. OpenVINO does not compile it, so it may have a
convolution."""


def cases(names):
    return [
        pytest.param(name, marks=[pytest.mark.runtime] if name in START_A_RUNTIME else []) for name in names
    ]


def refusal(error):
    return {"refused": error.message, "hint": error.hint}


def ask(question, *arguments, **options):
    """Returns the answer, or else the refusal."""
    try:
        return question(*arguments, **options)
    except opblame.OpblameError as error:
        return refusal(error)


def main_stages(stages):
    """Returns the source, the graph, the schedule and the last other phase, if the run has them."""
    usual = ("source", "graph", "schedule")
    names = [row["stage"] for row in stages if row["stage"] in usual]
    phases = [row["stage"] for row in stages if row["kind"] == "phase" and row["stage"] not in usual]
    return names + phases[-1:]


def answers_of_log(run):
    answers = {f"top --by {by}": run.top(by) for by in LOG_GROUPINGS}
    slowest = run.top()["rows"][0]["id"]
    answers[f"blame {slowest}"] = run.blame(slowest)
    answers["passes"] = ask(run.passes)
    return answers


def answers_of_model(run):
    answers = {f"top --by {by}": ask(run.top, by) for by in GROUPINGS}
    answers["passes"] = ask(run.passes)

    stages = answers["passes"].get("rows", [])
    for stage in main_stages(stages):
        answers[f"show {stage}"] = ask(run.show, stage, details=stage == "graph")
    passes = [row["stage"] for row in stages if row["kind"] == "pass"]
    if passes:
        answers[f"show {passes[0]} --diff"] = ask(run.show, passes[0], diff=True)
    if any(row["kind"] == "asm" for row in stages):
        answers["show asm --hot"] = ask(run.show, "asm", hot=True)
    answers["show graph --with schedule"] = ask(run.beside)

    node = leading_node(run)
    answers[f"blame {node}"] = ask(run.blame, node)
    if passes:
        answers[f"passes --node {node}"] = ask(run.passes, node=node)
    answers["memory"] = ask(run.memory)
    answers["graph"] = ask(lambda: run.graph().data)
    return answers


def leading_node(run):
    """Returns the node with the most time, or the first one if nothing was timed."""
    rows = ask(run.top, "node").get("rows", []) + run.show("source")["rows"]
    return next(row["nodes"][0] for row in rows if row["nodes"])


def answers_of(run):
    if ask(run.top).get("log"):
        return answers_of_log(run)
    return answers_of_model(run)


def imported(names, output):
    return opblame.import_files([FIXTURES / name for name in names], output)


def rounded(number):
    """Keeps six significant digits. The first rounding takes out what the order of a sum can change."""
    without_noise = float(f"{round(number, 12):.11g}")
    return float(f"{without_noise:.6g}") + 0.0  # The sum turns -0.0 into 0.0.


def stable(value, replacements):
    """Returns the value without what differs from one run or machine to the next."""
    if isinstance(value, dict):
        return {key: stable(item, replacements) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return shortened([stable(item, replacements) for item in value])
    if isinstance(value, float):
        return rounded(value)
    if isinstance(value, str):
        for text, placeholder in replacements.items():
            value = value.replace(text, placeholder)
    return value


def shortened(items):
    """Of a long list, keeps the rows with most time, or else the first ones, in their order."""
    if len(items) <= MAX_ITEMS:
        return items
    times = [item.get("ms") or 0 if isinstance(item, dict) else 0 for item in items]
    slowest = sorted(range(len(items)), key=lambda index: -times[index])[:MAX_ITEMS]
    checksum = zlib.crc32(json.dumps(items, sort_keys=True).encode())
    return [items[index] for index in sorted(slowest)] + [f"of {len(items)} items, with CRC {checksum:08x}"]


def without_environment(value):
    """Returns an import's answers without its date and the versions of what made the import."""
    if not isinstance(value, dict):
        return value
    kept = {key: without_environment(item) for key, item in value.items() if key != "created"}
    if "versions" in kept:
        kept["versions"] = {
            name: "<installed>" if name in ("opblame", "python", "onnxruntime") else version
            for name, version in kept["versions"].items()
        }
    return kept


def formatted(value, depth=0):
    """Returns JSON with a line for each key of an answer and for each row, so that a diff is by row."""
    if isinstance(value, dict) and (depth < 2 or any(map(is_table, value.values()))):
        lines = [f"{json.dumps(key)}: {formatted(value[key], depth + 1)}" for key in sorted(value)]
        opening, closing = "{", "}"
    elif is_table(value):
        lines = [json.dumps(row, ensure_ascii=False, sort_keys=True) for row in value]
        opening, closing = "[", "]"
    else:
        return json.dumps(value, ensure_ascii=False, sort_keys=True)
    body = ",\n".join(" " * (depth + 1) + line for line in lines)
    return f"{opening}\n{body}\n{' ' * depth}{closing}"


def is_table(value):
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def assert_matches_snapshot(name, answers, folder):
    replacements = {str(folder): "<tmp>", str(FIXTURES): "<fixtures>"}
    if name in START_A_RUNTIME:
        replacements[f"ONNX Runtime {metadata.version('onnxruntime')}"] = "ONNX Runtime <installed>"
    actual = formatted(stable(answers, replacements)) + "\n"

    path = SNAPSHOTS / f"{name}.json"
    if os.environ.get("OPBLAME_UPDATE_SNAPSHOTS") == "1":
        SNAPSHOTS.mkdir(exist_ok=True)
        path.write_text(actual, encoding="utf-8")
        return
    if not path.exists():
        pytest.fail(f"There is no snapshots/{path.name}. Write it with: {UPDATE_COMMAND}", pytrace=False)
    expected = path.read_text(encoding="utf-8")
    if actual != expected:
        differences = described_differences(json.loads(expected), json.loads(actual))
        pytest.fail(
            f"The answers differ from snapshots/{path.name}.\n{differences}\n"
            f"If the change is meant, run: {UPDATE_COMMAND}",
            pytrace=False,
        )


def described_differences(expected, actual):
    """Returns a unified diff for each answer that changed."""
    lines = []
    for question in sorted(expected.keys() | actual.keys()):
        before = formatted(expected.get(question), depth=1).splitlines()
        after = formatted(actual.get(question), depth=1).splitlines()
        lines += difflib.unified_diff(
            before, after, f"stored: {question}", f"now: {question}", n=1, lineterm=""
        )
    if len(lines) > MAX_DIFF_LINES:
        lines[MAX_DIFF_LINES:] = [f"... and {len(lines) - MAX_DIFF_LINES} more lines"]
    return "\n".join(lines) or "Only the layout or the order of the answers differs."


@pytest.mark.parametrize("name", CAPTURES)
def test_a_stored_capture(name, tmp_path):
    with opblame.open(FIXTURES / CAPTURES[name]) as run:
        assert_matches_snapshot(name, answers_of(run), tmp_path)


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_stored_comparison(name, tmp_path):
    path = FIXTURES / COMPARISONS[name]
    answers = {"compare": opblame.compare(path), "diff A B": opblame.diff(f"{path}:A", f"{path}:B")}
    assert_matches_snapshot(name, answers, tmp_path)


@pytest.mark.parametrize("name", cases(IMPORTS))
def test_an_import(name, tmp_path):
    try:
        run = imported(IMPORTS[name], tmp_path / "run.opb")
    except opblame.OpblameError as error:
        answers = {"import": refusal(error)}
    else:
        with run:
            answers = answers_of(run)
    assert_matches_snapshot(name, without_environment(answers), tmp_path)


@pytest.mark.parametrize("name", cases(DIFFS))
def test_a_diff(name, tmp_path):
    files_a, files_b = DIFFS[name]
    with imported(files_a, tmp_path / "a.opb") as a, imported(files_b, tmp_path / "b.opb") as b:
        answers = {"diff": opblame.diff(a, b), "diff --fail-above 10": ask(opblame.diff, a, b, fail_above=10)}
    assert_matches_snapshot(name, without_environment(answers), tmp_path)


def test_each_stored_capture_has_a_case():
    covered = {name.partition(":")[0] for name in (*CAPTURES.values(), *COMPARISONS.values())}
    assert {path.name for path in FIXTURES.glob("*.opb")} <= covered


def test_each_snapshot_has_a_case():
    assert {path.stem for path in SNAPSHOTS.glob("*.json")} <= {*CAPTURES, *COMPARISONS, *IMPORTS, *DIFFS}
