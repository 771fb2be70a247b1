"""Writes small programs, and records them."""

import json
import sys
import textwrap

from support import cli, model, node, saved, tensor, weight

import opblame

QUICK = ["--no-passes", "--sampler", "none", "--runs", "4"]
WIDTH = 256

WITH_SESSION = """
import os, sys, time
import numpy as np
import onnxruntime as ort

options = ort.SessionOptions()
options.intra_op_num_threads = 1
session = ort.InferenceSession("rows.onnx", options)

def call(rows=8):
    return session.run(None, {"x": np.full((rows, 256), 0.4375, np.float32)})[0]
"""


def rows_model(path, products=1):
    """It takes any number of rows."""
    names = ["x", *(f"m{index}" for index in range(products))]
    nodes = [node("MatMul", f"{names[at]} w", names[at + 1], f"mm{at}") for at in range(products)]
    nodes.append(node("Relu", names[-1], "y", "relu"))
    shape = ["rows", WIDTH]
    return saved(model(nodes, [tensor("x", shape)], [tensor("y", shape)], [weight("w", WIDTH, WIDTH)]), path)


def script(folder, *parts, name="main.py"):
    """Writes the program, beside `rows.onnx`, and returns its command."""
    if not (folder / "rows.onnx").exists():
        rows_model(folder / "rows.onnx")
    (folder / name).write_text("\n".join(map(textwrap.dedent, parts)))
    return [sys.executable, name]


def recorded(folder, command, *options, output="run.opb", **keywords):
    """Returns the finished process of `opblame record`, and the run."""
    done = cli("record", "-o", output, *QUICK, *options, "--", *command, cwd=folder, **keywords)
    return done, opblame.open(folder / output)


def rows_by_id(run):
    return {row["id"]: row for row in run.top()["rows"]}


def calls_by_id(run):
    return {row["id"]: row["calls"] for row in run.top()["rows"]}


def last_json(done):
    return json.loads(done.stdout.splitlines()[-1])


def assert_all_captured(run):
    assert [row["problem"] for row in run.top()["rows"] if row["problem"]] == []
    assert not [note for note in run.top()["notes"] if "hook" in note]
