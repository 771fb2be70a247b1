"""The ranks of a job stand side by side, and are never summed."""

import json
import re

import duckdb
import pytest
from made_up_traces import job, ms_by, network
from places import FIXTURES, ROOT
from support import cli, cli_json, one_error

import opblame


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    opblame.import_files(job(folder / "traces"), folder / "job.opb").close()
    return folder / "job.opb"


def test_each_rank_has_its_row_and_the_slowest_is_waited_for(ranks):
    result = cli_json("top", ranks)
    columns = ("rank", "step_ms", "compute_ms", "exposed_communication_ms")
    assert [[row[column] for column in columns] for row in result["ranks"]["rows"]] == [
        [0, 9.1, 5, 4],
        [1, 9.1, 5, 4],
        [2, 9.1, 8, 1],
        [3, 9.1, 5, 4],
    ]
    assert (result["ranks"]["waited_for"], result["total_ms"]) == (2, 36)
    assert "wait for rank 2" in cli("top", ranks).stdout


def test_one_rank_can_be_asked(ranks):
    with opblame.open(f"{ranks}:rank1") as one, opblame.open(ranks) as run:
        assert ms_by(one, "type")["aten::mm"] == ms_by(run.workload("rank1"), "type")["aten::mm"] == 16
        assert ms_by(run, "type")["aten::mm"] == 28
        assert ms_by(run.timeline("host"), "type")["aten::mm"] == 0.04
    assert "rank0" in one_error(cli("top", f"{ranks}:rank9", status=2).stderr)


def test_no_rank_is_blamed_where_all_are_alike(imported, tmp_path):
    assert imported(job(tmp_path / "traces", (4000, 4010))).top()["ranks"]["waited_for"] is None


def test_a_files_name_may_give_its_rank(imported, tmp_path):
    files = [network().write(tmp_path / f"rank{rank}.json") for rank in (3, 10)]
    assert [row["rank"] for row in imported(*files).top()["ranks"]["rows"]] == [3, 10]


def test_traces_that_are_not_of_different_ranks_are_refused(tmp_path):
    files = [network().write(tmp_path / name) for name in ("before.json", "after.json")]
    assert "rank" in one_error(cli("import", *files, "-o", tmp_path / "out.opb", status=2).stderr)
    assert not (tmp_path / "out.opb").exists()


def test_the_alarm_of_any_rank_is_shown(imported, tmp_path):
    folder = job(tmp_path / "traces")
    first = folder / "worker-4.json"
    first.write_text(first.read_text()[:-300])
    run = imported(folder)
    assert any("rank 0" in alarm and "CUT OFF" in alarm for alarm in run.top()["alarms"])
    assert any("CUT OFF" in alarm for alarm in run.export("csv", tmp_path)["alarms"])
    assert opblame.diff(run, run, fail_above=10)["unmeasured"]


def test_a_slower_op_on_any_rank_fails_the_gate(ranks, tmp_path):
    result = opblame.diff(ranks, job(tmp_path / "after", (4000, 6000, 7000, 4000)), fail_above=10)
    assert result["device"]["rank"] == 1
    assert result["failures"]
    assert all("rank 1" in failure for failure in result["failures"])
    assert opblame.diff(ranks, ranks, fail_above=1)["failures"] == []


def test_the_manuals_query_over_the_parquet_export(ranks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "with 4 ranks" in cli("export", ranks, "--to", "parquet").stdout
    [query] = re.findall(r"^```sql\n(.*?)^```", (ROOT / "docs/tools/gpu.md").read_text(), re.M | re.S)
    assert duckdb.sql(query).fetchall() == [("aten::mm", 4, 7, 2), ("aten::relu", 1, 1, 0)]


def test_the_chrome_export_has_a_process_for_each_ranks_device(ranks, tmp_path):
    cli("export", ranks, "--to", "chrome", "-o", tmp_path / "out.json")
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    titles = [event["args"]["name"].partition(" |")[0] for event in events if event["name"] == "process_name"]
    assert titles == [f"rank {rank}, {part}" for rank in range(4) for part in ("GPU 0", "host")]


def test_the_stored_formats_have_both_timelines_and_their_tracks(tmp_path):
    for name in ("device-format-1.opb", "ranks-format-1.opb"):
        with opblame.open(FIXTURES / name) as run:
            assert "aten::item" in ms_by(run.timeline("host"), "type")
            run.export("chrome", tmp_path / "out.json")
            assert "stream 9" in (tmp_path / "out.json").read_text()


def test_no_folder_of_a_trace_reaches_the_file(imported, tmp_path):
    files = []
    for rank in range(2):
        trace = network(load_us=2000)
        trace.events = [event for event in trace.events if "DataLoader" not in event["name"]]
        trace.call("load /home/somebody/kernels.so", 7200, 1500)
        files.append(trace.write(tmp_path / f"rank{rank}.json"))
    run = imported(*files)
    gaps = run.top()["ranks"]["rows"][0]["device"]["gaps"]
    assert any(gap["what"].startswith("load ") for gap in gaps)
    assert b"somebody" not in run.path.read_bytes()
