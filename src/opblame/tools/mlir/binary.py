"""Reads the binary of an import, and the samples in it."""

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

_DAMAGED_ELF_ERRORS = (ELFError, DWARFError, LookupError, ValueError, AssertionError, OverflowError, OSError)
"""pyelftools raises whatever a damaged file makes it run into."""


class NativeCode(NamedTuple):
    """A compiled binary, with perf's samples in it if there are any."""

    binary: Binary
    name: str
    """The name of the binary itself."""
    read_from: str
    """The name of the file that it was read from, which may be objdump's listing."""
    lines_from_labels: bool
    """Whether its source lines come only from the labels in a listing, and not from a line table."""
    samples: list[Sample]
    ms_per_sample: float = 0.0


def read_native_code(files: ImportFiles, about: About, progress: Progress) -> NativeCode | None:
    """Returns the binary and its samples, or None if the files have no machine code."""
    code = _read_code(files, about.notes)
    profiles = files.of(PERF_DATA, PERF_SCRIPT)
    if code is None or not profiles:
        return code
    perf = _read_profiles(files, progress)
    if not perf.samples:
        raise OpblameError(
            f"{profiles[0]} has no sample with an address and a file",
            "record for longer; or print it again: "
            "perf script --header --show-mmap-events --show-lost-events -F time,ip,sym,symoff,dso",
        )
    samples, notes = place_samples(perf, str(profiles[0]), code.binary, code.name, code.read_from)
    ms_per_sample = perf.ms_per_sample()
    about.notes += [*perf.alarms(), *perf.notes, *notes]
    about.sampler = f"perf at {1000 / ms_per_sample:.0f} Hz"
    return code._replace(samples=samples, ms_per_sample=ms_per_sample)


def _read_code(files: ImportFiles, notes: list[str]) -> NativeCode | None:
    """Reads the ELF file if there is one, and otherwise objdump's text."""
    objdump = ObjdumpReader()
    for text in files.of(OBJDUMP):
        objdump.read(str(text), text.lines())
        notes += text.damage_notes()
    listed = objdump.binary()
    elf_file = files.one(BINARY, "binaries")
    notes += objdump.notes
    file_of_part = objdump.file_by_part

    if elf_file:
        binary = _read_elf(files, elf_file)
        if listed and (address := _first_difference(binary, listed)) is not None:
            raise OpblameError(
                f"{file_of_part['listing']} does not list {elf_file}: they differ at {address:#x}", ONE_BUILD
            )
        if file_of_part:
            notes.append(
                f"the code and its lines are read from {elf_file.name} itself, and not from objdump's text"
            )
        return NativeCode(binary, elf_file.name, read_from=elf_file.name, lines_from_labels=False, samples=[])
    if listed:
        listing_file = next(text for text in files.of(OBJDUMP) if str(text) == file_of_part["listing"])
        return NativeCode(
            listed,
            objdump.name,
            read_from=listing_file.name,
            lines_from_labels="line table" not in file_of_part,
            samples=[],
        )
    if with_addresses := files.of(PERF_DATA, PERF_SCRIPT, OBJDUMP):
        raise OpblameError(
            f"{with_addresses[0]} holds addresses, but no file has the code at those addresses",
            "add the binary, or the output of objdump -dl on it",
        )
    return None


def _read_elf(files: ImportFiles, file: InputFile) -> Binary:
    try:
        binary = read_binary(files.plain(file), MARKER)
    except _DAMAGED_ELF_ERRORS as error:
        raise OpblameError(
            f"{file} is an ELF file that is cut off or damaged ({error})", "copy it again"
        ) from error
    hint = "give the output of objdump -dl and --dwarf=decodedline in its place"
    if binary is None:
        raise OpblameError(f"{file} has no code for x86-64 or AArch64", hint)
    if not binary.functions:
        raise OpblameError(f"{file} has no function symbols", hint)
    return binary


def _first_difference(binary: Binary, listed: Binary) -> int | None:
    """Returns the first address at which both have an instruction, with different bytes."""
    encodings = {
        instruction.address: instruction.encoding
        for function in binary.functions
        for instruction in function.instructions
    }
    for function in listed.functions:
        for instruction in function.instructions:
            if instruction.address in encodings and encodings[instruction.address] != instruction.encoding:
                return instruction.address
    return None


def _read_profiles(files: ImportFiles, progress: Progress) -> PerfReader:
    perf = PerfReader()
    for file in files.of(PERF_DATA, PERF_SCRIPT):
        progress(f"reading {file.name}")
        if file in files.of(PERF_DATA):
            read_perf_data(perf, files.plain(file), file.shown)
        else:
            perf.read(file.name, file.lines())
            perf.notes += file.damage_notes()
    return perf
