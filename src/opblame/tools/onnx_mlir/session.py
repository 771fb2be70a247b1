"""One model on onnx-mlir, which builds it twice.

The plain build is what the user's own command would give, and has the latency. The other has a timer around
each op, and a line table; it is the one that is profiled and listed.
"""

import secrets
from collections.abc import Sequence
from pathlib import Path

from opblame.build.mlir.line_table import add_instructions
from opblame.formats.machine_code.elf import Binary, read_binary
from opblame.formats.onnx.graph_reader import typed_graph
from opblame.formats.pseudocode import read_source
from opblame.model.compilation import SOURCE
from opblame.model.errors import RunError
from opblame.model.piece import Cutter
from opblame.model.privacy import without_folders
from opblame.model.timing import Inference, Span
from opblame.runtime.host import Host, Hosted, Timed
from opblame.runtime.inputs import describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import HostedRunner, ProfiledHostedRunner, ProfiledRunner, Runner
from opblame.runtime.sampler import Hit
from opblame.tools.base.onnx_input import fit_to_inputs, load_onnx, onnx_cutter, usable_file
from opblame.tools.base.session import Job, Session
from opblame.tools.onnx_mlir.compiler import LOCATED, ONLY_CHANGES, WITHOUT_WEIGHTS, Compiler
from opblame.tools.onnx_mlir.reports import Reports, Tick
from opblame.tools.onnx_mlir.stages import LOOPS, Stages
from opblame.tools.onnx_mlir.timed_loops import without_locations

_HOSTED = Hosted("the compiled model", "numpy", Path(__file__).with_name("hosted.py"))
_SILENCERS = [f"ONNX_MLIR_{name}" for name in ("INSTRUMENT_FILE", "NO_INSTRUMENT", "NO_INSTRUMENT_TIME")]


def _inferences(report: Path, windows: Sequence[Timed]) -> list[Inference]:
    """The last inferences in the report. Its clock starts with each."""
    reports = Reports()
    reports.read(report.read_text(errors="replace"))
    launches = [int(name) for _, name in reports.timers]
    runs = [list[Tick]()] * (len(windows) - len(reports.inferences)) + reports.inferences[-len(windows) :]
    return [
        Inference(
            nanoseconds / 1e6,
            [Span(launches[timer], zero + 1000 * start, zero + 1000 * end) for timer, start, end in ticks],
        )
        for (zero, nanoseconds, _), ticks in zip(windows, runs, strict=True)
    ]


class _TimedRunner(ProfiledHostedRunner):
    """Runs the build that has a timer around each op."""

    def __init__(self, session: "OnnxMlirSession") -> None:
        super().__init__(session.new_host())
        self._session = session
        self._report = session.load(self.host, is_timed=True)

    def profile(self) -> list[Inference]:
        return _inferences(self._report, self.windows)

    def without_profiler(self) -> Runner:
        self._session.load(self.host, is_timed=False)
        return super().without_profiler()


class OnnxMlirSession(Session):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._compiler = Compiler(job.setup, job.processes)
        threads = self._compiler.threads
        self._environment = {"OMP_NUM_THREADS": str(threads)} if threads and threads > 1 else {}
        self._libraries: dict[bool, Path] = {}
        """The plain and the timed build, by whether it is timed."""
        self._binary: Binary | None = None
        self._runners: list[Runner] = []

    def compile(self) -> None:
        job, compiler, builder, about = self.job, self._compiler, self.builder, self.builder.about
        about.versions["onnx-mlir"], about.threads = compiler.version(), compiler.threads
        about.settings = {"compile_flags": " ".join(map(without_folders, compiler.flags))}
        content, _ = job.content()
        model, self.inputs = load_onnx(job, content)
        about.inputs = describe_inputs(self.inputs)
        if compiler.static_shapes:
            fit_to_inputs(model, self.inputs)
            shapes = [
                f"{i}:{'x'.join(map(str, a.shape))}" for i, a in enumerate(self.inputs.values()) if a.ndim
            ]
            if shapes and not any("shapeInformation=" in flag for flag in compiler.flags):
                compiler.flags.append(f"--shapeInformation={','.join(shapes)}")
        graph, stages = typed_graph(model), Stages(builder, job)
        stages.start(SOURCE, *read_source(graph), graph)
        named = usable_file(job, content, [node.name for node in builder.nodes])

        job.progress("compiling")
        plain, stem = compiler.start(named, "plain", ())
        if job.profiled:
            self._build_timed(named, stages)
        compiler.finish(plain, job.model, builder.nodes)
        self._libraries[False] = stem.with_suffix(".so")

    def _build_timed(self, model: Path, stages: Stages) -> None:
        """A printer's flags hold for the files too, so the dumps and the weights need a run each."""
        job, compiler, builder = self.job, self._compiler, self.builder
        lowering = ["--EmitMLIR", "--profile-ir=Onnx"]
        remarks = "--opt-report=" + ("Parallel" if "--parallel" in compiler.flags else "Simd")
        remarks_flags = [remarks] * (not any("opt-report" in flag for flag in compiler.flags))
        lowered, stem = compiler.start(model, "lowered", [*lowering, LOCATED, *remarks_flags])
        if job.passes:
            dumps, tree = compiler.dumping("ops")
            try:
                job.processes.wait(compiler.start(model, "dumped", [*lowering, *dumps])[0])
            finally:
                stages.add_tree(tree)
        compiler.finish(lowered, job.model, builder.nodes)

        bare = job.processes.folder / f"{LOOPS}.mlir"
        document = without_locations(stem.with_suffix(".onnx.mlir"), bare)
        dumps, tree = compiler.dumping("loops")
        timed, library = compiler.start(
            bare, "timed", ["--enable-debug-info", *[*dumps, ONLY_CHANGES] * job.passes]
        )
        optimising, optimised = compiler.start(model, "optimised", ["--EmitONNXIR", WITHOUT_WEIGHTS])
        stages.add_loops(document, bare.name, lowered.log)
        job.progress("compiling the loops")
        try:
            compiler.finish(timed, job.model, builder.nodes)
        finally:
            stages.add_tree(tree)
        compiler.finish(optimising, job.model, builder.nodes)
        stages.add_summaries(optimised.with_suffix(".onnx.mlir"))
        self._libraries[True] = library.with_suffix(".so").resolve()
        self._binary = read_binary(self._libraries[True])
        if self._binary:
            add_instructions(stages, self._binary, "the compiled model")
        else:
            builder.note("there is no `asm`: the model is not ELF code for x86-64 or AArch64")

    def new_host(self) -> Host:
        return Host(self.job.processes, self.job.setup, _HOSTED, self._environment, _SILENCERS)

    def load(self, host: Host, is_timed: bool) -> Path:
        """Returns the file to which a timed one reports."""
        library, report = (
            self._libraries[is_timed],
            self.job.processes.folder / f"report-{secrets.token_hex(4)}",
        )
        if not library.exists():
            raise RunError(
                "onnx-mlir wrote no shared library", "leave out any flag that changes what it writes"
            )
        host.send("load", library=library, report=report if is_timed else None)
        host.send_inputs(self.inputs)
        return report

    def start(self) -> Runner:
        host = self.new_host()
        self._runners.append(HostedRunner(host))
        self.load(host, is_timed=False)
        return self._runners[-1]

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        runner = _TimedRunner(self)
        if not fresh:
            self._runners.append(runner)
        return runner

    def address_of(self, hit: Hit) -> int | None:
        is_ours = self._binary and hit.file == str(self._libraries[True])
        return self._binary.address_at(hit.offset) if self._binary and is_ours else None

    def cutter(self) -> Cutter:
        return onnx_cutter(self.job)

    def script(self, folder: Path, model: str) -> Script:
        settings = {"model": model, "flags": self._compiler.flags, "environment": self._environment}
        return Script(Path(__file__).with_name("standalone.py"), settings)

    def close(self) -> None:
        for runner in self._runners:
            runner.close()
