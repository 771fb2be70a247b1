"""The exports carry the device's tracks and times."""

import csv
import json

import pytest
from made_up_traces import NCCL, network


@pytest.fixture
def run(imported, tmp_path):
    return imported(network(2, reduce_us=500).write(tmp_path / "t.json"))


def exported(run, to, folder):
    [path] = run.export(to, folder)["files"]
    return (folder / path).read_text()


def test_a_chrome_trace_has_each_kernel_on_its_stream_at_its_time(run, tmp_path):
    events = json.loads(exported(run, "chrome", tmp_path))["traceEvents"]
    rows = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    kernels = [e for e in events if e.get("cat") == "kernel"]
    assert [(rows[e["pid"], e["tid"]], e["args"]["kernel"], e["ts"], e["dur"]) for e in kernels[:4]] == [
        ("stream 7", "gemm", 20, 4000),
        ("stream 7", "clamp", 4020, 1000),
        ("stream 9", NCCL, 5020, 500),
        ("stream 7", "gemm", 5620, 4000),
    ]


def test_a_table_has_the_device_the_stream_and_the_kind(run, tmp_path):
    rows = csv.DictReader(exported(run, "csv", tmp_path).splitlines())
    assert {(row["device"], row["stream"], row["kind"], row["kernel"], float(row["ms"])) for row in rows} == {
        ("GPU 0", "7", "compute", "gemm", 8),
        ("GPU 0", "7", "compute", "clamp", 2),
        ("GPU 0", "9", "communication", NCCL, 1),
    }


def test_stacks_start_with_the_device_and_the_stream(run, tmp_path):
    stacks = dict(line.rsplit(" ", 1) for line in exported(run, "collapsed", tmp_path).splitlines())
    assert {tuple(stack.split(";")[:2]) for stack in stacks} == {("GPU 0", "stream 7"), ("GPU 0", "stream 9")}
    assert sum(map(int, stacks.values())) == 11_000_000


def test_the_hosts_timeline_can_be_exported(run, tmp_path):
    rows = list(csv.DictReader(exported(run.timeline("host"), "csv", tmp_path).splitlines()))
    assert {(row["timeline"], row["device"]) for row in rows} == {("host", "")}
