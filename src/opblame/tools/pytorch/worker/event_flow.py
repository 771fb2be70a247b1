"""Finds the tensors that each eager op reads and writes, from the profiler's events alone.

A real call of a user's program cannot be repeated under a dispatch mode, which might change its results. The
profiler lists each op's inputs and each allocation, but no results. So a result is learnt when a later op
reads it: it comes from the op that allocated its memory, or from one that made a view of that.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from . import private
from .dataflow import Value, Values, is_plain
from .statements import Statement
from .values import dtype_name

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from .profiler import Call

_VIEW_MAKERS = {"aten::as_strided", "aten::view", "aten::_unsafe_view", "aten::_reshape_alias", "aten::alias"}
_SEVERAL_VIEWS = ("split", "chunk", "unbind", "meshgrid", "broadcast_tensors")
_ATTENTION = "aten::scaled_dot_product_attention"
_IS_CAUSAL = 5
"""This is the position of that argument of attention."""


class _Seen(NamedTuple):
    """A tensor as the profiler lists it."""

    address: int | None
    """Its storage starts here."""
    identity: int
    dtype: Any
    sizes: tuple[int, ...]
    strides: tuple[int, ...]


def _seen_in(arguments: Iterable[Any]) -> Iterator[_Seen]:
    for argument in arguments:
        if isinstance(argument, list):
            yield from _seen_in(argument)
        elif hasattr(argument, "impl_ptr"):
            sizes, strides = tuple(argument.sizes), tuple(argument.strides)
            yield _Seen(argument.storage_data_ptr, argument.impl_ptr, argument.dtype, sizes, strides)


def _as_seen(tensor: Any) -> _Seen:
    address = tensor.untyped_storage().data_ptr()
    return _Seen(address, private.identity(tensor), tensor.dtype, tuple(tensor.shape), tensor.stride())


class _Storage:
    """One allocation."""

    def __init__(self, producer: Statement | None, hint: str = "", is_loose: bool = False) -> None:
        self.producer = producer
        self.hint = hint
        self.is_loose = is_loose
        """Python itself has allocated it between two ops, as it does for a number that an op is given."""
        self.first = ""
        self.names: dict[_Seen, str] = {}
        self.open_views: list[tuple[Statement, str]] = []
        """These ops have made a view of it that no op has read yet."""
        self.direct_views: list[tuple[Statement, str]] = []
        """These have made one of its first value."""


class EventFlow:
    """Has a statement for each call of an eager op."""

    def __init__(self, inputs: dict[str, Any], weights: dict[str, Any]) -> None:
        self.values = Values()
        self.statements: dict[int, Statement] = {}
        """The key is the call's start."""
        self._storages: dict[int | None, _Storage] = {}
        self._weight_names = {private.identity(tensor): name for name, tensor in weights.items()}
        self._freed: list[str] = []
        self.inputs = []
        for name, tensor in inputs.items():
            if is_plain(tensor):
                seen = _as_seen(tensor)
                self.inputs.append(self._define(seen, self._storage_of(seen), name))

    def read_events(self, events: Iterable[Any], calls: dict[int, Call]) -> None:
        """Takes in the profiler's tree of events. `calls` has the ops, by the start of their events."""
        for event in events:
            allocation = private.allocation_of(event)
            call = None if allocation else calls.get(event.start_time_ns)
            if allocation:
                self._allocate(*allocation, _Storage(None, is_loose=True))
            elif call and call.name == event.name:
                self.statements[call.start] = self._statement(event, call)
            else:
                self.read_events(event.children, calls)

    def read_result(self, tensor: Any) -> str:
        """Returns the name of one of the model's results."""
        return self._read(_as_seen(tensor)) if is_plain(tensor) else ""

    def _storage_of(self, seen: _Seen) -> _Storage:
        if not seen.address:  # Empty and opaque tensors have none, and so share none.
            return _Storage(None)
        return self._storages.setdefault(seen.address, _Storage(None))

    def _allocate(self, address: int, size: int, storage: _Storage) -> None:
        """Takes in an allocation, or with a negative size its end."""
        earlier = self._storages.pop(address, None)
        if earlier and earlier.producer and earlier.first:
            self._freed.append(earlier.first)
        if size > 0:
            self._storages[address] = storage

    def _define(self, seen: _Seen, storage: _Storage, hint: str) -> str:
        name = storage.names[seen] = self.values.new_name(hint)
        storage.first = storage.first or name
        strides = list(seen.strides) if len(seen.strides) == len(seen.sizes) else None
        self.values.types[name] = Value(dtype_name(seen.dtype), list(seen.sizes), strides, storage.first)
        return name

    def _read(self, seen: _Seen) -> str:
        """Returns a tensor's name, and adds a new one to the results of the op that made it.

        If several ops may have made a view, it counts for the one from which all of them descend, if any.
        """
        storage = self._storage_of(seen)
        if seen in storage.names:
            return storage.names[seen]
        makers = storage.open_views
        if seen.identity in self._weight_names:
            makers = []
        elif storage.producer and not makers:
            makers = [(storage.producer, storage.hint)]
        if not makers:
            name = self._define(seen, storage, self._weight_names.get(seen.identity, "constant"))
            self.values.constants[name] = None
            return name
        if len(makers) > 1:
            makers = storage.direct_views
        elif not any(word in makers[0][1] for word in _SEVERAL_VIEWS):
            storage.open_views = []
        if len(makers) != 1:
            return self._define(seen, storage, "view")
        statement, hint = makers[0]
        statement.outputs.append(self._define(seen, storage, hint))
        return statement.outputs[-1]

    def _statement(self, event: Any, call: Call) -> Statement:
        arguments = event.extra_fields.inputs
        tensors = [seen for seen in _seen_in(arguments) if seen.sizes or not self._storage_of(seen).is_loose]
        statement = Statement(inputs=list(map(self._read, tensors)), freed_before=self._freed)
        self._freed = []
        if call.name == _ATTENTION:  # Other settings are left out, since they may be values of the inputs.
            statement.settings["is_causal"] = str(bool(arguments[_IS_CAUSAL]))

        function = call.name.rpartition("::")[2]
        hint = function.strip("_")
        allocated = self._allocate_inside(event, statement, hint)
        if not tensors:
            return statement
        storage = self._storage_of(tensors[0])
        if function.endswith("_") and not function.endswith("__"):
            statement.written = statement.inputs[:1]
            statement.outputs.append(self._define(tensors[0], storage, hint))
        elif not allocated and not _VIEW_MAKERS.isdisjoint([call.name, *call.nested]):
            storage.open_views.append((statement, hint))
            if statement.inputs[0] == storage.first:
                storage.direct_views.append((statement, hint))
        return statement

    def _allocate_inside(self, event: Any, statement: Statement, hint: str) -> set[int]:
        """Takes in the allocations of an op, and returns the addresses of those that outlast it."""
        allocated = set()
        pending = event.children[::-1]
        while pending:
            inner = pending.pop()
            allocation = private.allocation_of(inner)
            if allocation is None:
                pending += inner.children[::-1]
                continue
            address, size = allocation
            self._allocate(address, size, _Storage(statement, hint))
            if size > 0:
                allocated.add(address)
            else:
                allocated.discard(address)
        return allocated
