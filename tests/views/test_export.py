"""Each export, read by its own tool or schema, has the run's total."""

import csv
import json
import re
import subprocess
from pathlib import Path

import dacite
import duckdb
import jsonschema
import made_up
import pytest
from model_explorer import graph_builder, node_data_builder
from places import FIXTURES, ROOT
from playwright.sync_api import expect, sync_playwright
from support import cli, cli_json, missing, one_error, program

import opblame
from opblame.views.exports import FORMATS

LOG = FIXTURES / "log-format-1.opb"
NAMES = ["a/=cmd|x", "a/two\nlines", "b/semi;colon 7", 'b/"quoted", é', "add", "scale"]


@pytest.fixture
def run(tmp_path):
    with opblame.open(made_up.write(tmp_path / "toy.opb", NAMES)) as run:
        yield run


@pytest.fixture
def speedscope():
    """The folder of speedscope's release, which `make test` installs if there is npm."""
    folder = ROOT / "web/node_modules/speedscope/dist/release"
    if not folder.is_dir():
        missing("speedscope is not installed; `make test` installs it if npm is there")
    return folder


def exported(run, to, folder):
    return Path(run.export(to, folder)["files"][0])


@pytest.mark.runtime
def test_pprof_reads_it(run, tmp_path):
    command = [program("go"), "tool", "pprof", "-top", "-cum", "-unit=ms", exported(run, "pprof", tmp_path)]
    output = subprocess.check_output(command, text=True)
    cumulative = {name: float(ms) for ms, name in re.findall(r"% +([\d.]+)ms +[\d.]+% +(.+)", output)}
    assert "of 20ms total" in output
    assert {name: cumulative[name] for name in ("a", "b", "conv", "(unattributed)")} == {
        "a": 4,
        "b": 10,
        "conv": 14,
        "(unattributed)": 4,
    }


def test_flamegraph_reads_the_collapsed_stacks(run, tmp_path):
    path = exported(run, "collapsed", tmp_path)
    assert "b;Conv b/semi\N{FULLWIDTH SEMICOLON}colon 7;conv 9000000\n" in path.read_text()
    done = subprocess.run(
        [program("flamegraph.pl", "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"), path],
        capture_output=True,
        text=True,
    )
    assert "all (20,000,000 samples, 100%)" in done.stdout
    assert done.stderr == ""


def test_speedscopes_schema(speedscope, run, tmp_path):
    data = json.loads(exported(run, "speedscope", tmp_path).read_text())
    jsonschema.validate(data, json.loads((speedscope / "file-format-schema.json").read_text()))
    assert sum(data["profiles"][0]["weights"]) == 20_000_000


@pytest.mark.runtime
def test_speedscope_itself_opens_four_formats(speedscope, run, tmp_path):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        for to in ("speedscope", "pprof", "collapsed", "chrome"):
            page = browser.new_page(offline=True)
            page.goto((speedscope / "index.html").as_uri())
            page.locator("input[type=file]").set_input_files(exported(run, to, tmp_path))
            page.get_by_text("Sandwich").click()
            expect(page.locator("body")).to_contain_text(
                "inference 0" if to == "chrome" else "(unattributed)", timeout=15000
            )
            expect(page.locator("body")).to_contain_text("20.00ms" if to == "chrome" else "(70%)")


def test_the_chrome_trace_has_each_launch_of_each_inference(demo, tmp_path):
    events = json.loads(exported(demo, "chrome", tmp_path).read_text())["traceEvents"]
    slices, top = [event for event in events if event["ph"] == "X"], demo.top()
    whole = [event["dur"] / 1e3 for event in slices if event["cat"] == "inference"]
    assert sum(whole) / len(whole) == pytest.approx(top["total_ms"], rel=0.01)
    own = sum(e["dur"] for e in slices if e["args"].get("id") == top["rows"][0]["id"]) / 1e3 / len(whole)
    assert own == pytest.approx(top["rows"][0]["ms"], rel=0.05)  # `top` shares out any overlap.
    ends = {}
    for event in slices:
        assert event["ts"] >= ends.get(event["tid"], 0) - 1e-3
        ends[event["tid"]] = event["ts"] + event["dur"]


def test_model_explorers_own_classes_take_the_graph_and_the_overlay(demo, tmp_path):
    graphs, overlay = (
        json.loads(Path(f).read_text()) for f in demo.export("model-explorer", tmp_path)["files"]
    )
    strict = dacite.Config(strict=True)
    for graph in dacite.from_dict(graph_builder.GraphCollection, graphs, strict).graphs:
        ids = {node.id for node in graph.nodes}
        results = dacite.from_dict(node_data_builder.GraphNodeData, overlay[graph.id], strict).results
        assert ids >= {edge.sourceNodeId for node in graph.nodes for edge in node.incomingEdges} | set(
            results
        )
        assert sum(each.value for each in results.values()) == pytest.approx(
            sum(r["ms"] for r in demo.graph(graph.id).data["rows"])
        )
        assert "wide" in {node.namespace for node in graph.nodes}


def test_duckdb_queries_many_runs_at_once(run, tmp_path):
    with opblame.open(LOG) as log:
        totals = sorted((each.top()["model"], pytest.approx(each.top()["total_ms"])) for each in (run, log))
        for each in (run, log):
            each.export("parquet", tmp_path), each.export("csv", tmp_path)
    for kind in ("parquet", "csv"):
        assert (
            duckdb.sql(f"SELECT model, sum(ms) FROM '{tmp_path}/*.{kind}' GROUP BY 1 ORDER BY 1").fetchall()
            == totals
        )
    rows = duckdb.sql(f"SELECT node, sum(ms) FROM '{tmp_path}/toy.parquet' GROUP BY 1").fetchall()
    assert dict(rows) == pytest.approx(dict(zip([*NAMES[:5], None], [3, 1, 9, 1, 2, 4], strict=True)))


def test_a_name_is_no_formula_in_csv(tmp_path):
    with opblame.open(made_up.write(tmp_path / "toy.opb", ["=1+1", *NAMES[1:]])) as run:
        rows = list(csv.DictReader(exported(run, "csv", tmp_path).read_text().splitlines()))
    assert rows[0]["node"] == "'=1+1"


@pytest.mark.parametrize("to", [name for name in FORMATS if name != "model-explorer"])
def test_the_command_on_a_log(to, tmp_path):
    [file] = cli_json("export", LOG, "--to", to, cwd=tmp_path)["files"]
    assert (tmp_path / file).stat().st_size > 0


def test_what_cannot_be_exported(run):
    assert "no graph" in one_error(cli("export", LOG, "--to", "model-explorer", status=2).stderr)
    with pytest.raises(opblame.OpblameError, match="its own input"):
        run.export("csv", run.path)
