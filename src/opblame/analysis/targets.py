"""Finds what the user means: a stage, a node, a launch, a group of launches, a line or an address."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import NamedTuple

from opblame.analysis.totals import owners
from opblame.model.capture import Capture
from opblame.model.compilation import ASM, SOURCE, Launch, Place
from opblame.model.errors import OpblameError
from opblame.model.timing import LineTime

NO_SCOPE, NO_KERNEL = "(no scope)", "(no kernel)"

_ADDRESS = re.compile(r"0[xX][0-9a-fA-F]+")
_PREFIXES = ("node", "launch", "kernel", "type", "scope")


class Target(NamedTuple):
    kind: str
    name: str
    launches: tuple[int, ...] = ()
    node: int | None = None
    place: Place | None = None

    def holds(self, capture: Capture, time: LineTime) -> bool:
        return time.launch in self.launches and (self.node is None or self.node in owners(capture, time))


def node_id(name: str) -> str:
    """What `blame` takes for a node, even one whose name looks like another kind of target or a flag."""
    prefix, colon, _ = name.partition(":")
    return f"node:{name}" if (colon and prefix in _PREFIXES) or name.startswith("-") else name


def scope_of_launch(capture: Capture, launch: Launch, depth: int | None = None) -> str:
    scope = capture.nodes[launch.nodes[0]].scope if launch.nodes else ""
    if depth:
        scope = "/".join(scope.split("/")[: depth + scope.startswith("/")])
    return scope or NO_SCOPE


def suggest(word: str, choices: Iterable[str], otherwise: str) -> str:
    from difflib import get_close_matches

    choices = list(dict.fromkeys(choices))
    close = [choice for choice in choices if word.lower() in choice.lower()][:4]
    close = close or get_close_matches(word, choices, 3)
    return f"did you mean: {', '.join(close)}" if close else otherwise


def find_stage(capture: Capture, word: str) -> str:
    """By its name, its number, or the name of a pass that ran once."""
    stages = list(capture.stages.values())
    if word in capture.stages:
        return word
    if word.isdecimal() and int(word) < len(stages):
        return stages[int(word)].name
    runs = [stage.name for stage in stages if stage.title == word]
    if len(runs) == 1:
        return runs[0]
    if runs:
        some = ", ".join(runs[:6]) + ", ..." * (len(runs) > 6)
        raise OpblameError(f"pass '{word}' changed the IR {len(runs)} times", f"choose one: {some}")
    raise OpblameError(
        f"the capture has no stage '{word}'",
        suggest(word, capture.stages, "`opblame passes RUN` lists them"),
    )


def _launches(capture: Capture, test: Callable[[Launch], bool]) -> tuple[int, ...]:
    return tuple(index for index, launch in enumerate(capture.launches) if test(launch))


def _node(capture: Capture, name: str) -> Target | None:
    for index, node in enumerate(capture.nodes):
        if node.name == name:
            uses = tuple(i for i, launch in enumerate(capture.launches) if index in launch.nodes)
            return Target("node", name, uses, index)
    return None


def _prefixed(capture: Capture, kind: str, name: str) -> Target | None:
    if kind == "node":
        return _node(capture, name)
    if kind == "launch":
        known = name.isdecimal() and int(name) < len(capture.launches)
        return Target(kind, capture.launches[int(name)].name, (int(name),)) if known else None
    tests: dict[str, Callable[[Launch], bool]] = {
        "kernel": lambda launch: (launch.kernel or NO_KERNEL) == name,
        "type": lambda launch: launch.type == name,
        "scope": lambda launch: f"{scope_of_launch(capture, launch)}/".startswith(f"{name}/"),
    }
    found = _launches(capture, tests[kind])
    return Target(kind, name, found) if found else None


def _running(capture: Capture, instruction: int) -> tuple[int, ...]:
    """The launches of the kernel that holds a line of `asm`."""
    # Where a launch is only one node's part of a function, the function says nothing of it.
    kernels = capture.code.kernels if capture.code and not capture.about.is_sum else []
    names = {kernel.name for kernel in kernels if kernel.first <= instruction <= kernel.last}
    return _launches(capture, lambda launch: launch.kernel in names)


def _address(capture: Capture, word: str) -> Target:
    code, address = capture.code, int(word, 16)
    if code is None:
        raise OpblameError("the capture has no machine code", "blame a node or a line instead")
    line = bisect_right(code.addresses, address)
    if not line or address >= code.addresses[line - 1] + len(code.encodings[line - 1]) // 2:
        raise OpblameError(f"no instruction is at {word}", "`opblame show RUN asm` lists the addresses")
    return Target("address", hex(code.addresses[line - 1]), _running(capture, line), place=Place(ASM, line))


def _line(capture: Capture, stage: str, number: int) -> Target:
    stage = find_stage(capture, stage)
    listing = capture.listing(stage)
    if not 1 <= number <= len(listing):
        raise OpblameError(f"stage {stage} has no line {number}", f"its lines are 1 to {len(listing)}")
    if stage == SOURCE and listing[number].nodes and capture.nodes[listing[number].nodes[0]].line == number:
        return find_target(capture, f"node:{capture.nodes[listing[number].nodes[0]].name}")
    # A closing brace or a continuation stands for its op.
    number = number if listing[number].op else listing[number].parent or number
    launches = _running(capture, number) if stage == ASM else ()
    return Target("line", f"{stage}:{number}", launches, place=Place(stage, number))


def _loosely(capture: Capture, word: str) -> Target | None:
    """A launch by the name that `top` shows, or a kernel by a part of its name, such as `dispatch_31`."""
    if named := _launches(capture, lambda launch: launch.name == word and launch.kernel != word):
        return Target("launch", word, named)
    part = re.compile(rf"(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])")
    kernels = {launch.kernel for launch in capture.launches if launch.kernel and part.search(launch.kernel)}
    if len(kernels) == 1 and "_" in word:
        return _prefixed(capture, "kernel", kernels.pop())
    if len(named := _launches(capture, lambda launch: launch.name.endswith(f" {word})"))) == 1:
        return Target("launch", capture.launches[named[0]].name, named)
    return None


def find_target(capture: Capture, word: str) -> Target:
    prefix, colon, rest = word.partition(":")
    if found := (_prefixed(capture, prefix, rest) if colon and prefix in _PREFIXES else None):
        return found
    if found := _node(capture, word) or _loosely(capture, word):
        return found
    if _ADDRESS.fullmatch(word):
        return _address(capture, word)
    if colon and rest.isdecimal() and prefix not in _PREFIXES:
        return _line(capture, prefix, int(rest))
    choices = [node.name for node in capture.nodes] + [f"type:{launch.type}" for launch in capture.launches]
    raise OpblameError(
        f"the capture has no node, launch or kernel '{word}'",
        suggest(word, choices, "`opblame top RUN` lists them; a line is STAGE:LINE, an address 0x..."),
    )


def find_nodes(capture: Capture, word: str) -> tuple[Target, set[int]]:
    """For `--node`: the target, and the nodes whose lines are wanted."""
    target = find_target(capture, word)
    if target.place:
        raise OpblameError(f"--node takes a node or a launch, and '{word}' is a {target.kind}", "try `blame`")
    if target.node is not None:
        return target, {target.node}
    return target, {node for launch in target.launches for node in capture.launches[launch].nodes}
