"""OpenVINO's counters: the layouts of each release, sorted tables, cut names, and the wrong model."""

import pytest
from support import assert_conserved_everywhere, matmul_model, model, node, saved, tensor, weight

import opblame
from opblame.tools.openvino.counter_reports import read_counters

LAYOUTS = {
    "2021": "{name:<30}{status:<15}layerType: {kind:<19}realTime: {us:<10}cpu: {us:<15}execType: {kernel}",
    "python 2022.1": "{name:<30}Status.{status:<8}layerType: {kind:<19}"
    "realTime: 0:00:00.{us:06}cpu: 0:00:00 execType: {kernel}",
    "today": "{name:<20} Status.{status:<13} layerType: {kind:<20} execType: {kernel:<20} "
    "realTime (ms): {ms:<10.3f} cpuTime (ms): 0",
}


def table(path, layers, layout="today", kernel="jit_avx2_FP32"):
    lines = ["[ INFO ] Performance counts for 0-th infer request"]
    for name, kind, us in layers:
        status = "EXECUTED" if us else "NOT_RUN"
        lines.append(
            LAYOUTS[layout].format(name=name, status=status, kind=kind, kernel=kernel, us=us, ms=us / 1000)
        )
    path.write_text("\n".join([*lines, "Total time:     1 microseconds", ""]))
    return path


def top(*files):
    with opblame.import_files(files, files[0].with_suffix(".opb")) as run:
        assert_conserved_everywhere(run)
        return run.top()


def by_node(result):
    return {" ".join(row["nodes"]): row["ms"] for row in result["rows"] if row["ms"]}


def layers(stem_us):
    return [
        ("data", "Input", 0),
        ("stem", "Convolution", stem_us),
        ("act", "ReLU", 0),
        ("shrink", "Pooling", 500),
    ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_table_of_each_release(tmp_path, layout):
    path = table(tmp_path / "pc.txt", layers(1500), layout)
    assert by_node(top(path)) == {"stem": 1.5, "shrink": 0.5}
    assert read_counters(path.read_text())[1] == ("stem", True, "Convolution", "jit_avx2_FP32", 1.5)


def test_tables_of_two_releases_compare(tmp_path):
    old, new = (
        table(tmp_path / "a.txt", layers(1500), "2021"),
        table(tmp_path / "b.txt", layers(6000), "python 2022.1"),
    )
    rows = opblame.diff(old, new)["rows"]
    assert [(row["nodes"], row["a_ms"], row["b_ms"], row["verdict"]) for row in rows] == [
        (["stem"], 1.5, 6, "slower"),
        (["shrink"], 0.5, 0.5, "same"),
    ]


def test_a_time_of_over_a_minute_and_a_row_without_one():
    row = "a Status.EXECUTEDlayerType: Loop realTime: {}cpu: 0:00:00 execType: ref\nTotal time: 1"
    assert read_counters(row.format("0:01:02.500000"))[0].ms == 62_500
    with pytest.raises(ValueError, match="a has no time"):
        read_counters(row.format(""))


FIRST, SECOND, CUT = "/encoder/layer.0/query/MatMul", "/encoder/layer.0/value/MatMul", "/encoder/layer.0..."


def execution_graph(path, microseconds, kernel="jit_avx2_FP32"):
    ops = [("x", "Input", "not_executed"), *zip((FIRST, SECOND), ["MatMul"] * 2, microseconds, strict=True)]
    text = ""
    for i, (name, kind, us) in enumerate(ops):
        text += f'<layer id="{i}" name="{name}" type="{kind}">'
        text += f'<data execOrder="{i}" execTimeMcs="{us}" primitiveType="{kernel}"/>'
        text += '<input><port id="0"/></input>' if i else ""
        text += '<output><port id="1" precision="FP32"/></output></layer>'
    edges = "".join(f'<edge from-layer="{i}" from-port="1" to-layer="{i + 1}" to-port="0"/>' for i in (0, 1))
    path.write_text(f"<net><layers>{text}</layers><edges>{edges}</edges></net>")
    return path


IN_ORDER = [("x", "Input", 0), (CUT, "MatMul", 1000), (CUT, "MatMul", 9000), ("y", "Output", 0)]
SORTED = sorted(IN_ORDER, key=lambda layer: -layer[2])


def test_cut_names_go_by_their_order_only_if_that_is_the_order_of_running(tmp_path):
    graph = execution_graph(tmp_path / "g.xml", [1100, 9100])
    assert by_node(top(table(tmp_path / "a.txt", IN_ORDER), graph)) == {FIRST: 1, SECOND: 9}
    assert by_node(top(table(tmp_path / "b.txt", SORTED), graph)) == {FIRST: 1.1, SECOND: 9.1}


def test_names_that_an_older_release_cut_elsewhere(tmp_path):
    cut = [(SECOND[:26] + "...", "MatMul", 9000), (FIRST[:26] + "...", "MatMul", 1000)]
    graph = execution_graph(tmp_path / "g.xml", ["not_executed"] * 2)
    assert by_node(top(table(tmp_path / "a.txt", cut, "2021"), graph)) == {FIRST: 1, SECOND: 9}


def test_a_rank_in_a_sorted_table_is_no_name(tmp_path):
    path = table(tmp_path / "pc.txt", SORTED)
    for files in ([path], [path, execution_graph(tmp_path / "g.xml", ["not_executed"] * 2)]):
        result = top(*files)
        assert by_node(result) == {CUT: 10}
        assert any("cut" in note for note in result["notes"])


@pytest.mark.runtime
def test_a_cut_name_that_several_nodes_share_has_no_node_and_is_not_inserted(tmp_path):
    nodes = [node("MatMul", "x w", "m", FIRST), node("MatMul", "m w", "y", SECOND)]
    path = saved(
        model(nodes, [tensor("x", [4, 4])], [tensor("y", [4, 4])], [weight("w", 4, 4)]), tmp_path / "m.onnx"
    )
    result = top(table(tmp_path / "pc.txt", SORTED), path)
    assert [(row["nodes"], row["ms"], row["inserted"]) for row in result["rows"]] == [([], 10, False)]
    assert "removed" not in result["nodes_not_run"]


@pytest.mark.runtime
def test_the_profile_of_a_quantised_model_is_not_that_of_its_float_form(tmp_path):
    nodes = [node("QuantizeLinear", "x s", "q", "q"), node("DequantizeLinear", "q s", "d", "dq")]
    nodes += [node("MatMul", "d w", "m", "mm"), node("Relu", "m", "y", "relu")]
    ends = [tensor("x", [4, 4])], [tensor("y", [4, 4])]
    int8 = saved(model(nodes, *ends, [weight("w", 4, 4), weight("s", 1)]), tmp_path / "int8.onnx")
    ran = [("mm", "FullyConnected", 900), ("relu", "Relu", 0)]
    with pytest.raises(opblame.OpblameError, match="it ran a quantised model"):
        top(table(tmp_path / "q.txt", ran, kernel="brgemm_avx2_i8"), matmul_model(tmp_path / "f.onnx", 4))
    with pytest.raises(opblame.OpblameError, match="nothing ran quantised"):
        top(table(tmp_path / "f.txt", ran), int8)
    with pytest.raises(opblame.OpblameError, match="only one of"):
        top(table(tmp_path / "t.txt", IN_ORDER), execution_graph(tmp_path / "g.xml", [1, 2], "gemm_i8"))
