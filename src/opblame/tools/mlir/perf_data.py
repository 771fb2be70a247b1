"""Has the `perf` program print a `perf.data`, whose format only it keeps up with."""

import re
import shutil
from pathlib import Path

from opblame.formats.mlir.locations import file_name
from opblame.formats.perf.perf_script import PerfReader
from opblame.io.streams import InputFile
from opblame.model.errors import OpblameError
from opblame.runtime.processes import Processes

_FIELDS = "comm,tid,time,period,event,ip,sym,symoff,dso"
_SHOWN = ("--header", "--show-mmap-events", "--show-lost-events")
_BUILD_ID = re.compile(r"^([0-9a-f]{16,40}) +(.*)", re.MULTILINE)
_OFFLINE = {"DEBUGINFOD_URLS": "", "PERF_PAGER": "cat"}


def read_perf_data(reader: PerfReader, path: Path, shown: Path) -> None:
    if not (perf := shutil.which("perf")):
        raise OpblameError(
            f"{shown} is perf's own format, and there is no `perf` on PATH",
            f"install it (Debian: linux-perf), or import the output of: perf script {' '.join(_SHOWN)}",
        )
    with Processes(_OFFLINE, None) as processes:
        source = ["--force", f"--input={path.absolute()}"]
        ids = processes.start("perf", [perf, "buildid-list", *source])
        script = processes.start("perf", [perf, "script", *source, "-G", *_SHOWN, "-F", _FIELDS])
        if not processes.wait(script):
            said = " ".join(script.output().split()).replace(str(path.absolute()), str(shown))
            raise OpblameError(f"perf cannot read {shown}: {said[-300:]}", "copy it again, or record again")
        reader.read(shown.name, InputFile(script.log).lines())
        for build_id, file in _BUILD_ID.findall(ids.output()) if processes.wait(ids) else ():
            reader.build_ids.setdefault(file_name(file), set()).add(build_id)
