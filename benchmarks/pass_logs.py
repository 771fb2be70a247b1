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

from measuring import OPBLAME, finish, report, run, seconds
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


def measure(name: str, log: Path) -> None:
    size, capture = log.stat().st_size / 1e6, log.with_suffix(".opb")
    bare, _ = run(sys.executable, "-c", BARE, log)
    taken, peak = run(*OPBLAME, "import", log, "-o", capture)
    detail = f"{size / taken:.1f} MB/s on {size:,.0f} MB, {taken / bare:.1f}x the bare loop"
    report(f"{name}: seconds for 30 MB", 30 * taken / size, "s", 1, detail)
    report(f"{name}: peak memory", peak, "MB", 500, f"the capture has {capture.stat().st_size / 1e6:.0f} MB")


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
        measure("after-all, to 2 GB", repeated(every, folder / "large.log", 2e9))
        if SAMPLE.exists():
            (folder / "tiny.log").write_bytes(gzip.decompress(SAMPLE.read_bytes()))
            measure("onnx-mlir's, to 200 MB", repeated(folder / "tiny.log", folder / "large.log", 2e8))
    finish()


if __name__ == "__main__":
    main()
