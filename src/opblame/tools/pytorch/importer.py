"""Imports the trace of PyTorch's profiler, and that of any producer that no other tool claims."""

from dataclasses import replace
from pathlib import Path

from opblame.build.aten_operations import operations_per_call
from opblame.build.builder import CaptureBuilder
from opblame.build.device.run import DeviceRun
from opblame.build.device.traced_ops import profile_of_traced_ops
from opblame.formats.timeline.events import Timeline
from opblame.io.streams import InputFile
from opblame.model.notes import Unmeasured
from opblame.model.profile import Profile
from opblame.model.timing import Work
from opblame.tools.base.chrome_traces import ReadTrace, host_profile, host_trace, import_trace, read_events
from opblame.tools.base.device_import import with_host_timeline
from opblame.tools.base.file_kinds import CHROME_TRACE, ONNX_MODEL
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.tool import Progress
from opblame.tools.pytorch.trace_facts import describe_job, name_devices, only_captures_graphs


def _setup_of(timeline: Timeline) -> str:
    is_pytorch = any(name.text.startswith("aten::") for name in timeline.names)
    return "PyTorch" if is_pytorch else "an unknown runtime"


def import_device_timeline(
    read: ReadTrace,
    builder: CaptureBuilder,
    with_captures: list[InputFile],
    python_root: Path | None = None,
) -> Profile:
    """Imports a trace that has a device's work. Other traces may have the captures of its graphs."""
    timeline = read.timeline
    if read.is_cut_off:
        builder.note(Unmeasured("THE TRACE IS CUT OFF: kernels come last in it, so many may be missing"))
    name_devices(timeline, read.other_text)
    run = DeviceRun(timeline)
    others = [read_events(file, builder.about).timeline for file in with_captures]
    profile = profile_of_traced_ops(run, builder, others, python_root)
    describe_job(builder.about, read.other_text)
    return with_host_timeline(profile, run)


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile:
    """Imports one trace, and names PyTorch as its setup if it has any of ATen's ops."""
    about = builder.about
    traces = files.of(CHROME_TRACE)
    with_captures = only_captures_graphs(traces) if len(traces) > 1 else []
    [file] = [trace for trace in traces if trace not in with_captures]
    if files.of(ONNX_MODEL):
        profile, trace, timeline = import_trace(file, files, builder, progress)
    else:
        progress("reading the trace")
        read = read_events(file, about)
        timeline = read.timeline
        about.model = file.name
        if len(timeline.work):
            about.setup = "PyTorch" if '"schemaVersion"' in read.other_text else _setup_of(timeline)
            progress("matching the kernels to their ops")
            return import_device_timeline(read, builder, with_captures)
        trace = host_trace(timeline, about)
        profile = host_profile(trace, builder)
    about.setup = _setup_of(timeline)
    if len(timeline.work) or timeline.unread_device_ns or timeline.device_sign():
        return profile  # The host's time to queue an op gives no rate.
    return replace(profile, counted_work=[Work(operations_per_call(op)) for op in trace.ops.values()])
