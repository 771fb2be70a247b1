"""The binary of an import, and the samples in it."""

from typing import NamedTuple

from elftools.common.exceptions import DWARFError, ELFError

from opblame.formats.machine_code.elf import Binary, read_binary
from opblame.formats.machine_code.objdump import ObjdumpReader
from opblame.formats.perf.perf_script import PerfReader
from opblame.formats.perf.samples import place_samples
from opblame.io.streams import InputFile
from opblame.model.capture import About
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.timing import Sample
from opblame.tools.base.import_files import ImportFiles
from opblame.tools.base.tool import Progress
from opblame.tools.mlir.file_kinds import BINARY, OBJDUMP, PERF_DATA, PERF_SCRIPT
from opblame.tools.mlir.perf_data import read_perf_data
from opblame.tools.onnx_mlir.markers import MARKER


class Native(NamedTuple):
    binary: Binary
    name: str
    """The binary's own."""
    holder: str
    """The file that it was read from."""
    by_labels: bool
    """Whether its lines are only those of a listing's labels."""
    samples: list[Sample]
    ms_per_sample: float = 0.0


def _elf(files: ImportFiles, file: InputFile) -> Binary:
    try:
        binary = read_binary(files.plain(file), MARKER)
    except (ELFError, DWARFError, LookupError, ValueError, AssertionError, OverflowError, OSError) as error:
        raise OpblameError(
            f"{file} is an ELF file that is cut off or damaged ({error})", "copy it again"
        ) from error
    if binary is None or not binary.functions:
        what = "has no symbol of a function" if binary else "has no code for x86-64 or AArch64"
        raise OpblameError(
            f"{file} {what}", "give the output of objdump -dl and --dwarf=decodedline in its place"
        )
    return binary


def _binary(files: ImportFiles, notes: list[str]) -> Native | None:
    reader = ObjdumpReader()
    for text in files.of(OBJDUMP):
        reader.read(str(text), text.lines())
        notes += text.damage_notes()
    listed, file = reader.binary(), files.one(BINARY, "binaries")
    notes += reader.notes
    if file:
        binary = _elf(files, file)
        own = {item.address: item.encoding for each in binary.functions for item in each.instructions}
        items = (item for each in (listed.functions if listed else ()) for item in each.instructions)
        if other := next(
            (item for item in items if own.get(item.address, item.encoding) != item.encoding), None
        ):
            raise OpblameError(
                f"{reader.graphs['listing']} does not list {file}: they differ at {other.address:#x}",
                ONE_BUILD,
            )
        notes += [
            f"the code and its lines are read from {file.name} itself, and not from objdump's text"
        ] * bool(reader.graphs)
        return Native(binary, file.name, file.name, False, [])
    if listed:
        holder = next(text.name for text in files.of(OBJDUMP) if str(text) == reader.graphs["listing"])
        return Native(listed, reader.name, holder, "line table" not in reader.graphs, [])
    if needy := files.of(PERF_DATA, PERF_SCRIPT, OBJDUMP):
        raise OpblameError(
            f"{needy[0]} holds addresses, and there is no code that they could be in",
            "add the binary, or the output of objdump -dl on it",
        )
    return None


def read_native(files: ImportFiles, about: About, progress: Progress) -> Native | None:
    native, profiles = _binary(files, about.notes), files.of(PERF_DATA, PERF_SCRIPT)
    if native is None or not profiles:
        return native
    reader = PerfReader()
    for file in profiles:
        progress(f"reading {file.name}")
        if file in files.of(PERF_DATA):
            read_perf_data(reader, files.plain(file), file.shown)
        else:
            reader.read(file.name, file.lines())
            reader.notes += file.damage_notes()
    if not reader.samples:
        raise OpblameError(
            f"{profiles[0]} has no sample with an address and a file",
            "record for longer; or print it again: "
            "perf script --header --show-mmap-events --show-lost-events -F time,ip,sym,symoff,dso",
        )
    samples, notes = place_samples(reader, str(profiles[0]), native.binary, native.name, native.holder)
    ms = reader.ms_per_sample()
    about.notes += [*reader.alarms(), *reader.notes, *notes]
    about.sampler = f"perf at {1000 / ms:.0f} Hz"
    return native._replace(samples=samples, ms_per_sample=ms)
