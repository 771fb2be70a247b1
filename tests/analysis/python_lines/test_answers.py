"""`top`, `blame` and `show` by line of Python, on captures whose times are invented."""

import sqlite3
from contextlib import closing

import made_up
import pytest
from made_up_lines import BERT, LINEAR, MadeUpNode, bert, own, write
from support import assert_conserved

import opblame

CALL = own(30, "x = block(x)")
NODES = {
    "mm0": MadeUpNode("MatMul", (CALL, own(10), LINEAR), "blocks.0/fc"),
    "view0": MadeUpNode("Reshape", (CALL, own(11)), "blocks.0"),
    "mm1": MadeUpNode("MatMul", (CALL, own(10), LINEAR), "blocks.1/fc"),
    "relu1": MadeUpNode("Relu", (CALL, own(12)), "blocks.1"),
    "sin0": MadeUpNode("Sin", (CALL, own(13), own(4, file="parts/act.py")), "blocks.0/act"),
    "sin1": MadeUpNode("Sin", (CALL, own(13), own(4, file="parts/act.py")), "blocks.1/act"),
    "add": MadeUpNode("Add", (own(31),)),
    "encode": MadeUpNode("MatMul", (own(31), bert(7), bert(70))),
    "bare": MadeUpNode("Conv"),
    "after_bare": MadeUpNode("Relu", (own(32),)),
}
LAUNCHES = {
    "mm0 view0": 4.0,
    "mm1 relu1": 5.0,
    "sin0": 1.0,
    "sin1": 9.0,
    "add": 0.5,
    "encode": 2.0,
    "bare after_bare": 3.0,
    "": 0.25,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with write(tmp_path_factory.mktemp("lines") / "run.opb", NODES, LAUNCHES) as opened:
        yield opened


def places(lines):
    return [f"{line['file']}:{line['line']}" for line in lines]


def test_top_has_a_row_for_each_line_and_each_undivided_group(run):
    result = run.top("line")
    assert [(row["id"], row["ms"], places(row["lines"])) for row in result["rows"]] == [
        ("parts/act.py:4", 10.0, ["parts/act.py:4"]),
        ("line:net.py:10,12", 5.0, ["net.py:10", "net.py:12"]),
        ("line:net.py:10", 4.0, ["net.py:10"]),
        ("net.py:31", 2.5, ["net.py:31"]),
    ]
    group = result["rows"][1]
    assert (group["file"], group["line"], group["text"]) == ("net.py", 10, "statement 10")
    assert result["slowest_line"]["id"] == "parts/act.py:4"


def test_time_without_a_line_is_said_to_be_so(run):
    """The Relu's line must not get the time of the Conv that it is fused with."""
    result = run.top("line")
    assert result["line_ms"] == run.top()["line_ms"] == 21.5
    assert result["unattributed"] == {"profiler": 0.0, "no_line": 3.25, "other": 1.0}
    assert any("without a line of Python" in note for note in result["notes"])
    assert_conserved(result)
    assert_conserved(run.top("line", limit=1))


def test_blame_of_each_rows_id_gives_its_time(run):
    for row in run.top("line")["rows"]:
        assert run.blame(row["id"])["ms"] == row["ms"]


def test_blame_divides_a_line_by_instance_and_keeps_its_groups_apart(run):
    result = run.blame("net.py:10")
    line = result["python"]
    assert (result["kind"], result["ms"], line["own_ms"], line["shared_ms"]) == ("python", 9.0, 4.0, 5.0)
    assert [(row["scopes"], row["ms"]) for row in line["instances"]] == [
        (["blocks.1/fc"], 5.0),
        (["blocks.0/fc"], 4.0),
    ]
    assert [places(group["lines"]) for group in line["groups"]] == [["net.py:10", "net.py:12"]]
    assert result["nodes"] == ["mm1", "mm0"]
    assert [row["id"] for row in result["launches"]] == ["launch:1", "launch:0"]


def test_a_line_that_only_calls_answers_with_what_is_below(run):
    result = run.blame("net.py:30")
    line = result["python"]
    assert (result["ms"], line["only_calls"], line["own_ms"]) == (19.0, True, 0)
    assert [(row["scopes"], row["ms"]) for row in line["instances"]] == [
        (["blocks.1"], 14.0),
        (["blocks.0"], 5.0),
    ]
    assert [(places(row["lines"]), row["ms"]) for row in line["below"]] == [
        (["parts/act.py:4"], 10.0),
        (["net.py:10", "net.py:12"], 5.0),
        (["net.py:10"], 4.0),
    ]


def test_a_line_that_calls_a_library_leads_into_it(run):
    result = run.blame("net.py:31")
    assert (result["ms"], result["python"]["only_calls"]) == (2.5, False)
    [inner] = result["python"]["below"]
    assert (inner["id"], inner["ms"]) == (f"{BERT}:70", 2.0)
    in_library = run.blame(inner["id"])
    assert (in_library["ms"], in_library["python"]["only_calls"]) == (2.0, False)
    assert places(in_library["python"]["booked_to"]) == ["net.py:31"]


def test_a_view_in_a_launch_gets_none_of_its_time(run):
    result = run.blame("net.py:11")
    assert (result["ms"], result["nodes"]) == (0, ["view0"])


@pytest.mark.parametrize(
    "word", ["act.py:4", "./parts/act.py:4", "/any/parts/act.py:4", r"C:\p\parts\act.py:4"]
)
def test_a_file_goes_by_any_end_of_its_path(run, word):
    assert run.blame(word)["name"] == "parts/act.py:4"


@pytest.mark.parametrize(
    ("word", "message", "hint"),
    [
        ("net.py:14", "no op came from net.py:14", "net.py:13"),
        ("ct.py:4", "no op came from a file 'ct.py'", "parts/act.py"),
        ("net.py", "is a whole file", "name a line"),
        ("line:net.py:1,2", "no row is for the lines", "--by line"),
        ("python:4", "no stage of the compiler", "FILE:LINE"),
    ],
)
def test_a_line_that_is_not_there_is_refused(run, word, message, hint):
    with pytest.raises(opblame.OpblameError, match=message) as error:
        run.blame(word)
    assert hint in error.value.hint


def test_an_ambiguous_file_is_refused(tmp_path):
    nodes = {name: MadeUpNode("Add", (own(3, file=f"{name}/net.py"),)) for name in "ab"}
    with write(tmp_path / "run.opb", nodes) as run, pytest.raises(opblame.OpblameError) as error:
        run.blame("net.py:3")
    assert error.value.hint == "choose one: a/net.py:3, b/net.py:3"


def test_a_node_and_a_launch_have_their_stack(run):
    result = run.blame("source:5")
    assert result["name"] == "sin0"
    assert places(result["stack"]) == ["net.py:30", "net.py:13", "parts/act.py:4"]
    assert [frame["booked"] for frame in result["stack"]] == [False, False, True]
    assert places(run.blame("launch:1")["lines"]) == ["net.py:10", "net.py:12"]
    assert run.blame("bare")["stack"] == []


def test_show_puts_a_groups_time_on_its_leading_line_and_says_so(run):
    rows = {(row["file"], row["line"]): row for row in run.show("python")["rows"]}
    assert (rows["net.py", 10]["ms"], rows["net.py", 10]["shared_ms"]) == (9.0, 5.0)
    assert (rows["net.py", 12]["ms"], rows["net.py", 12]["groups"]) == (0, rows["net.py", 10]["groups"])
    assert (rows["net.py", 30]["ms"], rows["net.py", 30]["below_ms"]) == (0, 19.0)


@pytest.mark.parametrize(
    ("options", "lines", "ms"),
    [
        ({"hot": True}, [10, 12, 31, 4], 21.5),
        ({"node": "sin1"}, [13, 30, 4], 9.0),
        ({"node": "net.py:12"}, [10, 12, 30], 5.0),
        ({"limit": 2}, [10, 11], 9.0),
    ],
)
def test_the_filters_of_show_conserve_time(run, options, lines, ms):
    result = run.show("python", **options)
    assert [row["line"] for row in result["rows"]] == lines
    assert (sum(row["ms"] for row in result["rows"]), result["elsewhere_ms"]) == (ms, 21.5 - ms)
    assert_conserved(result)


def test_a_line_stands_for_its_nodes_in_other_commands(run):
    assert [row["nodes"] for row in run.show("source", node="act.py:4")["rows"]] == [["sin0"], ["sin1"]]
    assert "this is sin1, the slowest of the line's 2 nodes" in run.passes(node="act.py:4")["notes"]


def test_samples_divide_a_launch_among_its_lines(tmp_path):
    stacks = [(own(line),) for line in (1, 2, 1, 2, 3, 4)]
    with opblame.open(made_up.write(tmp_path / "run.opb", stacks=stacks)) as run:
        rows = run.top("line")["rows"]
        assert {row["id"]: row["ms"] for row in rows} == pytest.approx(
            {"net.py:1": 12.0, "net.py:2": 2.0, "line:net.py:3,4": 2.0}
        )
        convolutions = run.blame("net.py:1")
        assert convolutions["hot_loop"]["scalar"]
        assert [step["stage"] for step in convolutions["story"]["steps"]] == ["3-tile"]
        assert [row["text"].split()[0] for row in run.show("asm", node="net.py:2", hot=True)["rows"]] == [
            "vmaxps"
        ]


def test_a_guessed_line_is_never_given_as_known(tmp_path):
    nodes = {"conv": MadeUpNode("Conv", (own(3)._replace(is_guess=True),))}
    with write(tmp_path / "run.opb", nodes) as run:
        assert run.top("line")["rows"][0]["basis"] == run.top()["slowest_line"]["basis"] == "guessed"
        assert run.top("line")["rows"][0]["line_is_guess"]
        for result in (run.top("line"), run.blame("net.py:3"), run.show("python")):
            assert any("is a guess" in note for note in result["notes"])


def test_top_points_into_a_library_that_has_most_of_the_time(tmp_path):
    with write(tmp_path / "run.opb", NODES, {"encode": 9.0, "add": 1.0}) as run:
        assert run.top("line")["notes"] == [
            "net.py:31 spends 9.00 ms in a library; `blame RUN net.py:31` has the library's lines"
        ]


def test_a_node_that_is_named_like_a_line_keeps_its_name(tmp_path):
    nodes = {"net.py:3": MadeUpNode("Add", (own(4),)), "other": MadeUpNode("Mul", (own(3),))}
    with write(tmp_path / "run.opb", nodes, {"net.py:3": 1.0, "other": 2.0}) as run:
        assert [run.blame(row["id"])["ms"] for row in run.top("line")["rows"]] == [2.0, 1.0]


def test_a_capture_without_lines_says_how_to_get_them(toy):
    assert (toy.top()["line_ms"], toy.top()["slowest_line"]) == (None, None)
    for question in (lambda: toy.top("line"), lambda: toy.show("python"), lambda: toy.blame("net.py:3")):
        with pytest.raises(opblame.OpblameError, match="has no lines of Python") as error:
            question()
        assert "torch.onnx.export" in error.value.hint


def test_a_frame_without_its_line_is_damage(tmp_path):
    write(tmp_path / "run.opb", NODES).close()
    with closing(sqlite3.connect(tmp_path / "run.opb")) as database, database:
        database.execute("DELETE FROM python_lines WHERE line = 30")
    with opblame.open(tmp_path / "run.opb") as run, pytest.raises(opblame.OpblameError, match="damaged"):
        run.top()


def test_pythons_time_between_ops_is_set_apart(tmp_path):
    facts = {"outside_ms": 3.0, "profiler_ms": 1.0, "between_launches": "python"}
    with write(tmp_path / "run.opb", NODES, LAUNCHES, **facts) as run:
        assert run.top()["unattributed"] == {"profiler": 1.0, "python": 2.0, "other": 0.0}
        assert run.top("node")["unattributed"] == {"profiler": 1.0, "python": 2.0, "other": 0.25}
        assert run.top("line")["unattributed"] == {
            "profiler": 1.0,
            "python": 2.0,
            "no_line": 3.25,
            "other": 0.0,
        }
