"""Gives each op of a trace the number of its whole name, which includes the shapes of its inputs."""

import json
from collections.abc import Sequence

from opblame.formats.chrome.typed_events import Arguments
from opblame.formats.timeline.events import EventName, Timeline, input_shapes
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op

MAX_CACHED_KEYS = 1 << 17
"""A cache of what events have in common is emptied at this size, since some traces never repeat a key."""


class OpNames:
    """Remembers the names that it has made, since a trace repeats a few of them millions of times."""

    def __init__(self, timeline: Timeline) -> None:
        self._names = timeline.names
        self._numbers: dict[tuple[int, bytes, str], int] = {}
        """The key is the bare name, the JSON of the shapes, and the call stack."""
        self._contractions: dict[tuple[int, bytes, str, bytes], int] = {}
        """Their key also has the JSON of the values, such as the strides."""

    def numbers(self, bare_names: Sequence[int], all_arguments: Sequence[Arguments]) -> list[int]:
        """Returns the number of the whole name of each op, given that of its name alone."""
        if len(self._numbers) + len(self._contractions) > MAX_CACHED_KEYS:
            self._numbers.clear()
            self._contractions.clear()
        numbers = []
        for bare_name, args in zip(bare_names, all_arguments, strict=True):
            key = bare_name, bytes(args.shapes), args.call_stack
            number = self._numbers.get(key)
            if number is None:
                number = self._look_up_slowly(key, args)
            numbers.append(number)
        return numbers

    def _look_up_slowly(self, key: tuple[int, bytes, str], args: Arguments) -> int:
        bare_name, shapes, _ = key
        name = self._names.in_order[bare_name]
        if kind_of_op(name.text) not in CONTRACTIONS:
            self._numbers[key] = self._number(name, args, operands="")
            return self._numbers[key]
        longer_key = (*key, bytes(args.values))
        if longer_key not in self._contractions:
            operands = b"[%s,%s]" % (shapes, bytes(args.values))
            self._contractions[longer_key] = self._number(name, args, operands.decode())
        return self._contractions[longer_key]

    def _number(self, bare_name: EventName, args: Arguments, operands: str) -> int:
        shapes = input_shapes(json.loads(bytes(args.shapes)))
        return self._names[EventName(bare_name.role, bare_name.text, shapes, None, operands, args.call_stack)]
