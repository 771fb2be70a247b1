"""The views of what a changed model gains and loses."""

import gzip
import json

import pytest
import transformer_model
from page_support import table, views
from playwright.sync_api import expect
from support import cli, one_error

import opblame
from opblame.views.layers import cosine_text, decibel_text
from opblame.views.tuning import headline, trial_cells


def test_each_layers_accuracy_stands_against_the_time_that_it_saves(visit, tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    paths = [transformer_model.encoder(tmp_path / "a.onnx", layers=1), tmp_path / "b.onnx"]
    quantize_dynamic(*paths)
    options = {"shapes": {"x": (1, 16, 64)}, "budget": 1, "passes": False, "output": tmp_path / "kept.opb"}
    result = opblame.compare(*paths, "ort,threads=1", **options)
    page = visit(opblame.report(tmp_path / "kept.opb"), "view=accuracy")
    rows = [row for row in result["rows"] if row["accuracy"] and row["accuracy"]["own_sqnr_db"] is not None]
    lossy = [row for row in rows if row["accuracy"]["own_sqnr_db"] < 80]
    lossy.sort(key=lambda row: row["accuracy"]["own_sqnr_db"])
    assert len(lossy) >= 6
    assert [(row["Layer"], row["Own dB"], row["Cosine"]) for row in table(page, "Layers")[: len(lossy)]] == [
        (row["name"], decibel_text(row["accuracy"]["own_sqnr_db"]), cosine_text(row["accuracy"]["cosine"]))
        for row in lossy
    ]
    expect(page.locator(".point")).to_have_count(len(lossy))
    page.locator(".point", has_text=lossy[0]["name"]).dispatch_event("click")
    page.keyboard.press("1")
    expect(page.locator(".dock h2")).to_contain_text(lossy[0]["name"])


def trial(tried, verdict, ratio, cosine=None, why=None):
    facts = {"setup": "ort", "changes": [tried], "finding": None, "seconds": 2.0}
    return {"tried": tried, "verdict": verdict, "ratio": ratio, "cosine": cosine, "why": why, **facts}


@pytest.fixture
def tuned(tmp_path):
    path = str(tmp_path / "out/net.tuned.onnx")
    best = {
        **{"setup": "ort", "model": path, "ratio": 0.5, "interval": [0.48, 0.52], "cosine": 0.995},
        **{"confirmed": True, "start_ms": 20.0, "ms": 10.0, "recipe": [f"load('{path}')"]},
        "changes": [{"name": "int8", "does": "quantises", "lossy": True, "kept": ["<b>head"]}],
        "gains": [{"name": "6 of type MatMul", "nodes": [], "a_ms": 12.0, "b_ms": 4.0, "causes": []}],
    }
    rows = [
        trial("int8", "faster", 0.5, 0.995),
        trial("int4", "inaccurate", 0.4, 0.9),
        trial("f16", "failed", None, why="no kernel"),
    ]
    return {
        **{"schema_version": 1, "notes": [], "alarms": [], "model": "net.onnx", "setup": "ort", "threads": 1},
        **{"latency_ms": 20.0, "findings": [], "min_cosine": 0.99, "inputs": "seeded", "input_count": 4},
        **{"best": best, "confirmation": None, "rows": rows, "untried": [], "folder": None},
        **{"interrupted": False, "seconds": 30.0},
    }


def test_the_answer_of_tune_has_the_terminals_figures_and_no_folder(visit, tuned, tmp_path):
    page = visit(opblame.report(tuned))
    assert views(page) == ["Tuning"]
    expect(page.locator("h1")).to_have_text(headline(tuned))
    assert [
        [row[title] for title in ("Vs start", "Cosine", "Result", "Change")] for row in table(page, "Trials")
    ] == [trial_cells(row)[:4] for row in tuned["rows"]]
    expect(page.locator("main")).to_contain_text("<b>head")
    expect(page.locator(".gain")).to_contain_text("12.0 => 4.00 ms")
    expect(page.locator(".recipe")).to_contain_text("net.tuned.onnx")
    expect(page.locator("main")).not_to_contain_text(str(tmp_path))


@pytest.mark.parametrize(
    "saved_as",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_what_tune_printed_makes_the_same_page_however_it_was_saved(tuned, tmp_path, saved_as):
    (tmp_path / "tune.json").write_bytes(saved_as(json.dumps(tuned, indent=1)))
    assert opblame.report(tmp_path / "tune.json").html() == opblame.report(tuned).html()


def test_an_answer_that_is_cut_short_is_named_as_such(tuned, tmp_path):
    (tmp_path / "tune.json").write_text(json.dumps(tuned)[:-40])
    assert "cut short" in one_error(cli("report", "tune.json", cwd=tmp_path, status=2).stderr)
