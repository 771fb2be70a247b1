"""Drives `iree-compile` one phase at a time, with fresh locations before each."""

import mmap
import re
from pathlib import Path
from typing import NamedTuple

from opblame.backends.iree.options import Options, compiler_tool
from opblame.backends.iree.phases import Phases
from opblame.backends.iree.stamps import ELIDE_ABOVE
from opblame.backends.processes import Child
from opblame.backends.protocol import Job
from opblame.backends.worker import Worker
from opblame.model.errors import OpblameError, RunError

DISPATCHES, FLOW, STREAM, TARGETS = "dispatch-creation", "flow", "stream", "executable-targets"
_PHASES = (
    *("input", "abi", "preprocessing", "global-optimization", DISPATCHES, FLOW, STREAM),
    *("executable-sources", "executable-configurations", TARGETS),
)
_DUMP_FLAGS = (
    "--mlir-print-ir-after-all",
    "--mlir-print-ir-after-change",
    "--mlir-print-debuginfo",
    "--mlir-print-local-scope",
    f"--mlir-elide-elementsattrs-if-larger={ELIDE_ABOVE}",
)
_ERROR = re.compile(r"^(.*?)\berror: (.*)$", re.MULTILINE)
_BAD_FLAG = re.compile(r"^\S*iree-compile\S*: (.*(?:command line argument|for the -+\S+ option).*)$", re.M)


class Compiled(NamedTuple):
    module: Path
    binaries: list[Path]


class Compiler:
    def __init__(self, job: Job, options: Options, worker: Worker, phases: Phases) -> None:
        self._job, self._worker, self._phases = job, worker, phases
        self._folder = job.processes.folder
        self._flags = [*options.compile_flags, *options.linker_flags(self._folder)]
        self._output = self._folder / "compiled"

    def compile(self) -> Compiled:
        phases = self._phases
        child = self._start(_PHASES[0], self._job.passes)
        for phase, following in zip(_PHASES, (*_PHASES[1:], "end"), strict=True):
            self._job.progress(f"compiling: {phase}")
            self._finish(child, phase)
            self._worker.call("IREE's bytecode reader", "load", path=self._output, shown=f"after {phase}")
            printed = phases.stamp()
            child = self._start(following, self._job.passes)
            phases.add_phase(phase, printed, self._dumps(phase))
        self._job.progress("compiling: machine code")
        self._finish(child, "end")
        phases.add_passes(self._dumps("end"))
        return Compiled(self._output, sorted((self._folder / "binaries").glob("*")))

    def _dumps(self, phase: str) -> Path:
        return self._folder / f"passes-{phase}"

    def _start(self, until: str, with_dumps: bool) -> Child:
        after = ("start", *_PHASES)[(*_PHASES, "end").index(until)]
        command: list[str | Path] = [compiler_tool("iree-compile"), self._phases.bytecode, *self._flags]
        command += [f"--compile-from={after}", f"--compile-to={until}", "-o", self._output]
        if until == "end":
            command.append(f"--iree-hal-dump-executable-binaries-to={self._folder / 'binaries'}")
        else:
            command.append("--emit-mlir-bytecode")
        if with_dumps:
            command += [*_DUMP_FLAGS, f"--mlir-print-ir-tree-dir={self._dumps(until)}"]
        what = "making machine code" if until == "end" else f"in phase {until}"
        return self._job.processes.start(f"IREE's compiler, {what},", command)

    def _finish(self, child: Child, phase: str) -> None:
        try:
            if not self._job.processes.wait(child):
                raise self._refusal(child)
            # Bytecode holds some attributes as their text, and the flag that keeps weights out of the
            # dumps cuts them out of that text too. Then only a run without dumps can feed the next phase.
            if self._job.passes and phase != "end" and self._lost_constants():
                child = self._start(phase, with_dumps=False)
                if not self._job.processes.wait(child):
                    raise self._refusal(child)
        except RunError:
            self._phases.add_passes(self._dumps(phase))
            raise

    def _lost_constants(self) -> bool:
        with self._output.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return data.find(b"__elided__") >= 0

    def _refusal(self, child: Child) -> OpblameError:
        output = self._job.processes.without_folder(child.output())
        if flag := _BAD_FLAG.search(output):
            reason = flag[1].partition("  Try:")[0]
            return OpblameError(f"iree-compile refuses a flag: {reason}", "see iree-compile --help")
        phases = self._phases
        errors = [(phases.base.nodes_of(phases.resolve(place)), why) for place, why in _ERROR.findall(output)]
        last_words = output.strip().rpartition("\n")[2] or f"exit status {child.process.returncode}"
        nodes, reason = next(
            (error for error in errors if error[0]), errors[0] if errors else ((), last_words)
        )
        reason = reason.partition(" : (")[0].partition(": %")[0][:300]
        if not nodes:
            return RunError(f"{child.what} failed: {reason}", "check the setup's flags, or try without them")
        named = ", ".join(f"'{phases.nodes[node].name}' ({phases.nodes[node].type})" for node in nodes[:3])
        return RunError(
            f"{child.what} cannot compile node {named}{' and others' * (len(nodes) > 3)}: {reason}",
            "replace that node, or export the model with other ops or another opset",
        )
