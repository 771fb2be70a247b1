"""Lines of Python in the terminal, in the files of `show --all`, and in the exports."""

import csv
import gzip
import json
import subprocess
from pathlib import Path

import pytest
from made_up_lines import MadeUpNode, own, printed, write
from support import program

from opblame.views.blame import draw_blame
from opblame.views.listing import draw_show
from opblame.views.passes import draw_passes
from opblame.views.top import draw_recorded, draw_top

HOSTILE = "=cmd() + \x1b[2J"
NODES = {
    "mm": MadeUpNode("MatMul", (own(9, "x = block(x)"), own(3, "y = x @ w")), "block"),
    "relu": MadeUpNode("Relu", (own(9, "x = block(x)"), own(4, "y = y.relu()")), "block"),
    "sin": MadeUpNode("Sin", (own(10, HOSTILE),)),
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("lines") / "run.opb"
    with write(
        path, NODES, {"mm relu": 6.0, "sin": 2.0}, outside_ms=2.0, between_launches="python"
    ) as opened:
        yield opened


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_the_first_screen_names_the_slowest_line_and_leads_to_it(run):
    screen = words(printed(lambda screen, top: draw_recorded(screen, top, Path("run.opb")), run.top()))
    assert "Slowest line: net.py:3 fused with 1 other: 6.00 ms, 60.0%" in screen
    assert {"opblame top run.opb --by line", "opblame blame run.opb net.py:3"} <= set(screen)
    assert (
        "10.0 ms per profiled inference: 80.0% exact, 20.0% in Python between ops, 0.0% unattributed"
        in screen
    )
    assert "`show RUN python`" in printed(draw_passes, run.passes())


def test_a_groups_time_is_never_beside_one_line_alone(run):
    table = words(printed(draw_top, run.top("line")))
    assert table[3:5] == ["6.00 60.0% net.py:3 exact y = x @ w", "+ net.py:4 y = y.relu()"]
    assert words(printed(draw_show, run.show("python")))[4:8] == [
        "3 y = x @ w",
        "6.00 60.0% + ^ together with line 4, undivided",
        "4 y = y.relu()",
        "+ ^ runs fused with net.py:3, and counts there",
    ]
    assert printed(draw_blame, run.blame("net.py:4")).startswith(
        "net.py:4 and the lines fused with it: 6.00 ms"
    )


def test_blame_says_that_a_line_only_calls_and_draws_a_nodes_stack(run):
    assert "This line only calls other code" in printed(draw_blame, run.blame("net.py:9"))
    launch = words(printed(draw_blame, run.blame("launch:0")))
    assert {"net.py:9 forward x = block(x)", "> net.py:3 forward y = x @ w"} <= set(launch)
    assert "Its other nodes are from net.py:4." in launch


def test_a_line_stays_text(run, tmp_path):
    index = run.write_stages(tmp_path / "stages")
    assert (index["rows"][-1]["file"], index["rows"][-1]["ms"]) == ("001-python.txt", 8.0)
    assert run.write_stages(tmp_path / "stages") == index
    for text in (
        printed(draw_top, run.top("line")),
        printed(draw_blame, run.blame("net.py:10")),
        printed(draw_blame, run.blame("sin")),
        printed(draw_show, run.show("python")),
        (tmp_path / "stages/001-python.txt").read_text(),
    ):
        assert "\x1b" not in text
        assert r"=cmd() + \x1b[2J" in text


def test_the_table_has_lines_and_pythons_own_time(run, tmp_path):
    run.export("csv", tmp_path / "run.csv")
    with (tmp_path / "run.csv").open(newline="") as file:
        group, sine, between = csv.DictReader(file)
    assert (group["file"], group["line"], json.loads(group["lines"])) == (
        "net.py",
        "3",
        ["net.py:3", "net.py:4"],
    )
    assert sine["text"].startswith("'=cmd()")
    assert (between["launch_name"], between["file"], float(between["ms"])) == (
        "(Python between ops)",
        "",
        2.0,
    )


def test_the_timeline_has_lines(run, tmp_path):
    run.export("chrome", tmp_path / "run.trace.json")
    first, *_ = json.loads((tmp_path / "run.trace.json").read_text())["traceEvents"]
    assert first["args"]["python"] == ["net.py:3", "net.py:4"]


@pytest.mark.runtime
def test_pprof_reads_the_lines(run, tmp_path):
    run.export("pprof", tmp_path / "run.pb.gz")
    assert b"alice" not in gzip.decompress((tmp_path / "run.pb.gz").read_bytes())
    command = [program("go"), "tool", "pprof", "-lines", "-top", tmp_path / "run.pb.gz"]
    assert "Sin sin net.py:10" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
