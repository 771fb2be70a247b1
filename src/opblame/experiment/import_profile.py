"""Makes the capture of an import; or a file of captures, if its shapes vary or it has several ranks."""

import gc
import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from opblame.build.builder import CaptureBuilder
from opblame.build.workloads import give_ids, new_workload
from opblame.experiment.finishing import finish_capture
from opblame.experiment.host_timeline import add_host_timeline
from opblame.io.folders import scratch_folder
from opblame.model.capture import IMPORTED, About
from opblame.model.compilation import Node
from opblame.model.errors import OpblameError
from opblame.model.gc_pause import collector_paused
from opblame.model.machine_limits import MachineLimits
from opblame.model.profile import Profile
from opblame.model.program import Program
from opblame.model.version import VERSION
from opblame.store.program_file import WHOLE, write_program
from opblame.store.ranks_file import write_ranks
from opblame.store.reader import CaptureFile
from opblame.store.writer import CaptureWriter
from opblame.tools.base.split_profile import SplitProfile

ImportInto = Callable[[CaptureBuilder], Profile | None]


class ImportOptions(NamedTuple):
    """What an import's captures get besides the files."""

    notes: list[str]
    with_host: bool
    """Whether a device's capture gets the host's timeline too."""
    limits: MachineLimits | None


def _new_about(notes: list[str], limits: MachineLimits | None) -> About:
    return About(
        model="",
        model_sha256="",
        backend=IMPORTED,
        setup="",
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        versions={"opblame": VERSION},
        notes=list(notes),
        limits=limits,
    )


def _fill(writer: CaptureWriter, import_into: ImportInto) -> Profile | None:
    builder = CaptureBuilder(writer)
    profile = import_into(builder)
    if profile:
        finish_capture(builder, profile)
    writer.about.model_sha256 = writer.about.model_sha256 or _digest(builder.capture().nodes)
    return profile


def write_imported(import_into: ImportInto, target: Path, options: ImportOptions) -> None:
    """Has a tool read its files into a builder, and writes the result."""
    with CaptureWriter(target, _new_about(options.notes, options.limits)) as writer, collector_paused():
        profile = _fill(writer, import_into)
        if options.with_host:
            add_host_timeline(writer, profile)
        if not isinstance(profile, SplitProfile):
            writer.finish(target)
            return
        with scratch_folder() as folder:
            whole = target.with_name(f".opblame-{folder.name}.tmp")  # A writer can only rename its file.
            try:
                writer.finish(whole)
                _write_workloads(profile, writer.about, {WHOLE: whole}, folder, target)
            finally:
                whole.unlink(missing_ok=True)


def _write_rank(rank: int, import_into: ImportInto, path: Path, options: ImportOptions) -> About:
    with CaptureWriter(path, _new_about(options.notes, options.limits)) as writer, collector_paused():
        profile = _fill(writer, import_into)
        summary = writer.about.device
        if summary is None:
            raise OpblameError(
                f"{writer.about.model} has no work of a device, by which ranks are set side by side",
                "import the profile of each rank apart",
            )
        summary["rank"] = rank
        if options.with_host:
            add_host_timeline(writer, profile)
        writer.finish(path)
    with closing(CaptureFile.open(path)) as stored:
        return stored.about  # The store has cut the paths out of this one.


def write_imported_ranks(imports: Mapping[int, ImportInto], target: Path, options: ImportOptions) -> None:
    """Imports one rank after the other, and writes the file that has them all."""
    with scratch_folder() as folder:
        ranks = {}
        for rank, import_into in sorted(imports.items()):
            path = folder / f"rank{rank}.opb"
            ranks[rank] = _write_rank(rank, import_into, path, options), path
            gc.collect()  # A rank's events must not stay in memory beside those of the next.
        write_ranks(target, ranks)


def _write_workloads(
    profile: SplitProfile, about: About, captures: dict[str, Path], folder: Path, target: Path
) -> None:
    workloads = [new_workload(part.group, about.model, profile.runtime) for part in profile.parts]
    give_ids(workloads)
    for workload, part in zip(workloads, profile.parts, strict=True):
        path = folder / f"{workload.id}.opb"
        try:
            with CaptureWriter(path, _new_about([], about.limits)) as writer:
                _fill(writer, part.import_into)
                writer.finish(path)
        except OpblameError as error:
            workload.problem = error.message
            continue
        captures[workload.id] = path
        workload.method = "imported"
        workload.captured_size = workload.mean_size
    program = Program(
        name=about.model,
        created=about.created,
        wall_ms=profile.wall_ms,
        outside_ms=profile.outside_ms,
        versions=about.versions,
        workloads=sorted(workloads, key=lambda workload: -workload.ms),
        notes=about.notes,
    )
    write_program(target, program, captures)


def _digest(nodes: Sequence[Node]) -> str:
    """Returns a stand-in for the checksum of a model that was not among the files."""
    names_and_types = repr([(node.name, node.type) for node in nodes])
    return hashlib.sha256(names_and_types.encode(errors="replace")).hexdigest()
