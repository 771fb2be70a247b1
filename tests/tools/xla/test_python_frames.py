"""The frames in HLO's metadata. The fixture is JAX's, for a function that calls `layer` on lines 5 and 6."""

import re

import pytest
from places import FIXTURES

import opblame
from opblame.tools.xla.hlo_reader import read_hlo

MODULE = FIXTURES / "jax/module_0006.jit_main.cpu_after_optimizations.txt"


def lines_by_instruction(text):
    return {each.name: [frame.line for frame in each.frames] for each in read_hlo(text).entry.instructions}


def test_ops_of_one_name_are_a_node_for_each_stack(tmp_path):
    with opblame.import_files([MODULE], tmp_path / "run.opb") as run:
        stacks = [[frame["line"] for frame in run.blame(f"launch:{index}")["stack"]] for index in range(6)]
        assert stacks == [[10, 5, 3], [10, 5, 3], [10, 6, 3], [10, 6, 3], [10, 7], [10, 7]]
        innermost = run.blame("launch:0")["stack"][-1]
        assert (innermost["file"], innermost["function"], innermost["text"]) == ("model.py", "layer", "")
    assert b"alice" not in (tmp_path / "run.opb").read_bytes()


def test_parents_are_found_whether_or_not_their_ids_are_one_too_high():
    text = MODULE.read_text()
    plain = re.sub(r"(?<=parent_frame_id=)\d+", lambda id_: str(int(id_[0]) - 1), text)
    assert lines_by_instruction(plain) == lines_by_instruction(text)
    assert lines_by_instruction(text)["wrapped_sine"] == [10, 7]


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("9 {file_location_id=7 parent_frame_id=2}", "9 {file_location_id=7 parent_frame_id=10}", [7]),
        ("9 {file_location_id=7", "9 {file_location_id=77", []),
        ("stack_frame_id=9", "stack_frame_id=99", []),
        ("stack_frame_id=9", 'source_file="/p/net.py" source_line=12', [12]),
        ("stack_frame_id=9", 'source_file="/p/net.cc" source_line=12', []),
    ],
)
def test_older_and_damaged_metadata(old, new, lines):
    assert lines_by_instruction(MODULE.read_text().replace(old, new))["wrapped_sine"] == lines
