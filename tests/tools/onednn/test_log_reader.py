import gzip
import re
import textwrap

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_logs import SAMPLES, conv, header, line, needs_samples, reorder, text_of, top_of, written
from support import assert_conserved, cli, cli_json, one_error

import opblame
from opblame.analysis.changes.gate import Gate
from opblame.analysis.changes.table import tabulate
from opblame.analysis.onednn.batches import batch_files
from opblame.analysis.onednn.operation_pairs import pair_operations
from opblame.analysis.onednn.top import log_top
from opblame.tools.onednn.log_reader import LogReader
from opblame.tools.onednn.problem import problem_of
from opblame.tools.onednn.summary import finished_log

SPATIAL = "ih7oh7kh3sh1dh0ph1_iw7ow7kw3sw1dw0pw1"
OLD = (
    "src_f32::blocked:aBcd8b:f0 wei_f32::blocked:ABcd8b8a:f0 bia_undef::undef::f0 dst_f32::blocked:aBcd8b:f0"
)
NEWER = OLD.replace(":f0", "::f0")
CONV = "convolution,jit:avx2,forward_inference"
TAIL = f"alg:convolution_direct,mb2_ic16oc16_{SPATIAL}"
ERAS = {
    "1.1": f"dnnl_verbose,exec,cpu,{CONV},{OLD},scratchpad_mode:user;,{TAIL},2.5",
    "2.1 with a stamp": f"dnnl_verbose,1607393146348.667969,exec,cpu,{CONV},{OLD},,{TAIL.replace('_ic', '_g1ic')},2.5",
    "2.5": f"onednn_verbose,exec,cpu,{CONV},{OLD},attr-scratchpad:user ,{TAIL},2.5",
    "3.3": f"onednn_verbose,primitive,exec,cpu,{CONV},{NEWER},,{TAIL},2.5",
    "v0": f"onednn_verbose,v0,12.5,primitive,exec,cpu:0,{CONV},{NEWER},,{TAIL},2.5",
    "a GPU": f"onednn_verbose,exec,gpu:1,{CONV},{OLD},,{TAIL},25e-1",
    "no engine": f"onednn_verbose,exec,{CONV},{OLD},,{TAIL},2.5",
    "ZenDNN": f"[PROF:I][0.004] zendnn_primitive_execute,cpu,{CONV},{OLD},,{TAIL},2.5,ms",
}
OLDEST = {
    "0.x": f"mkldnn_verbose,exec,{CONV},fsrc:nChw8c fwei:OIhw8i8o fbia:undef fdst:nChw8c,{TAIL.replace('_ic', '_g1ic')},2.5",
    "1.0": f"mkldnn_verbose,exec,cpu,{CONV},{OLD},{TAIL},2.5",
}
CLEAN = "start\n" + text_of({conv(): [30.25, 2.5, 1.5, 2], reorder("16"): [0.125, 1e-5, 0, 12.5]}) + "end\n"
PARTITION = (
    "graph,{},cpu,100002,convolution_post_ops,conv0;relu0,data:NCX; filter:OIX;;,"
    "in0_f32:0:strided:undef:2x16x7x7:784s49s7s1 out0_f32:5:strided:undef:2x16x7x7:784s49s7s1,fpm:strict,dnnl_backend"
)


def read(*blocks):
    (reader := LogReader()).read(
        "log", [block if isinstance(block, bytes) else block.encode() for block in blocks]
    )
    return finished_log(reader, "log")


def times(top):
    return [(row["name"], row["calls"], row["ms"], row["first_ms"]) for row in top["rows"]]


@pytest.mark.parametrize("era", [*ERAS, *OLDEST])
@pytest.mark.parametrize("count", [1, 2000])
def test_one_convolution_in_every_layout_matches_todays(era, count):
    log, today = read(f"{(ERAS | OLDEST)[era]}\n" * count), read(line(conv(), 5))
    assert (log.lines, log.about.total_ms) == ({"exec": count}, 2.5 * count)
    [pair] = pair_operations([log], [today]).pairs
    assert [cause["kind"] for cause in pair.causes] == ["implementation"] * (era == "a GPU")
    assert era in OLDEST or problem_of(log.operations[0].call) == problem_of(today.operations[0].call)


def plain(*names):
    return " ".join(f"{name}_f32::blocked:ab:f0" for name in names)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            f"matmul,x,undef,{plain('src', 'wei', 'dst')},,,m8n4k2",
            f"matmul,x,undef,{plain('src', 'wei', 'dst')},,,8x2:2x4:8x4",
        ),
        (
            f"pooling_v2,x,backward_data,{plain('src', 'dst', 'ws')},,alg:pooling_max,mb1ic2_iw8ow4kw2sw2pw0",
            f"pooling,x,backward_data,{plain('src', 'dst')},,alg:pooling_max,mb1ic2_iw8ow4kw2sw2dw0pw0",
        ),
        (
            f"softmax,x,forward_inference,{plain('data')} diff_undef::undef::f0,,axis:1,8x2",
            f"softmax_v2,x,forward_inference,{plain('src', 'dst')},,alg:softmax_accurate axis:1,8x2",
        ),
        (
            f"eltwise,x,forward_training,{plain('data')},,alg:eltwise_relu,mb4ic2ih1iw3",
            f"eltwise,x,forward_training,{plain('data')},,alg:eltwise_relu alpha:0 beta:0,4x2x1x3",
        ),
        (
            f"batch_normalization,x,forward_inference,{plain('data')},,flags:3,mb4ic2",
            f"batch_normalization,x,forward_inference,{plain('data')},,flags:GCH,mb4ic2",
        ),
        (
            f"reorder,x,undef,{plain('src', 'dst')},oscale:0:1.8;zero_points:'src:0:*_dst:0:*';post_ops:'sum;eltwise_linear:1e+06:0:1;';,,8x2",
            f"reorder,x,undef,{plain('src', 'dst')},attr-scales:src0:0:f32 attr-zero-points:dst:0:s32+src0:0:s32 attr-post-ops:sum:1+eltwise_linear:1e+06,,8x2",
        ),
    ],
)
def test_spellings_that_drifted_between_versions_match(old, new):
    [pair] = pair_operations(*([read(f"dnnl_verbose,exec,cpu,{text},1\n")] for text in (old, new))).pairs
    assert (len(pair.a), len(pair.b), pair.causes) == (1, 1, [])


def test_other_producers_and_unknown_kinds_count_and_messages_do_not():
    log = read(
        f"onednn_verbose,v1,ukernel,exec,cpu,brgemm,,undef,{plain('src', 'wei', 'dst')},,bs:2 beta:1,4x4:4x4,1\n"
        f"onednn_verbose,v1,ukernel,exec,cpu,transform,pack_B,undef,{plain('src', 'dst')},,,4x4,2\n"
        f"onednn_verbose,exec,cpu,gemm_api,,undef,{plain('src', 'wei', 'dst')},lda:9 ,4x4:4x4,4\n"
        f"onednn_verbose,exec,cpu2gpu,quantum_fold,x,undef,{plain('src')},,,q7,8\n"
        "onednn_verbose,primitive,exec:external,CpuIm2ColKernel,100\n"
        "onednn_acl_verbose,acl_kernel,CpuIm2ColKernel,exec_time,100\n"
        "onednn_verbose,v1,graph,exec,cpu,7_gen_index,100\n"
        "onednn_verbose,primitive,exec:check,matmul,sizes 3, 4 and 5 differ,C:\\src\\matmul.cpp:100\n"
        "onednn_verbose,gpu,ocl_error,-30\n"
        "glog_verbose,exec,not ours,100\n"
    )
    assert log.lines == {"exec": 4, "inner": 3, "message": 1, "error": 1}
    assert log.about.total_ms == 15


def test_creation_and_first_calls_stand_apart(tmp_path):
    process = header() + line(conv(), 7, "create:cache_miss") + line(reorder(), 3, "create_nested:cache_miss")
    top = top_of(tmp_path, (process + line(conv(), 20) + line(conv(), 2) + line(conv(), 4)) * 2)
    [row] = top["rows"]
    assert (row["ms"], row["calls"], row["first_ms"], row["steady_ms"], row["creation_ms"]) == (
        52,
        6,
        40,
        3,
        14,
    )
    assert row["gflop_s"] == pytest.approx(2 * 2 * 16 * 16 * 49 * 9 / 3e6)
    assert (top["total_ms"], top["latency_ms"], top["threads"]) == (52, None, 1)
    assert "2 processes" in top["notes"][0]


@pytest.mark.parametrize("before", [1, 3000])
def test_a_partition_does_not_count_its_primitives_twice(before):
    inside = line(reorder(), 1) * 300 + line(conv(), 600)
    log = read(line(conv(8), 200) * before + inside + f"onednn_verbose,{PARTITION.format('exec')},1000\n")
    assert [each.ms for each in log.operations] == [200 * before, 300, 600, 100]


def test_time_stamps_say_what_is_inside_a_partition_or_a_primitive():
    gemm = f"cpu,gemm_api,,undef,{plain('src', 'wei', 'dst')},,,4x4:4x4"
    calls = [(reorder(), 1, 10), (gemm, 2, 12), (gemm, 3, 21), (conv(), 6, 20.5)]
    text = "".join(line(call, ms, stamp=stamp) for call, ms, stamp in calls)
    log = read(text + f"onednn_verbose,v1,20.000000,{PARTITION.format('exec')},10\n")
    assert [each.ms for each in log.operations] == [1, 2, 6, 4]
    assert log.lines == {"exec": 4, "inner": 1}


def test_a_reference_kernel_is_flagged_with_the_logs_own_reasons(tmp_path):
    passed = conv(implementation="jit:avx512_core").replace("blocked:aBcd8b", "any:any")
    dispatch = "onednn_verbose,v1,primitive,create:dispatch,convolution,{},src/cpu/jit_conv.cpp:7\n"
    text = dispatch.format(f"{passed},unsupported isa") + dispatch.format("padding of 3, 3 is too wide")
    top = top_of(tmp_path, text + line(conv(implementation="ref:any"), 9) + line(conv(8), 1))
    assert [(row["reference"], row["passed_over"]) for row in top["rows"]] == [
        (True, ["jit:avx512_core: unsupported isa", "jit_conv: padding of 3, 3 is too wide"]),
        (False, []),
    ]
    assert "padding of 3, 3 is too wide" in top["findings"][0]["evidence"]
    assert "unsupported isa" in cli("blame", tmp_path / "run.log", top["rows"][0]["id"]).stdout


def test_the_name_of_an_implementation_that_was_passed_over_is_not_believed(tmp_path):
    top = top_of(
        tmp_path, line(conv(implementation="brgemm:undef").replace("blocked:ABcd8b8a", "any:any"), 1)
    )
    assert top["rows"][0]["kernel"] == "not known"
    assert "without dispatch" in top["notes"][0]


def wrapped(width):
    return lambda text: "".join(
        f"{row[at : at + width]}\n" for row in text.splitlines() for at in range(0, len(row), width)
    )


SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "two gzips": lambda text: gzip.compress(text[:300].encode()) + gzip.compress(text[300:].encode()),
    "zstd of UTF-16": lambda text: zstandard.compress(text.encode("utf-16")),
    "CI prefix": lambda text: textwrap.indent(text, "2026-01-02T03:04:05.678Z [rank 0, worker] "),
    "colour": lambda text: re.sub("onednn_verbose|exec", "\x1b[01;31m\x1b[K\\g<0>\x1b[m\x1b[K", text),
    "backticks": lambda text: re.sub("(?m)^.+", "`\\g<0>`", text),
    "JSON lines": lambda text: re.sub("(?m)^.+", '{"log":"\\g<0>\\\\n","stream":"stdout"}', text),
    "progress bar": lambda text: text.replace(
        "onednn_verbose,v1,prim", "\r 50%|##  | 1/2onednn_verbose,v1,prim"
    ),
    "decimal comma": lambda text: re.sub(r"(?m)(\d)\.(\d+)$", r"\1,\2", text),
    "Latin-1 noise": lambda text: b"caf\xe9\n" + text.encode(),
    "long preamble": lambda text: "loading\n" * 30_000 + text,
    **{f"wrapped at {width}": wrapped(width) for width in (80, 120, 115)},
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("copies", [1, 150])
def test_a_log_as_people_save_it_reads_like_a_clean_one(form, copies, tmp_path):
    text = CLEAN + CLEAN[CLEAN.index("onednn_verbose,v1,primitive") :] * (copies - 1)
    top, clean = top_of(tmp_path, SAVED[form](text)), top_of(tmp_path, text)
    assert times(top) == [pytest.approx(row) for row in times(clean)]
    assert top["log"]["lines"] == clean["log"]["lines"] == {"header": 3, "exec": 8 * copies}


OTHER_ENCODINGS = {
    "UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "UTF-16 appended": lambda text: b"plain\n" * 50 + text.encode("utf-16"),
    "UTF-16 appended to a long log": lambda text: text.encode() * 1000 + text.encode("utf-16-le"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "UTF-32, big-endian": lambda text: ("\ufeff" + text).encode("utf-32-be"),
}


@pytest.mark.parametrize("form", OTHER_ENCODINGS)
def test_a_log_in_another_encoding_is_refused_with_the_cause(form, tmp_path):
    with pytest.raises(opblame.OpblameError, match=r"(?s)run\.log .*byte order mark.*save it as UTF-8"):
        top_of(tmp_path, OTHER_ENCODINGS[form](CLEAN))


def test_a_line_that_is_cut_anywhere_is_reported_and_never_misread():
    whole = line(reorder("16x12"), 125.5)
    for end in range(len("onednn_verbose,"), whole.rindex(",") + 2):
        for rest in ("", "\n", whole):
            log = read(whole + whole[:end] + rest)
            assert (log.about.total_ms, log.lines["skipped"]) == (125.5 * (1 + (rest == whole)), 1), whole[
                :end
            ]
            assert "log:2" in log.about.notes[0]
    assert "may be cut short" in read(whole[:-3]).about.notes[0]


@pytest.mark.parametrize("time", ["nan", "inf", "-1", "", "1e99", "1.5 done", "0x10"])
def test_a_damaged_time_is_skipped_with_its_place(time, tmp_path):
    top = top_of(
        tmp_path, line(conv(), 1) * 999 + line(conv(), 1).replace(",1\n", f",{time}\n") + line(conv(), 1)
    )
    assert top["total_ms"] == 1000
    assert [(each["lines"], each["where"]) for each in top["log"]["skipped"]] == [(1, "run.log:1000")]


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_a_compressed_log_that_is_cut_off_is_read_up_to_there(compress, tmp_path):
    packed = compress("".join(line(conv(), ms / 7) for ms in range(20_000)).encode())
    top = top_of(tmp_path, packed[: len(packed) // 2])
    assert 5000 < top["rows"][0]["calls"] < 15_000
    assert any("compressed and cut off" in note for note in top["notes"])


def test_the_median_of_a_long_log_comes_from_a_bounded_sample():
    [each] = read(*(line(conv(), 1 + n * 37 % 101 / 100) * 100 for n in range(5000))).operations
    assert (each.calls, each.fastest_ms) == (500_000, 1)
    assert each.median_ms == pytest.approx(1.5, abs=0.08)


def test_import_joins_files_and_standard_input_and_the_capture_answers_like_the_log(tmp_path):
    first = written(tmp_path / "a.log", CLEAN)
    top = cli_json("import", first, "-", input=CLEAN, cwd=tmp_path)
    assert [(row["calls"], row["first_ms"]) for row in top["rows"]] == [(8, 60.5), (8, 0.25)]
    assert top == cli_json("top", tmp_path / "a.opb")
    with opblame.import_files(first, tmp_path / "b.opb") as run:
        assert run.top()["rows"] == cli_json("top", "-", input=CLEAN)["rows"]
        for by in ("operation", "primitive", "implementation"):
            assert_conserved(run.top(by, limit=1))
            assert all(run.blame(row["id"])["ms"] == row["ms"] for row in run.top(by)["rows"])
    assert bytes(tmp_path) not in (tmp_path / "b.opb").read_bytes()


@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        ("epoch 1\nepoch 2\n", "top", "ONEDNN_VERBOSE=1"),
        ("", "import", "has no log line"),
        (CLEAN, "top --by node", "use one of: operation, primitive, implementation"),
        (CLEAN, "passes", "is a log, which has no stages"),
        (CLEAN, "blame type:conv", "did you mean: type:convolution"),
        (CLEAN, "top --on ort", "are for a model"),
        (CLEAN, "import -o run.log", "overwrite its own input"),
        (CLEAN, "record", "for a oneDNN log, use `opblame top`"),
    ],
)
def test_a_mistake(tmp_path, content, words, message):
    command, *rest = words.split()
    written(tmp_path / "run.log", content)
    assert message in one_error(cli(command, "run.log", *rest, cwd=tmp_path, status=2).stderr)
    assert [path.read_text() for path in tmp_path.iterdir()] == [content]


LINES = [
    *ERAS.values(),
    *OLDEST.values(),
    *CLEAN.splitlines(),
    f"onednn_graph_verbose,{PARTITION.format('exec')[6:]},9",
]
PIECES = st.sampled_from(
    [*",:;_ x*+-.'0\n", "attr-post-ops:", "attr-scales:", "binary_add", "create:dispatch", "info,", "9" * 30]
)
damage = st.lists(
    st.tuples(st.integers(0, 250), st.integers(0, 30), PIECES | st.text(max_size=3)), max_size=4
)


@pytest.mark.slow
@settings(derandomize=True, database=None, max_examples=1500, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(LINES), damage), min_size=1, max_size=5))
def test_no_damage_breaks_the_reader_or_what_follows_it(damaged):
    text = ""
    for row, cuts in damaged:
        for at, length, piece in cuts:
            row = row[:at] + piece + row[at + length :]
        text += f"{row}\n"
    log = read(text.encode(errors="replace"))
    assert sum(log.lines.values()) <= text.count("_verbose,") + text.count("zendnn_primitive_")
    assert_conserved(log_top(log, "operation", None))
    files = batch_files(log, log.operations, "3.1")
    assert all(row.startswith("--reset ") for content in files.texts.values() for row in content.splitlines())
    result = tabulate(pair_operations([log], [log]), [log.about], [log.about], Gate(0))
    assert not result["failures"]


@settings(derandomize=True, database=None, max_examples=40, deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 5), st.integers(0, 4000), st.booleans()), min_size=1, max_size=30),
    st.integers(1, 70_000),
)
def test_how_a_log_is_cut_into_blocks_changes_nothing(calls, size):
    text = (
        "".join(line(conv(n), ms / 8, stamp=7.5 if stamped else None) + "x\n" for n, ms, stamped in calls)
        * 40
    )
    log = read(*(text[at : at + size] for at in range(0, len(text), size)))
    assert log.lines == {"exec": 40 * len(calls)}
    assert log.about.total_ms == 40 * sum(ms / 8 for _, ms, _ in calls)


@needs_samples
@pytest.mark.parametrize("path", sorted(SAMPLES.glob("*/*.log")), ids=lambda path: path.stem)
def test_a_real_log_loses_no_timed_line(path):
    text = re.sub(r",\n +", ",", path.read_text())
    found = {
        role: [float(ms) for ms in re.findall(rf"(?m)_verbose,.*\b{pattern},[cgr].*,([\d.e-]+)$", text)]
        for role, pattern in (("exec", "(?<!create:)exec"), ("create", r"(?:create|compile):\w*cache_\w+"))
    }
    top = top_of(path)
    assert top["log"]["skipped"] == []
    assert [top["log"]["lines"].get(role, 0) for role in found] == list(map(len, found.values()))
    assert sum(top["log"]["lines"].values()) == text.count("_verbose,")
    # In these two, every primitive lies inside a partition.
    partitions = {"lib_v3.13_graph": 66.676 + 53.427, "r_rfc_graph": 18.824 + 5.44092}
    assert top["total_ms"] == pytest.approx(partitions.get(path.stem, sum(found["exec"])))
    assert_conserved(top)
