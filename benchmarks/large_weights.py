"""Measures the memory and the temporary disk that `record` takes for 2 GB of external weights.

    python benchmarks/large_weights.py [BACKEND...]

It needs 10 GB of memory and of temporary room. Exit status 1 means that a target was missed.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from measuring import OPBLAME, finish, released_source, report, watched
from onnx import TensorProto, helper

WIDTH = 4096
LAYERS = 32
MAX_ORT_MEMORY = 1.3
MAX_ORT_DISK = 0.01


def write_model(path: Path) -> float:
    """Writes a chain of products, one weight at a time, and returns the megabytes of its weights."""
    nodes = []
    weights = []
    random = np.random.default_rng(0)
    data = path.with_suffix(".data")
    with data.open("wb") as file:
        for layer in range(LAYERS):
            values = (random.random((WIDTH, WIDTH), np.float32) - 0.5) / 16
            weight = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=values.shape)
            weight.data_location = TensorProto.EXTERNAL
            for key, value in {"location": data.name, "offset": file.tell(), "length": values.nbytes}.items():
                weight.external_data.add(key=key, value=str(value))
            values.tofile(file)
            weights.append(weight)
            nodes.append(helper.make_node("MatMul", [f"x{layer}", weight.name], [f"p{layer}"], f"fc{layer}"))
            nodes.append(helper.make_node("Tanh", [f"p{layer}"], [f"x{layer + 1}"], f"act{layer}"))
    ends = [helper.make_tensor_value_info(f"x{end}", TensorProto.FLOAT, [1, WIDTH]) for end in (0, LAYERS)]
    graph = helper.make_graph(nodes, "large", ends[:1], ends[1:], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return data.stat().st_size / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        size = write_model(folder / "large.onnx")
        released = released_source(folder)
        for backend in sys.argv[1:] or ("ort", "openvino", "iree"):
            command = [*OPBLAME, "record", folder / "large.onnx", "--on", backend, "-o", folder / "run.opb"]
            before = watched(*command, environment=released)
            now = watched(*command)
            max_memory = MAX_ORT_MEMORY if backend == "ort" else round(1 + (before.memory / size - 1) / 2, 2)
            detail = (
                f"the release: {before.memory / size:.2f}x; {now.seconds:.0f} s, and {before.seconds:.0f} s"
            )
            report(f"{backend}: memory, over the weights", now.memory / size, "x", max_memory, detail)
            max_disk = MAX_ORT_DISK if backend == "ort" else None
            detail = f"the release: {before.disk / size:.2f}x"
            report(f"{backend}: temporary disk, over the weights", now.disk / size, "x", max_disk, detail)
    finish()


if __name__ == "__main__":
    main()
