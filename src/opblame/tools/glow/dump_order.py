"""Reads the files of one compilation, and puts their dumps of the graph and of the IR in order."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from opblame.io.streams import InputFile
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph, Op
from opblame.tools.glow.compilation_log import read_log
from opblame.tools.glow.console_output import ConsoleOutput, FunctionDump, PassBanner, read_output
from opblame.tools.glow.graphs import read_dot
from opblame.tools.glow.ir import Function
from opblame.tools.glow.types import without_serial_number

_MAX_FILE_NAME_LENGTH = 255
"""File systems refuse to look up a longer name."""


class GraphDump(NamedTuple):
    """One state of the graph."""

    title: str
    """This names the pass that left the graph so. It is empty for a dump that does not match a pass."""
    graph: Graph
    file: str
    replaced: dict[str, str] | None = None
    """Only the log says which node took the place of which."""


class IrPass(NamedTuple):
    """The IR as one pass left it."""

    title: str
    function: Function


class _OutputFile(NamedTuple):
    file: InputFile
    output: ConsoleOutput


@contextmanager
def _reporting_damage(file: InputFile) -> Iterator[None]:
    """Turns a reader's ValueError into an error that names the file."""
    try:
        yield
    except ValueError as error:
        why = file.damage[0] if file.damage else f"is cut off or damaged ({error})"
        raise OpblameError(f"{file} is one of Glow's files, but {why}", "copy it again") from error


def _read_dot_file(file: InputFile) -> Graph:
    with _reporting_damage(file):
        return read_dot(file.text())


def _fingerprint(graph: Graph) -> frozenset[tuple[str, str]]:
    """Returns the names and types of the ops, which all dumps of one graph share."""
    return frozenset((op.name, op.type) for op in graph.ops)


def _stage_titles(banners: Sequence[PassBanner | None]) -> list[str]:
    """Returns a title for each dump, which is empty for one without a banner.

    A dump after a pass shows that pass's work alone only if the state before the pass was dumped too.
    Under `-after-all-passes`, the dump after the previous pass is that state.
    """
    after_count = sum(1 for banner in banners if banner and banner.is_after)
    before_count = sum(1 for banner in banners if banner and not banner.is_after)
    is_after_all_passes = after_count > before_count
    titles = []
    previous = None
    for banner in banners:
        if banner is None:
            titles.append("")
        elif not banner.is_after:
            titles.append(f"before-{banner.pass_name}")
        elif previous and (is_after_all_passes or previous.pass_name == banner.pass_name):
            titles.append(banner.pass_name)
        else:
            titles.append(f"up-to-{banner.pass_name}")
        previous = banner
    return titles


def _count_derived_names(later: GraphDump, earlier: GraphDump) -> int:
    """Counts the new names in `later` that are a name of `earlier` with a serial number."""
    old_names = {op.name for op in earlier.graph.ops}
    new_names = [op.name for op in later.graph.ops if op.name not in old_names]
    return sum(without_serial_number(name) in old_names for name in new_names)


def _earlier_and_later(first: GraphDump, second: GraphDump) -> tuple[GraphDump, GraphDump]:
    """Orders two graphs by which one has names that derive from the other's."""
    forward = _count_derived_names(second, first)
    backward = _count_derived_names(first, second)
    if forward == backward or min(forward, backward) > max(forward, backward) / 2:
        raise OpblameError(
            f"neither of {first.file} and {second.file} was compiled from the other", ONE_BUILD
        )
    return (first, second) if forward > backward else (second, first)


def _order_by_names(standalone: list[GraphDump], pass_dumps: list[GraphDump]) -> list[GraphDump]:
    """Puts the graphs from before and after compilation around the dumps of the passes."""
    if not standalone:
        return pass_dumps
    if len(standalone) > 2:
        files = ", ".join(dump.file for dump in standalone)
        raise OpblameError(f"{files} have more graphs than one before compilation and one after", ONE_BUILD)
    if len(standalone) == 2:
        earlier, later = _earlier_and_later(*standalone)
        return [earlier, *pass_dumps, later]
    [dump] = standalone
    if pass_dumps and _count_derived_names(pass_dumps[-1], dump) > _count_derived_names(dump, pass_dumps[0]):
        return [dump, *pass_dumps]
    return [*pass_dumps, dump]


def _copy_types_and_attributes(source: Graph, target: Graph) -> None:
    target.tensors |= {name: tensor for name, tensor in source.tensors.items() if tensor.dtype}
    attributes = {op.name: op.attributes for op in source.ops}
    for op in target.ops:
        op.attributes = attributes[op.name]


class Compilation:
    """Holds the dumps of one run of the compiler, in the order in which it made them."""

    def __init__(
        self,
        output_files: Sequence[InputFile],
        dot_files: Sequence[InputFile],
        log: InputFile | None,
        progress: Callable[[str], None],
    ) -> None:
        self.notes: list[str] = []
        self.has_log = bool(log)
        self.commit = ""
        """Glow was built from this commit. Only the log says so."""
        self.graphs: list[GraphDump] = []
        """The first of these is the nearest to the model."""
        self.ir_passes: list[IrPass] = []
        self.function: Function | None = None
        """This is the final IR, or else the last dump of it."""
        self.ir_file = ""
        """This file has the final IR. The name is empty if there are only dumps of passes."""
        self.other_functions: set[str] = set()
        """The files also have IR of these functions, which is not read."""
        self._unplaced_dot_files = {
            file.name.removesuffix(".gz").removesuffix(".zst"): file for file in dot_files
        }

        outputs = []
        for file in output_files:
            progress(f"reading {file.name}")
            outputs.append(_OutputFile(file, self._read_output_file(file)))
        for file, output in outputs:
            self._add_functions(file, output.functions)
        self._add_function_notes()

        pass_dumps = []
        for file, output in outputs:
            pass_dumps += self._read_pass_graphs(file, output)
        standalone = self._read_standalone_graphs(outputs)
        if log:
            self.graphs = self._read_logged_graphs(log, [*standalone, *pass_dumps])
        else:
            self.graphs = _order_by_names(standalone, pass_dumps)
        if not self.graphs and not self.function:
            self._add_profiled_nodes(outputs)

    def _read_output_file(self, file: InputFile) -> ConsoleOutput:
        """Reads a file of printed output, and notes what in it cannot be used."""
        with _reporting_damage(file):
            output = read_output(file.short_text().removesuffix("\n").split("\n"))
        self.notes += file.damage_notes()
        if output.truncated:
            if not output.functions and not any(graph.ops for graph in output.graphs):
                raise OpblameError(
                    f"{file} is one of Glow's files, but is cut off in its first dump", "copy it again"
                )
            self.notes.append(f"{file.name}: skipped dumps or nodes that are cut off: {output.truncated}")
        if output.passes_run:
            count = len(output.passes_run)
            self.notes.append(f"{file.name} has no dump, and says only that {count:,} passes ran")
        if output.profiled_nodes:
            self.notes.append(f"{file.name} has the value ranges for quantisation, which are not used")
        return output

    def _add_profiled_nodes(self, outputs: list[_OutputFile]) -> None:
        """Makes a graph of the bare names in a quantisation profile, for want of any other."""
        for file, output in outputs:
            ops = [Op(name, "unknown", [], []) for name in dict.fromkeys(output.profiled_nodes)]
            if ops:
                self.graphs = [GraphDump("", Graph(ops=ops), file.name)]

    def _add_functions(self, file: InputFile, all_dumps: list[FunctionDump]) -> None:
        """Takes in one file's dumps of the IR. Only the first function that was seen is followed."""
        if not all_dumps:
            return
        name = (self.function or all_dumps[0].function).name
        self.other_functions |= {dump.function.name for dump in all_dumps} - {name}
        dumps = [dump for dump in all_dumps if dump.function.name == name]
        if not dumps:
            return
        titles = _stage_titles([dump.banner for dump in dumps])
        passes = [IrPass(title, dump.function) for title, dump in zip(titles, dumps, strict=True) if title]
        final = next((dump.function for dump in dumps if dump.banner is None), None)

        repeats_passes = self.ir_passes and passes
        contradicts_final = final and self.ir_file and self.function and final.lines != self.function.lines
        if repeats_passes or contradicts_final:
            raise OpblameError(f"{self.ir_file or 'another file'} and {file} have different IR", ONE_BUILD)
        if passes:
            self.ir_passes = passes
        if final:
            self.function = final
            self.ir_file = file.name
        elif not self.ir_file:
            self.function = passes[-1].function

    def _add_function_notes(self) -> None:
        if self.function and not self.ir_file:
            last_title = self.ir_passes[-1].title
            self.notes.append(f"without -dump-ir, the last dump stands for the schedule: {last_title}")
        if self.other_functions:
            names = ", ".join(sorted(self.other_functions))
            self.notes.append(f"only the first function is read, and not {names}")

    def _find_dot_file(self, name: str, output_file: InputFile) -> InputFile | None:
        """Returns the file of this name that the user gave, or else the one beside the printed output."""
        if name in self._unplaced_dot_files:
            return self._unplaced_dot_files[name]
        beside = output_file.shown.parent / name
        if len(name) <= _MAX_FILE_NAME_LENGTH and beside.is_file():
            return InputFile(beside)
        return None

    def _read_pass_graphs(self, file: InputFile, output: ConsoleOutput) -> list[GraphDump]:
        """Reads the dot files of passes, in the order in which the printed output names them.

        A file's name says nothing of its place, and a later dump may have overwritten it.
        """
        mentions = [mention for mention in output.dot_files if mention.banner]
        last_mentions = {mention.name: index for index, mention in enumerate(mentions)}
        missing = Counter[str]()
        dot_files: list[InputFile | None] = []
        banners: list[PassBanner | None] = []
        for index, mention in enumerate(mentions):
            dot_file = self._find_dot_file(mention.name, file)
            if index != last_mentions[mention.name]:
                missing["were overwritten by later ones"] += 1
                dot_file = None
            elif not dot_file:
                missing["are not beside it"] += 1
            dot_files.append(dot_file)
            banners.append(mention.banner if dot_file else None)

        for name in last_mentions:
            self._unplaced_dot_files.pop(name, None)
        for why, count in missing.items():
            self.notes.append(f"{count} of the {len(mentions)} dumps that {file.name} names {why}")
        return [
            GraphDump(title, _read_dot_file(dot_file), dot_file.name)
            for title, dot_file in zip(_stage_titles(banners), dot_files, strict=True)
            if dot_file
        ]

    def _read_standalone_graphs(self, outputs: list[_OutputFile]) -> list[GraphDump]:
        """Returns the distinct graphs that belong to no pass. A dot file is preferred, since it has edges."""
        pass_files = [
            name for name in self._unplaced_dot_files if "_PrePass_" in name or "_PostPass_" in name
        ]
        if len(pass_files) > 1:
            raise OpblameError(
                f"the order of {pass_files[0]} and the other dumps of passes is unknown: "
                "the counters in their names do not give it",
                "add the standard output of that run",
            )
        dumps = [GraphDump("", _read_dot_file(file), file.name) for file in self._unplaced_dot_files.values()]
        for file, output in outputs:
            dumps += [GraphDump("", graph, file.name) for graph in output.graphs if graph.ops]
        distinct: dict[frozenset[tuple[str, str]], GraphDump] = {}
        for dump in dumps:
            distinct.setdefault(_fingerprint(dump.graph), dump)
        return list(distinct.values())

    def _read_logged_graphs(self, log: InputFile, other_dumps: list[GraphDump]) -> list[GraphDump]:
        """Returns the log's graphs, which cover every pass.

        A standalone dump must be one of them. The first and the last get their types from such a dump.
        """
        with _reporting_damage(log):
            replayed = read_log(log.text())
        self.commit = replayed.commit
        graphs = [GraphDump(state.title, state.graph, log.name, state.replaced) for state in replayed.graphs]
        fingerprints = [_fingerprint(state.graph) for state in graphs]
        for dump in other_dumps:
            fingerprint = _fingerprint(dump.graph)
            if not dump.title and fingerprint not in fingerprints:
                raise OpblameError(f"the graph in {dump.file} matches no graph in {log.name}", ONE_BUILD)
            for index, state in enumerate(graphs):
                if index in (0, len(graphs) - 1) and fingerprints[index] == fingerprint:
                    _copy_types_and_attributes(dump.graph, state.graph)
        return graphs
