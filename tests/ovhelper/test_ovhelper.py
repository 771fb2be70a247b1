import inspect
import os
import subprocess
import sys
import time

import graphviz
import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from support import matmul_model, one_error, texts

from opblame import OpblameError, ovhelper

pytestmark = pytest.mark.runtime


def named(name, op):
    op.set_friendly_name(name)
    return op


@pytest.fixture
def small():
    x = ops.parameter([-1, 20], np.float32, name="x")
    total = named("<sum>", ops.add(x, named("bias", ops.constant(np.arange(20, dtype=np.float32)))))
    halves = named("halves", ops.split(total, ops.constant(np.int64(1)), 2))
    return ov.Model([named("out", ops.result(named("act", ops.elu(halves.output(1), 0.5))))], [x])


@pytest.fixture
def compiled(tmp_path):
    return ov.Core().compile_model(matmul_model(tmp_path / "m.onnx"), "CPU", {"PERF_COUNT": "YES"})


def test_the_functions_keep_the_arguments_of_the_script():
    def plain(function):
        parameters = inspect.signature(function).parameters.values()
        return f"{function.__name__}{inspect.Signature([p.replace(annotation=p.empty) for p in parameters])}"

    assert [plain(getattr(ovhelper, name)) for name in ovhelper.__all__] == [
        "CPUUsage()",
        "fill_tensors_with_random(input, alpha=0)",
        "generate_graph(model, fontsize=12, graph_name='', detailed_label=False)",
        "generate_str(model, show_rt_info=False)",
        "print_model(model, show_rt_info=False)",
        "serialize_model(model, model_path)",
        "test_infer_queue(compiled, num_request, num_infer, time_limit=60)",
        "visualize_model(model, fontsize=12, filename=None, detailed_label=False)",
    ]


def test_a_dynamic_model_prints(small, capsys):
    small.print()
    assert capsys.readouterr().out.splitlines() == [
        "model(x):",
        "    Tensor<?x20xf32> t1 = Parameter(shape=[-1,20],element_type=f32)   # x",
        "    Tensor<20xf32> t2 = Constant([0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,...])   # bias",
        "    Tensor<?x20xf32> t3 = Add(t1,t2,auto_broadcast=numpy)   # <sum>",
        "    tuple(Tensor<?x10xf32>,Tensor<?x10xf32>) t5 = Split(t3,[1],num_splits=2)   # halves",
        "    Tensor<?x10xf32> t6 = Elu(t5[1],alpha=0.5)   # act",
        "    Tensor<?x10xf32> t7 = Result(t6)   # out",
        "    return t7",
    ]


@pytest.mark.parametrize("element", ["bf16", "f16", "u4", "i8"])
def test_constants_of_every_width_print_their_values(element):
    constant = ov.op.Constant(getattr(ov.Type, element), ov.Shape([3]), [1, 2, 3])
    assert "Convert([1,2,3]," in ovhelper.generate_str(ov.Model([ops.convert(constant, np.float32)], []))


def test_a_runtime_graph_has_its_times_and_layer_types(compiled, tmp_path):
    latencies, profiles, fps, seconds = ovhelper.test_infer_queue(compiled, 2, 12)
    assert (len(latencies), len(profiles), fps) == (12, 12, 12 / seconds)
    assert any(entry.real_time.total_seconds() > 0 for entry in profiles[-1])
    runtime = compiled.get_runtime_model()
    assert "= FullyConnected(" in ovhelper.generate_str(runtime)
    assert "# primitiveType=" in ovhelper.generate_str(runtime, True)
    assert runtime.visualize(filename=str(tmp_path / "g.svg")) is None
    drawn = texts((tmp_path / "g.svg").read_text())
    assert drawn.count("so far") == 2
    assert any(" ms, " in text and not text.startswith("0.000") for text in drawn)


def test_the_time_limit_ends_the_queue(compiled):
    assert 0 < len(ovhelper.test_infer_queue(compiled, 2, 10**9, time_limit=0.1)[0]) < 10**9


def test_pictures_as_objects_and_files(small, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    graph, data = ovhelper.generate_graph(small, graph_name="a\\", detailed_label=True)
    assert (isinstance(graph, graphviz.Digraph), data) == (True, {})
    assert {"<sum>", "?x20", "alpha: 0.5"} <= set(texts(graph._repr_mimebundle_()["image/svg+xml"]))
    source, _ = small.visualize()
    assert isinstance(source, graphviz.Source)
    small.visualize(filename=tmp_path / "g.html")
    page = (tmp_path / "g.html").read_text()
    assert page.startswith("<!doctype html>")
    assert "&lt;sum&gt;" in page


def test_a_tensor_with_many_users_is_drawn_as_stubs():
    x = ops.parameter([4], np.float32, name="x")
    sources = [
        ovhelper.generate_graph(ov.Model([ops.relu(x) for _ in range(n)], [x]))[0].source for n in (4, 5)
    ]
    assert [source.count("shape=cds") for source in sources] == [0, 6]


def test_a_patched_builds_runtime_info_is_shown_and_no_address_is_read(small):
    body, nodes = small.clone(), {op.get_friendly_name(): op for op in small.get_ordered_ops()}
    nodes["<sum>"].set_rt_info("Add,Relu,Clamp", "fusedTypes")
    nodes["<sum>"].set_rt_info(body, "body")
    nodes["act"].get_rt_info()["reginfo"], nodes["act"].get_rt_info()["effectiveAddress"] = 3, 9
    for name in ("x", "<sum>"):
        info = nodes[name].output(0).get_rt_info()
        info["Data"], info["Format"], info["Precision"], info["Strides"] = 0x10, "aB8b", "BF16", "24,1"
    assert "    vmm3 = Elu([r9],t5[1],alpha=0.5)   # act" in ovhelper.generate_str(small)
    graph, data = ovhelper.generate_graph(small)
    assert len(data["<sum>"].get_ordered_ops()) == 7
    assert [entry["Strides"] for entry in data[0x10]] == ["24,1", "24,1"]
    assert graph.source.count('color="#0072b2"') == 2
    assert all(
        words in graph.source for words in ("+Relu +Clamp", "?x20 bf16 aB8b", "Data: 0x10", "model(x):")
    )


def test_a_model_is_saved_even_over_its_own_files(small, tmp_path):
    path = str(tmp_path / "a.xml.v2.xml")
    assert small.serialize(path) == (path, str(tmp_path / "a.xml.v2.bin"))
    ov.Core().read_model(path).serialize(path)
    assert "Constant([0,1,2," in ovhelper.generate_str(ov.Core().read_model(path))
    assert len(list(tmp_path.iterdir())) == 2
    with pytest.raises(OpblameError, match=r"end the name in \.xml"):
        small.serialize(tmp_path / "a.onnx")


def test_random_tensors_are_seeded_and_fit_dynamic_shapes(small):
    first, second = (ovhelper.fill_tensors_with_random(small.input(0)).data for _ in range(2))
    assert (first.shape, first.dtype, len(set(first[0]))) == ((1, 20), np.float32, 20)
    assert (first == second).all()


def test_cpu_usage_gives_a_reading_for_each_core():
    usage = ovhelper.CPUUsage()
    usage.start(percpu=True)
    time.sleep(1)
    assert {len(reading) for reading in usage.end()} == {os.cpu_count()}


def test_script_mode(tmp_path):
    def script(name):
        command = [sys.executable, "-m", "opblame.ovhelper", name]
        environment = os.environ | {"OPT_LINENUM": "7"}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    matmul_model(tmp_path / "m.onnx", 32)
    assert script("m.onnx").stdout.startswith("test_infer_queue FPS:")
    assert "FullyConnected" in (tmp_path / "m.onnx_CPU_7.html").read_text()
    assert "absent.onnx: no such file" in one_error(script("absent.onnx").stderr)
