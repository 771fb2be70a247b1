"""Reads the Python that Inductor writes to call its kernels, and makes a copy that times each launch."""

from __future__ import annotations

import ast
import re
from pathlib import Path
from time import monotonic_ns
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterator

_KERNEL_DEFINITION = re.compile(r"^(\w+) = async_compile\.cpp_pybinding\(.*'''$")
_PARAMETER = re.compile(r"(\w+)\s*[,)]")
_BOOKKEEPING = re.compile(
    r"assert_\w+|empty\w*|reinterpret_tensor|alloc_from_pool|copy_(if_)?misaligned|\w*args\.clear|self\.partitions"
    r"|\w*\.(item|size|stride|append)|(math|sympy)\.\w+|int|float|bool|min|max|len|range|list|tuple|"
)
"""A call of anything else is a launch. So work that we do not know is not taken for Python's time."""
_BUFFER = re.compile(r"(\w+_)?(buf\d+\w*|arg\d+_\d+|primals_\d+|_frozen_param\d+|_?(tensor_)?constant\w*)")
_VIEWS = ("reinterpret_tensor", "alloc_from_pool")
_NOT_OF_THE_MODEL = ("get_args", "benchmark_compiled_module")
_TIMED = """
_opblame_start = _opblame_now()
STATEMENT
_opblame_log((LINE, _opblame_start, _opblame_now()))
"""


def _text(expression: ast.AST) -> str:
    """Returns a dotted name as text, and an empty string for any other expression."""
    if isinstance(expression, ast.Attribute):
        return f"{_text(expression.value)}.{expression.attr}"
    return expression.id if isinstance(expression, ast.Name) else ""


def _buffers(*expressions: ast.AST) -> list[str]:
    names = [node.id for each in expressions for node in ast.walk(each) if isinstance(node, ast.Name)]
    return [name for name in names if _BUFFER.fullmatch(name)]


def _blocks(statement: Any) -> list[list[ast.stmt]]:
    return [getattr(statement, name) for name in ("body", "orelse") if hasattr(statement, name)]


def _statements(block: list[ast.stmt]) -> Iterator[tuple[list[ast.stmt], ast.stmt]]:
    """Yields the statements of a block and of those inside it, each with the list that it is in."""
    for statement in list(block):
        yield block, statement
        for inner in _blocks(statement):
            yield from _statements(inner)


class WrapperCode:
    """One generated module. A launch is known by its line there."""

    def __init__(self, module: Any, log: list[Any]) -> None:
        self._module = module
        self.text = Path(module.__file__).read_text(encoding="utf-8")
        self._lines = self.text.split("\n")
        self._kernels = {
            match[1]: number
            for number, match in enumerate(map(_KERNEL_DEFINITION.match, self._lines), 1)
            if match
        }
        """Each kernel is defined on that line, and its C++ starts on the next."""
        self._plain_code: dict[Any, Any] = {}
        self._timed_code: dict[Any, Any] = {}
        vars(module).update(_opblame_now=monotonic_ns, _opblame_log=log.append)
        for definition, function in self._functions():
            self._plain_code[function] = function.__code__
            self._timed_code[function] = self._with_timers(definition)

    def _functions(self) -> Iterator[tuple[Any, Any]]:
        """Yields a new tree of each function that runs the model or a loop's body, with that function."""
        if "def call(" not in self.text:  # With `cpp_wrapper`, C++ makes the launches.
            return
        for definition in ast.parse(self.text).body:
            if isinstance(definition, ast.FunctionDef) and definition.name not in _NOT_OF_THE_MODEL:
                yield definition, getattr(self._module, definition.name)
            elif isinstance(definition, ast.ClassDef):
                for method in definition.body:
                    if isinstance(method, ast.FunctionDef) and method.name == "call":
                        yield method, getattr(self._module, definition.name).call

    def _launched_call(self, statement: ast.stmt) -> ast.Call | None:
        call = statement.value if isinstance(statement, (ast.Expr, ast.Assign)) else None
        if not isinstance(call, ast.Call) or _BOOKKEEPING.fullmatch(_text(call.func)):
            return None
        # The body of a loop or of a branch has its own launches.
        return None if f"\ndef {_text(call.func)}(" in self.text else call

    def _with_timers(self, definition: ast.FunctionDef) -> Any:
        for block, statement in list(_statements(definition.body)):
            if self._launched_call(statement):
                start, _, end = ast.parse(_TIMED.replace("LINE", str(statement.lineno))).body
                position = block.index(statement)
                block[position : position + 1] = [start, statement, end]
        namespace: dict[str, Any] = {}
        exec(compile(ast.Module([definition], []), self._module.__file__, "exec"), namespace)
        return namespace[definition.name].__code__

    def switch_timers(self, on: bool) -> None:
        """Makes the module's functions run with their timers, or as Inductor wrote them."""
        for function, code in (self._timed_code if on else self._plain_code).items():
            function.__code__ = code

    def _cpp_lines(self, kernel: str) -> list[str]:
        start = self._kernels[kernel]
        return self._lines[start : self._lines.index("''')", start)]

    def kernels(self) -> dict[str, Any]:
        """Returns where each kernel's C++ is in this module, with its source file and its library."""
        kernels = {}
        for name, line in self._kernels.items():
            cpp = "\n".join(self._cpp_lines(name))
            library = Path(getattr(self._module, name).__self__.__file__)
            source = library.with_suffix(".cpp")
            text = source.read_text(encoding="utf-8") if source.exists() else ""
            kernels[name] = {
                "first": line + 1,
                "last": line + len(self._cpp_lines(name)),
                "library": str(library.resolve()),
                "source": source.name,
                "first_in_source": text[: text.index(cpp)].count("\n") + 1 if cpp in text else None,
            }
        return kernels

    def _accesses(self, statement: ast.stmt, call: ast.Call) -> tuple[list[str], list[str]]:
        """Returns the buffers that a launch reads, and those that it writes."""
        function = _text(call.func)
        reads: list[str] = []
        writes: list[str] = []
        if function in self._kernels:
            cpp = "\n".join(self._cpp_lines(function))
            signature = cpp[cpp.rindex('extern "C"') :].partition("{")[0]
            for parameter, argument in zip(_PARAMETER.findall(signature), call.args):  # noqa: B905
                if not parameter.startswith("out_ptr") and parameter != "Y":
                    reads += _buffers(argument)
                if "out_ptr" in parameter or parameter == "Y":
                    writes += _buffers(argument)
            return reads, writes
        reads += _buffers(call.func, *call.args)
        for keyword in call.keywords:
            (writes if keyword.arg == "out" else reads).extend(_buffers(keyword.value))
        if isinstance(statement, ast.Assign):
            writes += _buffers(*statement.targets)
        return reads, writes or reads[:1]

    def describe(self) -> dict[str, Any]:
        """Returns the launches, the buffers that are other names for one, and the parameters and results."""
        launches = []
        aliases = {}
        elements = {}
        parameters: list[str] = []
        results: list[Any] = []
        for definition, _ in self._functions():
            for _, statement in _statements(definition.body):
                call = self._launched_call(statement)
                if call:
                    reads, writes = self._accesses(statement, call)
                    launch = {"line": statement.lineno, "function": _text(call.func)}
                    launches.append({**launch, "reads": reads, "writes": writes})
                elif isinstance(statement, ast.Return) and definition.name == "call":
                    results = [
                        next(iter(_buffers(each)), None) for each in getattr(statement.value, "elts", ())
                    ]
                elif isinstance(statement, ast.Assign):
                    targets = _buffers(*statement.targets)
                    sources = _buffers(statement.value)
                    is_view = isinstance(statement.value, ast.Call) and _text(statement.value.func) in _VIEWS
                    if _text(statement.value) == "args" and definition.name == "call":
                        parameters = targets
                    elif targets and sources and isinstance(statement.value, ast.Subscript):
                        elements[targets[0]] = sources[0]
                    elif targets and sources and (is_view or isinstance(statement.value, ast.Name)):
                        is_reuse = self._lines[statement.lineno - 1].endswith("# reuse")
                        aliases[targets[0]] = {"of": sources[0], "is_reuse": is_reuse}
        return {
            "launches": launches,
            "aliases": aliases,
            "elements": elements,
            "parameters": parameters,
            "results": results,
        }
