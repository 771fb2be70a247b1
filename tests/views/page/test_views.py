"""Each view of the page does its job, for each kind of run."""

import re

import made_up
import pytest
from made_up_lines import own
from made_up_traces import job
from page_support import go, lines, pane, table, views
from places import FIXTURES
from playwright.sync_api import expect
from support import cli, cli_json, model, node, one_error, record, saved, tensor, weight

import opblame

HOSTILE = "</script><img src=x onerror=alert(1)>&amp;\"'#%=${1}"
GLOW = """function f
declare {
  %x = WeightVar float<8> mutable
}
code {
  0 %a = allocactivation  { Ty: float<8>} // size: 32
  1 %first = tanh @out %a, @in %x
  2 %second = sigmoid @out %a, @in %a
  3 %third = tanh @out %x, @in %a
}
"""


def test_the_overview_has_the_answer_of_top_and_sorts_and_filters(visit, demo, demo_page):
    page, top = visit(demo_page), demo.top()
    assert views(page) == ["Overview", "Graph", "Lineage", "Memory", "Scopes", "Timeline", "Roofline"]
    expect(page.locator(".figures")).to_contain_text(
        f"{top['attributed_ms'] / (top['total_ms'] - top['profiler_ms']):.1%}"
    )
    names = page.locator("tbody td:nth-child(4)")
    expect(names).to_have_text([row["name"] for row in top["rows"]])
    page.get_by_role("button", name="ms", exact=True).dblclick()
    assert names.all_inner_texts()[-1] == top["rows"][0]["name"]
    page.locator(".bar-row").filter(has_text="Fill").click()
    expect(names).to_have_count(sum(row["type"] == "Fill" for row in top["rows"]))
    expect(page.locator(".facts")).to_contain_text("iree-base-compiler")


def test_one_selection_serves_all_views_and_is_in_the_address(visit, demo_page):
    page = visit(demo_page)
    page.locator("tbody tr").filter(has_text="Conv wide/conv +").click()
    go(page, "Graph")
    expect(page.locator(".box.chosen").filter(has_text="Conv +2")).to_contain_text("wide/conv")
    go(page, "Memory")
    expect(page.locator("tr.chosen").first).to_contain_text("wide/conv")
    expect(page.locator(".slice.chosen").first).to_be_visible()
    go(page, "Lineage")
    page.reload()
    expect(pane(page, "source").locator(".linked")).to_have_text(
        [re.compile(f"# wide/{n}") for n in ("conv", "bn", "relu")]
    )
    page.go_back()
    expect(page.locator("aside .name")).to_contain_text("wide/conv")


def test_a_line_shows_what_it_came_from_and_what_it_became(visit, demo, demo_page):
    stage, name = "dispatch-creation", "block3/conv1"  # It shares its kernel with two earlier layers.
    page = visit(demo_page, f"view=lineage&stage={stage}")
    line = demo.blame(name)["story"]["line"]
    pane(page, "source").locator(f'[data-line="{line}"]').click()
    own = [row for row in demo.show("asm", node=name)["rows"] if name in row["nodes"]]
    hottest = max(own, key=lambda row: row["ms"])
    assert hottest["line"] in lines(page, "asm", ".linked") <= {row["line"] for row in own}
    assert (
        set()
        < lines(page, stage, ".linked")
        <= {r["line"] for r in demo.show(stage)["rows"] if name in r["nodes"]}
    )
    heat = pane(page, "asm").locator(f'[data-line="{hottest["line"]}"] .heat')
    assert float(heat.inner_text()) == pytest.approx(hottest["ms"], rel=0.006, abs=0.001)  # Three digits.

    heat.click()
    expect(page).to_have_url(re.compile(f"at=asm%3A{hottest['line']}"))
    assert lines(page, "source", ".linked") == {line}
    expect(pane(page, stage).locator(".linked").first).to_contain_text(re.compile("linalg|arith"))


def test_stepping_through_the_passes_of_a_node_shows_their_diffs(visit, demo, demo_page):
    rows = [row for row in demo.passes(node="wide/conv")["rows"] if row["kind"] == "pass"]
    at = next(index for index, row in enumerate(rows) if row["fused_with"])
    page = visit(demo_page, f"view=lineage&node=wide/conv&stage={rows[at - 1]['stage']}")
    expect(page.locator(".what")).to_contain_text(f"{at} of {len(rows)}")
    page.keyboard.press("]")
    expect(page.locator(".what")).to_contain_text("fused with wide/bn")
    page.get_by_label("Only the selection").check()
    stage = rows[at]["stage"]
    changed = [row for row in demo.show(stage, diff=True)["rows"] if "wide/conv" in row["nodes"]]
    assert lines(page, stage, ".added") == {row["line"] for row in changed if row["change"] == "+"} != set()
    expect(pane(page, stage).locator(".removed")).to_have_count(sum(row["change"] == "-" for row in changed))


def test_the_graph_opens_closes_pans_and_zooms(visit, demo_page):
    page = visit(demo_page, "view=graph&graph=source")
    page.get_by_role("button", name="Fit").click()
    expect(page.locator(".box.op")).to_have_count(30)
    scope = page.locator(".box.scope").filter(has_text="wide").locator(".title")
    scope.click()
    expect(page.locator(".box.op")).to_have_count(27)
    scene, start = page.locator(".canvas svg > g"), scope.bounding_box()
    page.mouse.move(100, 400)
    page.mouse.down()
    page.mouse.move(160, 430)
    page.mouse.up()
    assert scope.bounding_box()["x"] == pytest.approx(start["x"] + 60, abs=1)
    before = scene.bounding_box()["height"]
    page.keyboard.press("+")
    assert scene.bounding_box()["height"] == pytest.approx(1.3 * before, rel=0.02)

    page.keyboard.press("/")
    page.keyboard.type("wide relu")
    page.keyboard.press("Enter")
    expect(page.locator(".box.op.chosen")).to_contain_text("wide/relu")
    expect(page.locator(".box.op.chosen")).to_be_in_viewport()
    page.locator(".edge").filter(has_text="wide/bn.out").dispatch_event("click")
    expect(page.locator("aside")).to_contain_text("1\N{MULTIPLICATION SIGN}128")


def test_the_keyboard_and_the_themes(visit, demo, demo_page):
    page = visit(demo_page, color_scheme="dark")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(page.locator("tr.chosen")).to_contain_text(demo.top()["rows"][1]["name"])
    page.keyboard.press("3")
    pane(page, "source").locator('[data-line="1"]').click()
    page.keyboard.press("ArrowDown")
    expect(pane(page, "source").locator(".current")).to_have_attribute("data-line", "2")
    page.keyboard.press("Escape")
    expect(page.locator(".current, .linked")).to_have_count(0)
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 28)")
    page.keyboard.press("t")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_what_is_dropped_for_size_is_said(visit, demo, monkeypatch):
    monkeypatch.setattr("opblame.api.report._PASS_LINES", 3000)
    report = opblame.report(demo)
    assert "lines are left out" in report.data["notes"][0]
    page = visit(report, "view=lineage&diff=1")
    expect(page.locator(".footnote")).to_contain_text("lines are left out")
    options = page.get_by_label("Stage", exact=True).locator("option").filter(has_text=re.compile(r"^\d"))
    page.get_by_label("Stage", exact=True).select_option(
        options.filter(has_text="left out").first.get_attribute("value")
    )
    expect(page.locator(".middle .blank")).to_contain_text("opblame show")
    page.get_by_label("Stage", exact=True).select_option(
        options.filter(has_not_text="left out").last.get_attribute("value")
    )
    expect(page.locator(".middle .row").first).to_be_visible()


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder, runs = tmp_path_factory.mktemp("hostile"), []
    for size in (32, 256):
        nodes = [node("MatMul", "x w", "<b>", f"<i>/{HOSTILE}"), node("Sin", "<b>", "y", "<i>/__proto__")]
        ends = [[tensor(name, [size, size])] for name in "xy"]
        path = saved(model(nodes, *ends, [weight("w", size, size)]), folder / f"<img src=x>{size}.onnx")
        with record(path, "ort,threads=1") as run:
            runs.append(run.path)
    return runs


def test_names_stay_text_in_every_view(visit, hostile):
    report = opblame.report(*hostile)
    assert "onerror" not in report.html()
    page = visit(report)
    page.locator("tbody tr").filter(has_text=HOSTILE).click()
    page.reload()
    for view in views(page):
        go(page, view)
        expect(page.locator("main")).to_contain_text(HOSTILE)
        expect(page.locator("img, main script")).to_have_count(0)
    assert page.title().startswith("<img src=x>32.onnx")


def test_a_comparison_has_intervals_causes_and_both_kernels(visit):
    kept = FIXTURES / "comparison-format-1.opb"
    result, page = opblame.compare(kept), visit(opblame.report(kept))
    expect(page.locator("h1")).to_have_text(cli("compare", kept).stdout.splitlines()[0])
    shown = [row["What"] for row in table(page, "Changes")]
    by_name = {row["name"]: row for row in result["rows"]}
    expect(page.locator(".interval line:not(.axis)")).to_have_count(
        sum(bool(by_name[name]["interval"]) for name in shown)
    )
    row = next(row for row in map(by_name.get, shown) if row["a_nodes"] and row["a_ms"] and row["b_ms"])
    page.locator("tbody tr").nth(shown.index(row["name"])).click()
    expect(page.locator(".kernel:has(code)")).to_have_count(2)
    page.get_by_text("Lineage of B").click()
    expect(page).to_have_url(re.compile("side=B"))
    expect(pane(page, "source").locator(".linked").first).to_contain_text(row["b_nodes"][0])


def test_partial_data_gives_no_empty_view(visit, toy, tmp_path):
    (tmp_path / "ir.txt").write_text(GLOW)
    for source, expected in (
        (FIXTURES / "log-format-1.opb", ["Overview"]),
        (toy, ["Overview", "Lineage", "Scopes", "Timeline"]),
        (tmp_path / "ir.txt", ["Overview", "Graph", "Lineage", "Memory"]),
    ):
        report = opblame.report(source)
        page = visit(report, "view=nonsense&side=B&node=none&at=asm:99999&stage=none")
        assert views(page) == expected == [view.title() for view in report.data["views"]]
        for view in expected:
            go(page, view)
            expect(page.locator("tbody tr, .box, .row, .cell, .event").first).to_be_visible()
            expect(page.locator("main")).not_to_contain_text(re.compile("NaN|undefined|Infinity"))


def test_edges_that_share_a_buffer_lead_to_it(visit, tmp_path):
    (tmp_path / "ir.txt").write_text(GLOW)
    page = visit(opblame.report(tmp_path / "ir.txt"), "view=graph")
    expect(page.locator('.edge[data-colour="0"]')).to_have_count(2)
    page.locator('.edge[data-colour="0"]').first.dispatch_event("click")
    page.locator("aside").get_by_role("button", name="a", exact=True).click()
    expect(page.locator("tr.chosen")).to_contain_text("in place")


def test_the_command(toy, tmp_path):
    result = cli_json("report", toy.path, cwd=tmp_path)
    assert result["bytes"] == (tmp_path / "toy.html").stat().st_size
    assert "overwrite its own input" in one_error(cli("report", toy.path, "-o", toy.path, status=2).stderr)


def test_a_nodes_details_have_its_line_of_python_as_text(visit, tmp_path):
    text = "y = x @ w  # <img src=x onerror=alert(1)>"
    with opblame.open(made_up.write(tmp_path / "run.opb", stacks=[(own(3, text),)] * 6)) as run:
        page = visit(opblame.report(run))
    page.locator("tbody tr").first.click()
    expect(page.get_by_label("Selection")).to_contain_text(f"net.py:3{text}")


def test_a_programs_page_leads_with_its_workloads_and_opens_each(visit):
    path = FIXTURES / "program-format-1.opb"
    page = visit(opblame.report(path))
    assert views(page)[:2] == ["Workloads", "Overview"]
    expect(page.locator(".workloads tr", has_text="d-decode")).to_contain_text("context 12..50")
    page.get_by_role("button", name="d-decode").click()
    expect(page.locator("main")).to_contain_text("the program made 39 calls")
    assert "workload=d-decode" in page.url
    page.get_by_label("Workload").select_option("d-prompt")
    expect(page.locator("main")).to_contain_text("the program made 1 call ")


def test_the_page_of_two_programs_compares_each_workload(visit):
    path = FIXTURES / "program-format-1.opb"
    page = visit(opblame.report(path, path))
    expect(page.locator(".workloads tr", has_text="d-decode")).to_contain_text("1.00x")
    page.get_by_role("button", name="d-decode").click()
    expect(page.locator("main")).to_have_attribute("data-view", "changes")
    expect(page.locator("main")).to_contain_text("lm_head")


def test_the_page_of_a_job_leads_with_its_ranks_and_what_bounds_the_one_shown(visit, tmp_path):
    page = visit(opblame.report(job(tmp_path / "traces")))
    expect(page.locator(".summary tbody tr")).to_have_count(4)
    expect(page.locator("h1")).to_contain_text(["the others wait for rank 2", "Rank 2: "])
    expect(page.locator("main")).to_contain_text("Bound by the device")


def test_the_page_of_two_jobs_shows_the_rank_whose_changes_it_lists(visit, tmp_path):
    page = visit(opblame.report(job(tmp_path / "a"), job(tmp_path / "b", (4000, 6000, 7000, 4000))))
    expect(page.locator("main")).to_contain_text("1.50")
    go(page, "Overview")
    expect(page.locator("h1").nth(1)).to_contain_text("Rank 1: worker-3.json")
