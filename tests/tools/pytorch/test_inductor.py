"""Graph breaks, rewritten patterns, a miscompiled op and other releases, through `torch.compile`."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import assert_conserved_everywhere, runs_alone
from torch_support import NETS, findings_of, line_of, net, place_of, record_net

import opblame

pytestmark = [pytest.mark.runtime, pytest.mark.usefixtures("cpp_compiler")]

PRIVATE = Path(opblame.__file__).with_name("tools") / "pytorch/worker/private.py"
FIND_HOOKS = """
import runpy, sys
private = runpy.run_path(sys.argv[1])
hooks = [each for each in private.values() if isinstance(each, private["Hook"])]
print(len(hooks), [hook for hook in hooks if private["find"](hook) is None])
"""
HIDE_HOOK = """
import importlib, os, sys
import_module = importlib.import_module

def hiding(*arguments, **options):
    caller = sys._getframe(1)
    if caller.f_code.co_name == "_owner" and caller.f_locals["hook"].name == os.environ["HIDDEN_HOOK"]:
        raise ImportError
    return import_module(*arguments, **options)

importlib.import_module = hiding
"""
"""As `sitecustomize`, it makes opblame's search for one hook fail, as it would on another release."""


def test_this_release_has_every_hook():
    count, missing = subprocess.check_output([sys.executable, "-c", FIND_HOOKS, PRIVATE], text=True).split(
        " ", 1
    )
    assert int(count) == PRIVATE.read_text().count(" = Hook(")
    assert missing.strip() == "[]"


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    with record_net("interrupted", "inductor,threads=1", tmp_path_factory.mktemp("breaks")) as run:
        yield run


def test_each_graph_break_is_one_finding_with_its_line_and_reason(interrupted):
    breaks = {finding["text"]: finding["evidence"] for finding in findings_of(interrupted, "graph-break")}
    assert len(breaks) == 2
    assert "Data-dependent branching" in breaks[f"the graph breaks at {place_of('branch')}"]
    assert "graph_break()" in breaks[f"the graph breaks at {place_of('explicit')}"]


def test_a_recompile_names_its_guard_without_the_value(interrupted):
    recompiles = {finding["text"]: finding["evidence"] for finding in findings_of(interrupted, "recompile")}
    assert recompiles[f"scaled was compiled 2 times, at {place_of('guard')}"].endswith("factor == ...")


def test_launches_in_every_graph_and_between_them_have_lines(interrupted):
    rows = interrupted.top()["rows"]
    assert sorted(row["type"].removeprefix("aten::") for row in rows) == [
        *("add", "cos", "is_nonzero", "mul", "mul", "sum")
    ]
    assert interrupted.top("line")["unattributed"]["no_line"] == pytest.approx(0, abs=1e-9)
    assert_conserved_everywhere(interrupted)


def test_the_origins_that_patterns_lose_are_recovered(tmp_path):
    with record_net("rewritten", "inductor,threads=1,freezing=1", tmp_path) as run:
        rows = {row["line"]: row for row in run.top("line")["rows"]}
        assert any(row["name"] == "pattern_matcher" for row in run.passes()["lost_most"])
        assert_conserved_everywhere(run)
    conv = rows[line_of("conv")]
    assert [each["line"] for each in conv["lines"]] == [line_of(mark) for mark in ("conv", "norm", "relu")]
    attention = rows[line_of("scores")]
    assert {line_of("softmax"), line_of("values")} <= {each["line"] for each in attention["lines"]}
    assert {conv["basis"], attention["basis"]} == {"inferred"}


@pytest.mark.parametrize(
    ("hook", "detail", "is_divided"),
    [
        ("IndentedBuffer.writeline", "the lines inside a fused kernel", True),
        ("LightTracer.create_node", "the launches inside a compiled graph", False),
    ],
)
def test_a_missing_hook_loses_its_detail_with_a_note(hook, detail, is_divided, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(HIDE_HOOK)
    setup = f"inductor,threads=1,env.PYTHONPATH={tmp_path},env.HIDDEN_HOOK={hook}"
    with record_net("planted", setup, tmp_path, runs=100) as run:
        assert any(f"lacks {detail}" in note for note in run.top()["notes"])
        assert len(run.top()["rows"]) == (8 if is_divided else 1)
        # Nothing says which of the fused lines is the slow one, and so none is singled out.
        assert run.blame(place_of("planted"))["python"]["own_ms"] == 0


def test_a_graph_whose_launches_are_in_cpp_is_timed_as_a_whole(tmp_path):
    with record_net("tiny", "inductor,threads=1,cpp_wrapper=1", tmp_path) as run:
        result = run.top()
    [row] = result["rows"]
    assert (row["nodes"], row["calls"]) == (["sin", "add"], 1)
    assert any("timed as a whole" in note for note in result["notes"])


def test_check_names_the_miscompiled_line_inside_a_fused_kernel(tmp_path):
    setup = "inductor,threads=1,cpp.inject_relu_bug_TESTING_ONLY=accuracy"
    result = opblame.check(net("wrong"), setup, repro=tmp_path / "piece")
    first_bad = result["first_bad"]
    assert (first_bad["file"], first_bad["line"]) == (NETS.name, line_of("wrong"))
    assert (result["ok"], result["cause"], first_bad["node"]) == (False, "wrong op", "relu")
    assert result["repro"]["reproduces"]
    assert "and should be" in runs_alone(tmp_path / "piece/run.py")


def test_a_fresh_worker_of_a_comparison_has_the_recorded_launches():
    result = opblame.compare(
        net("tiny"), on=("torch,threads=1", "inductor,threads=1"), rounds=2, passes=False
    )
    [row] = [row for row in result["rows"] if row["nodes"]]
    assert (sorted(row["nodes"]), row["a_calls"], row["b_calls"]) == (["add", "sin"], 1, 1)
    assert "fusion" in [cause["kind"] for cause in row["causes"]]
    assert (result["aligned"], result["outputs"]["agree"]) == (1, True)
