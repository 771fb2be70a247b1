"""XLA's `.xplane.pb`: made up for a GPU, and from TensorFlow's own profiler for a CPU."""

import subprocess
import sys

import pytest
from made_up_traces import ms_by

import opblame
from opblame.tools.xprof.messages import parse

PS_PER_MS = 10**9
F32 = 11


def add_event(plane, line, name, start_ms=0, ms=0, **stats):
    """Without a line, the stats are those of the event's metadata."""
    entry = plane.event_metadata.add(key=len(plane.event_metadata) + 1)
    entry.value.name = name
    owner = entry.value
    if line is not None:
        times = {"offset_ps": int(start_ms * PS_PER_MS), "duration_ps": int(ms * PS_PER_MS)}
        owner = line.events.add(metadata_id=entry.key, **times)
    for stat, value in stats.items():
        named = plane.stat_metadata.add(key=len(plane.stat_metadata) + 1)
        named.value.name = stat
        field = {str: "str_value", int: "int64_value", bytes: "bytes_value"}[type(value)]
        owner.stats.add(metadata_id=named.key, **{field: value})


def hlo():
    """A product, and then a fusion of two ops from other lines."""
    proto = parse("Hlo", b"")
    module = proto.module
    module.name, module.entry_id = "jit_f", 2
    instructions = {
        "body": [("p", "parameter", 0), ("add.1", "add", 11), ("tanh.1", "tanh", 12)],
        "main": [("x", "parameter", 0), ("dot.1", "dot", 10), ("loop_fusion.2", "fusion", 12)],
    }
    for number, (title, members) in enumerate(instructions.items(), 1):
        computation = module.computations.add(name=title, id=number, root_id=10 * number + 2)
        for position, (name, opcode, line) in enumerate(members):
            each = computation.instructions.add(name=name, opcode=opcode, id=10 * number + position)
            each.shape.element_type = F32
            each.shape.dimensions.extend([8, 8])
            each.operand_ids.extend([each.id - 1] if position else [])
            each.called_ids.extend([1] if opcode == "fusion" else [])
            if line:
                each.metadata.op_name = f"jit(f)/{opcode.replace('fusion', 'tanh')}"
                each.metadata.source_file, each.metadata.source_line = "/home/somebody/net.py", line
    return proto.SerializeToString()


def profile(path, device="/device:GPU:0", with_hlo=True):
    space = parse("XSpace", b"")
    plane = space.planes.add(name=device)
    stream = plane.lines.add(id=14, name="Stream #14(Compute)")
    of_module = {"hlo_module": "jit_f", "program_id": 5, "kernel_details": "grid:1"}
    add_event(plane, stream, "gemm", 1, 3, hlo_op="dot.1", correlation_id=1, **of_module)
    add_event(plane, stream, "loop_fusion_3", 4, 1, hlo_op="loop_fusion.2", correlation_id=2, **of_module)
    add_event(plane, stream, "MemcpyD2H", 5, 0.5, memcpy_details="kind_src:device size:4096")
    add_event(plane, plane.lines.add(id=99, name="XLA Modules"), "jit_f(5)", 1, 4)
    host = space.planes.add(name="/host:CPU")
    thread = host.lines.add(id=1, name="python")
    add_event(host, thread, "PjitFunction(f)", 0, 0.9)
    for correlation in (1, 2):
        add_event(host, thread, "cuLaunchKernel", 0.1 * correlation, 0.01, correlation_id=correlation)
    if with_hlo:
        add_event(space.planes.add(name="/host:metadata"), None, "jit_f(5)", **{"Hlo Proto": hlo()})
    path.write_bytes(space.SerializeToString())
    return path


def test_a_kernel_reaches_its_instruction_its_ops_and_their_lines(imported, tmp_path):
    run = imported(profile(tmp_path / "host.xplane.pb"))
    rows = [(row["kernel"], row["ms"], sorted(row["nodes"])) for row in run.top()["rows"]]
    assert rows == [
        ("gemm", 3, ["jit(f)/dot"]),
        ("loop_fusion_3", 1, ["jit(f)/add", "jit(f)/tanh"]),
        ("MemcpyD2H", 0.5, []),
    ]
    assert ms_by(run, "line")["net.py:10"] == 3
    assert b"somebody" not in run.path.read_bytes()


def test_without_the_hlo_a_kernel_has_its_instruction(imported, tmp_path):
    result = imported(profile(tmp_path / "host.xplane.pb", with_hlo=False)).top()
    assert (result["rows"][0]["nodes"], result["total_ms"]) == (["jit_f:dot.1"], 4.5)
    assert any("lacks the HLO" in note for note in result["notes"])


def test_a_device_that_is_not_read_raises_an_alarm(imported, tmp_path):
    result = imported(profile(tmp_path / "host.xplane.pb", device="/device:TPU:0")).top()
    assert (result["timeline"], result["total_ms"]) == ("host", pytest.approx(0.9))
    assert result["alarms"][0].startswith("THE TIMES ARE THE HOST'S")


def test_a_profile_that_is_cut_off_is_refused(tmp_path):
    path = profile(tmp_path / "host.xplane.pb")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(opblame.OpblameError, match="cut off or damaged"):
        opblame.open(path)


PROFILED_PROGRAM = """
import sys, tensorflow as tf
product = tf.function(lambda x: tf.tanh(x @ x), jit_compile=True)
x = tf.ones([512, 512])
product(x)
with tf.profiler.experimental.Profile(sys.argv[1]):
    for _ in range(3):
        product(x).numpy()
"""


@pytest.mark.runtime
def test_the_folder_of_a_real_profile_of_a_cpu(imported, tmp_path):
    subprocess.run([sys.executable, "-c", PROFILED_PROGRAM, tmp_path / "logs"], check=True)
    [path] = tmp_path.rglob("*.xplane.pb")
    result = imported(path.parent).top()
    assert (result["timeline"], result["alarms"]) == ("host", [])
    assert any("dot" in row["name"] or "fusion" in row["name"] for row in result["rows"])
