"""The page in real Chromium. Every test fails on a console message, an error or a request."""

import pytest
import transformer_model
from page_support import LAPTOP
from playwright.sync_api import sync_playwright
from support import program, record

import opblame


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as started:
        yield started


@pytest.fixture(scope="module")
def browser(playwright):
    return playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    trouble, pages = [], []

    def visit(source, address="", viewport=LAPTOP, **options):
        if isinstance(source, opblame.Report):
            source.save(source := tmp_path / f"{len(pages)}.html")
        pages.append(page := browser.new_page(viewport=viewport, **options))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: trouble.append(what))
        page.on("request", lambda request: request.url.startswith(source.as_uri()) or trouble.append(request))
        page.goto(f"{source.as_uri()}#{address}")
        page.wait_for_selector("nav, iframe")
        return page

    yield visit
    for page in pages:
        page.close()
    assert trouble == []


@pytest.fixture
def demo_page(demo_output):
    return demo_output[0] / "demo.html"


@pytest.fixture(scope="session")
def encoders(tmp_path_factory):
    """Records an encoder of six layers, and its copy in int8, whose products have other names."""
    from onnxruntime.quantization import quantize_dynamic

    folder = tmp_path_factory.mktemp("encoders")
    paths = [transformer_model.encoder(folder / "encoder.onnx", layers=6), folder / "int8.onnx"]
    quantize_dynamic(*paths)
    shapes = {"x": (1, 64, transformer_model.WIDTH)}
    with (
        record(paths[0], "ort,threads=1", shapes=shapes, passes=True) as first,
        record(paths[1], "ort,threads=1", shapes=shapes) as second,
    ):
        yield first, second


@pytest.fixture(scope="session")
def encoder_page(encoders):
    opblame.report(encoders[0]).save(path := encoders[0].path.with_suffix(".html"))
    return path


@pytest.fixture(scope="session")
def diff_page(encoders):
    opblame.report(*encoders).save(path := encoders[1].path.with_suffix(".html"))
    return path
