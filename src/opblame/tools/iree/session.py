"""One model on IREE, behind the backends' protocol."""

import re
from collections.abc import Sequence
from contextlib import closing
from copy import copy, deepcopy
from pathlib import Path

from opblame.build.builder import CaptureBuilder
from opblame.model.capture import Discard
from opblame.model.compilation import Basis, Launch
from opblame.model.piece import Cutter
from opblame.model.timing import Inference
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import Array, describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.sampler import Hit, Sampler
from opblame.runtime.trial import Trial
from opblame.tools.base.session import STATE_NOTE, Job
from opblame.tools.iree.benchmark_tool import Runner
from opblame.tools.iree.compiler import Compiler
from opblame.tools.iree.events import Matcher
from opblame.tools.iree.frontend import load_model
from opblame.tools.iree.installation import Installation
from opblame.tools.iree.machine_code import MachineCode
from opblame.tools.iree.options import Options
from opblame.tools.iree.phases import Phases
from opblame.tools.iree.plan import read_plan
from opblame.tools.iree.schedule import read_schedule
from opblame.tools.iree.state import keeps_state
from opblame.tools.iree.summaries import add_summaries

_HOSTED = Hosted("IREE's runtime", "iree-base-runtime", Path(__file__).with_name("hosted.py"))
_MOST_PROCESSES = 20
"""Of the profile of a model that keeps state."""


class _Trial:
    """Only IREE's benchmark program gives launch times, and it cannot wait for a turn. So each starts one."""

    turn_ms, round_seconds = 300.0, 5.0

    def __init__(self, session: "IreeSession") -> None:
        self._session = session
        self._inferences: list[Inference] = []
        self._host: Host | None = None
        if session._keeps_state:  # Each inference is a process, and so a turn by itself.
            self.turn_ms = 0.0

    def load(self) -> None:
        """Each turn loads."""

    def warm_up(self, count: int) -> None:
        """Each turn warms up."""

    def turn(self, count: int) -> None:
        self._inferences += self._session._profile(1, count)

    def profile(self) -> list[Inference]:
        return self._inferences

    def unprofiled(self) -> Host:
        self._host = self._session.host()
        return self._host

    def close(self) -> None:
        if self._host:
            self._host.close()


class IreeSession:
    timeline: Basis = "exact"

    def __init__(self, job: Job) -> None:
        self._job = job
        self._installation = Installation(job.setup, job.processes)
        self._options = Options(job.setup, self._installation.root)
        self._worker = self._installation.bindings()
        self.inputs: dict[str, Array] = {}
        self.launches: list[Launch] = []
        self.plain_in_turns: list[Inference] | None = None

    def prepare(self, builder: CaptureBuilder) -> None:
        job, options, about = self._job, self._options, builder.about
        self._about, self._notes = about, about.notes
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
        self._is_imported = "import" in builder.listings
        compiled = Compiler(job, options, self._worker, phases).compile()
        self._worker.close()
        self._entry, self._module = entry, compiled.module
        self._runner = Runner(job.processes, options, compiled.module, entry)
        about.threads = self._runner.threads()
        if not job.profiled:
            return

        schedule = read_schedule(builder.listings, builder.nodes, entry.function)
        builder.add_launches(schedule.launches)
        self.launches, self._matcher = builder.launches, Matcher(schedule._replace(launches=builder.launches))
        summary = add_summaries(builder, entry.function)
        if plan := read_plan(compiled.planning, summary):
            builder.add_plan(plan)
        self._code = MachineCode(compiled.binaries)
        if self._code:
            self._code.add_stage(phases)
        elif any(launch.kernel for launch in self.launches):
            about.notes.append("there is no `asm`: the kernels are not ELF code for x86-64 or AArch64")

    def run(self, count: int, *, profile: bool = False, sampler: Sampler | None = None) -> list[Inference]:
        warm_up = 1 + count // 10
        if not profile and self._keeps_state:
            return self._time_afresh(warm_up, count)
        if not profile:
            return [Inference(ms, []) for ms in self._runner.time(warm_up + count)[warm_up:]]
        return self._profile(warm_up, min(count, _MOST_PROCESSES) if self._keeps_state else count, sampler)

    def _time_afresh(self, warm_up: int, count: int) -> list[Inference]:
        self._runner.time(1)  # For the outputs.
        with closing(self.host()) as host:
            return [Inference(row.nanoseconds / 1e6, []) for row in host.time(warm_up + count)[warm_up:]]

    def _profile(self, warm_up: int, count: int, sampler: Sampler | None = None) -> list[Inference]:
        if self._keeps_state:
            # The benchmark program cannot restore anything between its calls, so each gets a process.
            measured = [self._runner.profile(1, sampler)[0] for _ in range(count)]
        else:
            measured = self._runner.profile(warm_up + count, sampler)[warm_up:]
        inferences = [Inference(ms, self._matcher.spans(submissions)) for ms, submissions in measured]
        self._notes += [note for note in self._matcher.notes if note not in self._notes]
        return inferences

    def outputs(self) -> list[Array]:
        return self._runner.outputs()

    def complete(self, hits: Sequence[Hit]) -> None:
        """The compiler has said all there is."""

    def address_of(self, hit: Hit) -> int | None:
        return self._code.address_of(hit.file, hit.offset)

    def host(self) -> Host:
        entry, host = self._entry, Host(self._job.processes, self._job.setup, _HOSTED)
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

    def trial(self) -> Trial:
        return _Trial(self)

    def cutter(self) -> Cutter:
        return self._entry.cutter()

    def script(self, folder: Path, model: str) -> Script:
        """What IREE must import goes along as it was imported, so that the script needs no importer."""
        options = copy(self._options)
        if self._is_imported:
            model, options.inline_weights = f"{Path(model).stem}.iree.mlir", True
            with closing(self._installation.bindings()) as worker:
                phases = Phases(
                    CaptureBuilder(Discard(deepcopy(self._about))), worker, self._job.processes.folder
                )
                load_model(self._job, options, worker, phases, self._installation)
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
