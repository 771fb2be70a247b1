"""One model on IREE, behind the backends' protocol."""

import re
from contextlib import closing
from copy import copy, deepcopy
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.model.capture import Discard
from opblame.model.piece import Cutter
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import ProfiledRunner, Runner
from opblame.runtime.sampler import Hit
from opblame.tools.base.session import STATE_NOTE, Job, Session
from opblame.tools.iree.benchmark_tool import BenchmarkTool
from opblame.tools.iree.compiler import Compiler
from opblame.tools.iree.frontend import load_model
from opblame.tools.iree.installation import Installation
from opblame.tools.iree.machine_code import MachineCode
from opblame.tools.iree.options import Options
from opblame.tools.iree.phases import Phases
from opblame.tools.iree.plan import read_plan
from opblame.tools.iree.runners import CompiledModel, EventRunner, PlainRunner
from opblame.tools.iree.schedule import read_schedule
from opblame.tools.iree.statefulness import keeps_state
from opblame.tools.iree.submissions import Matcher
from opblame.tools.iree.summaries import add_summaries

_HOSTED = Hosted("IREE's runtime", "iree-base-runtime", Path(__file__).with_name("hosted.py"))
_MAX_PROFILED_PROCESSES = 20
"""Each profiled inference of a model that keeps state takes a process."""


class IreeSession(Session):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._installation = Installation(job.setup, job.processes)
        self._options = Options(job.setup, self._installation.root)
        self._worker = self._installation.bindings()
        self._plain: PlainRunner | None = None

    def compile(self) -> None:
        job, options, builder, about = self.job, self._options, self.builder, self.builder.about
        about.versions |= self._installation.versions
        about.settings = options.settings()

        job.progress("importing")
        phases = Phases(builder, self._worker, job.processes.folder)
        entry = load_model(job, options, self._worker, phases, self._installation)
        self.inputs, about.inputs = entry.inputs, describe_inputs(entry.inputs)
        if any(re.search(r"[<x,]f64\b|^f64", text) for text in (*entry.input_types, *entry.result_types)):
            options.keep_float64()
            about.settings = options.settings()
        self._keeps_state = keeps_state(phases.base)
        if self._keeps_state:
            about.notes.append(STATE_NOTE)
            self.max_profiled_runs = _MAX_PROFILED_PROCESSES
        self._is_imported = "import" in builder.listings
        compiled = Compiler(job, options, self._worker, phases).compile()
        self._worker.close()
        self._entry, self._module = entry, compiled.module
        tool = BenchmarkTool(job.processes, options, compiled.module, entry)
        self._model = CompiledModel(tool, self._start_worker, self._keeps_state)
        about.threads = tool.threads()
        if not job.profiled:
            return

        schedule = read_schedule(builder.listings, builder.nodes, entry.function)
        builder.add_launches(schedule.launches)
        self._matcher = Matcher(schedule._replace(launches=builder.launches))
        summary = add_summaries(builder, entry.function)
        if plan := read_plan(compiled.planning, summary):
            builder.add_plan(plan)
        self._code = MachineCode(compiled.binaries)
        if self._code:
            self._code.add_stage(phases)
        elif any(launch.kernel for launch in builder.launches):
            about.notes.append("there is no `asm`: the kernels are not ELF code for x86-64 or AArch64")

    def start(self) -> Runner:
        self._plain = self._plain or PlainRunner(self._model)
        return self._plain

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        return EventRunner(self._model, self._matcher, self.builder)

    def address_of(self, hit: Hit) -> int | None:
        return self._code.address_of(hit.file, hit.offset)

    def _start_worker(self) -> Host:
        entry, host = self._entry, Host(self.job.processes, self.job.setup, _HOSTED)
        parameters = entry.parameters if entry.parameters and entry.parameters.exists() else None
        flags = self._options.run_flags
        host.send("load", module=self._module, parameters=parameters, flags=flags, settings=self._call())
        host.send_inputs(entry.inputs)
        host.wait("load the compiled model")
        return host

    def _call(self) -> dict[str, object]:
        """How `standalone.py` calls the model."""
        entry = self._entry
        return {"function": entry.function, "tensors": entry.tensors, "keeps_state": self._keeps_state}

    def cutter(self) -> Cutter:
        return self._entry.cutter()

    def script(self, folder: Path, model: str) -> Script:
        """What IREE must import goes along as it was imported, so that the script needs no importer."""
        options = copy(self._options)
        if self._is_imported:
            model, options.inline_weights = f"{Path(model).stem}.iree.mlir", True
            with closing(self._installation.bindings()) as worker:
                phases = Phases(
                    CaptureBuilder(Discard(deepcopy(self.builder.about))), worker, self.job.processes.folder
                )
                load_model(self.job, options, worker, phases, self._installation)
                worker.call("IREE's IR printer", "save", path=folder / model)
        settings = {
            "model": model,
            **self._call(),
            "device": options.device,
            "compile_flags": options.compile_flags,
            "run_flags": options.run_flags[1:],
        }
        return Script(Path(__file__).with_name("standalone.py"), settings)

    def close(self) -> None:
        self._worker.close()
        if self._plain:
            self._plain.close()
