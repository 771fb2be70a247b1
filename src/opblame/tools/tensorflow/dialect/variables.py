"""Turns the arguments that stand for a SavedModel's variables into ops, in the normal form.

A variable that is only read becomes a constant. Any other becomes a `tf.VarHandleOp`, and gets its value from
the private function `INITIALIZER`, which has three ops for each: a constant, a handle and an assignment.

A variable's *value* is here the text of an attribute, such as `dense<1.0> : tensor<f32>`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from opblame.formats.elided_weights import STRING
from opblame.formats.mlir.syntax import quote, unquote

INITIALIZER = "opblame_initial_values"

_GLOBAL_TENSOR = '"tf_saved_model.global_tensor"'
_GLOBAL_NAME = re.compile(rf"sym_name = ({STRING})")
_GLOBAL_VALUE = re.compile(r"value = (dense<.*> : tensor<[^ ]*?>)(?=\}|, )")
_ARGUMENT = re.compile(r"(?P<name>%\w+): (?P<type>tensor<\S*>)(?: \{(?P<attributes>[^{}]*)\})?(?:, )?")
_BOUND_INPUT = re.compile(rf"tf_saved_model\.bound_input = @({STRING}|[\w$.]+)")


class _Binding(NamedTuple):
    """One argument of a function that stands for a variable. Lines are given by their index."""

    header_line: int
    argument: re.Match[str]
    variable: str
    use_lines: list[int]


def _type_of(value: str) -> str:
    return value.rpartition(" : ")[2]


def _handle_type_of(value: str) -> str:
    return f"tensor<!tf_type.resource<{_type_of(value)}>>"


def _handle_op(result: str, variable: str, handle_type: str, op_name: str) -> str:
    attributes = f'<{{container = "", shared_name = {quote(variable)}}}>'
    return f'    {result} = "tf.VarHandleOp"() {attributes} : () -> {handle_type} loc({quote(op_name)})'


def _constant_op(result: str, value: str, location: str) -> str:
    return f'    {result} = "tf.Const"() <{{value = {value}}}> : () -> {_type_of(value)}{location}'


def _ops_for_argument(binding: _Binding, value: str) -> list[str]:
    """Returns the ops that define the argument's name as the variable's handle.

    A handle must say what it holds, and an argument's type need not, so a cast may follow.
    """
    name = binding.argument["name"]
    argument_type = binding.argument["type"]
    variable = binding.variable
    handle_type = _handle_type_of(value)
    if argument_type == handle_type:
        return [_handle_op(name, variable, handle_type, op_name=variable)]
    return [
        _handle_op(f"{name}_typed", variable, handle_type, op_name=variable),
        f'    {name} = "tf.Cast"({name}_typed) : ({handle_type}) -> {argument_type} loc({quote(variable)})',
    ]


def _initializer_lines(values: Mapping[str, str]) -> Iterator[str]:
    yield f"  func.func private @{INITIALIZER}() {{"
    for number, (variable, value) in enumerate(values.items()):
        op_name = f"{variable}/initial"
        location = f" loc({quote(op_name)})"
        handle_type = _handle_type_of(value)
        yield _constant_op(f"%value{number}", value, location)
        yield _handle_op(f"%handle{number}", variable, handle_type, op_name)
        signature = f"({handle_type}, {_type_of(value)}) -> ()"
        yield f'    "tf.AssignVariableOp"(%handle{number}, %value{number}) : {signature}{location}'
    yield "    return loc(unknown)"
    yield "  } loc(unknown)"


def _split_off_globals(normal_form: str) -> tuple[list[str], dict[str, str]]:
    """Returns the lines that define no global tensor, and the value of each global tensor by its name."""
    lines = []
    values = {}
    for line in normal_form.split("\n"):
        if _GLOBAL_TENSOR in line:
            name = _GLOBAL_NAME.search(line)
            value = _GLOBAL_VALUE.search(line)
            if name and value:
                values[unquote(name[1])] = value[1]
                continue
        lines.append(line)
    return lines, values


def _variable_arguments(header: str, captured: Mapping[str, str]) -> list[tuple[re.Match[str], str]]:
    """Returns each argument in a function's header that stands for a variable, with that variable's name."""
    arguments = list(_ARGUMENT.finditer(header))
    if captured and "@main(" in header:
        return list(zip(arguments[-len(captured) :], captured, strict=True))
    bound = []
    for argument in arguments:
        if bound_input := _BOUND_INPUT.search(argument["attributes"] or ""):
            bound.append((argument, unquote(bound_input[1])))
    return bound


def _find_bindings(lines: Sequence[str], captured: Mapping[str, str]) -> Iterator[_Binding]:
    headers = [index for index, line in enumerate(lines) if line.startswith("  func.func ")]
    for header, end in zip(headers, [*headers[1:], len(lines)], strict=True):
        for argument, variable in _variable_arguments(lines[header], captured):
            use = re.compile(rf"{argument['name']}\b")
            body = range(header + 1, end)
            use_lines = [index for index in body if "dense<" not in lines[index] and use.search(lines[index])]
            yield _Binding(header, argument, variable, use_lines)


def _is_only_read(binding: _Binding, lines: Sequence[str]) -> bool:
    return all('= "tf.ReadVariableOp"(' in lines[index] for index in binding.use_lines)


def _read_as_constant(read_op: str, value: str) -> str:
    result = read_op.split()[0]
    location = read_op[read_op.rindex(" loc(") :]
    return _constant_op(result, value, location)


def with_variables(normal_form: str, captured: Mapping[str, str] | None = None) -> str:
    """Returns the normal form with ops in the place of the arguments that stand for variables.

    `captured` has the values of the variables that are the last arguments of `main`, by their names.
    """
    if _GLOBAL_TENSOR not in normal_form and not captured:
        return normal_form
    captured = captured or {}
    lines, global_values = _split_off_globals(normal_form)
    values = {**captured, **global_values}
    bindings = [binding for binding in _find_bindings(lines, captured) if binding.variable in values]
    mutable = {
        binding.variable: values[binding.variable]
        for binding in bindings
        if not _is_only_read(binding, lines)
    }

    for binding in bindings:
        value = values[binding.variable]
        header = lines[binding.header_line].replace(binding.argument[0], "", 1).replace(", )", ")", 1)
        if binding.variable in mutable:
            # The new ops join the header's entry, so that the indices of the other lines stay valid.
            header = "\n".join([header, *_ops_for_argument(binding, value)])
        else:
            for index in binding.use_lines:
                lines[index] = _read_as_constant(lines[index], value)
        lines[binding.header_line] = header

    # What is left is a plain module, which would not pass as one of a SavedModel.
    lines[0] = re.sub(r"tf_saved_model\.semantics(, )?", "", lines[0]).replace(", }", "}")
    if mutable:
        closing_brace = lines.pop()
        lines += [*_initializer_lines(mutable), closing_brace]
    return "\n".join(lines)
