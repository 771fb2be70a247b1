"""Measures the report: writing it for ResNet-50 on IREE, and using it for Piper in Chromium.

    PYTHONPATH=tests python benchmarks/page.py [--keep FOLDER]

Exit status 1 means that a target was missed.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from measuring import OPBLAME, finish, report, run
from playwright.sync_api import Browser, Page, sync_playwright
from reference_models import with_options

import opblame

CLICK = """async ([selector, index, ready]) => {
    const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    const all = document.querySelectorAll(selector), start = performance.now();
    all[index % all.length].dispatchEvent(new MouseEvent("click", {bubbles: true}));
    do await frame(); while (!document.querySelector(ready) || document.querySelector('[aria-busy="true"]'));
    return performance.now() - start;
}"""
"""Until the frame that shows the answer has been painted."""
VIEWS = {
    **{"graph": ".box", "lineage": ".row", "memory": "tbody tr", "overview": "tbody tr"},
    **{"scopes": ".cell", "timeline": ".event", "roofline": "tbody tr"},
}
CLICKS = 20


def capture(name: str, on: str, folder: Path) -> Path:
    if not (path := folder / f"{name}.opb").exists():
        model, options = with_options(name, folder)
        opblame.record(model, on, path, **options).close()
    return path


def load(browser: Browser, url: str, ready: str) -> tuple[Page, float]:
    page, start = browser.new_page(viewport={"width": 1440, "height": 860}), time.perf_counter()
    page.goto(url)
    page.wait_for_selector(ready)
    return page, time.perf_counter() - start


def clicks(page: Page, name: str, selector: str, ready: str = "main", count: int = CLICKS) -> None:
    times = [page.evaluate(CLICK, [selector, 7 * index + 1, ready]) for index in range(count)]
    report(
        f"Piper: {name}, the slowest of {count}", max(times), "ms", 100, f"the median is {median(times):.0f}"
    )


def use(browser: Browser, path: Path) -> None:
    (empty := path.with_name("empty.html")).write_text("<p>empty")
    bare = median(load(browser, empty.as_uri(), "p")[1] for _ in range(3))
    for view, ready in VIEWS.items():
        page, seconds = load(browser, f"{path.as_uri()}#view={view}&graph=source", ready)
        report(f"Piper: until {view} is usable", seconds, "s", 2, f"{seconds / bare:.1f}x an empty page")
        page.wait_for_timeout(1000)  # A user looks before the first click.
        if view == "graph":
            clicks(page, "opening a scope", ".box.scope:not(.open)")
            clicks(page, "an op", ".box.op")
        elif view == "timeline":
            clicks(page, "zooming the timeline", '[aria-label="Zoom in"]', count=8)
        else:
            clicks(page, f"a row of {view}", ready)
        page.close()
    page, _ = load(browser, path.as_uri(), "tbody tr")
    page.wait_for_timeout(1000)
    clicks(page, "another view", "nav button:not([aria-current=true])", "main > *", 8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the captures, which are then made only once")
    with tempfile.TemporaryDirectory() as temporary:
        folder = parser.parse_args().keep or Path(temporary)
        resnet, page = capture("resnet50", "iree,threads=1", folder), folder / "page.html"
        seconds, peak = run(*OPBLAME, "report", resnet, "-o", page)
        files, _ = run(*OPBLAME, "show", resnet, "--all", "-o", Path(temporary, "stages"))
        report(
            "ResNet-50: writing the page",
            seconds,
            "s",
            10,
            f"{seconds / files:.2f}x show --all, {peak:.0f} MB",
        )
        report("ResNet-50: its size", page.stat().st_size / 1e6, "MB", 15)
        run(*OPBLAME, "report", capture("piper", "ort,threads=1", folder), "-o", page)
        with sync_playwright() as playwright:
            use(playwright.chromium.launch(executable_path=shutil.which("chromium")), page.absolute())
    finish()


if __name__ == "__main__":
    main()
