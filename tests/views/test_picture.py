import json
from xml.etree import ElementTree

import pytest
from support import (
    SVG,
    assert_conserved,
    cli,
    cli_json,
    model,
    node,
    one_error,
    record,
    saved,
    tensor,
    texts,
    weight,
)

from opblame.analysis.graph.scopes import Scope, scope_tree, unfold
from opblame.analysis.page.scope_tree import graph_tree
from opblame.store.reader import CaptureFile

ODD = ["<b>&amp;</b>", 'a"]; x -> y', "\\N\\G\\n\\", "{a|b}", "é\x1b[31m\ufffe", "&#60; &nope;"]


def chain(path, names, size=32):
    nodes = [node("MatMul", f"t{k} w", f"t{k + 1}", name) for k, name in enumerate(names)]
    shape = [size, size]
    return saved(
        model(nodes, [tensor("t0", shape)], [tensor(f"t{len(names)}", shape)], [weight("w", *shape)]), path
    )


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    names = [f"/layer.{k}/{part}/mm{i}" for k in range(8) for part in ("attention", "mlp") for i in range(20)]
    with record(chain(tmp_path_factory.mktemp("layers") / "m.onnx", names), "ort,opt=0,threads=1") as run:
        yield run


@pytest.mark.parametrize("stage", ["graph", "source"])
def test_the_picture_has_all_the_time_and_the_hottest_box_is_the_slowest_layer(demo, stage):
    picture = demo.graph(stage)
    assert_conserved(picture.data)
    assert picture.data["elsewhere_ms"] < 0.01 * picture.data["total_ms"]
    assert max(picture.data["rows"], key=lambda row: row["ms"])["name"] == "wide/conv"
    [hottest] = [line for line in picture.dot().splitlines() if "#fa805e" in line]
    assert "wide/conv" in hottest
    assert picture.data["by_type"][0]["name"] == "Conv"
    assert "wide/conv" in texts(picture._repr_svg_())


def test_boxes_have_members_and_edges_have_form_and_width(demo):
    picture = demo.graph()
    [box] = [row for row in picture.data["rows"] if row["name"] == "block1/conv2" and not row["inserted"]]
    assert box["node_types"] == ["Conv", "BatchNormalization", "Add", "Relu"]
    assert demo.blame(box["id"])["ms"] == pytest.approx(box["ms"])
    assert {"+BatchNormalization +Add +Relu", "128x14x14 f32", "for block1/conv1"} <= set(
        texts(picture.svg())
    )
    widths = {
        form: float(line.split("penwidth=")[1].split()[0])
        for line in picture.dot().splitlines()
        for form in ("\u2002128x14x14 f32", "\u20021x3x14x14 f32")
        if form in line
    }
    assert widths["\u2002128x14x14 f32"] > 2 * widths["\u20021x3x14x14 f32"]


@pytest.mark.runtime
def test_a_large_graph_has_closed_scopes_that_open_by_name(layers):
    drawn = layers.graph().data
    assert_conserved(drawn)
    assert sum(row["ops"] for row in drawn["rows"]) == 320
    assert 150 < len([row for row in drawn["rows"] if row["ops"]]) <= 200
    closed = next(row for row in drawn["rows"] if row["kind"] == "scope")
    inside = layers.graph(scope=closed["name"]).data
    assert_conserved(inside)
    assert sum(row["ms"] for row in inside["rows"]) == pytest.approx(closed["ms"])
    assert [row["name"] for row in inside["rows"] if row["kind"] == "op"] == closed["nodes"]
    assert len(inside["edges"]) == closed["ops"] + 1
    assert {row["kind"] for row in layers.graph(limit=0).data["rows"]} == {"op", "input", "output"}


def test_the_slowest_scopes_open_first_and_a_flat_graph_gets_groups():
    lines = {op: op + 1 for op in range(5000)}
    root = scope_tree({op: f"/s{op // 10}" for op in range(40)}, lines)
    shown = unfold(root, {op: float(op == 25) for op in range(40)}, 13)
    assert [item.name if isinstance(item, Scope) else item for item in shown] == [
        "/s0",
        "/s1",
        *range(20, 30),
        "/s3",
    ]
    flat = unfold(scope_tree(dict.fromkeys(lines, ""), lines), {op: float(op == 4000) for op in lines}, 100)
    assert len(flat) <= 100
    assert 4000 in flat
    assert flat[0].name == "lines1-1024"


@pytest.mark.runtime
def test_an_op_without_a_scope_is_drawn_between_its_neighbours(tmp_path):
    names = ["first", "net/a/in", "stray", "other", "net/a/out", "between", "net/b/only", "last"]
    with record(chain(tmp_path / "m.onnx", names), "ort,opt=0") as run:
        held = {
            scope: [row["nodes"][0] for row in run.graph(scope=scope).data["rows"] if row["kind"] == "op"]
            for scope in ("net/a", "net")
        }
    assert held == {"net/a": names[1:5], "net": names[1:7]}


@pytest.mark.runtime
def test_the_page_opens_a_scope_that_holds_everything(tmp_path):
    with record(chain(tmp_path / "m.onnx", [f"net/l{k // 2}/op{k}" for k in range(42)]), "ort,opt=0") as run:
        table = graph_tree(CaptureFile.open(run.path), "graph")["boxes"]
    boxes = [dict(zip(table["fields"], row, strict=True)) for row in table["rows"]]
    assert [box["name"] for box in boxes if box["open"]] == ["net"]


@pytest.mark.runtime
def test_names_stay_text_in_labels_and_tooltips(tmp_path):
    with record(chain(tmp_path / "<m>.onnx", ODD), "ort,threads=1") as run:
        svg = run.graph().svg()
    shown = [name.replace("\x1b", "\\x1b").replace("\ufffe", "?") for name in ODD]
    assert set(shown) <= set(texts(svg))
    links = ElementTree.fromstring(svg).iter(f"{SVG}a")
    tips = {link.get("{http://www.w3.org/1999/xlink}title").split("\n")[0] for link in links}
    assert set(shown) <= tips


@pytest.mark.runtime
def test_the_command_needs_no_graphviz_and_writes_by_the_name(layers, tmp_path):
    assert "closed scope" in cli("graph", layers.path, cwd=tmp_path, env={"PATH": ""}).stdout
    assert "MatMul" in texts((tmp_path / "m.svg").read_text())
    data = cli_json("graph", layers.path, "-o", "g.dot", "--scope", "layer.3/mlp", cwd=tmp_path)
    assert (tmp_path / "g.dot").read_text() == layers.graph(scope="/layer.3/mlp").dot()
    assert data == json.loads(json.dumps(layers.graph(scope="/layer.3/mlp").data))
    assert {path.name for path in tmp_path.iterdir()} == {"m.svg", "g.dot"}


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o g.png", "end it in .svg or .dot"),
        ("-o absent/g.svg", "cannot write absent/g.svg"),
        ("--stage schedule", "use --stage source or graph"),
        ("--scope layer.33", "did you mean: /layer.3"),
    ],
)
def test_a_bad_option(layers, tmp_path, words, message):
    assert message in one_error(cli("graph", layers.path, *words.split(), cwd=tmp_path, status=2).stderr)
    assert not list(tmp_path.iterdir())
