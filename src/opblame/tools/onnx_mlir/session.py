"""Compiles and runs one model on onnx-mlir, which builds it twice.

The plain build is what the user's own command would give, and has the latency. The timed build has a timer
around each op, and a line table; it is the one that is profiled and listed.
"""

import shlex
from pathlib import Path

from opblame.build.mlir.line_table import add_instructions
from opblame.formats.machine_code.elf import Binary, read_binary
from opblame.formats.onnx.graph_reader import typed_graph
from opblame.formats.pseudocode import read_source
from opblame.model.compilation import SOURCE
from opblame.model.piece import Cutter
from opblame.model.privacy import without_folders
from opblame.runtime.inputs import describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import HostedRunner, ProfiledRunner, Runner
from opblame.runtime.sampler import Hit
from opblame.tools.base.onnx_input import fit_to_inputs, load_onnx, onnx_cutter, usable_model
from opblame.tools.base.session import Job, Session
from opblame.tools.onnx_mlir.compiler import ELIDE_WEIGHTS, PRINT_LOCATIONS, Build, Compiler, dump_flags
from opblame.tools.onnx_mlir.runners import CompiledModel, TimedRunner
from opblame.tools.onnx_mlir.stages import LOOPS, Stages
from opblame.tools.onnx_mlir.timed_loops import write_without_locations

_LOWER_WITH_TIMERS = ("--EmitMLIR", "--profile-ir=Onnx")


class OnnxMlirSession(Session):
    """Runs several builds at once where none needs another's output."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._compiler = Compiler(job.setup, job.processes)
        self._environment: dict[str, str] = {}
        threads = self._compiler.threads
        if threads and threads > 1:
            self._environment["OMP_NUM_THREADS"] = str(threads)
        self._runners: list[Runner] = []
        # `compile` sets these.
        self._model: CompiledModel | None = None
        self._timed_binary: Binary | None = None

    def compile(self) -> None:
        about = self.builder.about
        about.versions["onnx-mlir"] = self._compiler.version()
        about.threads = self._compiler.threads
        about.settings = {"compile_flags": " ".join(map(without_folders, self._compiler.flags))}
        stages = Stages(self.builder, self.job)
        onnx_file = self._add_source(stages)

        self.job.progress("compiling")
        plain = self._compiler.start(onnx_file, "plain")
        timed_library = None
        if self.job.profiled:
            lowered = self._lower_to_loops(onnx_file, stages)
            timed_library = self._compile_loops(onnx_file, lowered, stages)
            self._add_machine_code(timed_library, stages)
        self._finish(plain)
        self._model = CompiledModel(
            job=self.job,
            inputs=self.inputs,
            environment=self._environment,
            plain_library=plain.library,
            timed_library=timed_library,
        )

    def _add_source(self, stages: Stages) -> Path:
        """Chooses the inputs and adds `source`. Returns the model's file, with every node named."""
        content, _ = self.job.content()
        model, self.inputs = load_onnx(self.job, content)
        self.builder.about.inputs = describe_inputs(self.inputs)
        if self._compiler.static_shapes:
            fit_to_inputs(model, self.inputs)
            self._compiler.fix_input_shapes(list(self.inputs.values()))
        graph = typed_graph(model)
        nodes, listing = read_source(graph)
        stages.start(SOURCE, nodes, listing, graph)
        return usable_model(self.job, content, [node.name for node in nodes]).path

    def _lower_to_loops(self, onnx_file: Path, stages: Stages) -> Build:
        """Lowers each op to loops with a timer around them, and returns that build once it has finished.

        The printer's flags hold for the output file too. That must keep the weights, and the dumps must
        not, so the dumps need a run of their own.
        """
        compiler = self._compiler
        flags = [*_LOWER_WITH_TIMERS, PRINT_LOCATIONS, *compiler.remark_flags()]
        lowered = compiler.start(onnx_file, "lowered", flags)
        if self.job.passes:
            dump_folder = self.job.processes.folder / "passes-ops"
            try:
                dumped = compiler.start(onnx_file, "dumped", [*_LOWER_WITH_TIMERS, *dump_flags(dump_folder)])
                self.job.processes.wait(dumped.child)  # If this fails, `lowered` does too, and says why.
            finally:
                stages.add_pass_dumps(dump_folder)
        self._finish(lowered)
        return lowered

    def _compile_loops(self, onnx_file: Path, lowered: Build, stages: Stages) -> Path:
        """Compiles the lowered module with a line table, and adds its stages. Returns the library."""
        folder = self.job.processes.folder
        loops_file = folder / f"{LOOPS}.mlir"
        loops = write_without_locations(lowered.module, loops_file)

        dump_folder = folder / "passes-loops"
        flags = ["--enable-debug-info"]
        if self.job.passes:
            flags += [*dump_flags(dump_folder), "--mlir-print-ir-after-change"]
        timed = self._compiler.start(loops_file, "timed", flags)
        optimised = self._compiler.start(onnx_file, "optimised", ["--EmitONNXIR", ELIDE_WEIGHTS])

        stages.add_loops(loops, loops_file.name, lowered.child.log)
        self.job.progress("compiling the loops")
        try:
            self._finish(timed)
        finally:
            stages.add_pass_dumps(dump_folder)
        self._finish(optimised)
        stages.add_summaries(optimised.module)
        return timed.library.resolve()  # A sample names its file by the real path.

    def _add_machine_code(self, library: Path, stages: Stages) -> None:
        self._timed_binary = read_binary(library)
        if self._timed_binary:
            add_instructions(stages, self._timed_binary, "the compiled model")
        else:
            self.builder.note("there is no `asm`: the model is not ELF code for x86-64 or AArch64")

    def _finish(self, build: Build) -> None:
        self._compiler.finish(build, self.job.model, self.builder.nodes)

    def start(self) -> Runner:
        assert self._model
        runner = HostedRunner(self._model.start_worker())
        self._runners.append(runner)
        self._model.load_plain(runner.host)
        return runner

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        assert self._model
        runner = TimedRunner(self._model)
        if not fresh:
            self._runners.append(runner)
        return runner

    def address_of(self, hit: Hit) -> int | None:
        assert self._model
        if self._timed_binary and hit.file == str(self._model.timed_library):
            return self._timed_binary.address_at(hit.offset)
        return None

    def cutter(self) -> Cutter:
        return onnx_cutter(self.job)

    def recipe(self, model: str) -> list[str]:
        variables = [shlex.join(["export", f"{name}={value}"]) for name, value in self._environment.items()]
        return [*super().recipe(model), *variables, shlex.join(["onnx-mlir", *self._compiler.flags, model])]

    def script(self, folder: Path, model: str) -> Script:
        settings = {"model": model, "flags": self._compiler.flags, "environment": self._environment}
        return Script(Path(__file__).with_name("standalone.py"), settings)

    def close(self) -> None:
        for runner in self._runners:
            runner.close()
