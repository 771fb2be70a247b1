"""Drives `iree-compile` one phase at a time, with fresh locations before each."""

import re
import shutil
from collections.abc import Sequence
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
from opblame.tools.iree.options import PHASES, START, STREAM, Options
from opblame.tools.iree.phases import Phases, PrintedModule
from opblame.tools.iree.plan import PLANNING_PASSES
from opblame.tools.iree.stamps import MAX_PRINTED_ELEMENTS

_END = "end"
"""The last step goes from the last phase to machine code, and leaves no module to read."""
_STEPS = (*PHASES, _END)
_PHASE_BEFORE = dict(zip(_STEPS, (START, *PHASES), strict=True))

_DUMP_EVERY_PASS = ("--mlir-print-ir-after-all", "--mlir-print-ir-after-change")
_DUMP_PLANNING_PASSES = (f"--mlir-print-ir-after={','.join(PLANNING_PASSES)}",)
_DUMP_FORMAT = (
    "--mlir-print-debuginfo",
    "--mlir-print-local-scope",
    # Otherwise the printer verifies each dump on the thread pool, while it holds a lock that the pool's other
    # threads wait for. Now and then that deadlocks. The pass manager has just verified the IR anyway.
    "--mlir-print-assume-verified",
    f"--mlir-elide-elementsattrs-if-larger={MAX_PRINTED_ELEMENTS}",
)

_ERROR = re.compile(r"^(?P<location>.*?)\berror: (?P<reason>.*)$", re.MULTILINE)
_WARNING = re.compile(r"\bwarning: (.*)")
_BAD_FLAG = re.compile(
    r"^\S*iree-compile\S*: (?P<reason>.*(?:command line argument|for the -+\S+ option).*)$", re.MULTILINE
)
_MAX_REASON_LENGTH = 300
_MAX_NODES_IN_ERROR = 3


class Compiled(NamedTuple):
    """What the compiler made."""

    module: Path
    binaries: list[Path]
    """The ELF files with the kernels."""
    planning_dumps: dict[str, list[str]]
    """The dumps of the passes that plan memory, by pass."""


class _CompileFailure(Exception):
    """The compiler exited with an error.

    The message is made later, once the phase before has been read and its stamps can be traced to nodes.
    """

    def __init__(self, child: Child) -> None:
        self.child = child


class Compiler:
    """Compiles the module that `phases` has stamped, and hands it each phase's result."""

    def __init__(self, job: Job, options: Options, worker: Worker, phases: Phases) -> None:
        self._job = job
        self._worker = worker
        self._phases = phases
        self._done_phases = options.done_phases
        self._program = compiler_tool("iree-compile", options.root)
        self._folder = job.processes.folder
        self._flags = [*options.compile_flags, *options.linker_flags(self._folder)]
        self._output = self._folder / "compiled"
        self._binaries_folder = self._folder / "binaries"
        self._warnings: dict[str, None] = {}
        """An ordered set."""
        self._planning_dumps: dict[str, list[str]] = {}

    def compile(self) -> Compiled:
        """Runs all the phases, and adds their stages to the capture.

        Reading the dumps takes longer than making them, so the compiler runs ahead in a thread.
        """
        pool = ThreadPoolExecutor(max_workers=1)
        try:
            results: dict[str, Future[PrintedModule | None]] = {}
            for phase in _STEPS:
                results[phase] = pool.submit(self._run_phase, phase, results.get(_PHASE_BEFORE[phase]))
            for phase, result in results.items():
                self._read_phase(phase, result)
        except BaseException:
            self._job.processes.stop()
            raise
        finally:
            pool.shutdown(cancel_futures=True)
        self._note_warnings()
        return Compiled(self._output, sorted(self._binaries_folder.glob("*")), self._planning_dumps)

    def _dump_folder(self, phase: str) -> Path:
        return self._folder / f"passes-{phase}"

    # In the compiling thread.

    def _run_phase(self, phase: str, previous: Future[PrintedModule | None] | None) -> PrintedModule | None:
        """Compiles through one phase and stamps its result. Returns None for the last step."""
        if previous:
            previous.result()  # This raises if that phase failed.
        if phase in self._done_phases:
            return self._phases.stamp()

        wants_plan = phase == STREAM and self._job.profiled
        dump_flags: Sequence[str] = ()
        if self._job.passes:
            dump_flags = _DUMP_EVERY_PASS
        elif wants_plan:
            dump_flags = _DUMP_PLANNING_PASSES
        self._run_compiler(phase, dump_flags)
        if wants_plan:
            self._take_planning_dumps(self._dump_folder(phase))
        if phase == _END:
            return None

        # Bytecode holds some attributes as their text, and the flag that keeps weights out of the
        # dumps cuts them out of that text too. Then only a run without dumps can feed the next phase.
        if dump_flags and contains(self._output, b"__elided__"):
            self._run_compiler(phase, dump_flags=())
        self._worker.call("IREE's bytecode reader", "load", path=self._output, shown=f"after {phase}")
        return self._phases.stamp()

    def _take_planning_dumps(self, folder: Path) -> None:
        for dump in find_dumps(folder):
            if dump.title in PLANNING_PASSES:
                self._planning_dumps.setdefault(dump.title, []).append(dump.text())
        if not self._job.passes:  # They were dumped only for the plan, and must not become stages.
            shutil.rmtree(folder, ignore_errors=True)

    def _run_compiler(self, phase: str, dump_flags: Sequence[str]) -> None:
        command: list[str | Path] = [self._program, self._phases.bytecode, *self._flags]
        command += [f"--compile-from={_PHASE_BEFORE[phase]}", f"--compile-to={phase}", "-o", self._output]
        if phase == _END:
            doing = "making machine code"
            command.append(f"--iree-hal-dump-executable-binaries-to={self._binaries_folder}")
        else:
            doing = f"in phase {phase}"
            command.append("--emit-mlir-bytecode")
        if dump_flags:
            command += [*dump_flags, *_DUMP_FORMAT, f"--mlir-print-ir-tree-dir={self._dump_folder(phase)}"]
        child = self._job.processes.start(f"IREE's compiler, {doing},", command)
        try:
            has_succeeded = self._job.processes.wait(child)
        except RunError:
            # The printer may crash on the invalid IR that a failed pass leaves, and so hide that failure.
            if dump_flags and _ERROR.search(child.output()):
                self._run_compiler(phase, dump_flags=())
            raise
        if not has_succeeded:
            raise _CompileFailure(child)
        self._warnings |= dict.fromkeys(_WARNING.findall(child.output()))

    # In the reading thread.

    def _read_phase(self, phase: str, result: Future[PrintedModule | None]) -> None:
        """Waits for one phase and adds its stages. If it fails, the passes that did run are still added."""
        self._job.progress(f"compiling: {'machine code' if phase == _END else phase}")
        dump_folder = self._dump_folder(phase)
        try:
            printed = result.result()
        except (RunError, _CompileFailure) as error:
            pass_name = failed_pass(dump_folder)
            self._phases.add_passes(dump_folder)
            if isinstance(error, _CompileFailure):
                raise self._explain_failure(error.child, pass_name) from None
            raise error from None
        if printed:
            self._phases.add_phase(phase, printed, dump_folder)
        else:
            self._phases.add_passes(dump_folder)

    def _note_warnings(self) -> None:
        if not self._warnings:
            return
        first, *others = self._warnings
        warning = self._job.processes.without_folder(without_values(first))[:_MAX_REASON_LENGTH]
        note = f"IREE's compiler warns: {warning}"
        if others:
            note += f" (and {len(others)} more)"
        self._phases.builder.about.notes.append(note)

    def _explain_failure(self, child: Child, pass_name: str | None) -> OpblameError:
        """Returns the error for a failed run of the compiler. It names the nodes at fault if it can."""
        output = self._job.processes.without_folder(child.output())
        if bad_flag := _BAD_FLAG.search(output):
            reason = bad_flag["reason"].partition("  Try:")[0]
            return OpblameError(f"iree-compile refuses a flag: {reason}", "see iree-compile --help")

        node_ids, reason = self._most_telling_error(output, child.process.returncode)
        # A diagnostic may go on with the op's signature, or with the whole op.
        reason = without_values(reason).partition(" : (")[0].partition(": %")[0][:_MAX_REASON_LENGTH]
        if pass_name:
            reason += f" (pass {pass_name})"
        if not node_ids:
            return RunError(f"{child.what} failed: {reason}", "check the setup's flags, or try without them")

        nodes = [self._phases.builder.nodes[node] for node in node_ids[:_MAX_NODES_IN_ERROR]]
        names = ", ".join(f"'{node.name}' ({node.type})" for node in nodes)
        if len(node_ids) > _MAX_NODES_IN_ERROR:
            names += " and others"
        return RunError(
            f"{child.what} cannot compile node {names}: {reason}",
            "replace that node, or export the model with other ops or another opset",
        )

    def _most_telling_error(self, output: str, exit_status: int) -> tuple[tuple[int, ...], str]:
        """Returns the nodes and the text of the first error that leads to a node, or else of the first."""
        errors = list(_ERROR.finditer(output))
        for error in errors:
            if node_ids := self._phases.base.nodes_of(self._phases.resolve(error["location"])):
                return node_ids, error["reason"]
        if errors:
            return (), errors[0]["reason"]
        last_line = output.strip().rpartition("\n")[2]
        return (), last_line or f"exit status {exit_status}"
