"""Runs a compiled module with `iree-benchmark-module`, the one tool of IREE's that gives launch events."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opblame.formats.mlir.source_nodes import tensor_spec
from opblame.model.dtypes import BY_NUMPY, COMPLEX64, COMPLEX128, is_narrow
from opblame.model.errors import RunError
from opblame.model.tensors import Dimension, TensorSpec
from opblame.runtime.arrays import bits_of, from_bytes, tagged, to_bytes, untagged
from opblame.runtime.inputs import Array
from opblame.runtime.processes import Child, Processes
from opblame.runtime.sampler import Sampler
from opblame.tools.iree.entry import Entry
from opblame.tools.iree.installation import runtime_tool
from opblame.tools.iree.options import Options
from opblame.tools.iree.submissions import Submission, read_inferences

_MILLISECONDS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}
_COMPLEX = {COMPLEX64: "cf32", COMPLEX128: "cf64"}
_STATUS = re.compile(r"\b[A-Z][A-Z_]{5,}; .*|UNKNOWN.*|[Ff]lag.*")


def _element(numpy_type: np.dtype[np.generic]) -> str:
    """Returns the type's name in `--input`. It is MLIR's, but the runtime's integers have no sign."""
    dtype = BY_NUMPY.get(numpy_type.name)
    if dtype is None or dtype.mlir is None:
        return f"{'f' if numpy_type.kind == 'f' else 'i'}{numpy_type.itemsize * 8}"
    if dtype.kind == "int":
        return f"i{dtype.bits}"
    return _COMPLEX.get(dtype, dtype.mlir)


class _Output(NamedTuple):
    """IREE cannot write every element type as .npy; those come back as flat bytes."""

    path: Path
    spec: TensorSpec | None

    @classmethod
    def of(cls, folder: Path, index: int, type_text: str) -> "_Output":
        spec = tensor_spec("", type_text)
        ending = "bin" if spec is None or not BY_NUMPY[spec.dtype].in_numpy else "npy"
        return cls(folder / f"output-{index}.{ending}", spec)

    def read(self) -> Array:
        if self.spec is None:
            return np.fromfile(self.path, np.uint8)
        name = self.spec.dtype
        if BY_NUMPY[name].in_numpy:
            array: Array = np.load(self.path)
            # The runtime's integers have no sign.
            return array.view(name) if name.startswith("uint") and array.dtype.kind == "i" else array
        content, declared = self.path.read_bytes(), self.spec.shape
        sizes = [size for size in declared or () if isinstance(size, int)]
        if declared is None or len(sizes) < len(declared):
            sizes = _fitted(declared, len(content) * 8 // bits_of(name))
        return np.asarray(untagged(from_bytes(content, name, sizes)))


def _fitted(declared: Sequence[Dimension] | None, count: int) -> list[int]:
    """The shape of `count` values. It is flat unless just one size is unknown."""
    known = [size for size in declared or () if isinstance(size, int)]
    if declared is None or len(declared) - len(known) > 1 or 0 in known:
        return [count]
    return [size if isinstance(size, int) else count // math.prod(known) for size in declared]


class BenchmarkTool:
    def __init__(self, processes: Processes, options: Options, module: Path, entry: Entry) -> None:
        self._processes, self._options = processes, options
        folder = processes.folder
        self._flags = [f"--module={module}", f"--function={entry.function}", *options.run_flags]
        if entry.parameters and entry.parameters.exists():
            self._flags.append(f"--parameters=model={entry.parameters}")
        for index, (array, is_tensor) in enumerate(zip(entry.inputs.values(), entry.tensors, strict=True)):
            if is_tensor:
                path = folder / f"input-{index}.bin"
                path.write_bytes(
                    to_bytes(tagged(array)).tobytes() if is_narrow(array.dtype) else array.tobytes()
                )
                shape = "x".join([*map(str, array.shape), _element(array.dtype)])
                self._flags.append(f"--input={shape}=@{path}")
            else:
                self._flags.append(f"--input={array.item() * 1}")
        self._outputs = [_Output.of(folder, *each) for each in enumerate(entry.result_types)]
        self._flags += ["--enable_output_processing", *(f"--output=@{each.path}" for each in self._outputs)]

    def threads(self) -> int | None:
        if self._options.threads or self._options.device == "local-sync":
            return self._options.threads or 1
        child = self._run("iree-run-module", [*self._options.run_flags, "--dump_task_topologies"])
        return sum(map(int, re.findall(r"(\d+) worker groups", child.output()))) or None

    def time(self, count: int, flags: list[str] | None = None, sampler: Sampler | None = None) -> list[float]:
        """The wall time of each of `count` inferences of a fresh process, in milliseconds."""
        report = self._processes.folder / "times.json"
        own = ["--benchmark_min_time=1x", f"--benchmark_repetitions={count}", f"--benchmark_out={report}"]
        self._run("iree-benchmark-module", [*self._flags, *own, *(flags or ())], sampler)
        rows = json.loads(report.read_bytes())["benchmarks"]
        return [
            row["real_time"] * _MILLISECONDS[row["time_unit"]]
            for row in rows
            if row["run_type"] == "iteration"
        ]

    def profile(self, count: int, sampler: Sampler | None) -> list[tuple[float, list[Submission]]]:
        profile, export = (self._processes.folder / name for name in ("run.ireeprof", "run.jsonl"))
        flags = ["--device_profiling_mode=host-execution", f"--device_profiling_output={profile}"]
        times = self.time(count, flags, sampler)
        self._run("iree-profile", ["export", "--format=ireeperf-jsonl", f"--output={export}", str(profile)])
        with export.open(encoding="utf-8", errors="replace") as rows:
            return list(zip(times, read_inferences(rows, count), strict=True))

    def outputs(self) -> list[Array]:
        return [each.read() for each in self._outputs]

    def _run(self, tool: str, flags: list[str], sampler: Sampler | None = None) -> Child:
        # The runtime would delete its copy of the kernels, which is what says whose the samples are.
        keep = {"IREE_PRESERVE_DYLIB_TEMP_FILES": "1"} if sampler else {}
        command: list[str | Path] = [runtime_tool(tool, self._options.root), *flags]
        child = self._processes.start("IREE's runtime", command, sampler=sampler, environment=keep)
        try:
            if self._processes.wait(child, sampler):
                return child
        except RunError:
            # The benchmark tool aborts on an error status, which is a refusal and no crash.
            if child.process.returncode != -6 or not _STATUS.search(child.output()):
                raise
        output = self._processes.without_folder(child.output()).strip()
        reason = found[0] if (found := _STATUS.search(output)) else output.rpartition("\n")[2]
        raise RunError(
            f"IREE's runtime cannot run the model: {reason[:400]}",
            "check the inputs (--shape, --inputs) and the setup; run_flag= passes flags to the runtime",
        )
