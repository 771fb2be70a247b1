"""Each view opens on what matters, and can be used on a laptop and by keyboard."""

import re

import pytest
from made_up_logs import conv, text_of, written
from page_support import lines, pane, ready, table
from playwright.sync_api import expect

import opblame

SHOWN_TEXT = """cells => cells.map(cell => [...cell.firstChild.childNodes].map(
    piece => piece.dataset?.mark ?? piece.textContent).join(""))"""


@pytest.fixture
def logs(tmp_path):
    """B adds 60 operations, takes a fifth of the time for 40, and thrice as long for two."""

    a = {conv(8 + index): 10.0 if index < 40 else 1.0 for index in range(100)}
    b = {conv(8 + index, "jit:avx512"): 2.0 if index < 40 else 3.0 for index in range(42)}
    b |= {conv(8 + index): 1.0 for index in range(42, 100)}
    b |= {conv(200 + index): 4.5 for index in range(60)}
    return written(tmp_path / "a.log", text_of(a)), written(tmp_path / "b.log", text_of(b))


def test_changes_opens_on_the_slower_rows_and_the_speed_ups_and_filters_by_verdict(visit, logs):
    page = visit(opblame.report(*logs))
    assert [row["Verdict"][2:] for row in table(page, "Changes")][:4] == ["slower"] * 2 + ["faster"] * 2
    page.get_by_role("button", name="60 added").click()
    page.reload()
    assert {row["Verdict"][2:] for row in table(page, "Changes")} == {"added"}


def test_the_axis_of_the_intervals_fits_the_rows(visit, logs):
    page = visit(opblame.report(*logs), "verdict=faster")
    low, high = (float(text[:-1]) for text in page.locator(".axis-ends span").all_inner_texts())
    assert 0.13 <= low <= 0.2
    assert 1 <= high < 1.1


def test_lineage_opens_on_the_hot_loop_of_blame(visit, demo, demo_page):
    page = visit(demo_page, "view=lineage&node=block2/conv2")
    rows = demo.blame("block2/conv2")["hot_loop"]["rows"]
    in_sight = lines(page, "asm", ".row:has(.in-loop)")
    assert set() < in_sight <= {row["line"] for row in rows}
    expect(pane(page, "asm").locator(".row.linked:has(.in-loop) .heat[title]").last).to_be_attached()


def test_each_key_pass_opens_on_the_nodes_own_change(visit, demo, demo_page):
    name = "block3/conv2"
    page = visit(demo_page, f"view=lineage&node={name}")
    page.wait_for_selector(".key-passes")
    for step in [step for step in demo.blame(name)["story"]["steps"] if step["key"]][:5]:
        page.keyboard.press("}")
        middle = ready(page, step["stage"])
        own = middle.locator(".row.linked:is(.added, .removed)")
        box = middle.locator(".lines").bounding_box()
        tops = own.evaluate_all("rows => rows.map(row => row.getBoundingClientRect().top)")
        assert any(box["y"] <= top < box["y"] + box["height"] for top in tops), step["stage"]


def test_a_fusion_opens_on_the_nodes_own_work_and_not_on_a_buffer_that_it_shares(visit, demo, demo_page):
    stage = next(row["stage"] for row in demo.passes(node="wide/conv")["rows"] if row.get("fused_with"))
    page = visit(demo_page, f"view=lineage&node=wide/conv&diff=1&stage={stage}")
    hottest = max(demo.show(stage, node="wide/conv")["rows"], key=lambda row: row["ms"])
    expect(ready(page, stage).locator(f'[data-line="{hottest["line"]}"] .heat')).to_be_in_viewport()


def test_an_op_has_its_tensors_with_their_shapes_and_its_neighbours_with_their_types(visit, encoder_page):
    page = visit(encoder_page, "view=graph&graph=source&node=/layer.0/up/MatMul")
    expect(page.locator('[data-role="weight"]')).to_have_text("Weightsf32[64,256] /layer.0/up.weight")
    expect(page.locator('[data-role="input"]')).to_contain_text("f32[1,64,64]")
    expect(page.locator('[data-role="output"]')).to_contain_text("f32[1,64,256]")
    page.locator(".entry", has_text="Feeds").get_by_role("button", name="Add /layer.0/up/Add").click()
    expect(page.locator("aside h2")).to_have_text("Add")


@pytest.mark.parametrize("view", ["overview", "graph", "memory"])
def test_every_list_that_says_and_more_opens(visit, encoder_page, view):
    page = visit(encoder_page, f"view={view}&at=scope:/layer.2")
    page.wait_for_selector("aside")
    more = page.locator("main").get_by_text(re.compile(r"^and \d+ more"))
    assert more.count()
    while count := more.count():
        expect(more.first).to_have_role("button")
        more.first.click()
        expect(more).to_have_count(count - 1)


def test_the_nodes_that_lineage_follows_open_in_a_list(visit, encoder_page):
    page = visit(encoder_page, "view=lineage&nodes=10-40")
    page.locator(".followed").get_by_role("button", name="and 30 more").click()
    expect(page.locator("[popover] button:visible")).to_have_count(31)


def test_long_names_stay_apart_with_the_panel_open(visit, encoders):
    page = visit(opblame.report(encoders[1]), "filter=type:MatMulInteger&size.panel=45")
    page.locator("tbody tr").first.click()
    expect(page.locator("tbody .left-out").first).to_be_attached()
    shown = page.locator("tbody td:nth-child(3)").evaluate_all(SHOWN_TEXT)
    assert len(set(shown)) == len(shown) == 30
    assert page.locator("tbody td:nth-child(3)").evaluate_all(
        "cells => cells.every(cell => cell.scrollWidth <= cell.clientWidth)"
    )


def test_a_panel_resizes_by_drag_and_by_key_and_keeps_its_size(visit, encoder_page):
    page = visit(encoder_page, "node=/layer.0/up/MatMul")
    before, border = page.locator("aside").bounding_box(), page.get_by_role("separator")
    page.mouse.move(before["x"], 400)
    page.mouse.down()
    page.mouse.move(before["x"] - 128, 400)
    page.mouse.up()
    expect(border).to_have_attribute("aria-valuenow", "36")
    border.press("ArrowRight")
    expect(border).to_have_attribute("aria-valuenow", "34")
    page.reload()
    assert page.locator("aside").bounding_box()["width"] == pytest.approx(0.34 * 1280, abs=1)


def test_the_edges_of_an_op_are_reached_by_key(visit, encoder_page):
    page = visit(encoder_page, "view=graph&graph=source&node=/layer.0/up/Add")
    page.wait_for_selector(".box.chosen")
    for tensor in ("/layer.0/up/MatMul_output_0", "/layer.0/up/Add_output_0"):
        page.keyboard.press("e")
        expect(page.locator(".edge.chosen title")).to_contain_text(tensor)
    page.keyboard.press("ArrowDown")
    expect(page.locator(".box.op.chosen title")).to_contain_text("/layer.0/gelu/")


def test_keys_work_after_the_list_of_stages_was_used(visit, toy):
    page = visit(opblame.report(toy), "view=lineage")
    stages = page.get_by_label("Stage", exact=True)
    stages.focus()
    stages.select_option("own")
    page.keyboard.press("]")
    expect(stages).to_have_value("merged")
    page.keyboard.press("1")
    expect(page.locator("main")).to_have_attribute("data-view", "overview")


def test_times_and_line_numbers_stay_in_sight_when_a_pane_scrolls_sideways(visit, encoder_page):
    page = visit(encoder_page, "view=lineage&node=/layer.0/up/MatMul")
    listing = ready(page, "source").locator(".lines")
    assert listing.evaluate("list => { list.scrollLeft = 400; return list.scrollLeft }") == 400
    for part in (".heat", ".number"):
        expect(listing.locator(f".linked {part}")).to_be_in_viewport(ratio=1)
