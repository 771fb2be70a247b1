"""Every figure of the page is the one that the command line gives, in each view of each fixture."""

import json
import re

import pytest
from made_up_lines import MadeUpNode, own, printed, write
from made_up_traces import network
from page_support import go, heat, ready, table, views
from places import FIXTURES
from playwright.sync_api import expect

import opblame
from opblame.model.text import milliseconds, share, size
from opblame.views.changes import figure_cells
from opblame.views.comparison import comparison_page
from opblame.views.diff import diff_page as page_of_diff
from opblame.views.headroom import limit_cell
from opblame.views.program import workload_cells
from opblame.views.top import draw_top, rate_cell

WIDE = {"width": 1900, "height": 1200}
"""No column is left out at this width."""
MAX_BLAMED = 12
STORED = [
    *(path.name for path in sorted(FIXTURES.glob("*.opb")) if not path.name.startswith(("comp", "program"))),
    "comparison-format-1.opb:B",
    "program-format-1.opb:d-decode",
]
IMPORTS = [
    "ort/optimised.json ort/mlp.onnx",
    "openvino/exec_graph.xml openvino/counters.csv",
    "pytorch-2.13.trace.json.gz",
    "xla/dump xla/trace.json",
    "glow/float glow/smallnet.onnx.gz",
    "onnx_mlir/debug onnx_mlir/tiny.onnx.gz",
    "onnx_mlir/profile/run.log.gz onnx_mlir/reports/simd.log onnx_mlir/tiny.onnx.gz",
    "mlir/passes.log",
    "mlir/prog.mlir mlir/listing.txt mlir/lines.txt mlir/segments.txt mlir/perf-script.txt",
    "onednn/avx2.log",
]


def work_ms(top):
    return top["total_ms"] - top["profiler_ms"]


def time_and_share(ms, run):
    return f"{milliseconds(ms)} ms, {share(ms, work_ms(run.top()))}"


def is_printed_as(text, ms):
    """The page adds up times that it has to 7 decimals, and so may round a tie the other way."""
    return text in {milliseconds(ms + error) for error in (-1e-5, 0, 1e-5)} if ms else not text


def assert_rows_of_launches(shown, rows, top):
    assert [row["Name"] for row in shown[:30]] == [row["name"] for row in rows[:30]]
    for cells, row in zip(shown[:30], rows, strict=False):
        assert (cells["ms"], cells["Share"]) == (milliseconds(row["ms"]), share(row["ms"], work_ms(top)))
        assert cells.get("GFLOP/s", "") == rate_cell(row["gflop_s"])
        assert cells.get("GB/s", "") == rate_cell(row["gb_s"])
        assert cells.get("Of limit", "") == limit_cell(row).strip()
        assert float(cells.get("Calls", 1)) == pytest.approx(row["calls"], rel=1e-3)


def check_overview(page, run, folder):
    top = run.top()
    if not top["rows"]:
        stages = {row["stage"]: f"{row['ops']:,}" for row in run.passes()["rows"]}
        assert all(stages[row["Stage"]] == row["Ops"] for row in table(page, "Stages"))
        return
    assert page.locator(".figure strong").first.inner_text() == (
        f"{milliseconds(top['latency_ms'] or work_ms(top))} ms"
    )
    screen = " ".join(printed(draw_top, top).split())
    for part in page.locator(".legend b").all_inner_texts():
        assert part.replace("Python", "in Python").replace("no node", "in rows without") in screen
    assert_rows_of_launches(table(page, "Launches"), top["rows"], top)
    assert page.locator(".finding strong").all_inner_texts() == [
        share(finding["ms"], work_ms(top)) for finding in top["findings"]
    ]
    for by in ("layer", "type", "kernel"):
        bars = page.locator(f".bar-row.by-{by}").all_text_contents()
        for text, row in zip(bars, run.top(by)["rows"] if bars else (), strict=False):
            assert text.startswith(row["name"])
            assert text.endswith(f"{milliseconds(row['ms'])} ms{share(row['ms'], work_ms(top))}")


def check_graph(page, run, folder):
    page.wait_for_selector(".box")
    boxes = page.locator(".box.op, .box.scope").evaluate_all(
        "all => all.map(box => [box.matches('.op'), box.firstChild.textContent, box.lastChild.textContent])"
    )
    timed = [(is_op, name, text.split(" ms")[0]) for is_op, name, text in boxes if " ms · " in text]
    ops = {(row["name"], milliseconds(row["ms"])) for row in run.graph(limit=0).data["rows"]}
    assert {(name, ms) for is_op, name, ms in timed if is_op} <= ops
    scopes = [(name, ms) for is_op, name, ms in timed if not is_op and not re.search(r"lines\d", name)]
    for name, ms in scopes[:MAX_BLAMED]:
        assert ms == milliseconds(run.blame(f"scope:{name}")["ms"])


def check_lineage(page, run, folder):
    for stage in page.locator(".pane").evaluate_all("panes => panes.map(pane => pane.ariaLabel)"):
        shown = heat(page, stage)
        rows = run.show(stage)["rows"]
        if stage == "python":
            assert all(
                any(is_printed_as(text, row["ms"]) for row in rows) for text, _ in shown.values() if text
            )
            continue
        ms = {row["line"]: row["ms"] for row in rows}
        assert shown and all(is_printed_as(text, ms[line]) for line, (text, _) in shown.items()), stage


def check_memory(page, run, folder):
    memory = run.memory()
    expect(page.locator(".figure strong").first).to_have_text(size(memory["peak_bytes"]))
    assert [(row["Buffer"], row["Size"]) for row in table(page, "Buffers")] == [
        (row["name"], size(row["bytes"])) for row in memory["rows"][:30]
    ]


def check_scopes(page, run, folder):
    page.wait_for_selector('.cell[data-id^="scope:"]')
    cells = page.locator(".cell").evaluate_all("cells => cells.map(cell => [cell.dataset.id, cell.title])")
    for target, title in [cell for cell in cells if ":" in cell[0]][:MAX_BLAMED]:
        assert title.endswith(time_and_share(run.blame(target)["ms"], run))


def check_timeline(page, run, folder):
    """An event is one of the exported trace's, which has all inferences."""
    run.export("chrome", folder / "run.trace.json")
    events = json.loads((folder / "run.trace.json").read_text())["traceEvents"]
    exported = {
        (event["args"].get("id"), milliseconds(event["dur"] / 1e3))
        for event in events
        if "dur" in event and "args" in event
    }
    lane = page.locator(".lane").evaluate_all("lanes => lanes.findIndex(lane => lane.matches('.launches'))")
    for _ in range(lane + 1):
        page.keyboard.press("ArrowDown")
        page.wait_for_selector("aside dd")
    expect(page).to_have_url(re.compile("of=launch"))
    launch = re.search(r"of=launch%3A(\d+)", page.url)[1]
    expect(page.locator("aside")).to_contain_text(f"launch:{launch} ·")
    assert (f"launch:{launch}", page.locator("aside dd").last.inner_text().removesuffix(" ms")) in exported


def check_roofline(page, run, folder):
    top = run.top()
    rows = [row for row in top["rows"] if row["gflop_s"] and row["gb_s"]]
    expect(page.locator(".point")).to_have_count(len(rows))
    assert_rows_of_launches(table(page, "Launches"), rows, top)
    rates = top["headroom"]["machine"]["gflop_s"].values()
    for label in page.locator(".roofs text", has_text="GFLOP/s").all_text_contents():
        assert any(
            float(label.split()[-2].replace(",", "")) == pytest.approx(rate, rel=0.01) for rate in rates
        )


CHECKS = {
    "Overview": check_overview,
    "Graph": check_graph,
    "Lineage": check_lineage,
    "Memory": check_memory,
    "Scopes": check_scopes,
    "Timeline": check_timeline,
    "Roofline": check_roofline,
}


def check_every_view(page, run, folder):
    for view in views(page):
        go(page, view)
        page.wait_for_selector("main [tabindex]")
        CHECKS[view](page, run, folder)
        expect(page.locator("main")).not_to_contain_text(re.compile("NaN|undefined|Infinity"))


@pytest.mark.parametrize("name", STORED)
def test_a_stored_capture(visit, name, tmp_path):
    with opblame.open(FIXTURES / name) as run:
        check_every_view(visit(opblame.report(run), viewport=WIDE), run, tmp_path)


@pytest.mark.parametrize("names", IMPORTS)
def test_an_import(visit, names, tmp_path):
    with opblame.import_files([FIXTURES / name for name in names.split()], tmp_path / "run.opb") as run:
        check_every_view(visit(opblame.report(run), viewport=WIDE), run, tmp_path)


def test_a_recording_on_iree(visit, demo, demo_page, tmp_path):
    check_every_view(visit(demo_page, viewport=WIDE), demo, tmp_path)


def test_a_recording_on_onnx_runtime(visit, encoders, encoder_page, tmp_path):
    check_every_view(visit(encoder_page, viewport=WIDE), encoders[0], tmp_path)


def test_the_workloads_of_a_program(visit):
    with opblame.open(FIXTURES / "program-format-1.opb") as run:
        top, page = run.top(), visit(opblame.report(run))
    cells = [row.locator("td").all_inner_texts() for row in page.locator("tbody tr").all()]
    assert cells == [workload_cells(row, work_ms(top)) for row in top["rows"]]


def check_changes(page, terminal):
    """The terminal's cells are the truth, since they are those of the JSON."""
    result = terminal.result
    expect(page.locator("h1")).to_have_text(terminal.headline)
    truth = {}
    for row in (*result["rows"], *result["pooled"]):
        cells = dict(zip(terminal.figure_titles, figure_cells(row, terminal), strict=True))
        truth.setdefault(row["name"], []).append(cells | {"verdict": row["verdict"]})
    shown = table(page, "Changes")
    assert shown
    for row in shown:
        cells = {title.lower(): text for title, text in row.items()} | {"verdict": row["Verdict"][2:]}
        candidates = [
            {title.lower(): text for title, text in each.items() if title.lower() in cells}
            for each in truth[row["What"].removesuffix(" (pooled)")]
        ]
        assert any(len(each) >= 5 and each.items() <= cells.items() for each in candidates)


@pytest.mark.parametrize(
    "names",
    [
        "onednn/avx2.log onednn/sse41.log",
        "ort/unoptimised.json ort/optimised.json",
        "device-format-1.opb " * 2,
    ],
)
def test_a_diff(visit, names):
    paths = [FIXTURES / name for name in names.split()]
    page = visit(opblame.report(*paths), viewport=WIDE)
    check_changes(page, page_of_diff(opblame.diff(*paths)))
    expect(page.locator(".kernel h3").first).to_contain_text("A, summed over the profile")


def test_a_diff_of_a_quantised_copy_has_one_time_per_inference(visit, encoders, diff_page):
    page = visit(diff_page, viewport=WIDE)
    check_changes(page, page_of_diff(opblame.diff(*encoders)))
    latency = f"{milliseconds(encoders[0].top()['latency_ms'])} ms"
    expect(page.locator(".sentences li").first).to_contain_text(f": {latency} per inference")
    go(page, "Overview")
    expect(page.locator(".figure").first).to_have_text(f"{latency}per inference")


def test_a_comparison_has_the_time_of_its_rounds_in_each_view(visit):
    kept = FIXTURES / "comparison-format-1.opb"
    result, page = opblame.compare(kept), visit(opblame.report(kept), viewport=WIDE)
    check_changes(page, comparison_page(result))
    go(page, "Overview")
    expect(page.locator(".figure").first).to_contain_text(
        f"{milliseconds(result['a']['latency_ms'])} msper inf"
    )


def test_a_rate_below_a_tenth_keeps_its_digits():
    assert [rate_cell(rate) for rate in (0.03, 0.004, 12.34)] == ["0.03", "<0.01", "12.3"]


def test_an_inferred_time_is_marked_and_a_measured_one_is_not(visit, toy):
    page = visit(opblame.report(toy), "view=lineage&stage=3-tile")
    assert heat(page, "asm")[3] == ("9.00", False)
    assert heat(page, "3-tile")[2][1] is True


def test_the_loop_is_the_one_of_blame_and_few_samples_make_none_hot(visit, toy):
    page = visit(opblame.report(toy), "view=lineage&at=launch:1")
    loop = toy.blame("launch:1")["hot_loop"]
    link = ready(page, "asm").get_by_role("button", name="Barely sampled loop")
    expect(link).to_have_attribute(
        "title", f"Its barely sampled loop is scalar: 3 instructions, {loop['samples']} samples"
    )
    marked = page.locator(".row:has(.in-loop)").evaluate_all("rows => rows.map(row => +row.dataset.line)")
    assert marked == [row["line"] for row in loop["rows"]]


def test_a_scope_has_the_time_of_top_although_an_op_without_one_is_drawn_in_it(visit, encoders):
    run = encoders[1]
    closed = [row for row in run.graph("source", limit=12).data["rows"] if row["kind"] == "scope"]
    assert closed
    for row in closed:
        assert row["ms"] == pytest.approx(run.blame(row["id"])["ms"])


def test_a_line_of_python_has_the_time_of_blame_for_any_number_of_nodes(visit, tmp_path):
    nodes = {f"n{index}": MadeUpNode("Mul", (own(3 + index // 100),)) for index in range(120)}
    run = write(tmp_path / "run.opb", nodes)
    page = visit(opblame.report(run), "view=lineage")
    ready(page, "python").locator(".row", has_text="statement 3").click()
    page.reload()
    assert run.blame("net.py:3")["ms"] == 100
    expect(ready(page, "source").locator(".related")).to_have_text("100 lines, 100 ms")
    assert heat(page, "python")[1] == ("100", False)


def test_the_timeline_of_a_device_has_the_hosts_tracks_on_its_clock(visit, tmp_path):
    network(steps=2, load_us=3000).write(tmp_path / "trace.json")
    page = visit(opblame.report(tmp_path / "trace.json"), "view=timeline&at=event:1.0")
    expect(page.locator(".lane-title")).to_have_text(
        ["host, steps", "host, thread 0, ops", "host, thread 0, calls", "GPU 0, stream 7"]
    )
    expect(page.locator("aside h3")).to_have_text("data loading")
    expect(page.locator("aside dd")).to_have_text(["host, thread 0, ops", "-3.020 ms", "3.00 ms"])
