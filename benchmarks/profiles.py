"""Measures `import` on JSON profiles of 2 GB, as whole processes, against Python's own parser.

    PYTHONPATH=tests python benchmarks/profiles.py

Real profiles are repeated with later time stamps. Exit status 1 means that a target was missed.
"""

import gzip
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import OPBLAME, finish, report, run
from reference_models import minilm

from opblame.runtime.host.server import switch_off_telemetry

SIZE = 2e9
TORCH = Path(__file__).resolve().parents[1] / "tests/fixtures/pytorch-2.13.trace.json.gz"
BARE = "import json, sys\ntext = open(sys.argv[1]).read()\nfor _ in range(int(sys.argv[2])): json.loads(text)"


def ort_profile(folder: Path) -> Path:
    switch_off_telemetry()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(folder / "ort")
    session = onnxruntime.InferenceSession(minilm(), options)
    for _ in range(3):
        session.run(None, {each.name: np.ones((1, 128), np.int64) for each in session.get_inputs()})
    return Path(session.end_profiling())


def repeated(small: Path, large: Path) -> int:
    """It is never closed. Returns the number of copies."""
    text = small.read_text()
    start = re.search(r'"traceEvents": \[|\A\[', text).end()
    parts = re.split(r'(?<="ts")( ?: ?\d+)', text[start : text.rindex("]")].rstrip())
    stamps, copies = [int(part.strip(" :")) for part in parts[1::2]], 0
    with large.open("w") as file:
        file.write(text[:start])
        while file.tell() < SIZE:
            parts[1::2] = (f": {stamp + copies * 10_000_000}" for stamp in stamps)
            file.write("".join(parts) + ",")
            copies += 1
    return copies


def measure(name: str, small: Path, *more: Path) -> None:
    large = small.with_name("large.json")
    copies = repeated(small, large)
    size, bare = large.stat().st_size / 1e6, 10 * run(sys.executable, "-c", BARE, small, copies // 10)[0]
    taken, peak = run(*OPBLAME, "import", large, *more, "-o", large.with_suffix(".opb"))
    detail = f"{size / taken:.1f} MB/s on {size:,.0f} MB, {taken / bare:.1f}x json.loads"
    report(f"{name}: seconds for 30 MB", 30 * taken / size, "s", 1, detail)
    report(f"{name}: peak memory", peak, "MB", 500)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        measure("ONNX Runtime, with the model", ort_profile(folder), minilm())
        text = gzip.decompress(TORCH.read_bytes()).decode()
        (folder / "torch.json").write_text(text)
        measure("PyTorch, with stacks", folder / "torch.json")
        # Without Python's frames, every event is one that must be kept.
        (folder / "ops.json").write_text(text.replace('"python_function"', '"cpu_op"'))
        measure("PyTorch, all ops", folder / "ops.json")
    finish()


if __name__ == "__main__":
    main()
