"""Finds the tensors that each eager op reads and writes, in one inference under a dispatch mode.

A dispatch mode may change which ops run, so this inference gives nothing but dataflow, and only for those of
its calls that the plain inference makes too.
"""

from __future__ import annotations

import re
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from . import private
from .profiler import mark
from .statements import Statement, Unspellable, setting_text, spell_arguments
from .values import dtype_name, tensors_in

if TYPE_CHECKING:
    from collections.abc import Hashable


class Value(NamedTuple):
    """The type of a tensor, and where it lies."""

    dtype: str
    shape: list[int] | None
    strides: list[int] | None
    storage: str
    """This value was the first in the memory that it lies in."""


def is_plain(tensor: Any) -> bool:
    """Says whether a tensor is a strided piece of memory, unlike a sparse, nested or wrapped one."""
    is_wrapper = hasattr(tensor, "__tensor_flatten__")
    return bool(tensor.layout == torch.strided and not tensor.is_nested and not is_wrapper)


class Values:
    """Gives a name to each tensor of an inference. Each result of an op gets a new one, also in place."""

    def __init__(self) -> None:
        self.types: dict[str, Value] = {}
        self.constants: dict[str, Any] = {}
        """These tensors were read, and neither an op nor the caller made them."""
        self._weight_names: dict[Hashable, str] = {}
        self._name_by_view: dict[Hashable, str] = {}
        self._first_by_storage: dict[Hashable, str] = {}
        self._last_write: dict[str, str] = {}
        self._serial_numbers: dict[str, int] = {}
        self._counts: Counter[str] = Counter()
        self._kept: list[Any] = []
        self._live_storages: dict[str, Any] = {}

    def _storage_key(self, tensor: Any) -> Hashable:
        """A weak reference lets the memory go, and still keeps a later storage from taking the same key."""
        if is_plain(tensor):
            key: Hashable = StorageWeakRef(tensor.untyped_storage())
            return key
        self._kept.append(tensor)
        return id(tensor)

    def _view_key(self, tensor: Any) -> Hashable:
        """Two tensors with this key are the same values, as a parameter and its `detach()` are."""
        if not is_plain(tensor):
            return self._storage_key(tensor)
        geometry = (tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype)
        return self._storage_key(tensor), geometry

    def name_weights(self, weights: dict[str, Any]) -> None:
        """Takes the names that weights are to have, if they are read."""
        for name, tensor in weights.items():
            self._weight_names.setdefault(self._view_key(tensor), name)

    def new_name(self, hint: str) -> str:
        """Returns `hint`, or `hint_1` and so on if that is taken."""
        hint = re.sub(r"\W", "_", hint)
        if not hint or hint.isdecimal():  # A statement's code could not have it as a field.
            hint = f"value{hint}"
        name = hint
        while name in self._serial_numbers:
            self._counts[hint] += 1
            name = f"{hint}_{self._counts[hint]}"
        self._serial_numbers[name] = len(self._serial_numbers)
        return name

    def define(self, tensor: Any, hint: str) -> str:
        """Returns a new name for a tensor, by which it is read from now on."""
        name = self.new_name(hint)
        storage = self._first_by_storage.setdefault(self._storage_key(tensor), name)
        shape = None if tensor.is_nested else list(tensor.shape)
        strides = list(tensor.stride()) if is_plain(tensor) else None
        self.types[name] = Value(dtype_name(tensor.dtype), shape, strides, storage)
        self._name_by_view[self._view_key(tensor)] = name
        return name

    def take_freed(self) -> list[str]:
        """Returns the storages that were freed since the last call."""
        freed = [name for name, reference in self._live_storages.items() if reference.expired()]
        for name in freed:
            del self._live_storages[name]
        return freed

    def watch_storage(self, tensor: Any, name: str) -> None:
        """Has `take_freed` report the memory of an op's result, if that op allocated it."""
        if self.types[name].storage == name and is_plain(tensor):
            self._live_storages[name] = self._storage_key(tensor)

    def bind(self, tensor: Any, name: str) -> None:
        """Says that a tensor is a value which has its name already, as the result of a compiled graph has."""
        self._first_by_storage.setdefault(self._storage_key(tensor), self.types[name].storage)
        if self.types[name].shape is None and is_plain(tensor):  # The graph has it as symbols.
            self.types[name] = self.types[name]._replace(
                shape=list(tensor.shape), strides=list(tensor.stride())
            )
        self._name_by_view[self._view_key(tensor)] = name

    def read(self, tensor: Any) -> str:
        """Returns a tensor's name. One that has none is a constant."""
        key = self._view_key(tensor)
        if key not in self._name_by_view:
            self.constants[self.define(tensor, self._weight_names.get(key, "constant"))] = tensor
        return self._name_by_view[key]

    def order_writes(self, statement: Statement) -> None:
        """Fills in which writes in place a statement must follow, and takes note of its own."""
        for name in statement.inputs:
            write = self._last_write.get(self.types[name].storage) if name in self.types else None
            if write and self._serial_numbers[write] > self._serial_numbers[name]:
                statement.after.append(write)
        for name in statement.written:
            if statement.outputs and name in self.types:
                self._last_write[self.types[name].storage] = statement.outputs[0]


def _assignment(result: Any, names: list[str], call: str) -> str:
    targets = [f"{{{name}}}" for name in names]
    if isinstance(result, torch.Tensor):
        return f"{targets[0]} = {call}"
    if not isinstance(result, (list, tuple)) or not targets:
        return call
    if not all(item is None or isinstance(item, torch.Tensor) for item in result):
        raise Unspellable(call)
    words = ["_" if item is None else targets.pop(0) for item in result]
    return f"[{', '.join(words)}] = {call}"


class Dataflow:
    """Collects a statement for each call that a dispatch mode sees, and sets a mark with its number."""

    def __init__(self, values: Values) -> None:
        self.values = values
        self.statements: list[Statement] = []

    def on_call(self, op: Any, args: Any, kwargs: Any) -> Any:
        """Makes a call for the dispatch mode."""
        if not hasattr(op, "overloadpacket"):  # It is a loop or a branch, and no op of the profiler's.
            return op(*args, **kwargs)
        values = self.values
        hint = op.overloadpacket.__name__.strip("_")
        statement = Statement(inputs=[values.read(tensor) for tensor in tensors_in([args, kwargs])])
        written = tensors_in(private.written_arguments(op, args, kwargs))
        statement.written = [values.read(tensor) for tensor in written]
        if hint == "lift_fresh" and statement.inputs[0] in values.constants:
            values.constants[statement.inputs[0]] = args[0].clone()  # The model may go on to write it.
        named = {**dict(zip(private.parameter_names(op), args)), **kwargs}  # noqa: B905
        for key, value in named.items():
            if value is not None and not tensors_in(value):
                statement.settings[key] = setting_text(value)
        try:
            call = f"torch.ops.{op}({spell_arguments(args, kwargs, self._reference)})"
        except Unspellable:
            call = ""

        statement.freed_before = values.take_freed()
        result = op(*args, **kwargs)
        for tensor in tensors_in(result):
            statement.outputs.append(values.define(tensor, hint))
            values.watch_storage(tensor, statement.outputs[-1])
        try:
            statement.code = [_assignment(result, statement.outputs, call)] if call else None
        except Unspellable:
            statement.code = None
        values.order_writes(statement)
        mark(len(self.statements))
        self.statements.append(statement)
        return result

    def _reference(self, value: Any) -> str | None:
        return f"{{{self.values.read(value)}}}" if isinstance(value, torch.Tensor) else None


def joined(statements: list[Statement]) -> Statement:
    """Returns as one the statements that one op ran, such as the casts of autocast and the op itself."""
    if len(statements) == 1:
        return statements[0]
    made = {name for statement in statements for name in statement.outputs}
    whole = Statement(code=[])
    for statement in statements:
        whole.inputs += [name for name in statement.inputs if name not in made]
        whole.outputs = [*statement.outputs, *whole.outputs]  # The op's own result comes first.
        whole.written += statement.written
        whole.freed_before += statement.freed_before
        whole.after += [name for name in statement.after if name not in made]
        whole.settings = statement.settings
        if whole.code is not None and statement.code is not None:
            whole.code += statement.code
        else:
            whole.code = None
    return whole
