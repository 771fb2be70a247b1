"""The readers of other tools' files, on made-up text."""

import gzip
import tracemalloc
from textwrap import indent

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import opblame
from opblame.build.mlir.node_order import place_by_order
from opblame.build.mlir.source_stage import source_of_names
from opblame.formats.machine_code.elf import Binary, Function, Instruction
from opblame.formats.machine_code.objdump import ObjdumpReader
from opblame.formats.mlir.document import read_document, read_file
from opblame.formats.mlir.dump_splitting import LogReader
from opblame.formats.mlir.locations import FilePlace, LocationIndex, parse_location, read_aliases
from opblame.formats.mlir.onnx_dialect import likely_nodes, named_lines
from opblame.formats.mlir.syntax import quote
from opblame.formats.perf.perf_script import PerfReader
from opblame.tools.onnx_mlir.markers import timed_instructions
from opblame.tools.onnx_mlir.reports import Reports

seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
A, B = FilePlace("a.mlir", 3, 5), FilePlace("b.py", 7, 0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("unknown", ()),
        ('"/home/x/a.mlir":3:5', ((A,),)),
        ('"C:\\\\x\\\\a.mlir":3:5 to :9', ((A,),)),
        ('"a.mlir":3:5 to 4:1', ((A,),)),
        ('"b.py":7', ((B,),)),
        ('"a (\\"b\\"]"', (('a ("b"]',),)),
        ('"onnx.Gemm"("n"("a.mlir":3:5))', (("onnx.Gemm", "n", A),)),
        ('"n"(unknown)', (("n",),)),
        ('callsite("a.mlir":3:5 at callsite("f" at "b.py":7:0))', ((A, "f", B),)),
        ('callsite(unknown at "b.py":7)', ((B,),)),
        ('"w"(fused["x", unknown, fused["y", "x"]])', (("w", "x"), ("w", "y"))),
        ('fused<#llvm.di_subprogram<name = "a>", type = (i32) -> i32>>["x", #known]', (("x",), (A,))),
        ("#missing", ()),
    ],
)
def test_every_form_of_location(text, expected):
    assert parse_location(text, {"#known": ((A,),)}) == expected


def test_aliases_in_any_order_in_a_circle_and_of_any_depth():
    aliases = read_aliases(
        [("#a", '"n"(#b)'), ("#b", '"a.mlir":3:5'), ("#c", "fused[#d]"), ("#d", "fused[#c]")]
    )
    assert (aliases["#a"], aliases["#c"]) == ((("n", A),), ())
    doubling = [
        ("#l0", '"x"'),
        *((f"#l{n + 1}", f"fused[#l{n}, callsite(#l{n} at #l{n})]") for n in range(3000)),
    ]
    assert {chain[0] for chain in read_aliases(doubling)["#l3000"]} == {"x"}
    assert parse_location('callsite("x" at ' * 3000 + '"y"' + ")" * 3000, {})[0][0] == "x"


names = st.text(min_size=1, max_size=6).filter(lambda text: text.isprintable())
places = st.builds(FilePlace, st.sampled_from(["a.mlir", "b c.py"]), st.integers(0, 99), st.integers(0, 99))
trees = st.recursive(
    names | places,
    lambda inner: (
        st.tuples(st.just("name"), names, inner)
        | st.tuples(st.just("call"), inner, inner)
        | st.lists(inner, min_size=1, max_size=3)
    ),
    max_leaves=6,
)


def printed(tree, aliases=None):
    """And the keys that lead its parts."""
    if isinstance(tree, str | FilePlace):
        text, keys = quote(tree) if isinstance(tree, str) else '"{}":{}:{}'.format(*tree), [tree]
    elif isinstance(tree, list):
        parts = [printed(part, aliases) for part in tree]
        text, keys = (
            f"fused[{', '.join(text for text, _ in parts)}]",
            [key for _, keys in parts for key in keys],
        )
    elif tree[0] == "name":
        text, keys = f"{quote(tree[1])}({printed(tree[2], aliases)[0]})", [tree[1]]
    else:
        (callee, keys), (caller, _) = printed(tree[1], aliases), printed(tree[2], aliases)
        text = f"callsite({callee} at {caller})"
    if aliases is not None:
        aliases.append(f"#loc{len(aliases)} = loc({text})")
    return text if aliases is None else f"#loc{len(aliases) - 1}", keys


@seeded
@given(trees)
def test_a_location_means_the_same_inline_and_by_aliases(tree):
    aliases, (inline, keys) = [], printed(tree)
    found = []
    for text in (inline, printed(tree, aliases)[0]):
        document = read_document(f'%0 = "my.op"() : () -> i32 loc({text})\n', "\n".join(aliases))
        assert document.outline.texts == ['%0 = "my.op"() : () -> i32']
        found.append(document.locations[document.outline.locations[0]])
    assert found[0] == found[1]
    assert {chain[0] for chain in found[0]} == set(keys)


def function(name, op, place=""):
    return f"func @{name}(%a: i32) {{\n  %0 = my.{op} %a : i32{place}\n  return\n}}\n"


BANNERS = [
    "*** IR Dump After {0} ***",
    "// *** IR Dump After mlir::(anonymous namespace)::{0} ***",
    "// -----// IR Dump After Some Class ({0}) //----- //",
    "// -----// IR Dump After Class Failed ({0}) ('func.func' operation: @f) //----- //",
    "// -----// IR Dump After ns::Class: {0}{{a=1 b=(c)}} //----- //",
]
noise = st.sampled_from(["", "warning: IR Dump is slow\n", "[1/6] compiling\n", "a.mlir:1:2: note: see {\n"])


@seeded
@given(
    st.lists(
        st.tuples(st.sampled_from(BANNERS), st.from_regex(r"[a-z][a-z-]{0,8}", fullmatch=True), noise),
        max_size=5,
    ),
    noise,
    st.integers(1, 9),
)
def test_a_log_gives_its_dumps_however_it_is_cut_into_chunks(dumps, preamble, size):
    text = preamble + "".join(
        f"{banner.format(title)}\n#map = affine_map<() -> ()>\n{function('f', 'a')}#loc0 = loc(unknown)\n\n{after}"
        for banner, title, after in dumps
    )
    lines, others = text.splitlines(True), []
    found = list(
        LogReader(others.append).dumps("".join(lines[i : i + size]) for i in range(0, len(lines), size))
    )
    assert [(dump.title, dump.body) for dump in found] == [
        (title, function("f", "a")) for _, title, _ in dumps
    ]
    assert "".join(others) == preamble + "".join(after for *_, after in dumps)


def imported(tmp_path, text, name="given.txt"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return opblame.import_files(tmp_path / name, tmp_path / "run.opb")


def log_of(*dumps):
    return "".join(f"// *** IR Dump After {title} ***\n{body}\n" for title, body in dumps)


def test_an_old_log_of_an_unknown_dialect(tmp_path):
    def kernel(op):
        return f'my.kernel @k {{\n  %0 = my.{op} : i32 loc(#loc0)\n}} loc(unknown)\n#loc0 = loc("layer")\n'

    whole = (
        "module {\n"
        + "".join(f"  {line}\n" for line in kernel("c").splitlines()[:3])
        + '}\n#loc0 = loc("layer")\n'
    )
    text = log_of(("First", kernel("a")), ("Second", kernel("b")), ("Idle", kernel("b")), ("Third", whole))
    with imported(tmp_path, text) as run:
        rows = [(row["name"], row["removed"], row["added"]) for row in run.passes(node="layer")["rows"]]
    assert rows[1:] == [("Second", {"my.a": 1}, {"my.b": 1}), ("Third", {"my.b": 1}, {"my.c": 1})]


def test_ops_without_a_name_are_not_taken_for_each_other_and_an_alias_may_have_several_lines(tmp_path):
    first, second = (f"util.initializer {{\n  %0 = my.{op} : i32\n}}\n" for op in "ab")
    whole = "#list = #my.list<[\n    1,\n]>\nmodule {\n" + indent(first + second, "  ") + "}\n"
    text = log_of(("One", whole), ("Idle", first), ("Idle", second), ("Two", whole.replace("my.b", "my.c")))
    with imported(tmp_path, text) as run:
        result = run.passes()
    assert [(row["name"], row["added"]) for row in result["rows"][1:]] == [("Two", {"my.c": 1})]
    assert any(note.startswith("2 dumps are of ops without a name") for note in result["notes"])


def test_ops_from_one_place_are_one_node_and_a_lost_location_is_recovered(tmp_path):
    first = 'func @f(%a: i32) {\n  %0 = my.a %a loc("m.py":4:2)\n  %1 = my.b %0 loc("m.py":4:2)\n}\n'
    second = first.replace('my.b %0 loc("m.py":4:2)', "my.c %0 loc(unknown)")
    with imported(tmp_path, log_of(("One", first), ("Two", second))) as run:
        assert [(row["nodes"], row["basis"]) for row in run.show("Two")["rows"][1:3]] == [
            (["m.py:4:2"], "exact"),
            (["m.py:4:2"], "inferred"),
        ]


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data + b" " * 99_999, 0)[:-100_012]])
def test_a_log_that_is_cut_short_is_read_up_to_there(tmp_path, pack):
    text = log_of(*((op, function("f", op)) for op in "abc"))
    with imported(tmp_path, pack(text[:-12].encode())) as run:
        result = run.passes()
    assert [row["name"] for row in result["rows"]][1:] == ["b"]
    assert any("skipped dumps that are cut off: 1" in note for note in result["notes"])


def test_weights_of_any_length_are_neither_held_nor_kept(tmp_path):
    with (tmp_path / "big.log").open("w") as file:
        for op in "ab":
            file.write(f'// *** IR Dump After {op} ***\nfunc @f() {{\n  %0 = my.{op} dense<"0x')
            file.writelines(["AB" * 2**19] * 40)
            file.write('"> : tensor<10485760xf32>\n}\n')
    tracemalloc.start()
    with opblame.import_files(tmp_path / "big.log", tmp_path / "run.opb") as run:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (
            run.show("b")["rows"][1]["text"]
            == "  %0 = my.b dense_resource<__elided__> : tensor<10485760xf32>"
        )
    assert peak < 15 << 20


def test_a_file_keeps_its_lines_whatever_its_indents(tmp_path):
    text = '// {\n#l = loc("n")\nmodule {\nfunc.func @f() {\n\n%0 = "my.op"() ({\nmy.in "}" // }\n}) : () -> i32 loc(#l)\n}\n}\n'
    found = read_file(text).outline
    assert list(zip(found.ops, found.parents, strict=True))[2:8] == [
        ("builtin.module", 0),
        ("func.func", 3),
        ("", 4),
        ("my.op", 4),
        ("my.in", 6),
        ("", 6),
    ]
    with pytest.raises(opblame.OpblameError, match="is cut off"):
        imported(tmp_path, text[:-2])


PIECES = [
    *log_of(
        ("a", function("f", "a", " loc(#loc1)")), ("b", "module {\n}\n#loc1 = loc(fused[#loc1])")
    ).splitlines(),
    "==PERF-REPORT==, onnx.Add, a, after, 0.000001, 0.000002",
    "==SIMD-REPORT==, onnx.Add-simd, a, why, 4, -1",
    "==START-REPORT==",
    "0000000000001000 <f>:",
    "    1000:\t55 \tpush %rbp",
    "    1001:\tff",
    "a.mlir:2",
    "File name   Line number    Starting address",
    "a.mlir   2   0x1000",
    " 1.000001: 1000 f+0x0 (./a.so)",
    "{-#",
    '%0 = "onnx.Add"() {onnx_node_name = "a"} loc("onnx.Add"',
    "}",
]


@settings(seeded, max_examples=300)
@given(st.lists(st.tuples(st.sampled_from(PIECES), st.none() | st.integers(0, 40)), max_size=14))
def test_any_jumble_imports_or_gets_a_message(tmp_path, lines):
    try:
        with imported(tmp_path, "\n".join(line[:cut] for line, cut in lines)) as run:
            assert all(run.show(row["stage"], diff=True)["stage"] for row in run.passes()["rows"])
    except opblame.OpblameError as error:
        assert error.hint


symbols = st.sampled_from(["f", "ns::g(int, char const*)", "operator() (x)", "[unknown]", "abc"])
files = st.sampled_from(["/lib/a.so", "/my files/b (1).so", "[kernel.kallsyms]"])
heads = st.sampled_from(["{t}: ", "a b  12  {t}:  1000 cpu-clock:u: ", "p 1/12 [003] {t}: cycles:ppp: ", ""])


@seeded
@given(
    heads,
    st.booleans(),
    st.lists(st.tuples(st.integers(1, 2**48), symbols, st.none() | st.integers(0, 999), files), max_size=5),
)
def test_perf_script_with_any_fields(head, chains, samples):
    lines = []
    for number, (ip, symbol, offset, file) in enumerate(samples):
        frame = f"{ip:16x} {symbol}{'' if offset is None else f'+{offset:#x}'} ({file})"
        start = head.format(t=f"5.00{number}000")
        lines += [start, f"\t{frame}", "\t  1 caller (/lib/c.so)", ""] if chains else [start + frame]
    reader = PerfReader()
    reader.read("script", lines)
    found = [(each.ip, each.symbol, each.symbol_offset, each.file) for each in reader.samples]
    assert found == [(*rest, file.rpartition("/")[2]) for *rest, file in samples]
    assert not reader.notes


def test_only_one_event_counts_and_lost_samples_are_told():
    lines = [
        f"p 1 1.00{n}000: 7 {event}: 10 f (/a.so)" for n, event in enumerate(["cycles", "misses", "cycles"])
    ]
    reader = PerfReader()
    reader.read("s", [*lines, "p 1 1.004000: PERF_RECORD_LOST lost 9"])
    assert (len(reader.samples), reader.ms_per_sample()) == (2, 2.0)
    assert reader.notes == [
        "s: skipped 1 samples of misses, since only cycles counts",
        "s: skipped 9 samples that perf lost",
    ]


ENCODINGS = ["55", "48 89 bc 24 68 01 00 00", "c3", "66 0f 1f 44 00 00"]


@seeded
@given(st.lists(st.tuples(st.sampled_from(ENCODINGS), st.integers(0, 3)), min_size=1, max_size=9))
def test_a_listing_and_its_table_give_each_instruction_its_bytes_and_line(items):
    listing, table = (
        ["x.so:  file format elf64-x86-64", "0000000000001000 <f>:"],
        ["File name  Line number  Starting address"],
    )
    address, label, expected = 0x1000, 0, []
    for digits, line in items:
        listing += [f"/a b/x.mlir:{line} (discriminator 1)"] * (line not in (0, label))
        listing += [f"  {address:x}:\t{digits[:20]} \top"] + [f"  {address + 7:x}:\t{digits[21:]} "] * (
            len(digits) > 20
        )
        table.append(f"x.mlir   {line}   {address:#x}    x")
        expected.append((address, bytes.fromhex(digits), line))
        address, label = address + len(digits.split()), line or label
    reader = ObjdumpReader()
    reader.read("listing", listing)
    reader.read("table", [*table, f"x.mlir   -   {address:#x}"])
    [(_, found)] = reader.binary().functions
    assert [(item.address, item.encoding, item.line) for item in found] == expected
    assert "op" not in {item.mnemonic for item in found}


def test_listings_of_other_processors(tmp_path):
    reader = ObjdumpReader()
    reader.read(
        "l", ["x: file format elf64-littleaarch64", "0000000000001000 <f>:", "  1000:\td65f03c0 \tret"]
    )
    assert reader.binary().functions[0].instructions[0][1:3] == (bytes.fromhex("c0035fd6"), "ret")
    (tmp_path / "perf.txt").write_text(" 1.000001: 1000 f+0x0 (./x.so)\n" * 6)
    (tmp_path / "z.txt").write_text(
        "x.so: file format elf64-s390\n0000000000001000 <f>:\n  1000:\t07 fe \tbr\t%r14\n"
    )
    with opblame.import_files([tmp_path / "z.txt", tmp_path / "perf.txt"], tmp_path / "run.opb") as run:
        assert [(row["text"], row["ms"]) for row in run.show("asm")["rows"]] == [("br %r14", 1.5)]
        assert run.blame("f")["hot_loop"] is None


@seeded
@given(st.lists(st.lists(st.tuples(names, st.integers(0, 10**7)), min_size=1, max_size=4), max_size=3))
def test_a_report_gives_each_op_its_time(inferences):
    lines = []
    for ops in inferences:
        lines.append("the program's own ==START-REPORT==")
        for name, us in ops:
            lines.append(f"==PERF-REPORT==, onnx.Add, {name}, before, 0.000001, 1.000000")
            lines.append(f"==PERF-REPORT==, onnx.Add, {name}, after, {us / 1e6:.6f}, 1692654182.738547")
    reports = Reports()
    reports.read("\n".join([*lines, "==PERF-REPORT==, onnx.Add, cut, after, 0.000001, 0.00"]))
    timers = list(reports.timers)
    assert [
        [(timers[t.timer][1], t.end - t.start) for t in ticks] for ticks in reports.inferences
    ] == inferences
    assert reports.notes() == ["skipped 1 PERF-REPORT lines, which are cut off, or of an unknown form"]


def source(**types):
    nodes, listing = source_of_names({name.replace("__", "-"): kind for name, kind in types.items()})
    return LocationIndex(listing, [(node.name, node.line) for node in nodes])


def test_a_generated_name_that_is_another_nodes_real_one():
    index = source(conv="Conv", conv_1="Conv", a__b="BatchNormalization", relu="Relu")
    assert named_lines(index, "onnx.Conv", "conv_1") == ((2,), "exact")
    assert named_lines(index, "onnx.Gemm", "conv_1") == ((1,), "guessed")
    assert named_lines(index, "onnx.Conv", "a-b-conv_1_7") == ((3, 2), "guessed")
    assert named_lines(index, "onnx.Im2Col", "relu_onnx.Im2Col_6") == ((), None)
    exported = [("onnx.Conv", "Conv_0"), ("onnx.Conv", "Conv_1"), ("onnx.Relu", "Relu_2")]
    assert likely_nodes(exported) == ["Conv_0", "Conv_1", "Relu_2"]


def test_the_order_places_an_op_only_where_it_leaves_one_choice():
    listing = source(a="Relu", b="Relu", c="Conv", d="Relu").listing
    ops = [("onnx.Relu", ()), ("onnx.Im2Col", ()), ("onnx.Reshape", ()), ("onnx.Gemm", ()), ("onnx.Relu", ())]
    assert place_by_order(listing, ops) == {1: 3, 2: 3, 3: 3, 4: 4}


def test_markers_follow_the_jumps_and_not_the_addresses():
    texts = [
        "call 0x99",
        "jmp 0x5",
        "call 0x99",
        "mulss",
        "jmp 0x8",
        "addss",
        "call 0x99",
        "jmp 0x2",
        "call 0x99",
        "ret",
    ]
    marks = {0: "onnx.Add:a:1", 6: "onnx.Add:a:1", 2: "onnx.Mul:b", 8: "onnx.Mul:b"}
    items = [
        Instruction(
            at, b"0", *text.partition(" ")[::2], 0, 0, "", f"__omip:{marks[at]}" if at in marks else ""
        )
        for at, text in enumerate(texts)
    ]
    timed = timed_instructions(Binary("x86-64", [Function("f", items)], 0, 0, 0))
    assert (timed[5], timed[3], timed.get(9)) == (("onnx.Add", "a:1"), ("onnx.Mul", "b"), None)
