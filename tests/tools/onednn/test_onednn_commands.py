"""`opblame onednn`, and `record --on onednn`."""

import sys

import pytest
from made_up_logs import conv, line, reorder, text_of, written
from support import cli, cli_json, one_error, saved

import opblame
from opblame.formats.onnx.demo_models import residual_network

SHAPE = "mb2_ic{}oc16_ih7oh7kh3sh1dh0ph1_iw7ow7kw3sw1dw0pw1"
HEADER = "Primitive,Shape,NCalls,Log1 time(ms),Log2 time(ms),Delta,Difference(ms)"
SUM = reorder().replace("reorder,jit:uni", "sum,simple:any")


@pytest.fixture
def script(tmp_path):
    """Each row is one of the old script's faults, or a plain change."""
    shared = {conv(2): 1, reorder("1"): 0.001}
    first = shared | {conv(): 3, conv(direction="backward_data"): 5, reorder(): 0.1, SUM: 50, conv(4): 1}
    second = shared | {
        conv(implementation="gemm:jit"): 4,
        conv(direction="backward_data"): 4,
        reorder(): 5,
        SUM: 40,
    }
    second |= {conv(4): [1] * 6, conv(8): 0.5}
    written(tmp_path / "1.log", text_of(first, 2).replace("onednn_verbose,v1,primitive", "dnnl_verbose"))
    written(tmp_path / "2.log", text_of(second, 2) + line(conv(2), 99, "create:cache_miss"))
    return lambda *words, **options: cli("onednn", "1.log", "2.log", *words, cwd=tmp_path, **options)


def rows(output):
    return [row.split() for row in output.splitlines()[3:-2]]


def test_the_table_the_footer_and_the_csv_file(script, tmp_path):
    output = script("-o").stdout
    assert output.splitlines()[1].split()[:3] == ["Primitive", "Shape", "NCalls"]
    assert rows(output) == [
        ["reorder", "2x16x7x7", "2.0", "0.2", "10.0", "-4900.0%", "-9.8"],
        ["conv", SHAPE.format(16), "2.0", "6.0", "8.0", "-33.3333%", "-2.0"],
        ["conv", SHAPE.format(8), "0.0", "0.0", "1.0", "-inf%", "-1.0"],
    ]
    assert output.splitlines()[-2:] == [
        "Total matches: 7 out of 8",
        "Total operations found with 0.0% perf regression or more: 3",
    ]
    assert (tmp_path / "shape_analysis.csv").read_bytes().decode().split("\r\n")[:2] == [
        HEADER,
        "reorder,2x16x7x7,2.0,0.2,10.0,-4900.0,-9.8",
    ]


@pytest.mark.parametrize("kind", ["-p conv", "--primitive convolution", "--primitive_kind conv"])
def test_its_flags(script, tmp_path, kind):
    output = script(*kind.split(), "-t", "-20", "-m", "1", "--impl", "-g").stdout
    assert [row[-2:] for row in rows(output)] == [["jit:avx2", "gemm:jit"]]
    assert output.endswith("with -20% perf regression or more: 1\n")
    assert (tmp_path / "shape_analysis.csv").read_text().startswith(f"{HEADER},Log1 Impl,Log2 Impl\n")
    [batch] = tmp_path.glob("benchdnn_inputs.*")
    assert batch.name == "benchdnn_inputs.conv"
    assert batch.read_text().startswith(
        "--reset --fix-times-per-prb=2 --allow-enum-tags-only=0 --engine=cpu --dir=FWD_I"
    )
    assert batch.read_text().endswith(f" {SHAPE.format(16)}\n")


def test_no_rows_no_files_and_bad_flags(script, tmp_path):
    assert script("-p", "pool", "-g").stdout == "no matches found\n"
    assert "these logs have: convolution, reorder, sum" in one_error(script("-p", "cnov", status=2).stderr)
    assert "is no number" in one_error(script("-t", "much", status=2).stderr)
    assert len(list(tmp_path.iterdir())) == 2


REAL = """
import sys
sys.modules["openvino_telemetry"] = None
import numpy, openvino
compiled = openvino.Core().compile_model(sys.argv[1], "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
for step in range(3):
    print("step", step, end=" ")
    compiled(numpy.ones(compiled.input(0).shape, "f"))
print("done")
"""


def test_a_real_program_is_captured_and_its_own_output_passes(older, tmp_path):
    net, program = saved(residual_network(), tmp_path / "net.onnx"), written(tmp_path / "infer.py", REAL)
    output = cli("record", "--on", "onednn", "--", older[0] / "bin/python", program, net, cwd=tmp_path).stdout
    assert output.startswith("step 0 step 1 step 2 done\npython infer.py (oneDNN 3.")
    top = cli_json("top", tmp_path / "onednn.opb", "--by", "primitive")
    calls = {row["name"]: row["calls"] for row in top["rows"]}
    assert (calls["convolution"], top["log"]["skipped"]) == (24, [])
    assert top["log"]["creation_ms"] > 0
    assert bytes(tmp_path) not in (tmp_path / "onednn.opb").read_bytes()


def program(then):
    return [
        sys.executable,
        "-c",
        f"import os, time; print('hello'); print({line(conv(), 2)!r}, end=''); {then}",
    ]


def test_with_json_the_programs_output_goes_to_standard_error(tmp_path):
    command = program("print(os.environ['ONEDNN_VERBOSE'], os.environ['MINE'])")
    done = cli("record", "--on", "onednn,verbose=1,env.MINE=x", "--json", "--", *command, cwd=tmp_path)
    assert done.stdout.startswith("{")
    assert done.stderr == "hello\n1 x\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("then", "words"),
    [
        ("exit(3)", "exited with status 3"),
        ("os.abort()", "ended by Aborted"),
        ("time.sleep(99)", "stopped by --timeout"),
    ],
)
def test_a_program_that_fails_keeps_its_calls(tmp_path, then, words):
    with pytest.raises(opblame.RunError, match=f"{words}(.|\n)*opblame top") as caught:
        opblame.record(program(then), "onednn", tmp_path / "run.opb", timeout=3)
    with opblame.open(caught.value.capture) as run:
        assert run.top()["attributed_ms"] == 2
        assert words in run.top()["notes"][0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["record", "--on", "onednn", "--", sys.executable, "-c", ""], "printed no oneDNN verbose line"),
        (["record", "--on", "onednn", "--", "./absent"], "cannot run ./absent"),
        (["record", "--on", "onednn,threads=2", "--", "true"], "onednn has no option 'threads'"),
        (["record", "--on", "onednn", "--runs", "3", "--", "true"], "none of a model's options"),
        (["bench", "m.onnx", "--on", "onednn"], "runs no model by itself"),
    ],
)
def test_a_mistake(tmp_path, words, message):
    assert message in one_error(cli(*words, cwd=tmp_path, status=2).stderr)
    assert not list(tmp_path.iterdir())
