"""A runtime may say where each op of its graph came from.

A tool reads those hints, and the matcher uses them. They are not stored in a capture, so an op that is read
from one has none.
"""

from dataclasses import dataclass, fields
from operator import attrgetter

from opblame.model.graph import Op


@dataclass(frozen=True)
class Hints:
    """These are the clues that a runtime gives to the nodes of the model that one op computes."""

    made_from: tuple[str, ...] = ()
    """The runtime says that the op holds earlier ops of these names. The list may be far from complete."""
    named_after: str = ""
    """The op's name suggests that it computes this tensor of the model, on the way to its own result."""
    ends_with: tuple[str, ...] = ()
    """The op's attributes say that it applies nodes of these types last."""
    is_time_guessed: bool = False
    """The events that were given to the op would fit another op as well."""


NO_HINTS = Hints()
_FIELDS_OF_OP = attrgetter(*(field.name for field in fields(Op)))


@dataclass(slots=True)
class HintedOp(Op):
    """This is an op of a runtime's graph, with the runtime's hints about it."""

    hints: Hints = NO_HINTS


def hints_of(op: Op) -> Hints:
    """Returns the op's hints, which are empty for a plain op."""
    return op.hints if isinstance(op, HintedOp) else NO_HINTS


def with_hints(op: Op, hints: Hints) -> HintedOp:
    """Returns a shallow copy of the op that has these hints."""
    hinted = HintedOp(*_FIELDS_OF_OP(op))
    hinted.hints = hints
    return hinted
