"""What eager mode and Inductor have in common: a worker that builds the model, and traces one inference.

One worker serves both the plain and the profiled inferences, since its timers can be switched off. So the
model is built and compiled once.
"""

import os
import re
import secrets
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from opblame.build.sampled_code import SampledCode
from opblame.formats.machine_code.jitdump import JitKernel, read_jitdump
from opblame.formats.python_function import PythonFunction, python_function
from opblame.model.capture import PYTHON_BETWEEN_LAUNCHES
from opblame.model.errors import OpblameError
from opblame.model.graph import Graph
from opblame.model.notes import Alarm
from opblame.model.piece import Cutter
from opblame.model.privacy import shareable_value
from opblame.model.setup import Setup
from opblame.model.text import list_some
from opblame.model.timing import Work
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import Array, describe_inputs, replaced_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import HostedRunner, ProfiledRunner, Runner
from opblame.runtime.sampler import Hit
from opblame.runtime.value_files import read_values, write_values
from opblame.tools.base.graph_session import VERBOSE_VARIABLES
from opblame.tools.base.recipes import python_environment
from opblame.tools.base.session import Job, Session
from opblame.tools.pytorch.cutter import PyTorchCutter, names_in_piece
from opblame.tools.pytorch.runner import PyTorchRunner, cost_limits
from opblame.tools.pytorch.spans import SpanMaker, StepLaunches
from opblame.tools.pytorch.traced import Traced, node_names, source_graph

HOSTED = Hosted("PyTorch", "torch", Path(__file__).with_name("hosted.py"))

_STATE_NOTE = (
    "the model changes its inputs or buffers, which are put back before each inference, outside the timer"
)
_JITDUMP_ONLY = "4"
"""With this value of `ONEDNN_JIT_PROFILE`, oneDNN writes its kernels' code to a jitdump and nowhere else."""


class Compiling(NamedTuple):
    """How a worker is to compile the model."""

    options: dict[str, str]
    """These are Inductor's."""
    arguments: dict[str, Any]
    """These are those of `torch.compile`."""


def device_of(setup: Setup) -> str | None:
    """Returns the GPU that a setup names, or None for the CPU."""
    name = setup.get("device") or "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d{1,3})?", name):
        raise OpblameError(
            f"setup: device={name} is not known", "use cpu, cuda or cuda:N; AMD's GPUs are cuda too"
        )
    return None if name == "cpu" else name


def _named_function(model: Path) -> PythonFunction:
    function = python_function(model)
    assert function, "the registry gives these backends no other model"
    return function


class PyTorchSession(Session):
    """Its nodes are the ops of a traced inference."""

    takes_turns = True

    def __init__(self, job: Job, compiling: Compiling | None = None) -> None:
        super().__init__(job)
        self._compiling = compiling
        self._folder = _named_function(job.model).file.absolute().parent
        self._threads = job.setup.count("threads")
        self._jit_folder = job.processes.folder / "jit"
        self._jit_folder.mkdir()
        environment = {"ONEDNN_JIT_PROFILE": _JITDUMP_ONLY, "JITDUMPDIR": str(self._jit_folder)}
        self._host = self._new_host(environment if job.profiled else {})
        self._replaced: dict[str, Array] = {}
        self._changed_options: dict[str, Any] = {}
        """These options of Inductor are not at their defaults, through the setup or the user's own code."""
        self._span_maker = SpanMaker([], self.builder)
        self._has_eager_ops = True
        self._recorded: PyTorchRunner | None = None
        self._work: list[Work] = []
        self._code = SampledCode([])

    @abstractmethod
    def _add_program(self, traced: Traced, source: Graph) -> list[StepLaunches]:
        """Hands the builder the stages after `source` and the launches, and fills in their work."""

    def _new_host(self, environment: dict[str, str]) -> Host:
        job = self.job
        # A worker's temporary folder is ours, and Inductor would compile its headers anew in each.
        cache = {"TORCHINDUCTOR_CACHE_DIR": os.environ.get("TORCHINDUCTOR_CACHE_DIR") or _default_cache()}
        return Host(
            job.processes, job.setup, HOSTED, cache | environment | job.setup.environment, VERBOSE_VARIABLES
        )

    def _send_load(self, host: Host, *, watch: bool = False, skip: bool = False) -> None:
        """Has a worker build the model. `watch` and `skip` are explained in `worker/compiler.py`."""
        job = self.job
        functions = [_named_function(model) for model in (job.whole, job.model) if model]
        models = [
            {"file": each.file.absolute(), "function": each.name, "shown": each.file} for each in functions
        ]
        compiler = None
        if self._compiling:
            compiler = {
                "watch": watch,
                "skip": skip,
                "with_passes": job.passes,
                "options": self._compiling.options,
            }
        host.send(
            "load",
            models=models,
            seed=job.inputs.seed,
            threads=self._threads,
            compiler=compiler,
            device=device_of(job.setup),
        )

    def _send_prepare(self, host: Host, *, cached: bool) -> None:
        """Has a worker take the inputs, and run the model until it has compiled all that it will."""
        file = self._new_file()
        write_values(file, {f"input{index}": array for index, array in enumerate(self._replaced.values())})
        arguments = self._compiling.arguments if self._compiling else {}
        # The cache does not know of a lowering that the user's file has registered, and a piece must show it.
        cached = cached and self.job.whole is None
        host.send(
            "prepare", file=file, names=list(self._replaced), compile_arguments=arguments, cached=cached
        )

    def _new_file(self) -> Path:
        return self.job.processes.folder / f"tensors-{secrets.token_hex(4)}.npz"

    def compile(self) -> None:
        job = self.job
        job.progress("building the model")
        self._send_load(self._host, watch=job.profiled)
        file = self._new_file()
        names = self._host.call(f"load {job.model}", "save_inputs", file=file)
        own_inputs = dict(zip(names, read_values(file).values(), strict=True))
        self._replaced = replaced_inputs(own_inputs, job.inputs)
        self.inputs = own_inputs | self._replaced

        job.progress("compiling" if self._compiling else "running it once")
        self._send_prepare(self._host, cached=not job.profiled)
        self._describe(self._host.wait("run the model"))
        self._host.send_inputs({})
        self._host.wait("run the model")
        if job.profiled:
            job.progress("tracing its lines")
            self._trace()

    def _describe(self, prepared: dict[str, Any]) -> None:
        about = self.builder.about
        worker = self._host.about()
        about.versions |= {"python": worker["python"], "torch": worker["version"]}
        about.inputs = describe_inputs(self.inputs)
        about.threads = prepared["threads"]
        about.between_launches = PYTHON_BETWEEN_LAUNCHES
        self._changed_options = prepared["options"]
        about.settings = {"instructions": prepared["capability"]}
        about.settings |= {
            name: shareable_value(name, str(value)) for name, value in self._changed_options.items()
        }
        self.output_names = prepared["output_names"]
        self.weights_digest = prepared["weights_digest"]
        if prepared["is_stateful"]:
            self.builder.note(_STATE_NOTE)
        if modules := prepared["training_modules"]:
            self.builder.note(
                f"the model is in training mode, which changes what {list_some(modules)} computes; "
                "to measure inference, return model.eval()"
            )

    def _traced(self, host: Host) -> tuple[Traced, list[str]]:
        """Returns a worker's traced inference, and the name of each op."""
        traced = msgspec.convert(host.call("trace the model", "trace"), Traced)
        return traced, names_in_piece(_named_function(self.job.model).file, traced, node_names(traced))

    def _trace(self) -> None:
        traced, names = self._traced(self._host)
        if not traced.ops:
            raise OpblameError(
                f"the model of {self.job.model} calls no op of PyTorch",
                "return a module or a function that computes on tensors",
            )
        version = self.builder.about.versions["torch"]
        for detail, reason in traced.lost.items():
            self.builder.note(f"with this model on PyTorch {version}, the answer lacks {detail} ({reason})")
        source = source_graph(traced, names)
        self.builder.add_source_graph(source, python_root=self._folder)
        if not any(node.frames for node in self.builder.nodes):
            self.builder.note(
                "no line of Python calls the model's ops; for TorchScript, return the original module"
            )
        steps = self._add_program(traced, source)
        self._span_maker = SpanMaker(steps, self.builder)
        self._has_eager_ops = any(step.graph is None for step in traced.steps)
        self.profiler_limits = cost_limits(traced, steps)

    def start(self) -> Runner:
        return HostedRunner(self._host)

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        host = self._host
        if fresh:
            host = self._new_host({})
            self._send_load(host)
            self._send_prepare(host, cached=True)
            host.send_inputs({})
        runner = PyTorchRunner(
            host, self._span_maker, has_eager_ops=self._has_eager_ops, is_recording=not fresh
        )
        if not fresh:
            self._recorded = runner
        return runner

    def _jit_kernels(self) -> list[JitKernel]:
        return [
            kernel for file in self._jit_folder.glob(".debug/jit/*/*.dump") for kernel in read_jitdump(file)
        ]

    def complete(self, hits: Sequence[Hit]) -> None:
        assert self._recorded
        if strayed := self._span_maker.strayed:
            self.builder.note(
                Alarm(
                    f"THE OPS DIFFER between inferences: {strayed} of {len(self._recorded.inferences)} took "
                    "another path than the traced one, and the ops on that path have no line"
                )
            )

    def address_of(self, hit: Hit) -> int | None:
        return self._code.address_of(hit)

    def counted_work(self) -> Sequence[Work]:
        return [*self._work, *[Work()] * (len(self.builder.launches) - len(self._work))]

    def close(self) -> None:
        self._host.close()

    def cutter(self) -> Cutter:
        """Traces the model again, in a worker that keeps its weights for the pieces and compiles nothing."""
        host = self._new_host({})
        self._send_load(host, skip=True)
        self._send_prepare(host, cached=True)
        traced, names = self._traced(host)
        if why := host.call("replay the model", "check_replay"):
            raise OpblameError(f"{self.job.model} cannot be cut, since {why}", "cut it by hand")

        def read_constants(wanted: list[str]) -> list[Array]:
            file = self._new_file()
            host.call("give its weights", "save_constants", names=wanted, file=file)
            host.pause()
            arrays = list(read_values(file).values())
            file.unlink()
            return arrays

        host.pause()
        given = self._compiling.options if self._compiling else {}
        set_by_code = {name: value for name, value in self._changed_options.items() if name not in given}
        return PyTorchCutter(traced, names, read_constants, set_by_code)

    def recipe(self, model: str) -> list[str]:
        lines = [*python_environment(self.job.setup), "import torch"]
        if self._threads:
            lines.append(f"torch.set_num_threads({self._threads})")
        if self._compiling is None:
            return [*lines, "# Call the model as it is, without torch.compile, under torch.no_grad()."]
        lines.append("import torch._inductor.config")
        lines += [
            f"torch._inductor.config.{name} = {value!r}" for name, value in self._changed_options.items()
        ]
        arguments = "".join(f", {name}={value!r}" for name, value in self._compiling.arguments.items())
        return [*lines, f"model = torch.compile(model{arguments})  # Call it under torch.no_grad()."]

    def script(self, folder: Path, model: str) -> Script:
        settings = {
            "model": model.partition(":")[0],
            "threads": self.builder.about.threads,
            "compile": self._compiling.arguments if self._compiling else None,
            "options": self._changed_options,
        }
        return Script(Path(__file__).with_name("standalone.py"), settings)


def _default_cache() -> str:
    """Returns the folder in which Inductor keeps what it has compiled, when the user runs it."""
    import getpass
    import tempfile

    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"uid_{os.getuid()}"
    return str(Path(tempfile.gettempdir(), "torchinductor_" + re.sub(r'[\\/:*?"<>|]', "_", user)))
