import os

import numpy as np
import pytest
from support import cli, cli_json, matmul_model, one_error

import opblame
from opblame.analysis.time.load_test import Usage, load_notes, load_row


@pytest.mark.runtime
@pytest.mark.parametrize("on", ["ort,threads=1", "openvino,threads=1", "iree,threads=1"])
@pytest.mark.alone
def test_every_backend_runs_to_the_count_with_requests_in_flight(tmp_path, on):
    result = cli_json(
        "bench", matmul_model(tmp_path / "m.onnx", 512), "--on", on, "--count", 40, "--requests", 3
    )
    alone, together = result["rows"]
    assert [(row["requests"], row["inferences"]) for row in result["rows"]] == [(1, 40), (3, 40)]
    assert (alone["warm_up_inferences"], together["warm_up_inferences"]) == (1 + 4, 3 + 4)
    assert result["latency_ms"] == alone["latency_ms"]["p50"]
    # Little's law: the latencies add up to the wall time once for each request in flight.
    in_flight = [row["latency_ms"]["mean"] * row["per_second"] / 1e3 for row in result["rows"]]
    assert in_flight[0] <= 1 < in_flight[1] <= 3
    assert len(alone["core_percent"]) == os.cpu_count()
    assert alone["cpu_percent"] > 0
    assert result["peak_bytes"] >= result["resident_bytes"] > 4 * 512 * 512
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


@pytest.mark.runtime
def test_the_time_limit_ends_a_test_before_the_count(tmp_path):
    [row] = opblame.bench(matmul_model(tmp_path / "m.onnx"), seconds=0.2, count=10**9)["rows"]
    assert row["seconds"] >= 0.2
    assert 1 < row["inferences"] < 10**9


@pytest.mark.runtime
def test_streams_are_kept_busy_by_default(tmp_path):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("this machine has one core, for which OpenVINO forbids a second stream")
    output = cli(
        "bench", matmul_model(tmp_path / "m.onnx"), "--on", "openvino,streams=2", "--count", 20
    ).stdout
    assert "each core, with 2 in flight" in output
    assert "p99 is little more than the slowest" in output


@pytest.mark.slow
@pytest.mark.parametrize("words", ["--requests 0", "--seconds -1", "--count 0", "--seconds nan"])
def test_a_bad_limit(tmp_path, words):
    message = one_error(cli("bench", matmul_model(tmp_path / "m.onnx"), *words.split(), status=2).stderr)
    assert f"{words.split()[0]} is" in message


def test_the_figures_of_made_up_latencies():
    row = load_row(2, np.arange(101.0), Usage(2.0, 3.0, [1.02, 0.9]), 5, 0.25)
    assert row["latency_ms"] == {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100, "mean": 50}
    assert (row["per_second"], row["cpu_percent"], row["core_percent"]) == (50.5, 150, [100, 90])
    busy, waiting = load_notes([row], streams=1)
    assert busy.startswith("other processes used 40% of a core")
    assert waiting.endswith("try streams=2")
