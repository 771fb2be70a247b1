import shutil
import sqlite3
from contextlib import closing, suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from places import FIXTURES
from support import assert_conserved_everywhere, assert_plan_is_sound

import opblame
from opblame.model.compilation import Line, Listing
from opblame.store.packing import pack_listing, unpack_lines
from opblame.store.schema import FORMAT_VERSION

numbers = st.lists(st.integers(1, 50), max_size=3).map(tuple)
texts = st.text(max_size=5).filter(lambda text: "\n" not in text)
lines = st.builds(
    Line,
    texts,
    texts,
    st.integers(0, 9),
    st.integers(0, 9),
    numbers,
    st.sampled_from(["exact", None]),
    numbers,
)


@settings(derandomize=True, database=None)
@given(st.lists(lines, max_size=8))
def test_a_listing_comes_back_as_it_was(original):
    packed = pack_listing(Listing(original))
    assert unpack_lines(*packed) == original
    assert unpack_lines(*packed, range(2, len(original) + 1)) == original[1:]


def test_there_is_a_fixture_of_every_format():
    assert sorted(path.name for path in FIXTURES.glob("format-*.opb")) == [
        f"format-{version}.opb" for version in range(1, FORMAT_VERSION + 1)
    ]


def test_a_comparison_of_format_1_opens_whole():
    path = FIXTURES / "comparison-format-1.opb"
    result = opblame.compare(path)
    assert (result["rounds"], result["outputs"]["agree"]) == (2, True)
    assert [row["nodes"] for row in result["rows"]] == [[], ["mm"], ["relu"]]
    for side, setup in (("A", "ort,opt=0"), ("B", "ort")):
        with opblame.open(f"{path}:{side}") as run:
            assert run.top()["setup"] == setup
            assert_conserved_everywhere(run)


def test_a_capture_of_format_1_opens_whole(tmp_path):
    with opblame.open(FIXTURES / "format-1.opb") as run:
        top = run.top()
        assert [row["nodes"] for row in top["rows"]] == [["mm", "relu"]]
        assert (top["total_ms"], top["rows"][0]["ms"]) == pytest.approx((0.75921487, 0.68452449))
        assert top["rows"][0]["gflop_s"] == pytest.approx(49.018600)
        assert [row["name"] for row in run.graph().data["rows"] if row["ms"]] == ["mm"]
        blamed = run.blame("mm")
        assert blamed["hot_loop"]["vector_bits"] == 256
        assert any(step["fused_with"] == ["relu"] for step in blamed["story"]["steps"])
        assert any(
            "llvm.intr.fmuladd" in row["text"] for row in run.show("iree-convert-to-llvm", diff=True)["rows"]
        )
        assert len(run.write_stages(tmp_path)["rows"]) == 218
        assert_conserved_everywhere(run)


def test_a_log_of_format_1_opens_whole(tmp_path):
    with opblame.open(FIXTURES / "log-format-1.opb") as run:
        [row] = run.blame("type:convolution")["operations"]
        assert [row[key] for key in ("ms", "first_ms", "fastest_ms", "creation_ms")] == [15, 9, 2, 5]
        assert run.top()["log"]["skipped"][0]["where"] == "run.log:9"
        assert opblame.diff(run, run)["counts"] == {"same": 2}
        assert len(run.export("benchdnn", tmp_path)["rows"]) == 2


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("PRAGMA user_version = 99", "has capture format 99"),
        ("PRAGMA application_id = 1", "not a capture"),
        ("DROP TABLE about", "cut off or damaged"),
        ("UPDATE blobs SET data = substr(data, 1, 20)", "cut off or damaged"),
        ("UPDATE launches SET nodes = '['", "cut off or damaged"),
        ("UPDATE launches SET nodes = '[99]'", "names a node that is not there"),
        ("UPDATE stages SET base = 'merged' WHERE name = 'own'", "cycle"),
        ("UPDATE blobs SET data = x'28b52ffde00000000000010000'", "claims to hold"),
    ],
)
def test_a_capture_that_cannot_be_read_says_why(toy, tmp_path, statement, words):
    path = shutil.copy(toy.path, tmp_path / "changed.opb")
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)
    with pytest.raises(opblame.OpblameError, match=rf"changed\.opb.*{words}"), opblame.open(path) as run:
        run.blame("a/conv")


@pytest.mark.parametrize("size", [0, 10, 100, 5000, 40_000])
def test_a_cut_off_capture(toy, tmp_path, size):
    (path := tmp_path / "cut #1?.opb").write_bytes(toy.path.read_bytes()[:size])
    with pytest.raises(opblame.OpblameError, match=r"not a capture|cut off"), opblame.open(path) as run:
        run.blame("a/conv")


def test_no_flipped_bit_changes_an_answer(toy, tmp_path):
    whole, right, path = toy.path.read_bytes(), toy.top()["rows"], tmp_path / "flipped.opb"
    path.write_bytes(whole.replace(b"b/conv", b"c/conv"))
    with pytest.raises(opblame.OpblameError, match=r"flipped\.opb.*checksum is wrong"):
        opblame.open(path)
    for at in (*range(16, 100), *range(100, len(whole), 997)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        with suppress(opblame.OpblameError), opblame.open(path) as run:
            assert run.top()["rows"] == right


@pytest.mark.parametrize("statement", ["CREATE TABLE mine (x)", "VACUUM", "PRAGMA journal_mode = WAL"])
def test_a_capture_that_sqlite_rewrote_still_opens(toy, tmp_path, statement):
    edited, backup = shutil.copy(toy.path, tmp_path / "edited.opb"), tmp_path / "backup.opb"
    with closing(sqlite3.connect(edited)) as database, closing(sqlite3.connect(backup)) as copy:
        database.backup(copy)
        database.execute(statement)
    for path in (edited, backup):
        with opblame.open(path) as run:
            assert run.top()["rows"] == toy.top()["rows"]


def test_a_sealed_capture_with_a_plan_of_memory_opens_whole():
    with opblame.open(FIXTURES / "plan-format-1.opb") as run:
        assert_plan_is_sound(run.memory())
        assert_conserved_everywhere(run)
