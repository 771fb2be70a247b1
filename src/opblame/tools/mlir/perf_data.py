"""Has the `perf` program print a `perf.data`, since only it keeps up with that format."""

import re
import shutil
from pathlib import Path

from opblame.formats.mlir.locations import file_name
from opblame.formats.perf.perf_script import PerfReader
from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError
from opblame.runtime.processes import Processes

_FIELDS = "comm,tid,time,period,event,ip,sym,symoff,dso"
_SCRIPT_FLAGS = ("--header", "--show-mmap-events", "--show-lost-events")
_BUILD_ID_AND_FILE = re.compile(r"^([0-9a-f]{16,40}) +(.*)", re.MULTILINE)
_ENVIRONMENT = {"DEBUGINFOD_URLS": "", "PERF_PAGER": "cat"}
"""This keeps perf from downloading debug information, and from starting a pager."""
_MAX_REASON_LENGTH = 300


def read_perf_data(reader: PerfReader, path: Path, shown: Path) -> None:
    """Gives `reader` the samples and the build ids in the file `path`, which messages call `shown`."""
    perf = shutil.which("perf")
    if not perf:
        raise OpblameError(
            f"{shown} is perf's own format, and there is no `perf` on PATH",
            "install it (Debian: linux-perf), or import the output of: "
            f"perf script {' '.join(_SCRIPT_FLAGS)}",
        )
    with Processes(_ENVIRONMENT, None) as processes:
        input_flags = ["--force", f"--input={path.absolute()}"]
        build_ids = processes.start("perf", [perf, "buildid-list", *input_flags])
        # -G leaves out the call graphs.
        script = processes.start("perf", [perf, "script", *input_flags, "-G", *_SCRIPT_FLAGS, "-F", _FIELDS])
        if not processes.wait(script):
            output = " ".join(script.output().split()).replace(str(path.absolute()), str(shown))
            raise OpblameError(
                f"perf cannot read {shown}: {output[-_MAX_REASON_LENGTH:]}", "copy it again, or record again"
            )
        reader.read(shown.name, InputFile(script.log).lines())
        if processes.wait(build_ids):
            for build_id, file in _BUILD_ID_AND_FILE.findall(build_ids.output()):
                reader.build_ids.setdefault(file_name(file), set()).add(build_id)
