"""Finds things on the page."""

from playwright.sync_api import expect

LAPTOP = {"width": 1280, "height": 720}

_TABLE = """table => {
    const titles = [...table.tHead.rows[0].cells].map(cell => cell.textContent);
    const cells = row => [...row.cells].map((cell, at) => [titles[at], cell.textContent]);
    return [...table.tBodies[0].rows].map(row => Object.fromEntries(cells(row)));
}"""
_HEAT = """rows => rows.filter(row => row.dataset.line > 0).map(row => {
    const heat = row.querySelector(".heat:not(.below)");
    return [+row.dataset.line, heat?.textContent ?? "", heat?.classList.contains("inexact") ?? false];
})"""


def go(page, view):
    page.locator("nav").get_by_text(view.title()).click()
    expect(page.locator("main")).to_have_attribute("data-view", view.lower())


def views(page):
    page.wait_for_selector("nav")
    return page.locator("nav button").all_inner_texts()


def pane(page, stage):
    return page.locator(f'.pane[aria-label="{stage}"]')


def ready(page, stage):
    page.wait_for_selector(f'.pane[aria-label="{stage}"][aria-busy="false"]')
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")  # It scrolls then.
    return pane(page, stage)


def lines(page, stage, kind):
    rows = ready(page, stage).locator(kind)
    return {int(line) for line in rows.evaluate_all("rows => rows.map(row => row.dataset.line)")}


def heat(page, stage):
    """Returns the time that each line in sight shows, and whether that is marked as not measured."""
    rows = ready(page, stage).locator(".row").evaluate_all(_HEAT)
    return {line: (text, is_inexact) for line, text, is_inexact in rows}


def table(page, label):
    """Returns the rows in sight, each by the titles of the columns."""
    return page.locator(f'table[aria-label="{label}"]').evaluate(_TABLE)


def search(page, text):
    page.wait_for_selector("nav")
    page.keyboard.press("/")
    page.keyboard.type(text)
    page.wait_for_selector('.found[aria-busy="false"]')
    return page.locator(".found button:not(.more)")
