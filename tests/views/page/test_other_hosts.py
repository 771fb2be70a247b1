"""The page also works in Firefox, and in a notebook's frame."""

import re

from page_support import LAPTOP, go, views
from playwright.sync_api import expect
from support import program

import opblame


def test_every_view_works_in_firefox(playwright, demo_page):
    # Playwright drives an ordinary Firefox through WebDriver BiDi.
    firefox = playwright.firefox.launch(
        channel="moz-firefox", executable_path=program("firefox-esr", "firefox")
    )
    page, errors = firefox.new_page(viewport=LAPTOP), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(demo_page.as_uri())
    page.locator("tbody tr", has_text="Conv wide/conv +").click()
    for view in views(page):
        go(page, view)
        expect(page.locator("main :is(.chosen, .linked)").first).to_be_visible()
    page.reload()
    expect(page.locator("aside .name")).to_contain_text("wide/conv")
    page.keyboard.press("ArrowDown")
    expect(page.locator("aside .name")).not_to_contain_text(re.compile("^Conv wide/conv"))
    firefox.close()
    assert errors == []


def test_a_notebooks_frame_has_no_address_and_leaves_the_focus_alone(visit, toy, tmp_path):
    (path := tmp_path / "notebook.html").write_text(f"<input autofocus>{opblame.report(toy)._repr_html_()}")
    page = visit(path)
    frame = page.frame_locator("iframe")
    expect(frame.locator("tbody tr")).to_have_count(3)
    expect(page.locator("input")).to_be_focused()
    frame.locator("tbody tr").first.click()
    page.keyboard.press("ArrowDown")
    expect(frame.locator("aside .name")).to_have_text("Conv a")
    page.keyboard.press("2")
    expect(frame.locator(".row.linked").first).to_be_visible()
    assert page.url.endswith("notebook.html#")
