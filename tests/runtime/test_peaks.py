"""The machine's limits: their loops, their values against a library's, and their cache."""

import timeit

import numpy as np
import pytest
from iced_x86 import Decoder, Mnemonic

from opblame.model.errors import OpblameError
from opblame.runtime.machine import processor_features
from opblame.runtime.peaks import kept
from opblame.runtime.peaks.loops import arithmetic_loops

needs_avx2 = pytest.mark.skipif("avx2" not in processor_features(), reason="the loops need x86-64 with AVX2")
LIMITS = {
    "source": "measured",
    "threads": 1,
    "gflop_s": {"f32": 9.0},
    "bandwidths": [],
    "int8_instructions": True,
}


@pytest.fixture
def measurements(monkeypatch, tmp_path):
    """Lists the number of threads of each measurement, which is made up."""
    calls = []
    monkeypatch.setenv("OPBLAME_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(kept, "processor_features", lambda: {"avx2", "fma"})
    monkeypatch.setattr(kept, "usable_cpus", lambda: 4)
    monkeypatch.setattr(
        kept, "measure_limits", lambda features, threads, earlier: calls.append(threads) or LIMITS
    )
    return calls


def test_only_instructions_that_the_processor_has_are_used():
    loops = arithmetic_loops({"avx2", "fma"})
    assert [(loop.precision, loop.operations) for loop in loops] == [("f32", 224), ("f64", 112), ("i8", 896)]
    assert [each.mnemonic for each in Decoder(64, loops[0].code)].count(Mnemonic.VFMADD231PS) == 14


def test_each_number_of_threads_is_measured_once(measurements, monkeypatch):
    for threads in (1, None, 1, 4, 64):
        monkeypatch.setattr(kept, "_in_this_process", {})
        assert kept.limits_here(threads) == LIMITS
    assert measurements == [1, 4]


def test_measuring_again_has_an_end(measurements):
    for _ in range(10):
        kept.limits_here(1, again=True)
    assert len(measurements) == 4


def test_a_damaged_cache_is_measured_again(measurements, tmp_path, monkeypatch):
    kept.limits_here(1)
    [file] = (tmp_path / "cache/limits").iterdir()
    file.write_text('{"limits": 3')
    monkeypatch.setattr(kept, "_in_this_process", {})
    assert kept.limits_here(1) == LIMITS
    assert measurements == [1, 1]


def test_a_cache_that_cannot_be_written_is_no_error(measurements, tmp_path):
    (tmp_path / "cache").touch()
    assert kept.limits_here(1) == kept.limits_here(1) == LIMITS
    assert measurements == [1]


def test_another_processor_has_no_limits(monkeypatch):
    monkeypatch.setattr(kept, "processor_features", set)
    with pytest.raises(OpblameError, match="x86-64"):
        kept.limits_here(1)


@needs_avx2
@pytest.mark.alone
def test_numpy_does_not_beat_the_limits_and_is_not_far_below(tmp_path, monkeypatch):
    monkeypatch.setenv("OPBLAME_CACHE", str(tmp_path))
    limits = kept.limits_here(None)
    for precision, dtype in (("f32", np.float32), ("f64", np.float64)):
        square = np.ones((768, 768), dtype)
        seconds = min(timeit.repeat(lambda square=square: square @ square, number=1, repeat=20))
        assert (
            0.05 < 2 * 768**3 / seconds / 1e9 / limits["gflop_s"][precision] < 1.4
        )  # The machine may drift.
    rates = [entry["read_gb_s"] for entry in limits["bandwidths"]]
    assert rates[0] > 2 * rates[-1] > 2
