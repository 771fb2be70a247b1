"""The address has all state, and what it selects is in view."""

import re

import pytest
from page_support import go, ready, table
from playwright.sync_api import expect


def after_each_way_back(page):
    """Yields after a reload, after Back, and in a new tab."""
    page.reload()
    yield
    go(page, "Scopes")
    page.go_back()
    yield
    url = page.url
    page.goto("about:blank")
    page.goto(url)
    yield


def test_a_filter_and_an_order_survive(visit, encoder_page):
    page = visit(encoder_page)
    page.locator(".bar-row.by-type", has_text=re.compile("^MatMul")).click()
    page.get_by_role("button", name="Name", exact=True).dblclick()
    expect(page.locator('th[aria-sort="descending"]')).to_have_text("Name")
    names = [row["Name"] for row in table(page, "Launches")]
    assert names[0].startswith("MatMul /layer.5/")
    for _ in after_each_way_back(page):
        expect(page.locator(".chip")).to_have_text("MatMul \N{MULTIPLICATION SIGN}")
        assert [row["Name"] for row in table(page, "Launches")] == names


def test_only_the_selection_survives(visit, encoder_page):
    page = visit(encoder_page, "view=lineage&node=/layer.1/up/MatMul")
    page.get_by_label("Only the selection").check()
    for _ in after_each_way_back(page):
        expect(page.get_by_label("Only the selection")).to_be_checked()
        expect(ready(page, "source").locator(".row")).to_have_count(1)


def test_open_scopes_survive(visit, encoder_page):
    page = visit(encoder_page, "view=graph")
    closed = page.locator(".box.scope:not(.open)", has_text="layer.").first
    name = closed.locator("title").text_content()
    closed.dispatch_event("click")
    expect(page).to_have_url(re.compile("open="))
    for _ in after_each_way_back(page):
        expect(page.locator(".box.scope.open > title", has_text=re.compile(f"^{name}$"))).to_have_count(1)


def test_memory_zooms_and_that_survives(visit, encoder_page):
    page = visit(encoder_page, "view=memory")
    area = page.locator(".area")
    whole = area.evaluate("path => path.getBBox().width")
    box = page.locator(".zooming").bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 80)
    page.mouse.down()
    page.mouse.move(box["x"] + 300 + whole / 4, box["y"] + 80)
    page.mouse.up()
    expect(page).to_have_url(re.compile("lines="))
    for _ in after_each_way_back(page):
        assert area.evaluate("path => path.getBBox().width") == pytest.approx(4 * whole, rel=0.05)
    page.keyboard.press("0")
    expect(page).not_to_have_url(re.compile("lines="))


@pytest.mark.parametrize("view", ["overview", "graph", "lineage", "memory", "scopes", "timeline", "roofline"])
def test_a_view_takes_the_focus_and_its_arrow_keys_add_no_history(visit, encoder_page, view):
    page = visit(encoder_page, "view=scopes" if view == "overview" else "")
    go(page, view)
    expect(page.locator("main :focus")).to_have_count(1)
    expect(page.locator('[aria-busy="true"]')).to_have_count(0)
    length = page.evaluate("history.length")
    for key in ("ArrowDown", "ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile("at="))
    assert page.evaluate("history.length") == length


def test_a_held_key_leaves_the_last_row_in_the_address(visit, encoders, encoder_page):
    page = visit(encoder_page)
    for _ in range(70):
        page.keyboard.press("ArrowDown")
        page.evaluate("new Promise(done => setTimeout(done))")
    row = encoders[0].top()["rows"][69]
    expect(page).to_have_url(re.compile(f"at={row['id'].replace(':', '%3A')}&"))
    expect(page.locator("tr.chosen")).to_be_in_viewport()


def test_a_link_to_a_row_scrolls_to_it(visit, encoders, encoder_page, diff_page):
    row = encoders[0].top()["rows"][60]
    chosen = visit(encoder_page, f"at={row['id']}").locator("tr.chosen")
    expect(chosen).to_be_in_viewport()
    expect(chosen).to_contain_text(row["name"])
    expect(visit(diff_page, "at=change:45").locator("tr.chosen")).to_be_in_viewport(ratio=0.9)


def test_a_link_to_an_edge_in_a_closed_scope_shows_it(visit, encoder_page):
    page = visit(encoder_page, "view=graph&graph=source&node=/layer.4/up/MatMul")
    page.wait_for_selector(".box.chosen")
    page.keyboard.press("E")
    expect(page.locator("aside")).to_contain_text("/layer.4/up/MatMul_output_0")
    edge = re.search(r"at=edge%3A\d+", page.url)[0]
    linked = visit(encoder_page, f"view=graph&graph=source&{edge}")
    expect(linked.locator(".edge.chosen")).to_be_in_viewport()


def test_a_click_on_a_bar_or_a_finding_scrolls_to_its_launches(visit, demo, demo_page):
    page = visit(demo_page)
    page.locator(".bar-row.by-type").first.click()
    expect(page.locator("tbody tr").first).to_be_in_viewport()
    # Whether a run has findings depends on the processor.
    for index, finding in enumerate(demo.top()["findings"]):
        page.locator(".finding").nth(index).click()
        expect(page).to_have_url(re.compile(finding["launches"][0].replace(":", "%3A")))
        expect(page.locator("tr.chosen")).to_be_in_viewport()
