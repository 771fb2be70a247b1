"""One model on OpenVINO, behind the backends' protocol."""

import shutil
from pathlib import Path

from opblame.formats.machine_code.jitdump import read_jitdump
from opblame.model.compilation import Basis
from opblame.model.errors import OpblameError, RunError
from opblame.model.graph import Graph
from opblame.model.notes import Unmeasured
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.model.piece import Cutter
from opblame.model.timing import Inference
from opblame.runtime.host import Host, Hosted
from opblame.runtime.inputs import describe_inputs
from opblame.runtime.reproducer_script import Script
from opblame.runtime.runner import ProfiledHostedRunner, ProfiledRunner, Runner
from opblame.runtime.worker import Failure
from opblame.tools.base.graph_session import Executed, GraphSession
from opblame.tools.base.session import STATE_NOTE, Job
from opblame.tools.openvino.counters import inferences, same_ops
from opblame.tools.openvino.cutter import IrCutter
from opblame.tools.openvino.ir_input import Loaded, load_ir
from opblame.tools.openvino.options import Options
from opblame.tools.openvino.snapshots import Snapshots, listed_passes
from opblame.tools.openvino.xml import as_executed, read_xml

HOSTED = Hosted("OpenVINO", "openvino", Path(__file__).with_name("hosted.py"))
_JITDUMP_ONLY = "4"
_SETTINGS = {"NUM_STREAMS": "streams", "INFERENCE_PRECISION_HINT": "precision", "PERFORMANCE_HINT": "hint"}


class _RecordingRunner(ProfiledHostedRunner):
    """Its executed graph becomes the capture's."""

    def __init__(self, host: Host, session: "OpenVinoSession") -> None:
        super().__init__(host)
        self.graph = Graph()
        self.order: list[int] = []
        """After `profile`: the ops of the graph that ran."""
        self._session = session

    def profile(self) -> list[Inference]:
        self.graph, counted_ops = self._session.executed_by(self.host)
        found = inferences(self.timed, counted_ops, self.warm_up)
        self.order = sorted(span.launch for span in found[-1].spans)
        return found


class _FreshRunner(ProfiledHostedRunner):
    """Another process compiles a graph of its own, whose ops are matched to those of the recording."""

    def __init__(self, host: Host, session: "OpenVinoSession", recorded: Graph) -> None:
        super().__init__(host)
        self._session = session
        self._recorded = recorded

    def profile(self) -> list[Inference]:
        graph, counted_ops = self._session.executed_by(self.host)
        launch_of = same_ops(graph, self._recorded)
        launches = [None if op is None else launch_of[op] for op in counted_ops]
        return inferences(self.timed, launches, self.warm_up)

    def without_profiler(self) -> Runner:
        """Counters cannot be switched off, so the model is compiled again."""
        self._session.send_load(self.host, counting=False)
        return super().without_profiler()


class OpenVinoSession(GraphSession):
    timeline: Basis = "inferred"

    def __init__(self, job: Job) -> None:
        self._options, self._folder = Options(job.setup), job.processes.folder
        observing = {"ONEDNN_JIT_PROFILE": _JITDUMP_ONLY, "JITDUMPDIR": str(self._folder)}
        super().__init__(job, HOSTED, observing | job.setup.environment)
        self._recorded = _RecordingRunner(self._observed, self)
        self._op_count = 0

    def _load(self) -> None:
        job = self.job
        job.progress("reading the model")
        content, kind = self.job.content()
        self._is_ir = kind == "openvino"
        model = self._model = load_ir(job, content) if self._is_ir else self._load_onnx(content)
        self.inputs, self.builder.about.inputs = model.inputs, describe_inputs(model.inputs)
        for host in {self._plain, self._observed}:
            self._send_read(host)
        self.builder.add_source_graph(model.source)
        self._plain.wait(f"read {job.model}")

        job.progress("compiling")
        self.send_load(self._plain)
        if job.profiled:
            imported, passes = self._folder / "imported.xml", self._folder / "passes.csv"
            self._observed.call(
                f"read {job.model}", "save", xml=imported, weights=imported.with_suffix(".bin")
            )
            self.send_load(self._observed, {"OV_ENABLE_PROFILE_PASS": str(passes)} if job.passes else {})
            self._add_imported(imported)
        self._wait_for_load(self._plain)
        self._describe_settings()
        if job.profiled:
            self._wait_for_load(self._observed)
            if job.passes:
                self._add_passes(listed_passes(passes))
            graph, _ = self.executed_by(self._observed)
            self._op_count = sum(1 for _ in graph.walk())

    def _load_onnx(self, content: Path) -> Loaded:
        from opblame.formats.onnx.graph_reader import typed_graph
        from opblame.tools.base.onnx_input import fit_to_inputs, load_onnx, usable_file  # Slow to import.

        model, inputs = load_onnx(self.job, content)
        fit_to_inputs(model, inputs)
        return Loaded(typed_graph(model), inputs, usable_file(self.job, content), None)

    def _send_read(self, host: Host) -> None:
        shapes = {name: array.shape for name, array in self.inputs.items()}
        static = self._options.static_shapes
        host.send("extend", libraries=self._options.libraries)
        host.send(
            "read", model=self._model.file, weights=self._model.weights, shapes=shapes if static else None
        )

    def _config(self, host: Host) -> dict[str, str]:
        return self._options.config | ({} if host is self._plain else {"PERF_COUNT": "YES"})

    def send_load(self, host: Host, environment: dict[str, str] | None = None, counting: bool = True) -> None:
        config = self._config(host if counting else self._plain)
        host.send("load", device=self._options.device, config=config, environment=environment or {})
        host.send_inputs(self._model.inputs)

    def _wait_for_load(self, host: Host) -> None:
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
        about, found = self.builder.about, self._plain.call("say how it is set up", "settings")
        properties, static = found["properties"], self._options.static_shapes and found["reshaped"]
        about.settings = {"device": self._options.device, "shapes": "static" if static else "dynamic"}
        about.settings |= {
            name: properties[key].lower() for key, name in _SETTINGS.items() if key in properties
        }
        about.threads = int(properties.get("INFERENCE_NUM_THREADS", 0)) or None
        if not found["reshaped"]:
            self.builder.note(
                "OpenVINO could not fix the model's shapes to those of the inputs, so they stay dynamic"
            )
        if found["variables"]:
            self.builder.note(STATE_NOTE)
        wanted, chosen = self._options.precision, about.settings.get("precision")
        if wanted and chosen and chosen != wanted:
            self.builder.note(
                Unmeasured(
                    f"THE PRECISION DID NOT RUN: this device does not compute in {wanted}: "
                    f"OpenVINO chose {chosen}"
                )
            )
        if self._options.device != "CPU":
            self.builder.note(
                f"launch times are those that {self._options.device} reports for the device, not the host's"
            )

    def _add_imported(self, xml: Path) -> None:
        """One node may have become many layers, and all later names are theirs."""
        self._imported = read_xml(xml, weights=xml.with_suffix(".bin"))
        xml.with_suffix(".bin").unlink()
        self.builder.learn_names(self._imported)
        if self.job.passes:
            self.builder.add_graph_pass("import", self._imported, always=True)

    def _add_passes(self, passes: list[tuple[str, str]]) -> None:
        job, snapshots = self.job, Snapshots(self._folder / "snapshots", passes)
        job.progress(f"tracing {len(passes)} passes")
        arguments = {"device": self._options.device, "config": self._config(self._observed)}
        self._observed.send("trace", **arguments, folder=snapshots.folder)
        try:
            self._observed.wait("write the model after each pass", snapshots.tidy)
        except RunError as error:
            if not isinstance(error.__cause__, Failure):
                raise
            snapshots.tidy(finished=True)
            if not snapshots.is_complete():
                self.builder.note(f"the last passes have no stage: {error.message}")
        snapshots.tidy(finished=True)
        if not list(snapshots):
            self.builder.note("this OpenVINO wrote nothing after its passes, so there is no stage for them")
        for title, file in snapshots:
            job.progress(f"reading the model after {title}")
            self.builder.add_graph_pass(title, self._with_values(read_xml(file)))
        shutil.rmtree(snapshots.folder)

    def _with_values(self, graph: Graph) -> Graph:
        """Later graphs come without weights. A small one that still has its name and shape is the same."""
        old = self._imported
        for name in graph.constants.keys() & old.constants.keys():
            if graph.tensors[name].elements == old.tensors[name].elements:
                graph.constants[name] = old.constants[name]
        for _, op in graph.walk():
            for body in op.bodies.values():
                body.constants = dict.fromkeys(body.constants, "")
        return graph

    def executed_by(self, host: Host) -> tuple[Graph, list[int | None]]:
        """The graph, and the op of each counter. Only after an inference does it say which layers run."""
        xml = self._folder / "executed.xml"
        names: list[str] = host.call("give the graph that it runs", "save_executed", xml=xml)
        graph = self._with_values(as_executed(read_xml(xml)))
        positions: dict[str, list[int]] = {}
        for index, op in enumerate(graph.ops):
            op.details.pop("microseconds", None)
            positions.setdefault(op.name, []).append(index)
        return graph, [positions[name].pop(0) if positions.get(name) else None for name in names]

    def expected_launches(self) -> int:
        return self._op_count

    def start_profiled(self, *, fresh: bool = False) -> ProfiledRunner:
        if not fresh:
            return self._recorded
        host = self._fresh_host()
        self._send_read(host)
        self.send_load(host)
        return _FreshRunner(host, self, self._recorded.graph)

    def _executed(self) -> Executed:
        graph, order = self._recorded.graph, self._recorded.order
        if any(kind_of_op(graph.ops[index].type) is Kind.CONTROL for index in order):
            self.builder.note(
                "OpenVINO times a loop or a branch as a whole: its launch has the nodes of all its bodies"
            )
        self._check_precision(graph)
        dumps = self._folder.glob(".debug/jit/*/*.dump")
        jit_kernels = [kernel for file in dumps for kernel in read_jitdump(file)]
        return Executed(graph, order, self._recorded.windows, jit_kernels)

    def _check_precision(self, graph: Graph) -> None:
        """OpenVINO may accept a precision, and then run no layer in it."""
        wanted = self._options.precision
        if wanted not in ("bf16", "f16") or self.builder.about.settings.get("precision") != wanted:
            return
        stated = {op.details.get("precision", "") for op in graph.ops}
        if wanted not in stated:
            ran = ", ".join(sorted(filter(None, stated)))
            self.builder.note(
                Unmeasured(f"THE PRECISION DID NOT RUN: no layer computes in {wanted}, but in {ran}")
            )

    def cutter(self) -> Cutter:
        return IrCutter(self._model.file, self._model.weights) if self._is_ir else super().cutter()

    def script(self, folder: Path, model: str) -> Script:
        values: dict[str, object] = {
            "model": model,
            "device": self._options.device,
            "config": self._options.config,
        }
        values["libraries"] = [Path(library).name for library in self._options.libraries]
        return Script(Path(__file__).with_name("standalone.py"), values)
