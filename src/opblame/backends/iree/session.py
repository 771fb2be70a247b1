"""One model on IREE, behind the backends' protocol."""

from opblame.backends.inputs import Array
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
from opblame.backends.sampler import Sampler
from opblame.backends.worker import Worker
from opblame.model.capture import Sink
from opblame.model.program import Launch
from opblame.model.setup import without_folders
from opblame.model.tensors import shape_text
from opblame.model.timing import Inference


class IreeSession:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._options = Options(job.setup)
        self._worker = Worker(job.processes, "opblame.backends.iree.bindings")
        self.launches: list[Launch] = []

    def prepare(self, sink: Sink) -> None:
        job, options, about = self._job, self._options, sink.about
        self._notes = about.notes
        flags = " ".join(map(without_folders, options.compile_flags))
        about.settings = {"compile_flags": flags, "device": options.device}

        job.progress("importing")
        phases = Phases(sink, self._worker, job.processes.folder)
        entry = load_model(job, options, self._worker, phases)
        about.inputs = {
            name: f"{array.dtype}{shape_text(array.shape)}" for name, array in entry.inputs.items()
        }
        compiled = Compiler(job, options, self._worker, phases).compile()
        self._worker.close()

        schedule = read_schedule(phases.listings, phases.nodes, entry.function)
        self.launches, self._matcher = schedule.launches, Matcher(schedule)
        add_summaries(sink, phases.listings, entry.function, schedule.launches)
        self._code = MachineCode(compiled.binaries)
        if self._code:
            self._code.add_stage(phases)
        elif any(launch.kernel for launch in self.launches):
            about.notes.append("there is no `asm`: the kernels are not ELF code for x86-64 or AArch64")
        self._runner = Runner(job.processes, options, compiled.module, entry)
        about.threads = self._runner.threads()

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

    def address_of(self, file: str, offset: int) -> int | None:
        return self._code.address_of(file, offset)

    def close(self) -> None:
        self._worker.close()
