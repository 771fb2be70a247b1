"""Finds the context of each of some moments of the host, such as those of its launch calls."""

from typing import NamedTuple

import numpy as np

from opblame.build.device.backward import backward_links
from opblame.build.device.contexts import Context, Entered, enter, enter_backward
from opblame.formats.timeline.columns import Numbers, groups_of
from opblame.formats.timeline.events import Timeline, check_op_count
from opblame.formats.timeline.nesting import nest

NO_EVENT = -1
_OUTSIDE_ALL = 0
"""This is the number of the empty context."""
_CONTEXTS_PER_OP = 10
"""A frame or an inner op makes a context too, so there may be this many times as many as distinct ops."""


class Sites(NamedTuple):
    """These columns have an entry for each moment."""

    context: Numbers
    op_call: Numbers
    """This tells one call of the context's op from another. It is `NO_EVENT` outside all ops."""
    counted_call: Numbers
    """This does the same for the op whose operations are counted."""

    @classmethod
    def nowhere(cls, count: int) -> "Sites":
        """Returns sites that nothing encloses."""
        return cls(np.full(count, _OUTSIDE_ALL), np.full(count, NO_EVENT), np.full(count, NO_EVENT))


class SiteFinder:
    """Numbers the contexts that it finds, in any number of timelines."""

    def __init__(self) -> None:
        self.contexts = [Context()]
        self._event_count = 0

    def add_context(self, context: Context) -> int:
        """Returns the number of a new context."""
        self.contexts.append(context)
        return len(self.contexts) - 1

    def find(self, timeline: Timeline, threads: Numbers, moments: Numbers) -> Sites:
        """Returns the site of each moment of each thread. The backward pass has its forward ops' scopes."""
        walk = _Walk(self, timeline)
        links = backward_links(timeline)
        forward = self._find(
            walk, links["forward_thread"], links["forward_start"], links[:0], np.zeros(0, int)
        )
        return self._find(walk, threads, moments, links, forward.context)

    def _find(
        self, walk: "_Walk", threads: Numbers, moments: Numbers, links: Numbers, forward: Numbers
    ) -> Sites:
        sites = Sites.nowhere(len(moments))
        for thread, chosen in groups_of(threads):
            is_own = links["thread"] == thread
            events = np.concatenate([walk.timeline.ranges_of(thread), walk.timeline.frames_of(thread)])
            # A link stands for an event just outside its function. Its name is the forward context, below 0.
            names = np.append(~forward[is_own], events["name"])
            starts = np.append(links["start"][is_own], events["start"])
            ends = np.append(links["end"][is_own], events["end"])
            del events
            nesting = nest(starts, ends, moments[chosen])
            found = walk.down(names[nesting.ranges].tolist(), nesting.parents, self._event_count)
            self._event_count += len(nesting.parents)
            for column, of_members in zip(sites, found, strict=True):
                column[chosen] = of_members[nesting.innermost]
        return sites


class _Walk:
    """Walks trees of one timeline's events. The same event in the same context is entered only once."""

    def __init__(self, finder: SiteFinder, timeline: Timeline) -> None:
        self.timeline = timeline
        self._finder = finder
        self._entered: dict[tuple[int, int], tuple[int, bool, bool]] = {}
        """A context and a name lead to a context, with the other two fields of `Entered`."""

    def _enter(self, outer: int, name: int) -> tuple[int, bool, bool]:
        contexts = self._finder.contexts
        if name < 0:
            entered = Entered(enter_backward(contexts[~name])._replace(inner=contexts[outer].inner))
        else:
            entered = enter(contexts[outer], self.timeline.names.in_order[name])
        inner = outer if entered.context is contexts[outer] else self._finder.add_context(entered.context)
        check_op_count(len(contexts) // _CONTEXTS_PER_OP, self.timeline.shown)
        self._entered[outer, name] = inner, entered.starts_op, entered.starts_count
        return self._entered[outer, name]

    def down(self, names: list[int], parents: list[int], first_event: int) -> Sites:
        """Returns the site inside each member of a tree, and last that outside them all."""
        contexts = [_OUTSIDE_ALL] * (len(names) + 1)
        op_calls = [NO_EVENT] * len(contexts)
        counted_calls = [NO_EVENT] * len(contexts)
        known = self._entered.get
        for member, (name, parent) in enumerate(zip(names, parents, strict=True)):
            outer = contexts[parent]
            contexts[member], starts_op, starts_count = known((outer, name)) or self._enter(outer, name)
            op_calls[member] = first_event + member if starts_op else op_calls[parent]
            counted_calls[member] = first_event + member if starts_count else counted_calls[parent]
        return Sites(np.array(contexts), np.array(op_calls), np.array(counted_calls))
