"""Turns the text of a module into the normal form, through TensorFlow's own parser."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import tensorflow as tf

from opblame.io.plain_text import clean_lines, clean_text, refuse_other_encodings
from opblame.model.errors import ExecutorError, OpblameError, ParseError, UnsupportedOpError
from opblame.tools.tensorflow.dialect.module import Module, Position
from opblame.tools.tensorflow.dialect.module_text import ModernisedText, normal_form
from opblame.tools.tensorflow.dialect.parser import parse
from opblame.tools.tensorflow.dialect.variables import with_variables

_TO_FUNCTIONAL_FORM = "func.func(tf-executor-to-functional-conversion)"
_DIAGNOSTIC = re.compile(
    r"(?:^|\s)(?:-:(?P<line>\d+):(?P<column>\d+)|(?P<location>.*?)): error: (?P<reason>.*)", re.MULTILINE
)
_UNKNOWN_OP = re.compile(r"unregistered|custom op .* is unknown|[dD]ialect `.*not found")
_V1_CONTROL_FLOW = re.compile(r"tf_executor\.(Switch|Merge|Enter|Exit|NextIteration|LoopCond|_SwitchN)")
_MAX_REASON_LENGTH = 300
_MAX_LOCATION_LENGTH = 100


class NormalisedModule(NamedTuple):
    """A module's normal form, and what that says."""

    text: str
    module: Module


def _parse_error(message: str, source: ModernisedText, file_name: str) -> ExecutorError:
    """Turns the message of TensorFlow's parser into an error about the text that the user gave."""
    diagnostic = _DIAGNOSTIC.search(message)
    reason = diagnostic["reason"] if diagnostic else message.strip().partition("\n")[0]
    reason = reason[:_MAX_REASON_LENGTH]
    position = None
    where = file_name or "the module"
    if diagnostic and diagnostic["line"]:
        line = int(diagnostic["line"])
        position = Position(line, source.original_column(line, int(diagnostic["column"])))
        where = position.describe(file_name)
    elif diagnostic and diagnostic["location"] != "<unknown>:0":
        where += f", at {diagnostic['location'][:_MAX_LOCATION_LENGTH]}"

    if "not supported" in reason:
        v1_op = _V1_CONTROL_FLOW.search(source.text)
        if v1_op:
            return UnsupportedOpError(
                f"{where}: {v1_op[0]} is control flow of TensorFlow 1",
                "export it with control flow v2, which makes tf.If and tf.While",
                *(position or ()),
            )
    error_type = UnsupportedOpError if _UNKNOWN_OP.search(reason) else ParseError
    hint = "check that the text is whole, and in TensorFlow's dialects"
    return error_type(f"{where}: {reason}", hint, *(position or ()))


def _decode(content: str | bytes, file_name: str) -> str:
    """Returns clean text without NUL characters. Raises `ParseError` for an encoding that is not read."""
    if isinstance(content, bytes):
        text = clean_text(content)
    elif isinstance(content, str):
        text = clean_lines(content.encode(errors="replace")).decode()
    else:
        raise ParseError(
            f"prepare takes a module's text, not {type(content).__name__}", "read the file first"
        )
    if "\0" in text:
        try:
            refuse_other_encodings(text.encode(), file_name or "the module")
        except OpblameError as error:
            raise ParseError(error.message, error.hint) from None
    return text.replace("\0", "?")


def read_module(
    content: str | bytes, file_name: str = "", captured: Mapping[str, str] | None = None
) -> NormalisedModule:
    """Has TensorFlow verify a module, and normalises it. `captured` is that of a `Signature`."""
    source = ModernisedText(_decode(content, file_name))
    try:
        printed = tf.mlir.experimental.run_pass_pipeline(
            source.text, _TO_FUNCTIONAL_FORM, show_debug_info=True
        )
    except tf.errors.OpError as error:
        raise _parse_error(error.message, source, file_name) from None
    text = with_variables(normal_form(printed, source), captured)
    module = parse(text, file_name)
    if not module.functions:
        raise ParseError(
            f"{file_name or 'the module'} has no function", "give one, as in func.func @main(...)"
        )
    return NormalisedModule(text, module)
