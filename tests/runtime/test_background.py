"""A generator in a second process, and the pass logs that are read through one."""

import os
import signal
from contextlib import closing
from functools import partial
from itertools import count
from pathlib import Path

import psutil
import pytest

import opblame
from opblame.build.mlir import dump_linker
from opblame.io.streams import InputFile
from opblame.runtime.background import in_background
from opblame.store.reader import CaptureFile

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_more_items_than_may_wait_come_in_their_order():
    assert list(in_background("counting", partial(range, 2500))) == list(range(2500))


def test_an_error_keeps_its_message_and_its_hint(tmp_path):
    with pytest.raises(opblame.OpblameError, match=r"gone\.log") as caught:
        list(in_background("reading", partial(InputFile, tmp_path / "gone.log")))
    assert caught.value.hint


def test_a_consumer_that_stops_leaves_no_process_and_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before = set(psutil.Process().children())
    with closing(in_background("counting", count)) as numbers:
        assert next(numbers) == 0
    assert set(psutil.Process().children()) <= before
    assert not list(tmp_path.iterdir())


def test_a_killed_process_is_an_error_and_not_an_end():
    before = set(psutil.Process().children())
    numbers = in_background("counting", count)
    next(numbers)
    [child] = set(psutil.Process().children()) - before
    os.kill(child.pid, signal.SIGKILL)
    with pytest.raises(opblame.OpblameError, match="counting was killed"):
        list(numbers)


def contents(path):
    with closing(CaptureFile.open(path)) as capture:
        stages = [
            (stage, capture.lines(name, None), capture.edits(name)) for name, stage in capture.stages.items()
        ]
        histories = [capture.history(node) for node in range(len(capture.nodes))]
        return stages, histories, capture.about.notes, capture.remarks


def test_a_pass_log_gives_the_same_capture_on_two_cores(tmp_path, monkeypatch):
    log = tmp_path / "passes.log"
    log.write_text((FIXTURES / "mlir/passes.log").read_text() + "==PERF-REPORT==, cut")
    opblame.import_files([log], tmp_path / "one.opb").close()
    monkeypatch.setattr(dump_linker, "_MIN_BYTES_FOR_TWO_CORES", 0)
    monkeypatch.setattr(dump_linker, "has_spare_core", lambda: True)
    opblame.import_files([log], tmp_path / "two.opb").close()
    stages, _, notes, _ = one = contents(tmp_path / "one.opb")
    assert len(stages) > 3
    assert any("PERF-REPORT" in note for note in notes)
    assert contents(tmp_path / "two.opb") == one
