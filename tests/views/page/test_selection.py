"""The selection is what the user chose, on each side and in each view, or the page says that it is not."""

import re

import made_up
import pytest
from made_up_lines import MadeUpNode, write
from page_support import go, heat, lines, pane, ready, search, table
from places import FIXTURES
from playwright.sync_api import expect
from support import model, node, record, saved, tensor, weight

import opblame
from opblame.model.text import milliseconds

PRODUCT = "/layer.3/up/MatMul"


def test_each_side_of_a_quantised_product_shows_its_own_launches(visit, diff_page):
    page = visit(diff_page, f"node={PRODUCT}")
    a, b = page.locator(".kernel").all()
    expect(a.locator(".launch", has_text=PRODUCT)).to_have_count(1)
    expect(b.locator(".launch", has_text=f"{PRODUCT}_quant")).to_have_count(1)


def test_the_selection_carries_to_the_node_that_does_its_work_on_the_other_side(visit, diff_page):
    page = visit(diff_page, f"view=overview&node={PRODUCT}")
    page.keyboard.press("s")
    expect(page.locator("tr.chosen", has_text=f"{PRODUCT}_quant")).to_be_in_viewport()
    page.keyboard.press("s")
    expect(page.locator("tr.chosen", has_text=f"MatMul {PRODUCT}")).to_be_in_viewport()


def test_a_link_to_a_node_that_only_b_has_opens_that_side(visit, diff_page):
    page = visit(diff_page, f"node={PRODUCT}_quant")
    expect(page.locator(".dock h2")).to_contain_text(PRODUCT)
    expect(page.get_by_role("status")).to_have_count(0)


def test_an_operation_of_a_log_carries_across_views_and_sides(visit):
    page = visit(opblame.report(FIXTURES / "onednn/avx2.log", FIXTURES / "onednn/sse41.log"), "view=overview")
    page.locator("tbody tr", has_text="backward_weights").click()
    page.keyboard.press("s")
    expect(page.locator("tr.chosen")).to_contain_text(re.compile("backward_weights.*x64:gemm:jit"))
    go(page, "Changes")
    expect(page.locator(".dock h2")).to_contain_text("backward_weights")


@pytest.fixture(scope="module")
def reordered(tmp_path_factory):
    """OpenVINO puts reorders around the convolution, and each is a launch for that one node."""
    ends = [[tensor(name, [1, 32, 16, 16])] for name in "xy"]
    proto = model([node("Conv", "x w", "y", "conv", pads=[1] * 4)], *ends, [weight("w", 32, 32, 3, 3)])
    with record(saved(proto, tmp_path_factory.mktemp("conv") / "conv.onnx"), "openvino,threads=1") as run:
        yield run


def test_a_launch_is_shown_in_the_graph_as_its_own_op(visit, reordered):
    rows = [row for row in reordered.top()["rows"] if row["nodes"] == ["conv"]]
    assert len(rows) > 1
    page = visit(opblame.report(reordered))
    for row in rows:
        page.goto(f"{page.url.partition('#')[0]}#view=overview&at={row['id']}")
        page.get_by_role("button", name="Show in graph").click()
        expect(page.locator(".box.op.chosen")).to_have_count(1)
        expect(page.locator("aside dl")).to_contain_text(f"type{row['type']}")


def test_search_finds_each_kernel_of_a_node(visit, reordered):
    page = visit(opblame.report(reordered))
    for row in reordered.top()["rows"]:
        expect(search(page, row["kernel"]).filter(has_text=row["id"])).to_have_count(1)
        page.keyboard.press("Escape")


def test_search_covers_both_sides_and_opens_its_list(visit, diff_page):
    page = visit(diff_page)
    found = search(page, "MatMulInteger")
    page.locator(".found .more").click()
    expect(found.filter(has_text=re.compile("^BMatMulInteger"))).to_have_count(36)
    found.filter(has_text=f"MatMulInteger{PRODUCT}_quant").click()
    expect(page).to_have_url(re.compile("side=B"))
    expect(page.locator(".dock h2")).to_contain_text(PRODUCT)


def test_search_takes_an_address_inside_an_instruction(visit, toy):
    page = visit(opblame.report(toy))
    expect(search(page, hex(made_up.FMA + 2))).to_have_text([re.compile("vfmadd231ss.*9.00 ms")])
    page.keyboard.press("Enter")
    assert lines(page, "asm", ".current") == {3}
    expect(search(page, "0x114")).to_have_count(0)


def test_memory_marks_what_a_node_reads_and_writes(visit, demo, demo_page):
    page = visit(demo_page, "view=memory&node=wide/conv")
    used = demo.memory(node="wide/conv")["rows"]
    assert any("wide/conv" not in row["nodes"] for row in used)
    expect(page.locator("tr.chosen td:nth-child(4)")).to_have_text([row["name"] for row in used])


def test_a_selection_without_a_row_shows_no_other_row(visit, tmp_path):
    nodes = {"runs": MadeUpNode("Mul"), "idle": MadeUpNode("Add")}
    runs = [write(tmp_path / f"{ms}.opb", nodes, {"runs": ms}) for ms in (1.0, 2.0)]
    page = visit(opblame.report(*runs), "node=idle")
    expect(page.get_by_role("status")).to_have_text("No row has the selection.")
    expect(page.locator(".dock, tr.chosen")).to_have_count(0)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("node=nobody", "This run has no node nobody."),
        ("at=launch:99", "This run has no launch:99"),
        ("view=roofline", "There is no view roofline here"),
        ("view=lineage&stage=none", "This run has no stage none."),
        ("view=lineage&at=asm:99", "This page has no line 99 of asm."),
        ("filter=type:None", "There is no type:None to filter by."),
        ("filter=type:Add&node=a/conv", "The filter hides the selection."),
    ],
)
def test_what_an_address_names_in_vain_is_said(visit, toy, address, message):
    expect(visit(opblame.report(toy), address).get_by_role("status")).to_contain_text(message)


def test_a_link_to_an_instruction_selects_its_nodes(visit, toy):
    page = visit(opblame.report(toy), "view=lineage&at=asm:3")
    expect(page.locator(".followed")).to_contain_text("b/conv and 1 more")


def test_arrow_keys_in_a_shared_kernel_stay_with_the_node(visit, toy):
    page = visit(opblame.report(toy), "view=lineage&node=a/conv")
    ready(page, "asm").locator('[data-line="3"]').click()
    for key, line in (("ArrowDown", 4), ("ArrowDown", 5), ("ArrowDown", 6), ("ArrowUp", 5), ("ArrowUp", 4)):
        page.keyboard.press(key)
        expect(pane(page, "asm").locator(".current")).to_have_attribute("data-line", str(line))
        expect(page.locator(".followed")).to_contain_text(re.compile("^Conv a/conv · "))
    own_ms = {row["line"]: row["ms"] for row in toy.show("asm", node="a/conv")["rows"]}
    assert heat(page, "asm")[3][0] == milliseconds(own_ms[3])


def test_no_step_through_a_nodes_passes_shows_only_other_kernels(visit, demo, monkeypatch):
    monkeypatch.setattr("opblame.api.report._PASS_LINES", 30_000)
    page = visit(opblame.report(demo), "view=lineage&diff=1&node=stem/conv")
    left_out = 0
    for step in [step for step in demo.blame("stem/conv")["story"]["steps"] if step["key"]]:
        page.get_by_label("Key passes").select_option(step["stage"])
        middle = ready(page, step["stage"])
        if middle.locator(".blank").count():
            expect(middle.locator(".blank")).to_contain_text(
                f"show RUN {step['stage']} --node stem/conv --diff"
            )
            expect(middle.locator(".row")).to_have_count(0)
            left_out += 1
        else:
            expect(middle.locator(".linked").first).to_be_visible()
    assert left_out


def test_a_layer_is_selected_by_its_pattern(visit, encoders, encoder_page):
    page = visit(encoder_page, "node=/layer.*/up")
    blamed = encoders[0].blame("/layer.*/up")
    expect(page.locator("aside .time")).to_contain_text(f"{milliseconds(blamed['ms'])} ms")
    page.locator(".bar-row", has_text="/layer.*/up").click()
    expect(page.locator(".chip")).to_be_in_viewport()
    assert {row["Name"] for row in table(page, "Launches")} == {row["name"] for row in blamed["launches"]}
