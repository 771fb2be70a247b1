"""From the user's text, or a SavedModel, to the normal form, through TensorFlow's own parser."""

import re
from collections.abc import Mapping

import tensorflow as tf

from opblame.io.plain_text import clean_lines, clean_text, refuse_other_encodings
from opblame.model.errors import ExecutorError, OpblameError, ParseError, UnsupportedOpError
from opblame.tools.tensorflow.dialect.module import Module
from opblame.tools.tensorflow.dialect.module_text import Modernised, normal_form
from opblame.tools.tensorflow.dialect.parser import parse
from opblame.tools.tensorflow.dialect.variables import with_variables

_FUNCTIONAL = "func.func(tf-executor-to-functional-conversion)"
_ERROR = re.compile(r"(?:^|\s)(?:-:(\d+):(\d+)|(.*?)): error: (.*)", re.MULTILINE)
_OLD_CONTROL_FLOW = re.compile(r"tf_executor\.(Switch|Merge|Enter|Exit|NextIteration|LoopCond|_SwitchN)")


def _refusal(said: str, source: Modernised, shown: str) -> ExecutorError:
    found = _ERROR.search(said)
    reason = (found[4] if found else said.strip().partition("\n")[0])[:300]
    place = (int(found[1]), source.column(int(found[1]), int(found[2]))) if found and found[1] else ()
    where = shown or "the module"
    if place:
        where = "{}:{}:{}".format(shown, *place) if shown else "line {}, column {}".format(*place)
    elif found and found[3] != "<unknown>:0":
        where += f", at {found[3][:100]}"
    if "not supported" in reason and (old := _OLD_CONTROL_FLOW.search(source.text)):
        hint = "export it with control flow v2, which makes tf.If and tf.While"
        return UnsupportedOpError(f"{where}: {old[0]} is control flow of TensorFlow 1", hint, *place)
    kind = (
        UnsupportedOpError
        if re.search(r"unregistered|custom op .* is unknown|[dD]ialect `.*not found", reason)
        else ParseError
    )
    return kind(f"{where}: {reason}", "check that the text is whole, and in TensorFlow's dialects", *place)


def read_module(
    content: str | bytes, shown: str = "", captured: Mapping[str, str] | None = None
) -> tuple[str, Module]:
    """The normal form, and what it says. `captured` is that of a `Signature`."""
    if not isinstance(content, str | bytes):
        raise ParseError(
            f"prepare takes a module's text, not {type(content).__name__}", "read the file first"
        )
    if isinstance(content, bytes):
        cleaned = clean_text(content)
    else:
        cleaned = clean_lines(content.encode(errors="replace")).decode()
    if "\0" in cleaned:
        try:
            refuse_other_encodings(cleaned.encode(), shown or "the module")
        except OpblameError as error:
            raise ParseError(error.message, error.hint) from None
    source = Modernised(cleaned.replace("\0", "?"))
    try:
        text = normal_form(tf.mlir.experimental.run_pass_pipeline(source.text, _FUNCTIONAL, True), source)
    except tf.errors.OpError as error:
        raise _refusal(error.message, source, shown) from None
    text = with_variables(text, captured)
    module = parse(text, shown)
    if not module.functions:
        raise ParseError(f"{shown or 'the module'} has no function", "give one, as in func.func @main(...)")
    return text, module
