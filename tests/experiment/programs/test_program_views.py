"""The views of a program, and of an imported profile whose shapes vary."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import decoder_models
import pytest
from program_support import WITH_SESSION, calls_by_id, recorded, rows_by_id, rows_model, script
from support import assert_conserved, assert_conserved_everywhere, cli, cli_json, one_error

import opblame

FORMAT_1 = Path(__file__).parents[2] / "fixtures/program-format-1.opb"
TWO_SIZES = "for rows in [4] * 30 + [{}] * 30: call(rows)"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """B's model makes twelve products where A's makes one. C is A on other shapes."""
    folder = tmp_path_factory.mktemp("programs")
    for name, products, rows in (("a", 1, 600), ("b", 12, 600), ("c", 1, 1000)):
        rows_model(folder / "rows.onnx", products)
        recorded(folder, script(folder, WITH_SESSION, TWO_SIZES.format(rows)), output=f"{name}.opb")
    return folder


def test_the_first_format_of_a_program_opens_whole():
    with opblame.open(FORMAT_1) as run:
        assert calls_by_id(run) == {"d-prompt": 1, "d-decode": 39}
        assert_conserved(run.top("type"))
        assert_conserved_everywhere(run.workload("d-decode"))


@pytest.mark.parametrize("by", ["launch", "node", "kernel", "type", "scope"])
def test_the_whole_weights_each_workload_by_its_real_time(by):
    with opblame.open(FORMAT_1) as run:
        result = run.top(by)
        assert_conserved(result)
        assert_conserved(run.top(by, limit=1))
        assert result["total_ms"] == run.top()["total_ms"]
        assert sum(result["unattributed"].values()) == pytest.approx(result["unattributed_ms"])
        assert any("inferred" in note for note in result["notes"])
        assert not result["basis_ms"]["exact"]
        for name, workload in rows_by_id(run).items():
            own = run.workload(name).top(by)
            share = sum(row["ms"] for row in own["rows"]) / (own["total_ms"] - own["profiler_ms"])
            steady_ms = workload["ms"] - workload["warm_up_ms"] - workload["profiler_ms"]
            in_whole = sum(row["workloads"].get(name, 0) for row in result["rows"])
            assert in_whole == pytest.approx(share * steady_ms)


@pytest.mark.parametrize(
    "words",
    [["top"], ["blame", "lm_head"], ["passes"], ["show", "graph"], ["memory"], ["graph"], ["report"]],
    ids=lambda words: words[0],
)
def test_a_workload_is_an_ordinary_capture(words, tmp_path):
    assert cli_json(words[0], f"{FORMAT_1}:d-decode", *words[1:], cwd=tmp_path)["schema_version"] == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["passes", FORMAT_1], "is a program with 2 workloads, and this takes the capture of one"),
        (["top", f"{FORMAT_1}:nothing"], "has no workload 'nothing'"),
        (["diff", FORMAT_1, f"{FORMAT_1}:d-decode"], "is a program with 2 workloads"),
    ],
)
def test_a_view_that_needs_one_workload_lists_them(words, message):
    error = one_error(cli(*words, status=2).stderr)
    assert message in error
    assert "d-prompt" in error


def test_a_damaged_or_newer_file_is_refused(tmp_path):
    (tmp_path / "cut.opb").write_bytes(FORMAT_1.read_bytes()[:20_000])
    assert "is cut off or damaged" in one_error(cli("top", tmp_path / "cut.opb", status=2).stderr)
    (tmp_path / "new.opb").write_bytes(FORMAT_1.read_bytes())
    with closing(sqlite3.connect(tmp_path / "new.opb")) as db:
        db.execute("PRAGMA user_version = 2")
    assert "upgrade opblame" in one_error(cli("top", tmp_path / "new.opb", status=2).stderr)


def test_a_program_does_not_differ_from_itself():
    result = cli_json("diff", FORMAT_1, FORMAT_1, "--fail-above", 0)
    assert [row["ratio"] for row in result["program"]["workloads"]] == [1, 1]
    assert {row["workload"] for row in result["rows"]} == {"d-prompt", "d-decode"}
    assert not {"slower", "faster"} & set(result["counts"])


@pytest.mark.runtime
@pytest.mark.alone
def test_diff_names_the_slower_workload_and_the_nodes_that_it_has_gained(programs):
    result = cli_json("diff", "a.opb", "b.opb", "--fail-above", 50, status=1, cwd=programs)
    large = result["program"]["workloads"][0]
    assert (large["name"], large["verdict"]) == ("rows-2", "slower")
    assert "rows-2 is" in result["failures"][0]
    assert {row["workload"] for row in result["rows"] if row["verdict"] == "added"} == {"rows-1", "rows-2"}
    assert "The calls of rows-2" in cli("diff", "a.opb", "b.opb", cwd=programs).stdout


@pytest.mark.runtime
def test_larger_requests_are_not_called_slower(programs):
    result = opblame.diff(programs / "a.opb", programs / "c.opb")
    (large,) = (row for row in result["program"]["workloads"] if row["name"] == "rows-2")
    assert large["verdict"] != "slower"
    assert {"kind": "shapes", "a": "x 600x256", "b": "x 1000x256"} in large["causes"]
    assert not [row for row in result["rows"] if (row["workload"], row["verdict"]) == ("rows-2", "slower")]


def profiled(folder, *parts):
    start = "options.enable_profiling = True; session = ort.InferenceSession('rows.onnx', options)"
    command = script(
        folder, WITH_SESSION, start, *parts, "os.rename(session.end_profiling(), 'profile.json')"
    )
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    events = json.loads((folder / "profile.json").read_text())
    return [event["dur"] / 1e3 for event in events if event["name"] == "model_run"]


@pytest.mark.runtime
def test_an_imported_profile_splits_by_its_shapes_and_is_still_one_capture(tmp_path):
    lengths = profiled(tmp_path, "for rows in [4, 300, 5, 320] * 5: call(rows)")
    with opblame.import_files([tmp_path / "profile.json", tmp_path / "rows.onnx"], tmp_path / "i.opb") as run:
        rows = rows_by_id(run)
        assert list(rows["rows-1"]["shapes"].values()) == ["4..5x256"]
        assert (rows["rows-2"]["calls"], rows["rows-2"]["ms"]) == (10, pytest.approx(sum(lengths[1::2])))
        parts = [run.workload(name).top("type") for name in rows]
        whole = run.top("type")
        assert whole["program"] is None
        assert whole["total_ms"] == pytest.approx(sum(part["total_ms"] for part in parts))
        assert_conserved(run.top())
        assert_conserved_everywhere(run.workload("rows-2"))
        assert run.blame("mm0")["name"] == "mm0"
    assert sorted(path.name for path in tmp_path.glob("*.opb")) == ["i.opb"]
    assert not list(tmp_path.glob(".opblame*"))
    piped = cli_json("top", "-", input=(tmp_path / "profile.json").read_text())
    assert len(piped["rows"]) == 2


@pytest.mark.runtime
@pytest.mark.parametrize(("convention", "heads"), [("optimum", 4), ("merged", 4), ("genai", 2)])
def test_an_imported_generation_is_a_prompt_and_steps(tmp_path, convention, heads):
    getattr(decoder_models, convention)(tmp_path / "rows.onnx")
    loop = f"""
        names = [value.name for value in session.get_inputs()]
        cache = [np.zeros((1, {heads}, 0, 16), np.float32)] * 2
        for start, end in [(0, 300), *((at, at + 1) for at in range(300, 330))]:
            positions = np.arange(start, end)[None]
            feed = dict(zip([name for name in names if "past" in name], cache))
            feed |= dict(input_ids=positions % 50, position_ids=positions)
            feed["use_cache_branch"] = np.array([start > 0])
            feed["attention_mask"] = np.ones((1, end), np.int64)
            _, *cache = session.run(None, {{name: feed[name] for name in names}})
    """
    profiled(tmp_path, loop)
    files = [tmp_path / "profile.json", tmp_path / "rows.onnx"]
    with opblame.import_files(files, tmp_path / "with-model.opb") as run:
        assert calls_by_id(run) == {"rows-prompt": 1, "rows-decode": 30}
        assert not any(row["problem"] for row in run.top()["rows"])
    with opblame.open(tmp_path / "profile.json") as run:
        assert calls_by_id(run) == {"profile-prompt": 1, "profile-decode": 30}
        assert rows_by_id(run)["profile-decode"]["shapes"] == {"tokens": "1x1", "context": "300..329"}
        assert not any(row["problem"] for row in run.top()["rows"])
