"""One model on IREE, behind the backends' protocol."""

import sys
from collections.abc import Sequence
from pathlib import Path

from opblame.backends.host import Host, Hosted
from opblame.backends.inputs import Array, describe_inputs
from opblame.backends.iree.compiler import Compiler
from opblame.backends.iree.events import Matcher
from opblame.backends.iree.frontend import load_model
from opblame.backends.iree.machine_code import MachineCode
from opblame.backends.iree.options import Options
from opblame.backends.iree.phases import Phases
from opblame.backends.iree.runner import Runner
from opblame.backends.iree.schedule import read_schedule
from opblame.backends.iree.summaries import add_summaries
from opblame.backends.protocol import Job
from opblame.backends.sampler import Hit, Sampler
from opblame.backends.worker import Worker
from opblame.model.capture import Sink
from opblame.model.program import Basis, Launch
from opblame.model.setup import without_folders
from opblame.model.timing import Inference

_HOSTED = Hosted("IREE's runtime", "iree-base-runtime", Path(__file__).with_name("hosted.py"))


class IreeSession:
    timeline: Basis = "exact"

    def __init__(self, job: Job) -> None:
        self._job = job
        self._options = Options(job.setup)
        # -P keeps the user's folder off the path, where a file could shadow a package.
        self._worker = Worker(job.processes, [sys.executable, "-P", "-m", "opblame.backends.iree.bindings"])
        self.launches: list[Launch] = []

    def prepare(self, sink: Sink) -> None:
        job, options, about = self._job, self._options, sink.about
        self._notes = about.notes
        flags = " ".join(map(without_folders, options.compile_flags))
        about.settings = {"compile_flags": flags, "device": options.device}

        job.progress("importing")
        phases = Phases(sink, self._worker, job.processes.folder)
        entry = load_model(job, options, self._worker, phases)
        about.inputs = describe_inputs(entry.inputs)
        compiled = Compiler(job, options, self._worker, phases).compile()
        self._worker.close()
        self._entry, self._module = entry, compiled.module
        self._runner = Runner(job.processes, options, compiled.module, entry)
        about.threads = self._runner.threads()
        if not job.profiled:
            return

        schedule = read_schedule(phases.listings, phases.nodes, entry.function)
        self.launches, self._matcher = schedule.launches, Matcher(schedule)
        add_summaries(sink, phases.listings, entry.function, schedule.launches)
        self._code = MachineCode(compiled.binaries)
        if self._code:
            self._code.add_stage(phases)
        elif any(launch.kernel for launch in self.launches):
            about.notes.append("there is no `asm`: the kernels are not ELF code for x86-64 or AArch64")

    def run(self, count: int, *, profile: bool = False, sampler: Sampler | None = None) -> list[Inference]:
        warm_up = 1 + count // 10
        if not profile:
            return [Inference(ms, []) for ms in self._runner.time(warm_up + count)[warm_up:]]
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
        host.send(
            "load",
            module=self._module,
            function=entry.function,
            parameters=entry.parameters if entry.parameters and entry.parameters.exists() else None,
            flags=self._options.run_flags,
            tensors=["tensor<" in text for text in entry.input_types],
        )
        host.send_inputs(entry.inputs)
        host.wait("load the compiled model")
        return host

    def close(self) -> None:
        self._worker.close()
