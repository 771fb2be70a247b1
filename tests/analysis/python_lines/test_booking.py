from made_up_lines import BERT, LINEAR, bert, own

from opblame.analysis.python_lines.booking import booked_frames
from opblame.build.python_lines.stacks import with_kept_frames
from opblame.model.compilation import Node


def booked(*nodes):
    kept, _ = with_kept_frames([Node("n", type_, 1, frames=tuple(frames)) for type_, *frames in nodes], None)
    return [frame and str(frame.place) for frame in booked_frames(kept)]


LIBRARY_MODEL = [("MatMul", own(5), bert(10), bert(20), LINEAR), ("Add", own(5), bert(11))]


def test_the_innermost_line_of_the_users_is_booked():
    nodes = [("MatMul", own(5), own(9), LINEAR), ("Add", own(5), bert(3), own(12), bert(4)), ("Mul",)]
    assert booked(*nodes) == ["net.py:9", "net.py:12", None]


def test_without_a_line_of_the_users_the_innermost_outside_the_framework_is():
    nodes = [("MatMul", bert(10), bert(20), LINEAR), ("MatMul", LINEAR)]
    assert booked(*nodes) == [f"{BERT}:20", "torch/nn/modules/linear.py:134"]


def test_a_wrapper_that_only_picks_a_result_has_a_model_from_a_library():
    picking = [("getitem", own(5)), ("Gather", own(6)), ("Reshape", own(6)), ("aten::select", own(6))]
    assert booked(*LIBRARY_MODEL, *picking)[:4] == [f"{BERT}:20", f"{BERT}:11", "net.py:5", "net.py:6"]


def test_any_work_of_the_users_own_makes_it_the_users_model():
    assert booked(*LIBRARY_MODEL, ("ReduceMean", own(6))) == ["net.py:5", "net.py:5", "net.py:6"]
    assert booked(*LIBRARY_MODEL, ("Add", own(6), bert(11))) == ["net.py:5", "net.py:5", "net.py:6"]
    assert booked(("MatMul", own(5), LINEAR), ("MatMul", own(5), LINEAR)) == ["net.py:5", "net.py:5"]
