"""Ties the ops that onnx-mlir's reports and markers name to nodes, and makes launches of the timed ones."""

from collections.abc import Iterable, Mapping, Sequence

from opblame.build.launches import make_launch, unmatched_launch
from opblame.build.mlir.node_order import place_by_order
from opblame.formats.mlir.locations import Index
from opblame.formats.mlir.onnx_dialect import Found, Timer, is_made_up, likely_nodes, named_lines, onnx_type
from opblame.model.compilation import SOURCE, Basis, Launch, Listing, Node, Place, Remark, group_name
from opblame.model.graph import Graph
from opblame.model.op_kinds import Kind, kind_of_op
from opblame.tools.onnx_mlir.reports import OpRemark

CONSTANT_OPS = ("onnx.Constant", "onnx.NoValue")

Owners = tuple[Sequence[int], Basis | None]
"""An op's nodes, the leading one first."""

_ELEMENTWISE = (Kind.ARITHMETIC, Kind.FUNCTION, Kind.CAST)


def nodes_of_reports(timers: Sequence[Timer]) -> dict[str, str]:
    """With no model: each node's type, by name."""
    types: dict[str, str] = {}
    for (op, _), name in zip(timers, likely_nodes(timers), strict=True):
        if op not in CONSTANT_OPS:
            kind = "Conv" if op == "onnx.Im2Col" else onnx_type(op)
            types[name] = max(types.get(name, kind), kind, key=kind_of_op)
    return types


def source_lines(source: Index, stated: Mapping[Timer, Found], timers: Sequence[Timer]) -> dict[Timer, Found]:
    """`timers` are in the order of the program, and `stated` are those that a dump has shown."""
    work = [timer for timer in timers if timer[0] not in CONSTANT_OPS]
    # The counters differ from one compilation to the next, and a made-up name is nothing but its counter.
    shown = iter(stated)
    if not all(timer in shown for timer in work if is_made_up(timer[1])):
        stated = {timer: lines for timer, lines in stated.items() if not is_made_up(timer[1])}
    found = {timer: stated.get(timer) or named_lines(source, *timer) for timer in work}
    # A real name that is no node's is a sign of another model, which the order would hide.
    ordered = [timer for timer in work if found[timer][0] or is_made_up(timer[1])]
    for index, line in place_by_order(
        source.listing, [(each[0], found[each][0]) for each in ordered]
    ).items():
        found[ordered[index]] = (line,), "guessed"
    return found


def with_silent_followers(graph: Graph, listing: Listing, found: Mapping[Timer, Found]) -> dict[Timer, Found]:
    """A chain of elementwise ops becomes one loop, and only its first op has a timer."""
    timed = {line for lines, _ in found.values() for line in lines}
    users: dict[str, list[int]] = {}
    for _, op in graph.walk():
        for name in dict.fromkeys(op.inputs):
            users.setdefault(name, []).append(op.line)
    only_user = {
        op.line: users[op.outputs[0]][0]
        for owner, op in graph.walk()
        if len(op.outputs) == 1
        and len(users.get(op.outputs[0], ())) == 1
        and op.outputs[0] not in owner.outputs
    }
    result = dict(found)
    for timer, (lines, _) in reversed(list(found.items())):
        while lines and kind_of_op(onnx_type(timer[0])) in _ELEMENTWISE:
            line = only_user.get(max(lines))
            if line is None or line in timed or kind_of_op(onnx_type(listing[line].op)) not in _ELEMENTWISE:
                break
            timed.add(line)
            lines = (*lines, line)
            result[timer] = lines, "guessed"
    return result


def timer_launches(
    nodes: Sequence[Node], timers: Sequence[Timer], owners: Mapping[Timer, Owners]
) -> tuple[list[Launch], dict[Timer, int]]:
    """The launches, and each timer's. Each op has code of its own, and so a kernel. All constants are one."""
    launches: list[Launch] = []
    numbers: dict[Timer, int] = {}
    constants = None
    for timer in timers:
        (op, name), (ids, basis), numbers[timer] = timer, owners.get(timer, ((), None)), len(launches)
        kind, kernel, members = onnx_type(op), f"{op}.{len(launches)}", [nodes[node] for node in ids]
        if op in CONSTANT_OPS and constants is not None:
            numbers[timer] = constants
        elif op in CONSTANT_OPS:
            constants = len(launches)
            launches.append(unmatched_launch("the timers of constants", "Constant"))
        elif members:
            is_part = kind != onnx_type(members[0].type) or name != members[0].name
            title, lead = group_name(members) + f" ({kind} {name})" * is_part, Place(SOURCE, members[0].line)
            launches.append(
                make_launch(nodes, ids, basis, op_type=kind, kernel=kernel, lead=lead, name=title)
            )
        else:
            launches.append(unmatched_launch(f"{kind} {name}", kind, kernel))
    return launches, numbers


def node_remarks(
    remarks: Iterable[OpRemark], owners: Mapping[Timer, Sequence[int]]
) -> tuple[list[Remark], list[str]]:
    """Each on the leading node of its op; and a note on those that have none."""
    placed = [(owners.get((each.op, each.name)), each) for each in remarks]
    lost = [each.name for nodes, each in placed if not nodes]
    notes = (
        [f"remarks on ops without a node are left out: {len(lost):,}, the first on {lost[0]}"] if lost else []
    )
    return [Remark(nodes[0], *each[2:]) for nodes, each in placed if nodes], notes


def leading_first(listing: Listing, lines: Sequence[int]) -> list[int]:
    """The nodes of these lines."""
    ordered = [listing.leading(sorted(lines)), *sorted(lines)] if lines else []
    return list(dict.fromkeys(node for line in ordered for node in listing[line].nodes))
