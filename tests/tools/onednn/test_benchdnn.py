"""Batch lines. Real builds of benchdnn took each expected line; see benchmarks/benchdnn_round_trip.py."""

import pytest
from made_up_logs import SAMPLES, conv, header, line, needs_samples, reorder, tensors, written
from support import cli, cli_json, one_error

import opblame
from opblame.tools.onednn.benchdnn import DRIVERS, Inexpressible, batch_line
from opblame.tools.onednn.records import read_timed

DATA, PAIR = tensors("data:f32:abcd"), tensors("src:f32:abcd", "dst:f32:abcd")
THREE = tensors("src:f32:abcd", "src:f32:abcd", "dst:f32:abcd")
SHAPE = "mb2_ic16oc16_ih7oh7kh3sh1dh0ph1_iw7ow7kw3sw1dw0pw1"
INT8 = (
    "convolution,x,forward_training,src:u8::blocked:acdb::f0 wei:s8::blocked:ABcd2b8a4b::f8:zpm1 "
    f"bia:f32:a:blocked:a::f0 dst:u8:a:blocked:acdb::f0,{{}},alg:convolution_direct,{SHAPE}"
)
SCALED = INT8.format("attr-scales:src0:0:f32+wei:1:f32 attr-post-ops:eltwise_relu:0.5+binary_add:f32:2")
INT8_TAGS = "--stag=acdb --wtag=any --dtag=any"
RNN = tensors(
    *(f"{name}:f32:abc" for name in ("src_layer", "src_iter", "wei_layer", "bias", "dst_layer", "dst_iter"))
)
MATMUL = "matmul,x,undef,src:f32::blocked:ab:64x1:f0 wei:f32::blocked:ba::f0 bia:f32::blocked:ab::f0_mask2 dst:f32::blocked:ab::f0,,,8x16:16x4"
CASES = [
    (SCALED, "3.13", f"conv --dir=FWD_D --bia-dt=f32 --alg=direct --dt=u8:s8:u8 {INT8_TAGS} --attr-scales=src:0:0.5+wei:1 --attr-post-ops=relu:0.5+add:f32:2"),
    (SCALED, "3.11", f"conv --dir=FWD_D --bia-dt=f32 --alg=direct --dt=u8:s8:u8 {INT8_TAGS} --attr-scales=src:common:0.5+wei:per_oc --attr-post-ops=relu:0.5+add:f32:2"),
    (SCALED, "3.1", f"conv --dir=FWD_B --alg=direct --cfg=u8s8u8 {INT8_TAGS} --attr-scales=src:common:0.5*+wei:per_oc:0.5* --attr-post-ops=relu:0.5+add:f32:per_dim_1"),
    (INT8.format("oscale:2;post_ops:'sum;eltwise_relu;';"), "2.6", f"conv --dir=FWD_B --alg=direct --cfg=u8s8u8 {INT8_TAGS} --attr-oscale=per_oc:0.5 --attr-post-ops=sum+relu"),
    (conv(direction="backward_data")[4:].replace("convolution", "deconvolution"), "3.2", "deconv --dir=BWD_D --alg=direct --dt=f32:f32:f32 --stag=aBcd8b --wtag=ABcd8b8a --dtag=aBcd8b"),
    (f"inner_product,x,backward_weights,{tensors('src:f32:ab', 'wei:f32:ab', 'bia:f32:a', 'dst:f32:ab')},,,mb2ic8oc4", "2.6", "ip --dir=BWD_WB --cfg=f32 --stag=ab --wtag=ab --dtag=ab"),
    (MATMUL, "3.13", "matmul --dt=f32:f32:f32 --bia-dt=f32 --bia_mask=2 --wtag=ba --dtag=ab --strides=64x1::"),
    (MATMUL, "2.6", "matmul --cfg=f32 --bia_dt=f32 --bia_mask=2 --wtag=ba --dtag=ab --strides=64x1::"),
    ("reorder,x,undef,src:f32::blocked:abcd::f0 dst:s8::blocked:ABcd2b8a4b::f9:s8m1:zpm1,,,16x16x3x3", "3.13", "reorder --sdt=f32 --ddt=s8 --stag=abcd --dtag=ABcd2b8a4b --oflag=s8s8_comp:1+zp_comp:1"),
    (f"pooling,x,forward_inference,{PAIR},,alg:pooling_avg_exclude_padding,mb1ic2_ih8oh4kh2sh2dh0ph0_iw8ow4kw2sw2dw0pw0", "3.13", "pool --dir=FWD_I --alg=avg_np --dt=f32:f32 --tag=abcd"),
    (f"eltwise,x,backward_data,{DATA},,alg:eltwise_elu_use_dst_for_bwd alpha:2 beta:0,2x3x4x5", "3.13", "eltwise --dir=BWD_D --alg=elu_dst --alpha=2 --beta=0 --dt=f32 --tag=abcd"),
    (f"lrn,x,forward_training,{DATA},,alg:lrn_within_channel,mb2ic3ih4iw5ls3beta0.75", "3.13", "lrn --dir=FWD_D --alg=WITHIN --dt=f32 --tag=abcd"),
    (f"shuffle,x,forward_training,{DATA},,axis:1 group:2,2x4x4x5", "3.13", "shuffle --dir=FWD_D --axis=1 --group=2 --dt=f32 --tag=abcd"),
    (f"batch_normalization,x,forward_inference,{DATA},,flags:GS,mb2ic3ih4iw5", "3.13", "bnorm --dir=FWD_I --flags=GCH --dt=f32 --tag=abcd"),
    (f"layer_normalization,x,forward_training,{PAIR} {tensors('stats:f32:abc')},,flags:CH,2x3x4x5", "3.13", "lnorm --dir=FWD_D --flags=CH --dt=f32:f32 --tag=abcd:abcd --stat_tag=abc"),
    (f"group_normalization,x,forward_inference,{PAIR},,flags:,g2mb2ic4ih4iw5", "3.13", "gnorm --dir=FWD_I --flags= --dt=f32:f32 --tag=abcd:abcd"),
    (f"softmax,x,forward_inference,{PAIR},,alg:softmax_log axis:1,2x3x4x5", "2.3", "softmax --dir=FWD_I --axis=1 --alg=LOGSOFTMAX --dt=f32 --tag=abcd"),
    (f"reduction,x,undef,{PAIR},,alg:reduction_norm_lp_sum p:2 eps:0,2x3x4x5:2x3x1x1", "3.13", "reduction --alg=norm_lp_sum --p=2 --eps=0 --sdt=f32 --ddt=f32 --stag=abcd --dtag=abcd"),
    (f"resampling,x,forward_training,{PAIR},,alg:resampling_linear,mb1ic2_ih4oh8_iw4ow8", "3.13", "resampling --dir=FWD_D --alg=linear --sdt=f32 --ddt=f32 --tag=abcd"),
    (f"binary,x,undef,{THREE},,alg:binary_mul,2x3x4x5:1x3x1x1", "3.13", "binary --alg=mul --sdt=f32:f32 --ddt=f32 --stag=abcd:abcd --dtag=abcd"),
    (f"sum,x,undef,{THREE},,,2x3x4x5", "3.13", "sum --sdt=f32:f32 --ddt=f32 --stag=abcd:abcd --dtag=abcd"),
    (f"concat,x,undef,{THREE},,axis:1,2x3x4x5:2x1x4x5", "3.13", "concat --axis=1 --sdt=f32 --ddt=f32 --stag=abcd:abcd --dtag=abcd"),
    (f"prelu,x,forward_training,{tensors('data:f32:abcd', 'wei:f32:abcd')},,,2x3x4x5:1x3x1x1", "3.13", "prelu --dir=FWD_D --sdt=f32:f32 --stag=abcd:abcd"),
    (f"rnn,x,forward_inference,{RNN},,alg:vanilla_lstm direction:bidirectional_sum activation:undef flags:,l1t2mb3sic4slc4dhc4dic4", "3.2", "rnn --prop=FWD_I --cfg=f32 --alg=VANILLA_LSTM --direction=sum --trivial-strides=true"),
    (f"sdpa,x,forward_inference,{tensors(*(f'{name}:f16:abcd' for name in ('query', 'key', 'val', 'dst')))},,alg:softmax_accurate msk:causal:top_left,1x2x8x4:1x2x4x8:1x2x8x4", "3.13", "sdpa --dir=FWD_I --dt=f16:f16:f16:f16 --qtag=abcd --ktag=abcd --vtag=abcd --dtag=abcd --mask=causal_top_left"),
    (f"brgemm,,undef,src:f32::blocked:ab:64x1:f0 {tensors('wei:f32:ab', 'dst:f32:ab')},,bs:2 beta:1,16x32:32x48", "3.13", "brgemm --dt=f32:f32:f32 --bs=2 --beta=1 --ld=64::"),
    (f"zero_pad,x,undef,{tensors('data:f32:aBcd16b')},,,2x3x8x8", "3.13", "zeropad --dt=f32 --tag=aBcd16b"),
]  # fmt: skip


def line_for(text, version):
    return batch_line(read_timed(f"exec,cpu,{text}").call, tuple(map(int, version.split("."))))


@pytest.mark.parametrize(
    ("text", "version", "expected"), CASES, ids=[f"{c[2].split()[0]}-{c[1]}" for c in CASES]
)
def test_a_line_in_the_syntax_of_its_version(text, version, expected):
    driver, _, options = expected.partition(" ")
    found = line_for(text, version)
    assert found[:2] == (driver, f"--allow-enum-tags-only=0 --engine=cpu {options} {text.rpartition(',')[2]}")


def test_every_driver_has_a_case():
    assert {expected.split()[0] for _, _, expected in CASES} == set(DRIVERS.values())


@pytest.mark.parametrize(
    ("text", "version", "words"),
    [
        (MATMUL.replace("matmul,x", "gemm_api,"), "3.13", "no driver for the gemm functions"),
        (MATMUL.replace("8x16:", "*x16:"), "3.13", "given at run time"),
        (MATMUL.replace("blocked:ba:", "sparse:csr:"), "3.13", "how sparse"),
        (MATMUL, "2.0", "strides only from 2.3 on"),
        (SCALED, "2.6", "scales on convolution only from 3.0 on"),
        (INT8.format("attr-oscale:2"), "3.13", "3.0 replaced the output's scales"),
        (INT8.format("attr-post-ops:depthwise_scale_shift"), "3.13", "no post-op depthwise_scale_shift"),
        (INT8.format("attr-novel:1"), "3.13", "no attribute novel"),
        (INT8.format("attr-post-ops:sum --batch=/etc/x"), "3.13", "text that is no part of a problem"),
        (
            f"softmax,x,forward_inference,{PAIR.replace('abcd:', 'abcd:99x20x5x1')},,axis:1,2x3x4x5",
            "3.13",
            "takes no strides",
        ),
    ],
)
def test_what_cannot_be_expressed_is_refused(text, version, words):
    with pytest.raises(Inexpressible, match=words):
        line_for(text, version)


def test_export_has_no_duplicates_and_reports_what_it_left_out_or_made_up(tmp_path):
    calls = [
        conv(),
        conv(implementation="gemm:jit"),
        conv(8),
        reorder(),
        f"cpu,{SCALED}",
        f"cpu,{MATMUL.replace('matmul', 'gemm')}",
    ]
    log = written(
        tmp_path / "run.log", header("3.1.1") + "".join(line(call, 1 + n) for n, call in enumerate(calls * 2))
    )
    result = cli_json("export", log, "--to", "benchdnn", "-o", tmp_path / "out")
    assert [(row["driver"], row["problems"]) for row in result["rows"]] == [("conv", 3), ("reorder", 1)]
    assert [row["why"] for row in result["left_out"]] == ["benchdnn has no driver for gemm"]
    assert any("0.5 and 1" in note for note in result["notes"])
    assert (tmp_path / "out/benchdnn_inputs.conv").read_text().count("--reset --allow-enum-tags-only=0 ") == 3
    assert "--cfg=f32" in (tmp_path / "out/benchdnn_inputs.conv").read_text()
    output = cli("export", log, "--to", "benchdnn", "--onednn-version", "3.9", cwd=tmp_path).stdout
    assert "left out gemm" in output
    assert "--cfg" not in (tmp_path / "benchdnn_inputs.conv").read_text()
    assert "such as 3.7" in one_error(
        cli("export", log, "--to", "benchdnn", "--onednn-version", "new", status=2).stderr
    )


@needs_samples
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("own/[ct]*.log")), ids=lambda path: path.stem)
def test_all_of_a_real_log_is_expressed(path, tmp_path):
    with opblame.open(path) as run:
        result = run.export("benchdnn", tmp_path)
        assert result["left_out"] == []
        assert sum(row["ms"] for row in result["rows"]) == pytest.approx(run.top()["total_ms"])
