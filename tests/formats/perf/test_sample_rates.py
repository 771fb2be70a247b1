"""What one of perf's samples stands for."""

import pytest

import opblame
from opblame.formats.perf.perf_script import PerfReader

LISTING = """
prog:     file format elf64-x86-64

Disassembly of section .text:

0000000000001130 <work>:
    1130:\t48 83 c0 01          \tadd    $0x1,%rax
    1134:\teb fa                \tjmp    1130 <work>
"""
BUSY = (0, 2, 8, 14, 16, 22, 28, 30, 36, 42)
"""The ms of samples at 500 Hz, in a process that shares its core."""


def header(event, rate):
    return f"# event : name = {event}, , type = 1, size = 128, {{ sample_period, sample_freq }} = {rate}"


def samples(events, moments=BUSY):
    return [
        f"prog 10/10 100.{ms:03}000: {events[i % len(events)]}: 1130 work (./prog)"
        for i, ms in enumerate(moments)
    ]


def top(folder, lines):
    (folder / "listing.txt").write_text(LISTING)
    (folder / "script.txt").write_text("\n".join([*lines, ""]))
    with opblame.import_files([folder / "listing.txt", folder / "script.txt"], folder / "run.opb") as run:
        return run.top()


@pytest.mark.parametrize(
    ("event", "rate"),
    [
        ("cpu-clock", "500, freq = 1"),
        ("cycles:P", "0x1f4, freq = 1, task = 1"),
        ("cpu-clock:u", "2000000, task = 1"),
    ],
)
def test_the_header_states_the_rate(tmp_path, event, rate):
    lines = [header(event, rate), header("dummy:u", "1"), *samples([event], range(0, 60, 6))]
    assert top(tmp_path, lines)["total_ms"] == pytest.approx(20)


def test_without_a_header_the_short_gaps_tell_the_rate(tmp_path):
    result = top(tmp_path, samples(["cpu-clock"]))
    assert result["total_ms"] == pytest.approx(20)
    assert any("perf script --header" in note for note in result["notes"])


@pytest.mark.parametrize("form", ["{}/cycles/", "{}/cycles/P", "{}/cycles:u/"])
def test_a_hybrid_cpu_has_one_event_on_both_kinds_of_core(tmp_path, form):
    events = [form.format(unit) for unit in ("cpu_core", "cpu_atom")]
    result = top(tmp_path, [*(header(event, "500, freq = 1") for event in events), *samples(events)])
    assert result["total_ms"] == pytest.approx(20)
    assert not any("skipped" in note for note in result["notes"])


def test_many_lost_samples_are_an_alarm(tmp_path):
    result = top(tmp_path, [*samples(["cpu-clock"]), "prog 10/10 100.050000: PERF_RECORD_LOST lost 30"])
    assert result["alarms"][0].startswith("THE SAMPLES ARE INCOMPLETE: perf lost 75%")


def test_profiles_at_two_rates_do_not_add_up():
    reader = PerfReader()
    reader.read("a", [header("cycles", "500, freq = 1"), *samples(["cycles"])])
    reader.read("b", [header("cycles", "4000, freq = 1"), *samples(["cycles"], range(100, 110))])
    with pytest.raises(opblame.OpblameError, match="b has 4000 samples a second, and a 500"):
        reader.ms_per_sample()
