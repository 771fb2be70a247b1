"""A model's weights are held by one process at a time, and are not written to the temporary disk."""

import resource
from pathlib import Path

import pytest
from support import assert_conserved_everywhere, cli_json, model, node, record, saved, tensor, weight

import opblame
from opblame.runtime.host import Host
from opblame.tools.base import graph_session

pytestmark = pytest.mark.runtime
WIDTH = 1024


def two_products(folder, names=("first", "act", "second")):
    """Its 8 MB of weights are in a file beside it."""
    steps = [("MatMul", "x a", "p"), ("Tanh", "p", "t"), ("MatMul", "t b", "y")]
    nodes = [node(*step, name) for step, name in zip(steps, names, strict=True)]
    weights = [weight(name, WIDTH, WIDTH) for name in "ab"]
    proto = model(nodes, [tensor("x", [4, WIDTH])], [tensor("y", [4, WIDTH])], weights)
    return saved(proto, folder / "two.onnx", save_as_external_data=True, location="two.data")


@pytest.mark.parametrize("on", ["ort,threads=1", "openvino,threads=1,precision=f32"])
def test_one_worker_at_a_time_holds_a_large_model(tmp_path, monkeypatch, on):
    holders = set()
    most_holders = 0
    send, close = Host.send, Host.close

    def counting_send(host, method, **arguments):
        nonlocal most_holders
        if method in ("load", "save", "read"):
            holders.add(host)
            most_holders = max(most_holders, len(holders))
        send(host, method, **arguments)

    monkeypatch.setattr(Host, "send", counting_send)
    monkeypatch.setattr(Host, "close", lambda host: (holders.discard(host), close(host)))
    monkeypatch.setattr(graph_session, "_MAX_BYTES_HELD_TWICE", 1 << 20)
    with record(two_products(tmp_path), on, passes=True, sampler="none") as run:
        result = run.top("node")
        assert_conserved_everywhere(run)
        assert any(row["kind"] == "pass" for row in run.passes()["rows"])
    assert most_holders == 1
    assert not result["alarms"]
    assert result["latency_ms"] > 0
    assert {"first", "second"} <= {name for row in result["rows"] for name in row["nodes"]}


def test_onnx_runtime_writes_no_weights_for_its_passes(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20))

    path = two_products(tmp_path)
    words = ["record", path, "-o", tmp_path / "two.opb", "--runs", 5, "--sampler", "none"]
    assert not cli_json(*words, preexec_fn=limit_files)["alarms"]
    with opblame.open(tmp_path / "two.opb") as run:
        assert sum(row["kind"] == "pass" for row in run.passes()["rows"]) >= 3


def test_data_that_cannot_be_linked_is_read_where_it_is(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(18, "Invalid cross-device link")

    # Its nodes need names, so a copy of it is loaded. Both files are links, as in Hugging Face's cache.
    (blobs := tmp_path / "blobs").mkdir()
    two_products(blobs, names=("", "", ""))
    for name in ("two.onnx", "two.data"):
        (tmp_path / name).symlink_to((blobs / name).rename(blobs / f"hash-{name}"))
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    monkeypatch.setattr("shutil.copyfile", lambda *_: pytest.fail("the weights were copied"))
    with record(tmp_path / "two.onnx", "ort,threads=1", passes=True, sampler="none") as run:
        assert {row["nodes"][0] for row in run.top()["rows"]} == {"MatMul#0", "Tanh#1", "MatMul#2"}


def test_iree_computes_with_the_weights_that_it_copied_from_file_to_file(tmp_path):
    path = two_products(tmp_path)
    assert opblame.check(path, "iree,threads=1")["ok"]
