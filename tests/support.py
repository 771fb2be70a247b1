"""Builds small models, runs the command line, and checks the laws that every capture obeys."""

import json
import os
import shutil
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import opblame

OPBLAME = [sys.executable, "-m", "opblame"]
SVG = "{http://www.w3.org/2000/svg}"


def missing(why):
    """Skips a test that needs something which is not installed. Under `.ci/run` nothing may be missing."""
    if os.environ.get("OPBLAME_ALL_TOOLS"):
        pytest.fail(why)
    pytest.skip(why)


def program(*names):
    """The first that is installed."""
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        missing(f"{names[-1]} is not installed; .ci/run names the packages")
    return found


def cli(*words, status=0, env=None, **options):
    environment = {key: value for key, value in os.environ.items() if key != "COLUMNS"} | (env or {})
    done = subprocess.run(
        [*OPBLAME, *map(str, words)], capture_output=True, text=True, env=environment, **options
    )
    assert done.returncode == status, done.stderr
    return done


def cli_json(*words, **options):
    return json.loads(cli(*words, "--json", **options).stdout)


def texts(svg):
    return [(each.text or "").strip() for each in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def one_error(stderr):
    """The message, checked to be the only one and to have a next step."""
    assert "Traceback" not in stderr
    assert stderr.count("error: ") == 1, stderr
    return stderr[stderr.index("error: ") :]


def tensor(name, shape, dtype=np.float32):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def weight(name, *shape):
    values = np.random.default_rng(sum(name.encode())).uniform(-0.1, 0.1, shape)
    return numpy_helper.from_array(values.astype(np.float32), name)


def node(kind, inputs, outputs, name="", **attributes):
    return helper.make_node(kind, inputs.split(), outputs.split(), name, **attributes)


def model(nodes, inputs, outputs, weights=(), opset=17, **options):
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("custom", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8, **options)


def saved(proto, path, **options):
    onnx.save(proto, path, **options)
    return path


def matmul_model(path, size=256):
    nodes = [node("MatMul", "x w", "m", "mm"), node("Relu", "m", "y", "relu")]
    shape = [size, size]
    return saved(model(nodes, [tensor("x", shape)], [tensor("y", shape)], [weight("w", *shape)]), path)


def bodies_model(path, size=192, trips=4):
    """A Loop that makes a product `trips` times, then an If whose `then` branch runs. No node has a name."""
    shape, flag = [size, size], lambda name: tensor(name, [], bool)
    steps = [node("Identity", "go", "again"), node("MatMul", "v w", "p"), node("Tanh", "p", "next")]
    inputs = [tensor("i", [], np.int64), flag("go"), tensor("v", shape)]
    body = helper.make_graph(steps, "body", inputs, [flag("again"), tensor("next", shape)])
    then = helper.make_graph([node("MatMul", "l w", "a")], "then", [], [tensor("a", shape)])
    other = helper.make_graph([node("Sigmoid", "l", "b")], "else", [], [tensor("b", shape)])
    nodes = [node("Loop", "n yes x", "l", body=body), node("ReduceMax", "l", "most", keepdims=0)]
    nodes += [
        node("Less", "most two", "small"),
        node("If", "small", "y", then_branch=then, else_branch=other),
    ]
    constants = {"n": np.array(trips), "yes": np.array(True), "two": np.array(2, np.float32)}
    weights = [weight("w", *shape), *(numpy_helper.from_array(v, name) for name, v in constants.items())]
    return saved(model(nodes, [tensor("x", shape)], [tensor("y", shape)], weights), path)


def without_names(source, path):
    """A copy whose nodes have no names and whose inner tensors have numbers."""
    proto = onnx.load(source)
    graph, numbers = proto.graph, {}
    kept = {value.name for value in (*graph.input, *graph.output, *graph.initializer)} | {""}
    del graph.value_info[:]
    for each in graph.node:
        each.name = ""
        for names in (each.input, each.output):
            names[:] = [n if n in kept else numbers.setdefault(n, f"t{len(numbers)}") for n in names]
    return saved(proto, path)


def record(path, on="iree,threads=1", **options):
    options = {"passes": False, "runs": 20} | options
    return opblame.record(path, on, path.with_suffix(".opb"), **options)


def by_node(run):
    return {row["name"]: row["ms"] for row in run.top("node")["rows"]}


def assert_conserved(result):
    rows = sum(row["ms"] for row in result["rows"])
    assert rows + result["elsewhere_ms"] + result["unattributed_ms"] == pytest.approx(
        result["total_ms"], 1e-9
    )
    assert min(row["ms"] for row in [*result["rows"], {"ms": 0}]) >= 0


def assert_conserved_everywhere(run):
    for by in ("launch", "node", "kernel", "type", "scope", "layer"):
        assert_conserved(run.top(by))
    for row in run.passes()["rows"]:
        assert_conserved(run.show(row["stage"], hot=True))
    if run.top()["rows"]:
        both = run.beside()
        assert_conserved(both)
        assert sum(both["instructions"].values()) == len({row["with_line"] for row in both["rows"]} - {0})
        assert sum(both["ops"].values()) == len({row["line"] for row in both["rows"]} - {0})


def assert_plan_is_sound(memory):
    """The compiler's buffers fit its allocation, and no two that are live at once overlap."""
    rows = memory["rows"]
    assert not memory["estimated"]
    assert 0 < memory["peak_bytes"] <= memory["allocated_bytes"]
    assert memory["peak_bytes"] == sum(row["bytes"] for row in rows if row["at_peak"])
    assert max(row["offset"] + row["bytes"] for row in rows) <= memory["allocated_bytes"]
    for a, b in combinations(rows, 2):
        if a["arena"] == b["arena"] and a["first"] <= b["last"] and b["first"] <= a["last"]:
            assert a["offset"] + a["bytes"] <= b["offset"] or b["offset"] + b["bytes"] <= a["offset"], (a, b)


def runs_alone(script, python=sys.executable):
    """From another folder, and with no way to import opblame or onnx."""
    code = "import sys, runpy; sys.modules.update(opblame=None, onnx=None); sys.argv[:] = sys.argv[1:]; "
    code += "runpy.run_path(sys.argv[0], run_name='__main__')"
    done = subprocess.run([python, "-c", code, script, "0.05"], capture_output=True, text=True, cwd="/")
    assert done.returncode == 0, done.stderr
    assert "median" in done.stdout
    return done.stdout
