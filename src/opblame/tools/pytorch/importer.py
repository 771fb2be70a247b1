"""Imports the trace of PyTorch's profiler, and that of any producer that no other tool claims."""

from dataclasses import replace

from opblame.build.builder import CaptureBuilder
from opblame.model.profile import Profile
from opblame.model.timing import Work
from opblame.tools.base.chrome_traces import import_trace
from opblame.tools.base.file_kinds import CHROME_TRACE
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.tool import Progress
from opblame.tools.pytorch.operation_counts import operations_per_call


def import_files(files: ImportFiles, builder: CaptureBuilder, progress: Progress) -> Profile:
    """Imports one trace, and names PyTorch as its setup if it has any of ATen's ops."""
    file = files.one(CHROME_TRACE, "traces")
    assert file
    profile, trace = import_trace(file, files, builder, progress)
    is_pytorch = any(op.type.startswith("aten::") for op in trace.ops.values())
    builder.about.setup = "PyTorch" if is_pytorch else "an unknown runtime"
    if trace.device_nanoseconds or trace.device_sign:  # The host's time to queue an op gives no rate.
        return profile
    return replace(profile, counted_work=[Work(operations_per_call(op)) for op in trace.ops.values()])
