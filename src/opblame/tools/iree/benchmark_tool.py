"""Runs a compiled module with `iree-benchmark-module`, the one tool of IREE's that gives launch events."""

import json
import re
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from opblame.model.errors import RunError
from opblame.runtime.inputs import Array
from opblame.runtime.processes import Child, Processes
from opblame.runtime.sampler import Sampler
from opblame.tools.iree.entry import Entry
from opblame.tools.iree.installation import runtime_tool
from opblame.tools.iree.options import Options
from opblame.tools.iree.submissions import Submission, read_inferences
from opblame.tools.iree.tensor_files import OutputFile, write_input

_MS_PER_UNIT = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3}
_ERROR_STATUS = re.compile(r"\b[A-Z][A-Z_]{5,}; .*|UNKNOWN.*|[Ff]lag.*")
"""Matches a status such as `INVALID_ARGUMENT; ...`, or a complaint about a flag."""
_WORKER_GROUPS = re.compile(r"(\d+) worker groups")
_MAX_REASON_LENGTH = 400


class ProfiledInference(NamedTuple):
    """One inference's wall time, and the work that it submitted to the device."""

    ms: float
    submissions: list[Submission]


class BenchmarkTool:
    """Runs one function of a module on fixed inputs. Each measurement starts a new process."""

    def __init__(self, processes: Processes, options: Options, module: Path, entry: Entry) -> None:
        self._processes = processes
        self._options = options
        self._outputs = [
            OutputFile.for_result(processes.folder, index, type_text)
            for index, type_text in enumerate(entry.result_types)
        ]
        self._flags = [f"--module={module}", f"--function={entry.function}", *options.run_flags]
        if entry.parameters and entry.parameters.exists():
            self._flags.append(f"--parameters=model={entry.parameters}")
        inputs = zip(entry.inputs.values(), entry.input_is_tensor, strict=True)
        for index, (array, is_tensor) in enumerate(inputs):
            self._flags.append(f"--input={write_input(processes.folder, index, array, is_tensor)}")
        self._flags.append("--enable_output_processing")
        self._flags += [f"--output=@{output.path}" for output in self._outputs]

    def threads(self) -> int | None:
        """Returns how many threads the runtime computes on, or None if it does not say."""
        if self._options.threads:
            return self._options.threads
        if self._options.device == "local-sync":
            return 1
        child = self._run("iree-run-module", [*self._options.run_flags, "--dump_task_topologies"])
        return sum(int(groups) for groups in _WORKER_GROUPS.findall(child.output())) or None

    def time(
        self, count: int, extra_flags: Sequence[str] = (), sampler: Sampler | None = None
    ) -> list[float]:
        """Returns the wall time of each of `count` inferences, in milliseconds."""
        report = self._processes.folder / "times.json"
        timing_flags = [
            "--benchmark_min_time=1x",
            f"--benchmark_repetitions={count}",
            f"--benchmark_out={report}",
        ]
        self._run("iree-benchmark-module", [*self._flags, *timing_flags, *extra_flags], sampler)
        rows = json.loads(report.read_bytes())["benchmarks"]
        iterations = [row for row in rows if row["run_type"] == "iteration"]
        return [row["real_time"] * _MS_PER_UNIT[row["time_unit"]] for row in iterations]

    def profile(self, count: int, sampler: Sampler | None) -> list[ProfiledInference]:
        """Makes `count` inferences with the device's profiler on."""
        profile = self._processes.folder / "run.ireeprof"
        flags = ["--device_profiling_mode=host-execution", f"--device_profiling_output={profile}"]
        times = self.time(count, flags, sampler)

        export = self._processes.folder / "run.jsonl"
        self._run("iree-profile", ["export", "--format=ireeperf-jsonl", f"--output={export}", str(profile)])
        with export.open(encoding="utf-8", errors="replace") as rows:
            inferences = read_inferences(rows, count)
        return [ProfiledInference(ms, submissions) for ms, submissions in zip(times, inferences, strict=True)]

    def outputs(self) -> list[Array]:
        """Returns the results of the last inference."""
        return [output.read() for output in self._outputs]

    def _run(self, tool: str, flags: list[str], sampler: Sampler | None = None) -> Child:
        """Runs one of the runtime's programs to its end, and raises its reason if it fails."""
        environment = {}
        if sampler:
            # The runtime would delete its copy of the kernels, which says what binary a sample lies in.
            environment["IREE_PRESERVE_DYLIB_TEMP_FILES"] = "1"
        command: list[str | Path] = [runtime_tool(tool, self._options.root), *flags]
        child = self._processes.start("IREE's runtime", command, sampler=sampler, environment=environment)
        try:
            if self._processes.wait(child, sampler):
                return child
        except RunError:
            # The benchmark tool aborts on an error status, which is a refusal and not a crash.
            has_aborted = child.process.returncode == -signal.SIGABRT
            if not (has_aborted and _ERROR_STATUS.search(child.output())):
                raise
        output = self._processes.without_folder(child.output()).strip()
        status = _ERROR_STATUS.search(output)
        reason = status[0] if status else output.rpartition("\n")[2]
        raise RunError(
            f"IREE's runtime cannot run the model: {reason[:_MAX_REASON_LENGTH]}",
            "check the inputs (--shape, --inputs) and the setup; run_flag= passes flags to the runtime",
        )
