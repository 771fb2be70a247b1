"""The SQLite export of Nsight Systems, made up in its schema."""

import gzip
import sqlite3
from contextlib import closing

import pytest
from made_up_traces import ms_by
from support import cli, one_error

import opblame

WORK = "start, end, deviceId, streamId, correlationId, globalPid"
SCHEMA = f"""
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL ({WORK}, shortName);
CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, correlationId, globalTid, nameId);
CREATE TABLE NVTX_EVENTS (start, end, eventType, globalTid, text, textId);
CREATE TABLE TARGET_INFO_GPU (id, name, uuid);
CREATE TABLE TARGET_INFO_SYSTEM_ENV (name, value);
INSERT INTO StringIds VALUES (1, 'gemm'), (2, 'clamp'), (3, 'cudaLaunchKernel_v7000'),
    (4, 'aten::relu, op_id = 9'), (5, 'cudaGraphLaunch_v10000'), (6, 'TOKEN=private-token');
INSERT INTO TARGET_INFO_GPU VALUES (0, 'NVIDIA H100', 'private-uuid');
INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('Hostname', 'private-host');
"""
MS = 1_000_000


def export(path, more=""):
    """Two processes, each on its own GPU, use the same correlation."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(SCHEMA)
        ranges = [("aten::mm, op_id = 3, sizes = [[8, 8], [8, 8]]", None), (None, 4)]
        for device, (text, text_id) in enumerate(ranges):
            process = (500 + device) << 24
            rows = {
                "NVTX_EVENTS": [
                    (0, 900, 59, process + 1, "layer", None),
                    (10, 500, 59, process + 1, text, text_id),
                ],
                "CUPTI_ACTIVITY_KIND_RUNTIME": [(100, 200, 77, process + 1, 3)],
                "CUPTI_ACTIVITY_KIND_KERNEL": [(MS, (4 - device) * MS, device, 7, 77, process, 1 + device)],
            }
            for table, values in rows.items():
                database.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * len(values[0]))})", values)
        database.executescript(more)
    return path


def test_a_kernel_goes_to_the_range_of_its_own_process(imported, tmp_path):
    run = imported(export(tmp_path / "run.sqlite"))
    assert ms_by(run, "launch") == {"layer/aten::mm[8,8][8,8]": 3, "layer/aten::relu": 2}
    assert [(each["name"], each["busy_ms"]) for each in run.top()["device"]["devices"]] == [
        ("GPU 0", 3),
        ("GPU 1", 2),
    ]


def test_the_database_is_not_touched_and_its_hosts_details_stay_out(imported, tmp_path):
    (folder := tmp_path / "theirs").mkdir()
    path = export(folder / "a ?#%.sqlite", "PRAGMA journal_mode = WAL;")
    before = path.read_bytes()
    run = imported(path)
    assert (list(folder.iterdir()), path.read_bytes()) == ([path], before)
    assert b"private-" not in run.path.read_bytes()
    assert run.top()["about"]["machine"]["device"] == "NVIDIA H100"


def test_a_view_that_has_a_tables_name_is_not_run(imported, tmp_path):
    endless = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT x AS start FROM n"
    path = export(tmp_path / "run.sqlite", f"CREATE VIEW CUPTI_ACTIVITY_KIND_MEMCPY AS {endless};")
    assert imported(path).top()["total_ms"] == 5


def test_a_graph_that_was_timed_as_a_whole_counts(imported, tmp_path):
    more = f"""
    CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE ({WORK}, graphId);
    INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES ({5 * MS}, {15 * MS}, 0, 7, 78, {500 << 24}, 2);
    INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (1000, 1100, 78, {(500 << 24) + 1}, 5);
    """
    result = imported(export(tmp_path / "run.sqlite", more)).top()
    assert result["device"]["without_op"] == {"graph_replay": 10}
    assert any("--cuda-graph-trace=node" in note for note in result["notes"])


def test_a_compressed_export_is_read(imported, tmp_path):
    (packed := tmp_path / "run.sqlite.gz").write_bytes(gzip.compress(export(tmp_path / "a").read_bytes()))
    assert imported(packed).top()["total_ms"] == 5


def test_a_report_gets_the_command_that_exports_it(tmp_path):
    (tmp_path / "my run.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report \x00\x01\x02")
    message = one_error(cli("top", "my run.nsys-rep", cwd=tmp_path, status=2).stderr)
    assert "nsys export --type sqlite --output 'my run.sqlite' 'my run.nsys-rep'" in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL", "has no kernel"),
        ("UPDATE CUPTI_ACTIVITY_KIND_KERNEL SET start = 'soon'", "cut off or damaged"),
        ("DROP TABLE StringIds", "nor an export of Nsight Systems"),
    ],
)
def test_an_export_that_cannot_be_read_says_why(tmp_path, change, cause):
    with pytest.raises(opblame.OpblameError, match=cause):
        opblame.open(export(tmp_path / "run.sqlite", change))


def test_an_export_that_is_cut_off_is_refused(tmp_path):
    path = export(tmp_path / "run.sqlite")
    path.write_bytes(path.read_bytes()[:10_000])
    with pytest.raises(opblame.OpblameError, match="cut off or damaged"):
        opblame.open(path)
