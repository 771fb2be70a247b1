"""Finds what the user means: a stage, a node, a launch, a layer, a group of launches, a line or an address.

A line is one of a stage, `STAGE:LINE`, or one of Python, `FILE:LINE`.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

from opblame.analysis.python_lines.selection import Selection, names_python_file, select
from opblame.analysis.python_lines.times import ROW_PREFIX
from opblame.analysis.repeats.layers import layers_of
from opblame.analysis.repeats.patterns import Matcher, matchers, matches_scope
from opblame.analysis.totals import charged_nodes, slowest_first
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, SOURCE, Launch, Place
from opblame.model.errors import OpblameError
from opblame.model.python_lines import PYTHON
from opblame.model.timing import LineTime

NO_SCOPE = "(no scope)"
NO_KERNEL = "(no kernel)"

_ADDRESS = re.compile(r"0[xX][0-9a-fA-F]+")
_PREFIXES = ("node", "launch", "kernel", "type", "scope", "layer")
"""These kinds of target can be named outright, as in `type:Conv`."""
_MAX_SUBSTRING_MATCHES = 4
_MAX_CLOSE_MATCHES = 3
_MAX_STAGES_IN_HINT = 6


class Target(NamedTuple):
    """Describes the thing that the user named."""

    kind: str
    """It is one of `_PREFIXES`, or `nodes` for those that match a pattern, `line`, `address` or `python`."""
    name: str
    launches: tuple[int, ...] = ()
    node: int | None = None
    """Only a node has this."""
    place: Place | None = None
    """Only a line or an address has this."""
    python: Selection | None = None
    """Only a line of Python has this."""
    parts: frozenset[tuple[int, int | None]] = frozenset()
    """A line of Python has these parts of launches, each given by the launch and the node of its time."""
    matching: frozenset[int] = frozenset()
    """A pattern of nodes' names stands for these."""

    def includes(self, capture: Capture, time: LineTime) -> bool:
        """Says whether the time was spent on this target."""
        if self.python:
            return (time.launch, time.node) in self.parts
        if time.launch not in self.launches:
            return False
        if self.matching:
            return not self.matching.isdisjoint(charged_nodes(capture, time))
        return self.node is None or self.node in charged_nodes(capture, time)


def node_id(name: str) -> str:
    """Returns what `blame` takes for a node, even one whose name looks like another target or a flag."""
    prefix, colon, _ = name.partition(":")
    if (colon and prefix in _PREFIXES) or name.startswith(("-", ROW_PREFIX)):
        return f"node:{name}"
    return name


def launch_number(id_: str) -> int:
    """Returns the N of `launch:N`."""
    return int(id_.partition(":")[2])


def scope_of_launch(capture: Capture, launch: Launch, depth: int | None = None) -> str:
    """Returns the scope of the launch's leading node, cut to `depth` levels."""
    return cut_scope(capture.nodes[launch.nodes[0]].scope if launch.nodes else "", depth)


def cut_scope(scope: str, depth: int | None) -> str:
    """Returns the first `depth` levels of a scope, as a row names them."""
    if depth:
        # A leading slash makes an empty first part, which is not a level.
        part_count = depth + 1 if scope.startswith("/") else depth
        scope = "/".join(scope.split("/", part_count)[:part_count])
    return scope or NO_SCOPE


def suggest(word: str, choices: Iterable[str], otherwise: str) -> str:
    """Returns a hint that names the choices most like `word`, or `otherwise` if none is like it."""
    from difflib import get_close_matches

    choices = list(dict.fromkeys(choices))
    similar = [choice for choice in choices if word.lower() in choice.lower()][:_MAX_SUBSTRING_MATCHES]
    if not similar:
        similar = get_close_matches(word, choices, _MAX_CLOSE_MATCHES)
    return f"did you mean: {', '.join(similar)}" if similar else otherwise


def find_stage(capture: Capture, word: str) -> str:
    """Returns a stage's name, given that name, its number, or the name of a pass that ran once."""
    stages = list(capture.stages.values())
    if word in capture.stages:
        return word
    if word.isdecimal() and int(word) < len(stages):
        return stages[int(word)].name
    runs = [stage.name for stage in stages if stage.title == word]
    if len(runs) == 1:
        return runs[0]
    if runs:
        choices = ", ".join(runs[:_MAX_STAGES_IN_HINT])
        if len(runs) > _MAX_STAGES_IN_HINT:
            choices += ", ..."
        raise OpblameError(f"pass '{word}' changed the IR {len(runs)} times", f"choose one: {choices}")
    if word == PYTHON and capture.python_source:
        raise OpblameError(
            "the lines of Python are no stage of the compiler",
            "`opblame show RUN python` lists them, and `opblame blame RUN FILE:LINE` follows one",
        )
    raise OpblameError(
        f"the capture has no stage '{word}'",
        suggest(word, capture.stages, "`opblame passes RUN` lists them"),
    )


def _launches_where(capture: Capture, predicate: Callable[[Launch], bool]) -> tuple[int, ...]:
    return tuple(index for index, launch in enumerate(capture.launches) if predicate(launch))


def _find_node(capture: Capture, name: str) -> Target | None:
    names = [node.name for node in capture.nodes]
    if name not in names:
        return None
    node = names.index(name)
    return Target("node", name, _launches_where(capture, lambda launch: node in launch.nodes), node=node)


def _find_layer(capture: Capture, name: str) -> Target | None:
    """Finds a row of `top --by layer`."""
    layers = layers_of(capture)
    launches = _launches_where(capture, lambda launch: layers.name_of_launch(launch) == name)
    return Target("layer", name, launches) if launches else None


def _find_scopes(capture: Capture, pattern: str, matches: Matcher) -> Target | None:
    scopes = {scope for scope in {node.scope for node in capture.nodes} if matches_scope(matches, scope)}
    launches = _launches_where(capture, lambda launch: scope_of_launch(capture, launch) in scopes)
    return Target("scope", pattern, launches) if launches else None


def _find_matching_nodes(capture: Capture, pattern: str, matches: Matcher) -> Target | None:
    nodes = frozenset(index for index, node in enumerate(capture.nodes) if matches(node.name))
    launches = _launches_where(capture, lambda launch: not nodes.isdisjoint(launch.nodes))
    return Target("nodes", pattern, launches, matching=nodes) if nodes else None


def _find_pattern(capture: Capture, word: str) -> Target | None:
    """Finds the layer of that name, or else all the scopes or the nodes whose names match."""
    if layer := _find_layer(capture, word):
        return layer
    prefix, _, rest = word.partition(":")
    pattern = rest if prefix in ("scope", "node", "layer") else word
    for matches in matchers(pattern):
        scopes = None if prefix == "node" else _find_scopes(capture, pattern, matches)
        nodes = None if prefix == "scope" else _find_matching_nodes(capture, pattern, matches)
        if scopes and nodes:  # As for `layer.*/attention/*`, which has both.
            return _find_matching_nodes(capture, pattern, partial(matches_scope, matches))
        if scopes or nodes:
            return scopes or nodes
    return None


def _find_by_kind(capture: Capture, kind: str, name: str) -> Target | None:
    """Finds the target that is written `kind:name`."""
    if kind == "node":
        return _find_node(capture, name)
    if kind == "layer":
        return _find_layer(capture, name)
    if kind == "launch":
        if not name.isdecimal() or int(name) >= len(capture.launches):
            return None
        return Target(kind, capture.launches[int(name)].name, (int(name),))
    predicates: dict[str, Callable[[Launch], bool]] = {
        "kernel": lambda launch: (launch.kernel or NO_KERNEL) == name,
        "type": lambda launch: launch.type == name,
        "scope": lambda launch: f"{scope_of_launch(capture, launch)}/".startswith(f"{name}/"),
    }
    launches = _launches_where(capture, predicates[kind])
    if not launches and kind == "type":  # A device's launch has the type of the innermost op.
        launches = _launches_where(
            capture, lambda launch: any(capture.nodes[node].type == name for node in launch.nodes[:1])
        )
    return Target(kind, name, launches) if launches else None


def _launches_of_instruction(capture: Capture, line: int) -> tuple[int, ...]:
    """Returns the launches of the kernel that contains a line of `asm`."""
    # In an imported sum, a launch is only one node's part of a function, so the function says nothing of it.
    if not capture.code or capture.about.is_sum:
        return ()
    names = {kernel.name for kernel in capture.code.kernels if kernel.first <= line <= kernel.last}
    return _launches_where(capture, lambda launch: launch.kernel in names)


def _find_address(capture: Capture, word: str) -> Target:
    """Finds the instruction whose bytes include the address."""
    code = capture.code
    if code is None:
        raise OpblameError("the capture has no machine code", "blame a node or a line instead")
    address = int(word, 16)
    line = bisect_right(code.addresses, address)
    if line:
        start = code.addresses[line - 1]
        length = len(code.encodings[line - 1]) // 2  # The encoding is in hexadecimal.
        if address < start + length:
            launches = _launches_of_instruction(capture, line)
            return Target("address", hex(start), launches, place=Place(ASM, line))
    raise OpblameError(f"no instruction is at {word}", "`opblame show RUN asm` lists the addresses")


def _find_line(capture: Capture, stage: str, number: int) -> Target:
    """Finds a line of a stage. The line that defines a node in `source` stands for that node."""
    stage = find_stage(capture, stage)
    listing = capture.listing(stage)
    if not 1 <= number <= len(listing):
        raise OpblameError(f"stage {stage} has no line {number}", f"its lines are 1 to {len(listing)}")
    line = listing[number]
    if stage == SOURCE and line.nodes:
        node = capture.nodes[line.nodes[0]]
        if node.line == number:
            return find_target(capture, f"node:{node.name}")
    if not line.op and line.parent:  # A closing brace or a continuation stands for its op.
        number = line.parent
    launches = _launches_of_instruction(capture, number) if stage == ASM else ()
    return Target("line", f"{stage}:{number}", launches, place=Place(stage, number))


def _find_launch_or_kernel(capture: Capture, word: str) -> Target | None:
    """Finds a launch by the name that `top` shows, or a kernel by a part of its name: `dispatch_31`."""
    launches = _launches_where(capture, lambda launch: launch.name == word and launch.kernel != word)
    if launches:
        return Target("launch", word, launches)

    whole_word = re.compile(rf"(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])")
    kernels = {launch.kernel for launch in capture.launches if launch.kernel}
    matching_kernels = [kernel for kernel in kernels if whole_word.search(kernel)]
    if len(matching_kernels) == 1 and "_" in word:
        return _find_by_kind(capture, "kernel", matching_kernels[0])

    # The word may be the last one in the brackets that end a launch's name.
    launches = _launches_where(capture, lambda launch: launch.name.endswith(f" {word})"))
    if len(launches) == 1:
        return Target("launch", capture.launches[launches[0]].name, launches)
    return None


def _find_python_line(capture: Capture, word: str) -> Target | None:
    selection = select(capture, word)
    if selection is None:
        return None
    times = [part.time for part in selection.parts]
    return Target(
        PYTHON,
        selection.name,
        launches=tuple(dict.fromkeys(time.launch for time in times)),
        python=selection,
        parts=frozenset((time.launch, time.node) for time in times),
    )


def find_target(capture: Capture, word: str) -> Target:
    """Returns the target that `word` names, or raises an error that suggests similar names."""
    prefix, colon, rest = word.partition(":")
    target = None
    if colon and prefix in _PREFIXES:
        target = _find_by_kind(capture, prefix, rest)
    target = target or _find_node(capture, word) or _find_launch_or_kernel(capture, word)
    target = target or _find_python_line(capture, word)
    if not target and "*" in word:
        target = _find_pattern(capture, word)
    if target:
        return target
    if _ADDRESS.fullmatch(word):
        return _find_address(capture, word)
    if colon and rest.isdecimal() and prefix not in _PREFIXES:
        return _find_line(capture, prefix, int(rest))
    if capture.python_source and names_python_file(capture, word):
        raise OpblameError(
            f"'{word}' is a whole file", f"name a line, as in {word}:12; `opblame show RUN python` lists them"
        )
    if "*" in word:
        raise OpblameError(
            f"no layer, scope or node matches '{word}'",
            suggest(
                word,
                (layer.name for layer in layers_of(capture).all),
                "`opblame top RUN --by layer` lists them",
            ),
        )
    choices = [node.name for node in capture.nodes] + [f"type:{launch.type}" for launch in capture.launches]
    raise OpblameError(
        f"the capture has no node, launch or kernel '{word}'",
        suggest(
            word, choices, "`opblame top RUN` lists them; a line is FILE:LINE or STAGE:LINE, an address 0x..."
        ),
    )


def slowest_nodes(capture: Capture, target: Target) -> list[int]:
    """Returns the nodes of a group or a pattern, by the time of their launches."""
    launches = slowest_first(capture, target.launches)
    nodes = dict.fromkeys(node for index in launches for node in capture.launches[index].nodes)
    if not target.matching:
        return list(nodes)
    return [*(node for node in nodes if node in target.matching), *sorted(target.matching.difference(nodes))]


def find_nodes(capture: Capture, word: str) -> tuple[Target, set[int]]:
    """Returns the target that `--node` names, and the nodes that it consists of."""
    target = find_target(capture, word)
    if target.place:
        raise OpblameError(f"--node takes a node or a launch, and '{word}' is a {target.kind}", "try `blame`")
    if target.python:
        return target, set(target.python.nodes)
    if target.node is not None:
        return target, {target.node}
    if target.matching:
        return target, set(target.matching)
    return target, {node for launch in target.launches for node in capture.launches[launch].nodes}
