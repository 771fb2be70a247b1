"""Measures `import` on IREE's real pass logs of ResNet-50, as whole processes, against a bare Python loop.

    PYTHONPATH=tests python benchmarks/pass_logs.py [--keep FOLDER]

It needs 6 GB of temporary room. Exit status 1 means that a target was missed.
"""

import argparse
import gzip
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from measuring import OPBLAME, finish, report, seconds, watched
from reference_models import resnet50

from opblame.tools.iree.installation import compiler_tool

BARE = "import sys\nprint(sum(len(line.split(' loc(')) for line in open(sys.argv[1])))"
FLAGS = [
    "--iree-hal-target-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--compile-to=executable-targets",
    "--mlir-print-ir-after-all",
    "--mlir-print-debuginfo",
    "--mlir-elide-elementsattrs-if-larger=16",
    "--mlir-elide-resource-strings-if-larger=64",
]
SAMPLE = Path(__file__).resolve().parents[2] / "shared/samples/onnx-mlir/tiny/debug/after-all.log.gz"


def pass_log(module: Path, log: Path, *flags: str) -> Path:
    if not log.exists():
        with log.open("wb") as file:
            command = [compiler_tool("iree-compile"), module, *FLAGS, *flags, "-o", log.with_suffix(".out")]
            subprocess.run(command, stderr=file, check=True)
    return log


def repeated(log: Path, large: Path, size: float) -> Path:
    with large.open("wb") as file:
        while file.tell() < size:
            with log.open("rb") as part:
                shutil.copyfileobj(part, file)
    return large


def measure(name: str, log: Path, pairs: int = 3) -> None:
    size, capture = log.stat().st_size / 1e6, log.with_suffix(".opb")
    command = [*OPBLAME, "import", log, "-o", capture]
    times = [(seconds(command), seconds([sys.executable, "-c", BARE, log])) for _ in range(pairs)]
    taken = median(ours for ours, _ in times)
    detail = f"{taken:.1f} s for {size:,.0f} MB, which is {size / taken:.0f} MB/s"
    report(f"{name}: over the bare loop", median(ours / bare for ours, bare in times), "x", 5, detail)
    usage = watched(*command)
    detail = f"temporary files: {usage.disk:.0f} MB; the capture: {capture.stat().st_size / 1e6:.0f} MB"
    report(f"{name}: memory of all processes", usage.memory, "MB", 500, detail)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder for the logs, which are then made only once")
    with tempfile.TemporaryDirectory() as temporary:
        folder = parser.parse_args().keep or Path(temporary)
        module = folder / "resnet50.mlir"
        if not module.exists():
            importer = Path(sys.executable).with_name("iree-import-onnx")
            seconds([importer, resnet50(folder), "--opset-version=17", "--externalize-params", "-o", module])
        every = pass_log(module, folder / "all.log")
        measure("after-all", every)
        measure("only the changes", pass_log(module, folder / "changes.log", "--mlir-print-ir-after-change"))
        measure("after-all, to 2 GB", repeated(every, folder / "large.log", 2e9), pairs=1)
        if SAMPLE.exists():
            (folder / "tiny.log").write_bytes(gzip.decompress(SAMPLE.read_bytes()))
            measure("onnx-mlir's, to 200 MB", repeated(folder / "tiny.log", folder / "large.log", 2e8))
    finish()


if __name__ == "__main__":
    main()
