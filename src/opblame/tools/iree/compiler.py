"""Drives `iree-compile` one phase at a time, with fresh locations before each."""

import re
import shutil
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from opblame.formats.mlir.dump_tree import failed_pass, find_dumps
from opblame.formats.mlir.elided_constants import without_values
from opblame.io.files import contains
from opblame.model.errors import OpblameError, RunError
from opblame.runtime.processes import Child
from opblame.runtime.worker import Worker
from opblame.tools.base.session import Job
from opblame.tools.iree.installation import compiler_tool
from opblame.tools.iree.options import PHASES, STREAM, Options
from opblame.tools.iree.phases import Phases, Printed
from opblame.tools.iree.plan import PLANNING
from opblame.tools.iree.stamps import ELIDE_ABOVE

_END = "end"
_EVERY_PASS = ("--mlir-print-ir-after-all", "--mlir-print-ir-after-change")
_PLANNING_PASSES = (f"--mlir-print-ir-after={','.join(PLANNING)}",)
_DUMP_FLAGS = (
    "--mlir-print-debuginfo",
    "--mlir-print-local-scope",
    f"--mlir-elide-elementsattrs-if-larger={ELIDE_ABOVE}",
)
_ERROR = re.compile(r"^(.*?)\berror: (.*)$", re.MULTILINE)
_WARNING = re.compile(r"\bwarning: (.*)")
_BAD_FLAG = re.compile(r"^\S*iree-compile\S*: (.*(?:command line argument|for the -+\S+ option).*)$", re.M)


class Compiled(NamedTuple):
    module: Path
    binaries: list[Path]
    planning: dict[str, list[str]]
    """The dumps of the passes that plan memory, by pass."""


class _Refused(Exception):
    """Worded later, once the phase before has been read and its stamps can be traced to nodes."""

    def __init__(self, child: Child) -> None:
        self.child = child


class Compiler:
    def __init__(self, job: Job, options: Options, worker: Worker, phases: Phases) -> None:
        self._job, self._worker, self._phases = job, worker, phases
        self._done_phases = options.done_phases
        self._program = compiler_tool("iree-compile", options.root)
        self._warnings: dict[str, None] = {}
        self._folder = job.processes.folder
        self._flags = [*options.compile_flags, *options.linker_flags(self._folder)]
        self._output = self._folder / "compiled"
        self._planning: dict[str, list[str]] = {}

    def compile(self) -> Compiled:
        """Reading the dumps takes longer than making them, so the compiler runs ahead in a thread."""
        phases = self._phases
        pool = ThreadPoolExecutor(max_workers=1)
        try:
            steps: list[Future[Printed | None]] = []
            for phase in (*PHASES, _END):
                steps.append(pool.submit(self._run_phase, phase, steps[-1] if steps else None))
            for phase, step in zip((*PHASES, _END), steps, strict=True):
                self._job.progress(f"compiling: {'machine code' if phase == _END else phase}")
                try:
                    printed = step.result()
                except (RunError, _Refused) as error:
                    failed = failed_pass(self._dumps(phase))
                    phases.add_passes(self._dumps(phase))
                    raise (
                        self._refusal(error.child, failed) if isinstance(error, _Refused) else error
                    ) from None
                if printed:
                    phases.add_phase(phase, printed, self._dumps(phase))
                else:
                    phases.add_passes(self._dumps(phase))
        except BaseException:
            self._job.processes.stop()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        for warning in list(self._warnings)[:1]:
            others = f" (and {len(self._warnings) - 1} more)" * (len(self._warnings) > 1)
            said = self._job.processes.without_folder(without_values(warning))[:300]
            phases.builder.about.notes.append(f"IREE's compiler warns: {said}{others}")
        return Compiled(self._output, sorted((self._folder / "binaries").glob("*")), self._planning)

    def _dumps(self, phase: str) -> Path:
        return self._folder / f"passes-{phase}"

    def _run_phase(self, phase: str, previous: Future[Printed | None] | None) -> Printed | None:
        if previous:
            previous.result()  # Fails if that phase did.
        if phase in self._done_phases:
            return self._phases.stamp()
        is_planning = phase == STREAM and self._job.profiled
        printed = _EVERY_PASS if self._job.passes else _PLANNING_PASSES if is_planning else ()
        self._run_compiler(phase, printed)
        for dump in find_dumps(self._dumps(phase)) if is_planning else ():
            if dump.title in PLANNING:
                self._planning.setdefault(dump.title, []).append(dump.text())
        if printed is _PLANNING_PASSES:
            shutil.rmtree(self._dumps(phase), ignore_errors=True)
        if phase == _END:
            return None
        # Bytecode holds some attributes as their text, and the flag that keeps weights out of the
        # dumps cuts them out of that text too. Then only a run without dumps can feed the next phase.
        if printed and contains(self._output, b"__elided__"):
            self._run_compiler(phase, ())
        self._worker.call("IREE's bytecode reader", "load", path=self._output, shown=f"after {phase}")
        return self._phases.stamp()

    def _run_compiler(self, until: str, printed: tuple[str, ...]) -> None:
        after = ("start", *PHASES)[(*PHASES, _END).index(until)]
        command: list[str | Path] = [self._program, self._phases.bytecode, *self._flags]
        command += [f"--compile-from={after}", f"--compile-to={until}", "-o", self._output]
        if until == _END:
            command.append(f"--iree-hal-dump-executable-binaries-to={self._folder / 'binaries'}")
        else:
            command.append("--emit-mlir-bytecode")
        if printed:
            command += [*printed, *_DUMP_FLAGS, f"--mlir-print-ir-tree-dir={self._dumps(until)}"]
        what = "making machine code" if until == _END else f"in phase {until}"
        child = self._job.processes.start(f"IREE's compiler, {what},", command)
        if not self._job.processes.wait(child):
            raise _Refused(child)
        self._warnings |= dict.fromkeys(_WARNING.findall(child.output()))

    def _refusal(self, child: Child, failed: str | None) -> OpblameError:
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
        reason = without_values(reason).partition(" : (")[0].partition(": %")[0][:300]
        reason += f" (pass {failed})" if failed else ""
        if not nodes:
            return RunError(f"{child.what} failed: {reason}", "check the setup's flags, or try without them")
        named = ", ".join(
            f"'{phases.builder.nodes[node].name}' ({phases.builder.nodes[node].type})" for node in nodes[:3]
        )
        return RunError(
            f"{child.what} cannot compile node {named}{' and others' * (len(nodes) > 3)}: {reason}",
            "replace that node, or export the model with other ops or another opset",
        )
