"""An alarm reaches the user through every command and format, and no gate passes on what was not measured."""

import gzip
import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from support import assert_conserved, cli, cli_json

import opblame
from opblame.model.notes import Alarm, Unmeasured, prefixed

WORDS = "THE TIMES ARE THE HOST"


def unread_device_trace(path, kernel_ms):
    host = {"ph": "X", "pid": 9, "tid": 9}
    events = [
        {**host, "cat": "user_annotation", "name": "ProfilerStep#1", "ts": 0, "dur": 1200},
        {**host, "cat": "cpu_op", "name": "aten::conv2d", "ts": 100, "dur": 600},
        {"ph": "X", "cat": "npu_op", "name": "conv", "pid": 0, "tid": 7, "ts": 400, "dur": kernel_ms * 1000},
    ]
    path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    return path


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    for name, ms in (("a", 9), ("b", 90)):
        opblame.import_files(unread_device_trace(folder / f"{name}.json", ms), folder / f"{name}.opb").close()
    return folder


def test_a_prefix_keeps_the_type():
    notes = prefixed("a.onnx", ["THE plain one", Alarm("grave"), Unmeasured("void")])
    assert list(map(type, notes)) == [str, Alarm, Unmeasured]


@pytest.mark.parametrize(
    "words",
    [
        "top a.opb",
        "blame a.opb launch:0",
        "passes a.opb",
        "show a.opb source",
        "report a.opb",
        "export a.opb --to csv",
        "diff a.opb b.opb",
    ],
)
def test_every_command_leads_with_the_alarm(traces, words):
    assert WORDS in cli(*words.split(), cwd=traces).stdout.partition("\n")[0]
    result = cli_json(*words.split(), cwd=traces)
    assert WORDS in result["alarms"][0]
    assert set(result["alarms"]) <= set(result["notes"])


@pytest.mark.slow
@pytest.mark.parametrize("form", ["table", "json", "csv", "markdown"])
def test_a_gate_does_not_pass_on_a_kernel_that_it_did_not_measure(traces, form):
    done = cli("diff", "a.json", "b.json", "--fail-above", "10", "--format", form, status=2, cwd=traces)
    assert "THE TIMES ARE THE HOST" in done.stdout + done.stderr
    assert "Nothing is slower" not in done.stdout


def test_the_gate_of_the_api_fails_too(traces):
    result = opblame.diff(traces / "a.opb", traces / "b.opb", fail_above=10)
    assert len(result["failures"]) == len(result["unmeasured"]) == 2
    assert opblame.diff(traces / "a.opb", traces / "b.opb")["failures"] == []


@pytest.mark.parametrize("to", ["chrome", "pprof", "speedscope", "collapsed", "csv", "parquet"])
def test_an_exported_file_holds_the_alarm(traces, tmp_path, to):
    with opblame.open(traces / "a.opb") as run:
        run.export(to, tmp_path)
    [content] = [path.read_bytes() for path in tmp_path.iterdir()]
    assert WORDS.encode() in (gzip.decompress(content) if to == "pprof" else content)


def test_a_capture_without_a_list_of_alarms_keeps_them(traces, tmp_path):
    old = shutil.copy(traces / "a.opb", tmp_path / "old.opb")
    with closing(sqlite3.connect(old)) as database, database:
        database.execute("DELETE FROM about WHERE key IN ('alarms', 'unmeasured')")
    assert WORDS in opblame.diff(old, traces / "b.opb")["unmeasured"][0]


def cpu_trace(path, op_ms, steps):
    host, events = {"ph": "X", "pid": 9, "tid": 9}, []
    for step in range(steps):
        start = step * 100_000
        events.append(
            {**host, "cat": "user_annotation", "name": f"ProfilerStep#{step}", "ts": start, "dur": 50_000}
        )
        events.append({**host, "cat": "cpu_op", "name": "aten::mm", "ts": start + 10, "dur": op_ms * 1000})
    path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": events}))
    return path


@pytest.mark.parametrize(("steps", "verdict"), [(5, "slower"), (1, "inconclusive")])
def test_traces_that_have_only_sums_are_judged_by_their_means(tmp_path, steps, verdict):
    a, b = cpu_trace(tmp_path / "a.json", 10, steps), cpu_trace(tmp_path / "b.json", 40, steps)
    [row] = opblame.diff(a, b)["rows"]
    assert (row["verdict"], row["fastest_ratio"]) == (verdict, pytest.approx(4, 1e-3))


def test_the_log_of_a_program_says_first_how_little_it_covers(tmp_path):
    line = "onednn_verbose,exec,cpu,eltwise,jit:avx2,forward_inference,data_f32::blocked:ab:f0,,"
    line += "alg:eltwise_relu,8,3"
    command = ["sh", "-c", f"sleep 0.3; echo {line}"]
    first = cli("record", "--on", "onednn", "--", *command, cwd=tmp_path).stdout.partition("\n")[0]
    assert "3.00 ms in 1 call, which cover" in first
    top = cli_json("top", "onednn.opb", cwd=tmp_path)
    assert_conserved(top)
    assert top["attributed_ms"] == 3
    assert top["unattributed_ms"] >= 297
