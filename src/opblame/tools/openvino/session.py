"""Compiles and runs one model on OpenVINO."""

import shutil
from pathlib import Path
from typing import NamedTuple

from opblame.formats.machine_code.jitdump import read_jitdump
from opblame.model.compilation import Basis
from opblame.model.errors import OpblameError, RunError
from opblame.model.graph import Graph
from opblame.model.notes import Unmeasured
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.model.piece import Cutter
from opblame.model.timing import Inference
from opblame.runtime.hook.decoder_names import STATE_PREFIX
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import ProfiledHostedRunner, ProfiledRunner, Runner
from opblame.runtime.worker import Failure
from opblame.tools.base.graph_session import Executed, GraphSession
from opblame.tools.base.recipes import python_environment
from opblame.tools.base.session import STATE_NOTE, Job
from opblame.tools.openvino.counters import inferences, match_ops
from opblame.tools.openvino.cutter import IrCutter
from opblame.tools.openvino.ir_input import ERROR_BOILERPLATE, LoadedModel, load_ir
from opblame.tools.openvino.options import Options
from opblame.tools.openvino.snapshots import Pass, Snapshots, read_pass_list
from opblame.tools.openvino.xml import as_executed, read_xml

HOSTED = Hosted("OpenVINO", "openvino", Path(__file__).with_name("hosted.py"), ERROR_BOILERPLATE)
_JITDUMP_ONLY = "4"
"""With this value of `ONEDNN_JIT_PROFILE`, oneDNN writes its kernels' code to a jitdump and nowhere else."""
_SETTING_NAMES = {
    "NUM_STREAMS": "streams",
    "INFERENCE_PRECISION_HINT": "precision",
    "PERFORMANCE_HINT": "hint",
}
"""A capture lists these properties among its settings."""


class _CountedGraph(NamedTuple):
    """Is the graph that a worker runs."""

    graph: Graph
    counter_ops: list[int | None]
    """This has the position of each counter's op, or None for a layer that is no op."""


class _RecordingRunner(ProfiledHostedRunner):
    """Runs the worker whose execution graph becomes that of the capture."""

    def __init__(self, host: Host, session: "OpenVinoSession") -> None:
        super().__init__(host)
        self.graph = Graph()
        self.order: list[int] = []
        """After `profile`, this has the positions of the ops that ran."""
        self._session = session

    def profile(self) -> list[Inference]:
        """Returns the inferences after the warm-up, with the spans that the counters give."""
        self.graph, counter_ops = self._session.read_executed_graph(self.host)
        measured = inferences(self.timed, counter_ops, self.warm_up)
        self.order = sorted(span.launch for span in measured[-1].spans)
        return measured


class _FreshRunner(ProfiledHostedRunner):
    """Runs another worker. That compiles a graph of its own, whose ops are matched to the recording's."""

    def __init__(self, host: Host, session: "OpenVinoSession", recorded: Graph) -> None:
        super().__init__(host)
        self._session = session
        self._recorded = recorded

    def profile(self) -> list[Inference]:
        """Returns the inferences after the warm-up, with spans of the recording's launches."""
        graph, counter_ops = self._session.read_executed_graph(self.host)
        launch_of = match_ops(graph, self._recorded)
        launches = [None if op is None else launch_of[op] for op in counter_ops]
        return inferences(self.timed, launches, self.warm_up)

    def without_profiler(self) -> Runner:
        """Compiles the model again, since counters cannot be switched off, and returns a plain runner."""
        self._session.send_load(self.host, with_counters=False)
        return super().without_profiler()


class OpenVinoSession(GraphSession):
    """Drives one model. Its timeline is inferred, since the counters give only durations."""

    timeline: Basis = "inferred"

    def __init__(self, job: Job) -> None:
        self._options = Options(job.setup)
        self._folder = job.processes.folder
        jitdump_environment = {"ONEDNN_JIT_PROFILE": _JITDUMP_ONLY, "JITDUMPDIR": str(self._folder)}
        super().__init__(job, HOSTED, jitdump_environment | job.setup.environment)
        self._recorded = _RecordingRunner(self._observed, self)
        self.computes_on_host = self._options.device == "CPU"
        self._is_ir = False
        self._model = LoadedModel(Graph(), inputs={}, file=job.model, weights=None)
        """This is empty until `_read_model` has run."""
        self._imported = Graph()
        """This is the model as OpenVINO read it, with the values of its small weights."""
        self._op_count = 0

    def _load(self) -> None:
        job = self.job
        job.progress("reading the model")
        self._read_model()

        job.progress("compiling")
        pass_list = self._folder / "passes.csv"
        if not self.has_one_runner_at_a_time:
            self.send_load(self._plain, with_counters=False)
        if job.profiled:
            self._start_profiled_load(pass_list)
        for host in self._holders:
            self._wait_for_load(host)
        self._describe_settings()
        if job.profiled:
            if job.passes:
                self._add_passes(read_pass_list(pass_list))
            graph = self.read_executed_graph(self._observed).graph
            self._op_count = sum(1 for _ in graph.walk())

    def _load_plain(self) -> None:
        self._send_read(self._plain)
        self.send_load(self._plain, with_counters=False)
        self._wait_for_load(self._plain)

    def _read_model(self) -> None:
        """Reads the model here and in the workers, and gives it to the builder."""
        content, model_format = self.job.content()
        self._is_ir = model_format == "openvino"
        self._model = load_ir(self.job, content) if self._is_ir else self._load_onnx(content)
        self.inputs = self._model.inputs
        if self._grows_state() and self.job.setup.get("shapes") is None:
            self._options.static_shapes = False
        self.builder.about.inputs = describe_inputs(self.inputs)
        self._weigh(self._model.source)
        for host in self._holders:
            self._send_read(host)
        self.builder.add_source_graph(self._model.source)
        self._holders[0].wait(f"read {self.job.model}")

    def _grows_state(self) -> bool:
        """Says whether the model keeps a cache that grows. No program can run that with fixed shapes."""
        source = self._model.source
        variables = [source.tensors[op.outputs[0]] for op in source.ops if op.type == "ReadValue"]
        return any(None in (variable.shape or ())[1:] for variable in variables)

    def _load_onnx(self, content: Path) -> LoadedModel:
        from opblame.formats.onnx.graph_reader import typed_graph
        from opblame.tools.base.onnx_input import fit_to_inputs, load_onnx, usable_model  # Slow to import.

        model, inputs = load_onnx(self.job, content)
        fit_to_inputs(model, inputs)
        return LoadedModel(
            typed_graph(model), inputs, file=usable_model(self.job, content).path, weights=None
        )

    def _start_profiled_load(self, pass_list: Path) -> None:
        """Has the profiled worker start to compile, and meanwhile reads the model as it has imported it."""
        imported = self._folder / "imported.xml"
        self._observed.call(
            f"read {self.job.model}", "save", xml=imported, weights=imported.with_suffix(".bin")
        )
        environment = {"OV_ENABLE_PROFILE_PASS": str(pass_list)} if self.job.passes else {}
        self.send_load(self._observed, with_counters=True, environment=environment)
        self._add_imported(imported)

    def _send_read(self, host: Host) -> None:
        shapes = None
        if self._options.static_shapes:
            shapes = {name: array.shape for name, array in self.inputs.items()}
        host.send("extend", libraries=self._options.libraries)
        host.send("read", model=self._model.file, weights=self._model.weights, shapes=shapes)

    def _config(self, *, with_counters: bool) -> dict[str, str]:
        config = dict(self._options.config)
        if with_counters:
            config["PERF_COUNT"] = "YES"
        return config

    def send_load(
        self, host: Host, *, with_counters: bool, environment: dict[str, str] | None = None
    ) -> None:
        """Has a worker start to compile the model that it has read, and sends it the inputs."""
        config = self._config(with_counters=with_counters)
        host.send("load", device=self._options.device, config=config, environment=environment or {})
        host.send_inputs(self._model.inputs)

    def _wait_for_load(self, host: Host) -> None:
        """Waits for a worker to compile. If that fails for lack of the device, it lists those there are."""
        device = self._options.device
        try:
            host.wait(f"compile {self.job.model}")
        except RunError as error:
            if isinstance(error.__cause__, Failure) and ":" not in device:
                devices = host.call("list its devices", "devices")
                if device != "AUTO" and not any(name.startswith(device) for name in devices):
                    raise OpblameError(
                        f"setup: OpenVINO finds no device {device}", f"it finds: {', '.join(devices)}"
                    ) from error
            raise

    def _describe_settings(self) -> None:
        """Puts what OpenVINO chose into the capture, and notes where that differs from the setup."""
        about = self.builder.about
        settings = self._holders[0].call("say how it is set up", "settings")
        properties = settings["properties"]
        is_static = self._options.static_shapes and not settings["reshape_failed"]
        about.settings = {"device": self._options.device, "shapes": "static" if is_static else "dynamic"}
        for key, name in _SETTING_NAMES.items():
            if key in properties:
                about.settings[name] = properties[key].lower()
        about.threads = int(properties.get("INFERENCE_NUM_THREADS", 0)) or None
        if settings["reshape_failed"]:
            self.builder.note(
                "OpenVINO could not fix the model's shapes to those of the inputs, so they stay dynamic"
            )
        if settings["variables"]:
            self.builder.note(STATE_NOTE)
        self._check_precision_accepted()
        if self._options.device != "CPU":
            self.builder.note(
                f"launch times are those that {self._options.device} reports for the device, not the host's"
            )

    def _check_precision_accepted(self) -> None:
        wanted = self._options.precision
        chosen = self.builder.about.settings.get("precision")
        if wanted and chosen and chosen != wanted:
            self.builder.note(
                Unmeasured(
                    f"THE PRECISION DID NOT RUN: this device does not compute in {wanted}: "
                    f"OpenVINO chose {chosen}"
                )
            )

    def _add_imported(self, xml: Path) -> None:
        """Reads the imported model. One node may have become many layers, and all later names are theirs."""
        self._imported = read_xml(xml, weights=xml.with_suffix(".bin"))
        xml.with_suffix(".bin").unlink()
        self.builder.learn_names(self._imported)
        if self.job.passes:
            self.builder.add_graph_pass("import", self._imported, always=True)

    def _add_passes(self, passes: list[Pass]) -> None:
        """Adds a stage for each pass that changed the model."""
        snapshots = Snapshots(self._folder / "snapshots", passes)
        self.job.progress(f"tracing {len(passes)} passes")
        if self.has_one_runner_at_a_time:
            self._observed.send("unload")
        self._trace_passes(snapshots)
        if self.has_one_runner_at_a_time:
            self.send_load(self._observed, with_counters=True)
            self._wait_for_load(self._observed)
        if not snapshots.kept:
            self.builder.note("this OpenVINO wrote nothing after its passes, so there is no stage for them")
        for title, file in snapshots.kept:
            self.job.progress(f"reading the model after {title}")
            self.builder.add_graph_pass(title, self._with_constant_values(read_xml(file)))
        shutil.rmtree(snapshots.folder)

    def _trace_passes(self, snapshots: Snapshots) -> None:
        """Compiles the model once more, and collects the snapshots while OpenVINO writes them."""
        config = self._config(with_counters=True)
        self._observed.send("trace", device=self._options.device, config=config, folder=snapshots.folder)
        try:
            self._observed.wait("write the model after each pass", snapshots.collect)
        except RunError as error:
            if not isinstance(error.__cause__, Failure):
                raise
            snapshots.collect(finished=True)
            if not snapshots.is_complete():
                self.builder.note(f"the last passes have no stage: {error.message}")
        else:
            snapshots.collect(finished=True)

    def _with_constant_values(self, graph: Graph) -> Graph:
        """Gives a later graph, which comes without weights, the values of its small ones.

        A weight that still has its name and its number of elements is the same.
        """
        imported = self._imported
        for name in graph.constants.keys() & imported.constants.keys():
            if graph.tensors[name].elements == imported.tensors[name].elements:
                graph.constants[name] = imported.constants[name]
        for _, op in graph.walk():
            for body in op.bodies.values():
                body.constants = dict.fromkeys(body.constants, "")
        return graph

    def read_executed_graph(self, host: Host) -> _CountedGraph:
        """Returns a worker's execution graph. Only after an inference does that say which layers run."""
        xml = self._folder / "executed.xml"
        counter_names: list[str] = host.call("give the graph that it runs", "save_executed", xml=xml)
        graph = self._with_constant_values(as_executed(read_xml(xml)))
        free_positions: dict[str, list[int]] = {}
        for position, op in enumerate(graph.ops):
            op.details.pop("microseconds", None)
            free_positions.setdefault(op.name, []).append(position)
        counter_ops = []
        for name in counter_names:  # Layers that share a name go by their order.
            free = free_positions.get(name)
            counter_ops.append(free.pop(0) if free else None)
        return _CountedGraph(graph, counter_ops)

    def expected_launches(self) -> int:
        """Returns the number of ops in the execution graph."""
        return self._op_count

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        """Returns the recording's runner, or with `fresh` one in a new worker."""
        if not fresh:
            return self._recorded
        host = self._fresh_host()
        self._send_read(host)
        self.send_load(host, with_counters=True)
        return _FreshRunner(host, self, self._recorded.graph)

    def _executed(self) -> Executed:
        graph = self._recorded.graph
        order = self._recorded.order
        if any(kind_of_op(graph.ops[index].type) is Kind.CONTROL for index in order):
            self.builder.note(
                "OpenVINO times a loop or a branch as a whole: its launch has the nodes of all its bodies"
            )
        self._check_precision_ran(graph)
        dumps = self._folder.glob(".debug/jit/*/*.dump")
        jit_kernels = [kernel for file in dumps for kernel in read_jitdump(file)]
        return Executed(graph, order, self._recorded.windows, jit_kernels)

    def _check_precision_ran(self, graph: Graph) -> None:
        """Notes a precision that OpenVINO accepted, and then ran no layer in."""
        wanted = self._options.precision
        if wanted not in ("bf16", "f16") or self.builder.about.settings.get("precision") != wanted:
            return
        precisions = {op.details.get("precision", "") for op in graph.ops}
        if wanted not in precisions:
            ran = ", ".join(sorted(filter(None, precisions)))
            self.builder.note(
                Unmeasured(f"THE PRECISION DID NOT RUN: no layer computes in {wanted}, but in {ran}")
            )

    def cutter(self) -> Cutter:
        """Returns the cutter for the model's format."""
        if self._is_ir:
            return IrCutter(self._model.file, self._model.weights, list(self.inputs))
        return super().cutter()

    def recipe(self, model: str) -> list[str]:
        """Returns the Python that compiles the model so."""
        lines = [*python_environment(self.job.setup), "import openvino as ov", "core = ov.Core()"]
        lines += [f"core.add_extension({library!r})" for library in self._options.libraries]
        lines.append(f"model = core.read_model({model!r})")
        if self.builder.about.settings["shapes"] == "static":
            shapes = {
                name: list(array.shape)
                for name, array in self.inputs.items()
                if not name.startswith(STATE_PREFIX)
            }
            lines.append(f"model.reshape({shapes!r})")
        arguments = f"{self._options.device!r}, {self._options.config!r}"
        return [*lines, f"compiled = core.compile_model(model, {arguments})"]

    def script(self, folder: Path, model: str) -> Script:
        """Returns the reproducer's script, with this session's settings."""
        values: dict[str, object] = {
            "model": model,
            "device": self._options.device,
            "config": self._options.config,
            "libraries": [Path(library).name for library in self._options.libraries],
        }
        return Script(Path(__file__).with_name("standalone.py"), values)
