"""Puts the files of one compilation in their order: the graphs, the IR after each pass, and the last of
both."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from opblame.io.streams import InputFile
from opblame.model.errors import ONE_BUILD, OpblameError
from opblame.model.graph import Graph, Op
from opblame.tools.glow.compilation_log import read_log
from opblame.tools.glow.console_output import Moment, Output, read_output
from opblame.tools.glow.graphs import read_dot
from opblame.tools.glow.ir import Function
from opblame.tools.glow.types import stem


class Dumped(NamedTuple):
    title: str
    """The pass that left it so."""
    graph: Graph
    file: str
    replaced: dict[str, str] | None = None
    """Only the log says which node took the place of which."""


@contextmanager
def _reading(file: InputFile) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        why = file.damage[0] if file.damage else f"is cut off or damaged ({error})"
        raise OpblameError(f"{file} is one of Glow's files, but {why}", "copy it again") from error


def _names(graph: Graph) -> frozenset[tuple[str, str]]:
    return frozenset((op.name, op.type) for op in graph.ops)


def _titles(moments: Sequence[Moment | None]) -> Iterator[str]:
    """A dump after a pass shows that pass's work alone only if the one before it is there too.
    Under `-after-all-passes` it is that of the pass before."""
    afters = [each for each in moments if each and each.is_after]
    are_all = len(afters) > len(list(filter(None, moments))) - len(afters)
    for before, moment in zip([None, *moments], moments, strict=False):
        if moment is None or not moment.is_after:
            yield f"before-{moment.title}" if moment else ""
        else:
            yield (
                moment.title
                if before and (are_all or before.title == moment.title)
                else f"up-to-{moment.title}"
            )


def _descent(later: Graph, earlier: Graph) -> int:
    """How many of its new names grew out of the other's."""
    old = {op.name for op in earlier.ops}
    return sum(op.name not in old and stem(op.name) in old for op in later.ops)


class Build:
    def __init__(
        self,
        texts: Sequence[InputFile],
        dots: Sequence[InputFile],
        log: InputFile | None,
        progress: Callable[[str], None],
    ) -> None:
        self.notes: list[str] = []
        self.commit, self.is_logged, self.ir_file = "", bool(log), ""
        self.graphs: list[Dumped] = []
        """The first is as near to the model as there is one."""
        self.lowered: list[tuple[str, Function]] = []
        self.function: Function | None = None
        self.other_functions: set[str] = set()
        self._dots = {file.name.removesuffix(".gz").removesuffix(".zst"): file for file in dots}
        outputs = []
        for file in texts:
            progress(f"reading {file.name}")
            with _reading(file):
                outputs.append((file, read_output(file.short_text().removesuffix("\n").split("\n"))))
            self._note(file, outputs[-1][1])
        self._add_functions(outputs)
        by_pass = [dumped for file, output in outputs for dumped in self._pass_graphs(file, output)]
        whole = self._whole_graphs(outputs)
        self.graphs = self._with_log(log, [*whole, *by_pass]) if log else self._in_order(whole, by_pass)
        if not self.graphs and not self.function:
            self._add_names(outputs)

    def _note(self, file: InputFile, output: Output) -> None:
        self.notes += file.damage_notes()
        if output.cut and not any(graph.ops for graph in output.graphs) and not output.functions:
            raise OpblameError(
                f"{file} is one of Glow's files, but is cut off in its first dump", "copy it again"
            )
        self.notes += [f"{file.name}: skipped dumps or nodes that are cut off: {output.cut}"] * bool(
            output.cut
        )
        if runs := output.passes_run:
            self.notes.append(f"{file.name} has no dump, and says only that {len(runs):,} passes ran")
        if output.profiled:
            self.notes.append(f"{file.name} has the value ranges for quantisation, which are not used")

    def _add_names(self, outputs: list[tuple[InputFile, Output]]) -> None:
        for file, output in outputs:
            if ops := [Op(name, "unknown", [], []) for name in dict.fromkeys(output.profiled)]:
                self.graphs = [Dumped("", Graph(ops=ops), file.name)]

    def _add_functions(self, outputs: list[tuple[InputFile, Output]]) -> None:
        for file, output in (each for each in outputs if each[1].functions):
            name = (self.function or output.functions[0][1]).name
            self.other_functions |= {function.name for _, function in output.functions} - {name}
            if not (own := [each for each in output.functions if each[1].name == name]):
                continue
            passes = [
                (title, each[1])
                for title, each in zip(_titles([m for m, _ in own]), own, strict=True)
                if title
            ]
            final = next((function for moment, function in own if moment is None), None)
            if (self.lowered and passes) or (
                final and self.ir_file and self.function and final.texts != self.function.texts
            ):
                raise OpblameError(
                    f"{self.ir_file or 'another file'} and {file} have different IR", ONE_BUILD
                )
            self.lowered = self.lowered or passes
            if final or not self.ir_file:
                self.function = final or passes[-1][1]
            self.ir_file = file.name if final else self.ir_file
        if self.function and not self.ir_file:
            self.notes.append(
                f"without -dump-ir, the last dump stands for the schedule: {self.lowered[-1][0]}"
            )
        if self.other_functions:
            self.notes.append(
                f"only the first function is read, and not {', '.join(sorted(self.other_functions))}"
            )

    def _dot(self, file: InputFile) -> Graph:
        with _reading(file):
            return read_dot(file.text())

    def _pass_graphs(self, file: InputFile, output: Output) -> list[Dumped]:
        """A file's name says nothing of its place, and a later dump may have overwritten it."""
        written = [(moment, name) for moment, name in output.dot_files if moment]
        left, lost = Counter(name for _, name in written), Counter[str]()
        kept: list[tuple[Moment | None, InputFile | None]] = []
        for moment, name in written:
            left[name] -= 1
            beside = file.shown.parent / name
            dot = self._dots.get(name) or (
                InputFile(beside) if len(name) < 256 and beside.is_file() else None
            )
            why = "were overwritten by later ones" if left[name] else "" if dot else "are not beside it"
            lost[why] += 1
            kept.append((None, None) if why else (moment, dot))
        self._dots = {name: dot for name, dot in self._dots.items() if name not in left}
        self.notes += [
            f"{count} of the {len(written)} dumps that {file.name} names {why}"
            for why, count in lost.items()
            if why
        ]
        titled = zip(_titles([moment for moment, _ in kept]), kept, strict=True)
        return [Dumped(title, self._dot(dot), dot.name) for title, (_, dot) in titled if dot]

    def _whole_graphs(self, outputs: list[tuple[InputFile, Output]]) -> list[Dumped]:
        """Of dumps of one graph, that with edges."""
        if len(strays := [name for name in self._dots if "_PrePass_" in name or "_PostPass_" in name]) > 1:
            raise OpblameError(
                f"nothing gives the order of {strays[0]} and the other dumps of passes: their counters do "
                f"not",
                "add the standard output of that run",
            )
        found = [Dumped("", self._dot(file), file.name) for file in self._dots.values()]
        found += [
            Dumped("", graph, file.name) for file, output in outputs for graph in output.graphs if graph.ops
        ]
        distinct: dict[frozenset[tuple[str, str]], Dumped] = {}
        for dumped in found:
            distinct.setdefault(_names(dumped.graph), dumped)
        return list(distinct.values())

    def _in_order(self, whole: list[Dumped], by_pass: list[Dumped]) -> list[Dumped]:
        if len(whole) > 2:
            files = ", ".join(dumped.file for dumped in whole)
            raise OpblameError(
                f"{files} have more graphs than one before compilation and one after", ONE_BUILD
            )
        if len(whole) == 2:
            first, last = whole
            forward, backward = _descent(last.graph, first.graph), _descent(first.graph, last.graph)
            if forward == backward or min(forward, backward) > max(forward, backward) / 2:
                raise OpblameError(
                    f"neither of {first.file} and {last.file} was compiled from the other", ONE_BUILD
                )
            whole = whole if forward > backward else [last, first]
        elif (
            whole
            and by_pass
            and _descent(by_pass[-1].graph, whole[0].graph) > _descent(whole[0].graph, by_pass[0].graph)
        ):
            return [*whole, *by_pass]
        return [*whole[:-1], *by_pass, *whole[-1:]]

    def _with_log(self, log: InputFile, others: list[Dumped]) -> list[Dumped]:
        """The log has every pass. Any other dump must be one of its graphs, and gives that its types."""
        with _reading(log):
            logged, self.commit = read_log(log.text())
        graphs = [Dumped(each.title, each.graph, log.name, each.replaced) for each in logged]
        states = [_names(dumped.graph) for dumped in graphs]
        for dumped in others:
            places = [index for index, names in enumerate(states) if names == _names(dumped.graph)]
            if not places and not dumped.title:
                raise OpblameError(f"the graph in {dumped.file} is at no time that of {log.name}", ONE_BUILD)
            own = {op.name: op for op in dumped.graph.ops}
            for index in (index for index in places if index in (0, len(graphs) - 1)):
                graph = graphs[index].graph
                graph.tensors |= {
                    name: tensor for name, tensor in dumped.graph.tensors.items() if tensor.dtype
                }
                for op in graph.ops:
                    op.attributes = own[op.name].attributes
        return graphs
