"""Turns the arguments that stand for a SavedModel's variables into ops, in the normal form.

A variable that is only read becomes a constant. Any other becomes a `tf.VarHandleOp`, and gets its value from
the private function `INITIALIZER`, which has three ops for each: a constant, a handle and an assignment.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from opblame.formats.mlir.syntax import STRING, quote, unquote

INITIALIZER = "opblame_initial_values"

_GLOBAL = '"tf_saved_model.global_tensor"'
_NAME = re.compile(rf"sym_name = ({STRING})")
_VALUE = re.compile(r"value = (dense<.*> : tensor<[^ ]*?>)(?=\}|, )")
_ARGUMENT = re.compile(r"(%\w+): (tensor<\S*>)(?: \{([^{}]*)\})?(?:, )?")
_BOUND = re.compile(rf"tf_saved_model\.bound_input = @({STRING}|[\w$.]+)")


def _handle(result: str, variable: str, kind: str, name: str) -> str:
    attributes = f'<{{container = "", shared_name = {quote(variable)}}}>'
    return f'    {result} = "tf.VarHandleOp"() {attributes} : () -> {kind} loc({quote(name)})'


def _handle_type(value: str) -> str:
    return f"tensor<!tf_type.resource<{value.rpartition(' : ')[2]}>>"


def _in_place_of(argument: re.Match[str], variable: str, value: str) -> list[str]:
    """A handle must say what it holds, and an argument's type need not."""
    name, stated, full = argument[1], argument[2], _handle_type(value)
    if stated == full:
        return [_handle(name, variable, full, variable)]
    cast = f'    {name} = "tf.Cast"({name}_typed) : ({full}) -> {stated} loc({quote(variable)})'
    return [_handle(f"{name}_typed", variable, full, variable), cast]


def _constant(result: str, value: str, location: str) -> str:
    return f'    {result} = "tf.Const"() <{{value = {value}}}> : () -> {value.rpartition(" : ")[2]}{location}'


def _initializer(values: Mapping[str, str]) -> Iterator[str]:
    yield f"  func.func private @{INITIALIZER}() {{"
    for number, (variable, value) in enumerate(values.items()):
        name, tensor = f"{variable}/initial", value.rpartition(" : ")[2]
        handle = _handle_type(value)
        yield _constant(f"%value{number}", value, f" loc({quote(name)})")
        yield _handle(f"%handle{number}", variable, handle, name)
        operands = f"(%handle{number}, %value{number}) : ({handle}, {tensor}) -> ()"
        yield f'    "tf.AssignVariableOp"{operands} loc({quote(name)})'
    yield from ("    return loc(unknown)", "  } loc(unknown)")


def _functions(lines: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The index of each function's first line, and of the line after its last."""
    starts = [index for index, line in enumerate(lines) if line.startswith("  func.func ")]
    return zip(starts, [*starts[1:], len(lines)], strict=True)


def _uses(argument: str, lines: Sequence[str], body: range) -> list[int]:
    use = re.compile(rf"{argument}\b")
    return [index for index in body if "dense<" not in lines[index] and use.search(lines[index])]


def with_variables(normal_form: str, captured: Mapping[str, str] | None = None) -> str:
    """`captured` has the values of the variables that are the last arguments of `main`, by their names."""
    if _GLOBAL not in normal_form and not captured:
        return normal_form
    lines, values = [], dict(captured or {})
    for line in normal_form.split("\n"):
        name, value = (_NAME.search(line), _VALUE.search(line)) if _GLOBAL in line else (None, None)
        if name and value:
            values[unquote(name[1])] = value[1]
        else:
            lines.append(line)
    bindings = []
    for start, end in _functions(lines):
        arguments = list(_ARGUMENT.finditer(lines[start]))
        bound = [(each, unquote(found[1])) for each in arguments if (found := _BOUND.search(each[3] or ""))]
        if captured and "@main(" in lines[start]:
            bound = list(zip(arguments[-len(captured) :], captured, strict=True))
        for argument, variable in bound:
            if variable in values:
                bindings.append((start, argument, variable, _uses(argument[1], lines, range(start + 1, end))))
    kept = {
        variable: values[variable]
        for _, _, variable, uses in bindings
        if any('= "tf.ReadVariableOp"(' not in lines[index] for index in uses)
    }
    for start, argument, variable, uses in bindings:
        lines[start] = lines[start].replace(argument[0], "", 1).replace(", )", ")", 1)
        if variable in kept:
            lines[start] = "\n".join([lines[start], *_in_place_of(argument, variable, values[variable])])
            continue
        for index in uses:
            result, location = lines[index].split()[0], lines[index][lines[index].rindex(" loc(") :]
            lines[index] = _constant(result, values[variable], location)
    # What is left is a plain module, which would not pass as one of a SavedModel.
    lines[0] = re.sub(r"tf_saved_model\.semantics(, )?", "", lines[0]).replace(", }", "}")
    if kept:
        lines[-1:-1] = _initializer(kept)
    return "\n".join(lines)
