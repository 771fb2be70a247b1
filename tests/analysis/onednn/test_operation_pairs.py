"""oneDNN's logs that are wrapped anywhere, and the pairs of a float and a quantised run."""

import pytest

import opblame
from opblame.tools.onednn.log_reader import LogReader
from opblame.tools.onednn.summary import finished_log

ISA = "Intel AVX-512 with float16, Intel DL Boost and bfloat16 support"
REORDER = (
    "onednn_verbose,v1,primitive,exec,cpu,reorder,jit:uni,undef,src:f32::blocked:abcd::f0 "
    "dst:f32::blocked:ABcd16b16a::f0,attr-scratchpad:user,,128x1024x1280x1280,"
)
LINES = ["onednn_verbose,v1,info,oneDNN v3.7.1 (commit 0000000)", f"onednn_verbose,v1,info,cpu,isa:{ISA}"]


def read(lines, width=10_000):
    pieces = [line[at : at + width] for line in lines for at in range(0, len(line), width)]
    reader = LogReader()
    reader.read("log", ["\n".join([*pieces, ""]).encode()])
    return finished_log(reader, "log")


@pytest.mark.parametrize("time", ["1234.56", "0.000976562", "1.5e-05", "1234,56"])
@pytest.mark.parametrize("has_header", [True, False])
def test_a_log_reads_alike_at_every_width(time, has_header):
    lines = [*(LINES if has_header else []), REORDER + time]
    for width in range(40, 175):
        log = read(lines, width)
        assert log.about.total_ms == float(time.replace(",", ".")), width
        assert log.about.settings.get("isa") == (ISA if has_header else None), width


def test_the_rest_of_a_time_may_be_padded_to_the_width():
    assert read([REORDER + "12", "34.56".ljust(len(REORDER) + 2)]).about.total_ms == 1234.56


@pytest.mark.parametrize(
    "lines", [[REORDER + "1.23456", "7"], [REORDER + "1.5", "0.25"], [REORDER + "1.5", "7", "x" * 200]]
)
def test_a_number_that_the_program_prints_is_no_part_of_a_time(lines):
    assert read(lines).about.total_ms == float(lines[0].rpartition(",")[2])


def test_the_programs_output_is_no_part_of_a_header():
    assert read([*LINES, "starting", *LINES, "again"]).about.settings["isa"] == ISA


def convolution(direction, types, attributes, ms):
    tensors = " ".join(
        f"{name}:{kind}:a:blocked:acdb::f0" for name, kind in zip(("src", "wei", "dst"), types, strict=True)
    )
    tensors += " bia:f32:a:blocked:a::f0"
    shape = "mb1_ic8oc8_ih16oh16kh3sh1dh0ph1_iw16ow16kw3sw1dw0pw1"
    fields = f"convolution,jit:avx2,{direction},{tensors},{attributes},alg:convolution_direct,{shape}"
    return f"onednn_verbose,v1,primitive,exec,cpu,{fields},{ms}\n" * 5


@pytest.mark.parametrize("post_ops", [("", ""), ("attr-post-ops:sum", "attr-post-ops:sum:0.5:3:u8")])
def test_any_type_pairs_pytorchs_float_and_quantised_convolutions(tmp_path, post_ops):
    (a := tmp_path / "f32.log").write_text(convolution("forward_training", ["f32"] * 3, post_ops[0], 2))
    attributes = f"attr-scales:src0:0:f32+wei:1:f32 {post_ops[1]}"
    (b := tmp_path / "int8.log").write_text(
        convolution("forward_inference", ["u8", "s8", "u8"], attributes, 10)
    )
    [row] = opblame.diff(a, b, any_type=True)["rows"]
    assert (row["verdict"], row["a_ms"], row["b_ms"]) == ("slower", 10, 50)
    assert row["causes"] == [{"kind": "precision", "a": "f32", "b": "u8:s8:u8"}]
    assert any("--any-type matches them" in note for note in opblame.diff(a, b)["notes"])
