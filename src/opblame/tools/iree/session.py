"""Compiles and runs one model on IREE."""

import re
from contextlib import closing
from copy import copy, deepcopy
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.model.capture import Discard
from opblame.model.piece import Cutter
from opblame.runtime.inputs import describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import ProfiledRunner, Runner
from opblame.runtime.sampler import Hit
from opblame.tools.base.session import STATE_NOTE, Job, Session
from opblame.tools.iree.compiler import Compiled, Compiler
from opblame.tools.iree.entry import Entry
from opblame.tools.iree.frontend import load_model
from opblame.tools.iree.installation import Installation
from opblame.tools.iree.machine_code import MachineCode
from opblame.tools.iree.options import Options
from opblame.tools.iree.phases import IMPORT, Phases
from opblame.tools.iree.plan import read_plan
from opblame.tools.iree.runners import CompiledModel, EventRunner, PlainRunner
from opblame.tools.iree.schedule import read_schedule
from opblame.tools.iree.statefulness import keeps_state
from opblame.tools.iree.submissions import Matcher
from opblame.tools.iree.summaries import add_summaries

_MAX_PROFILED_PROCESSES = 20
"""Each profiled inference of a model that keeps state takes a process."""
_FLOAT64_TYPE = re.compile(r"[<x,]f64\b|^f64")
"""Matches `f64` as a scalar's type, or as the element type of a tensor."""


def _has_float64(entry: Entry) -> bool:
    return any(_FLOAT64_TYPE.search(type_text) for type_text in (*entry.input_types, *entry.result_types))


class IreeSession(Session):
    """The compiler gives all the launches and the code, so `compile` leaves nothing for a run to add."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._installation = Installation(job.setup, job.processes)
        self._options = Options(job.setup, self._installation.root)
        self._bindings = self._installation.start_bindings()
        self._plain: PlainRunner | None = None
        # `compile` sets these, the last two only for a profiled job.
        self._model: CompiledModel | None = None
        self._matcher: Matcher | None = None
        self._code = MachineCode([])

    def compile(self) -> None:
        job, about = self.job, self.builder.about
        about.versions |= self._installation.versions
        about.settings = self._options.settings()

        job.progress("importing")
        phases = Phases(self.builder, self._bindings, job.processes.folder)
        entry = load_model(job, self._options, self._bindings, phases, self._installation)
        self.inputs = entry.inputs
        about.inputs = describe_inputs(entry.inputs)
        if _has_float64(entry):
            self._options.keep_float64()
            about.settings = self._options.settings()
        is_stateful = keeps_state(phases.base)
        if is_stateful:
            about.notes.append(STATE_NOTE)
            self.max_profiled_runs = _MAX_PROFILED_PROCESSES

        compiled = Compiler(job, self._options, self._bindings, phases).compile()
        self._bindings.close()
        self._model = CompiledModel(job, self._options, compiled.module, entry, is_stateful)
        about.threads = self._model.tool.threads()
        if job.profiled:
            self._add_launches(entry, compiled)
            self._add_machine_code(phases, compiled)

    def _add_launches(self, entry: Entry, compiled: Compiled) -> None:
        """Adds the launches, with the summaries and the memory plan that refer to them."""
        builder = self.builder
        schedule = read_schedule(builder.listings, builder.nodes, entry.function)
        builder.add_launches(schedule.launches)
        # The matcher may append launches, so it gets the builder's own list.
        self._matcher = Matcher(schedule._replace(launches=builder.launches))
        schedule_listing = add_summaries(builder, entry.function)
        if plan := read_plan(compiled.planning_dumps, schedule_listing):
            builder.add_plan(plan)

    def _add_machine_code(self, phases: Phases, compiled: Compiled) -> None:
        self._code = MachineCode(compiled.binaries)
        if self._code:
            self._code.add_stage(phases)
        elif any(launch.kernel for launch in self.builder.launches):
            self.builder.note("there is no `asm`: the kernels are not ELF code for x86-64 or AArch64")

    def start(self) -> Runner:
        assert self._model
        if self._plain is None:
            self._plain = PlainRunner(self._model)
        return self._plain

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        assert self._model
        assert self._matcher
        return EventRunner(self._model, self._matcher, self.builder)

    def address_of(self, hit: Hit) -> int | None:
        return self._code.address_of(hit.file, hit.offset)

    def cutter(self) -> Cutter:
        assert self._model
        return self._model.entry.make_cutter()

    def recipe(self, model: str) -> list[str]:
        from opblame.tools.iree.recipe import commands  # onnx is slow to import.

        assert self._model
        return commands(self.job, self._options, model, self._model.entry.function)

    def script(self, folder: Path, model: str) -> Script:
        """Says how to run the model. One that was imported goes along as MLIR, so as to need no importer."""
        assert self._model
        if IMPORT in self.builder.listings:
            model = f"{Path(model).stem}.iree.mlir"
            self._save_imported_module(folder / model)
        settings = {
            "model": model,
            **self._model.call_settings(),
            "device": self._options.device,
            "compile_flags": self._options.compile_flags,
            "run_flags": self._options.run_flags[1:],  # The first is the device.
        }
        return Script(Path(__file__).with_name("standalone.py"), settings)

    def _save_imported_module(self, path: Path) -> None:
        """Imports the model again with its weights inline, and leaves the capture as it is."""
        options = copy(self._options)
        options.inline_weights = True
        scratch_builder = CaptureBuilder(Discard(deepcopy(self.builder.about)))
        with closing(self._installation.start_bindings()) as worker:
            phases = Phases(scratch_builder, worker, self.job.processes.folder)
            load_model(self.job, options, worker, phases, self._installation)
            worker.call("IREE's IR printer", "save", path=path)

    def close(self) -> None:
        self._bindings.close()
        if self._plain:
            self._plain.close()
