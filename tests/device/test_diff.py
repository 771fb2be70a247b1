"""`diff` of two profiles of a device: the step first, then the ops, and a gate on the device's time."""

import pytest
from made_up_traces import network
from support import cli, one_error

import opblame


@pytest.fixture
def pair(tmp_path):
    return lambda a, b: (a.write(tmp_path / "a.json"), b.write(tmp_path / "b.json"))


def figures(result):
    return {row["name"]: row["verdict"] for row in result["device"]["figures"]}


def test_faster_loading_changes_the_step_and_not_the_kernels(pair):
    files = pair(network(load_us=15_000), network(load_us=5000))
    result = opblame.diff(*files, fail_above=5)
    assert figures(result) == {"step": "faster", "busy": "same", "idle": "faster", "kernels": "same"}
    assert result["failures"] == []
    assert cli("diff", *files).stdout.startswith("B's step is 50% faster, mostly from less idle time in data")


def test_the_gate_is_on_the_devices_time(pair):
    result = opblame.diff(*pair(network(load_us=5000), network(load_us=15_000)), fail_above=5)
    assert (figures(result)["step"], result["failures"]) == ("slower", [])


@pytest.mark.parametrize("marked", [True, False], ids=["steps", "no steps"])
@pytest.mark.parametrize("steps", [(4, 4), (1, 1), (3, 7), (7, 3)], ids=str)
def test_a_doubled_op_fails_the_gate_and_an_equal_one_passes(pair, marked, steps):
    before = network(steps[0], marked=marked)
    same = opblame.diff(*pair(before, network(steps[1], marked=marked)), fail_above=5)
    assert (same["failures"], {row["verdict"] for row in same["rows"]}) == ([], {"same"})

    doubled = opblame.diff(*pair(before, network(steps[1], mm_us=8000, marked=marked)), fail_above=20)
    product, activation = sorted(doubled["rows"], key=lambda row: row["name"])
    assert (product["verdict"], product["ratio"], activation["verdict"]) == (
        "slower",
        pytest.approx(2),
        "same",
    )
    assert any("aten::mm" in failure for failure in doubled["failures"])
    assert not any("aten::relu" in failure for failure in doubled["failures"])


def test_ops_are_matched_whatever_their_kernels_and_another_kernel_is_a_cause(pair):
    files = pair(network(mm_kernel="tensor_core_gemm"), network(mm_us=12_000, mm_kernel="plain_gemm"))
    text = cli("diff", *files, "--fail-above", 10, status=1).stdout
    assert "aten::mm takes 3.0 times as long" in text
    assert "kernel tensor_core_gemm => plain_gemm" in text
    assert len(opblame.diff(*files)["rows"]) == 2


def test_the_hosts_timelines_can_be_compared(pair):
    result = opblame.diff(*pair(network(), network(mm_us=8000)), timeline="host")
    assert (result["device"], {row["verdict"] for row in result["rows"]}) == (None, {"same"})
    assert "the host waits for the device, in no row: 5.01 ms in A, 9.02 ms in B" in result["notes"]
    assert {row["type"] for row in result["rows"]} == {"aten::mm", "aten::relu", "aten::item"}


def test_a_devices_time_is_never_set_against_a_hosts(pair):
    on_cpu = network()
    on_cpu.events = [event for event in on_cpu.events if event["cat"] not in ("kernel", "cuda_runtime")]
    done = cli("diff", *pair(network(), on_cpu), "--fail-above", 10, status=2)
    assert "timeline" in one_error(done.stderr)


def test_a_type_of_op_is_judged_as_one_row_and_the_total_alone_can_be_the_gate(pair):
    files = pair(network(), network(mm_us=8000))
    by_op = opblame.diff(*files, fail_above=20)
    result = opblame.diff(*files, by="type", fail_above=20, gate="total")
    [slower] = [row for row in by_op["rows"] if row["verdict"] == "slower"]
    assert (result["rows"][0]["name"], result["rows"][0]["verdict"]) == (slower["type"], "slower")
    assert (
        result["failures"] == [failure for failure in by_op["failures"] if failure.startswith("the ")] != []
    )
