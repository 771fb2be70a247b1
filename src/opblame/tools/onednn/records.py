"""Parses one line of a verbose log.

A line's layout is told from the line alone, because headers get cut off and logs get joined. A *record* is
the text after a line's marker, such as `onednn_verbose,`.
"""

import re
from sys import intern
from typing import NamedTuple

from opblame.model.library_log import Call

PARTITION = "partition"
"""A call of this kind runs a partition of the graph API."""
GEMM_API = "gemm_api"
"""A call of this kind is to one of the BLAS-like functions, which are not primitives."""
MKLDNN_TAG = "mkl"
"""This tag stands for the marker `mkldnn_verbose`, whose lines may lack the attributes."""

CUT_OFF = "are cut off, or have fields missing"
"""This is the most common reason of an `Unreadable`."""

# The optional fields before the action: the format's version, the component, and a time stamp.
_TAGS = re.compile(rf"(?:(?:v\d+|{MKLDNN_TAG}|primitive|graph|ukernel|common|\d+(?:[.,]\d+)?),)*")
_ENGINE = re.compile(r"[cg]pu(2[cg]pu)?(:\d+)?")
_WORD = re.compile(r"\w+")
# Memory descriptors with spaces between them, such as `src_f32::blocked:ab:f0 dst_f32::blocked:ab:f0`.
_TENSORS = re.compile(r"\w+:[\w:*.+-]*(?: +\w+:[\w:*.+-]*)* *")
# Plain sizes such as `2x3:3x4`, or named ones such as `mb2_ic16oc8`.
_SHAPE = re.compile(r"[\d*-][\d*x: -]*|[a-z]+[\d*-][a-z\d_*.+-]*")
_SOURCE_LOCATION = re.compile(r".*\.(?:[ch]pp|cl|h):\d+")
# Some locales print `alpha:0,500000`, and that comma does not end a field.
_DECIMAL_COMMA = re.compile(r"(:-?\d+),(\d{6})(?=[ ;+:_'])")

_MESSAGE_PREFIXES = ("error", "warn", "debuginfo", "debug")
_MESSAGE_SUFFIXES = (":check", ":dispatch", ":debuginfo")
_INNER_ACTIONS = ("create_nested", "acl_kernel")
_TIMED_ACTIONS = ("exec", "create", "compile", *_INNER_ACTIONS)
_KIND_ALIASES = {
    "pooling_v2": "pooling",
    "softmax_v2": "softmax",
    "layer_normalization_v2": "layer_normalization",
}
_MIN_CALL_FIELDS = 6
"""The oldest layout has a kind, an implementation, a direction, tensors, auxiliary data and a shape."""
_CALL_FIELDS = 8
"""Today's layout has an engine and attributes too."""
_MIN_FIELDS_BEFORE_FPMATH = 5
_LOGICAL_TENSOR_SIZES = 4
"""A partition's tensor has its sizes at this index: `in0_f32:id:layout:property:sizes:strides`."""


class Unreadable(Exception):
    """Says why a line is skipped. Its argument completes the words `skipped verbose lines that ...`."""


class TimedLine(NamedTuple):
    """What a line that ends in a time says, apart from that time."""

    role: str
    """This is `exec`, `create`, or `inner` for a time that is a part of another line's."""
    call: Call | None
    """An `inner` line has none."""
    whole_ms: str = ""
    """These are the digits before a decimal comma, which the line's last comma has cut from the time."""


class Dispatch(NamedTuple):
    """A line that says why oneDNN passed over an implementation."""

    kind: str
    call: Call | None
    """This is None if the line names no operation."""
    reason: str


class Remark(NamedTuple):
    """A line of a header, an error or another message."""

    role: str
    """This is `info`, `error` or `other`."""
    text: str


def is_stale(call: Call) -> bool:
    """Says whether a run names an implementation that oneDNN passed over, as can happen under `dispatch`."""
    return ":any:any:" in call.tensors


def is_shape(text: str) -> bool:
    """Says whether a field looks like the shape of a call."""
    return bool(_SHAPE.fullmatch(text))


def _split_tags(text: str) -> tuple[str, str]:
    """Returns a record's leading tags, and the rest."""
    tags = _TAGS.match(text)
    assert tags  # The pattern matches the empty text too.
    return tags[0], text[tags.end() :]


def _read_primitive(fields: list[str], is_mkldnn: bool) -> tuple[Call, str]:
    """Reads `[engine,]kind,implementation,direction,tensors,[attributes,]auxiliary,shape`.

    Returns the call, and its line's `whole_ms`.
    """
    engine = fields.pop(0) if _ENGINE.fullmatch(fields[0]) else "cpu"
    if len(fields) < _MIN_CALL_FIELDS:
        raise Unreadable(CUT_OFF)
    kind, implementation, direction, tensors, *rest = fields
    whole_ms = ""
    if len(rest) > 2 and rest[-1].isdecimal() and _SHAPE.fullmatch(rest[-2]):
        whole_ms = rest.pop()
    *details, shape = rest
    has_one_detail = len(details) == 1
    if not shape or (has_one_detail and not is_mkldnn and kind != GEMM_API):
        raise Unreadable(CUT_OFF)
    if not (_WORD.fullmatch(kind) and _WORD.fullmatch(direction) and _TENSORS.fullmatch(tensors)):
        raise Unreadable("have a layout that is not known")
    attributes = None if has_one_detail and is_mkldnn else intern(details.pop(0).strip())
    if any(map(_SHAPE.fullmatch, details)):
        raise Unreadable("run into other text")
    # A log may have very many calls that differ only in their shape, so they share their other strings.
    call = Call(
        engine=intern(engine),
        kind=intern(_KIND_ALIASES.get(kind, kind)),
        implementation=intern(implementation),
        direction=intern(direction),
        tensors=intern(tensors.strip()),
        attributes=attributes,
        auxiliary=intern(",".join(details).strip()),
        shape=shape.strip(),
    )
    return call, whole_ms


def _input_sizes(logical_tensors: str) -> str:
    sizes = []
    for tensor in logical_tensors.split():
        parts = tensor.split(":")
        if tensor.startswith("in") and len(parts) > _LOGICAL_TENSOR_SIZES:
            sizes.append(parts[_LOGICAL_TENSOR_SIZES])
    return ":".join(sizes)


def _read_partition(fields: list[str]) -> tuple[Call, str]:
    """Reads `engine,id,pattern,op names,formats,tensors,fpm:mode,[scratchpad,][implementation,]backend`.

    Returns the call, and its line's `whole_ms`.
    """
    whole_ms = fields.pop() if fields[-1].isdecimal() else ""
    fpmath_index = next((index for index, field in enumerate(fields) if field.startswith("fpm:")), 0)
    if fpmath_index < _MIN_FIELDS_BEFORE_FPMATH or fpmath_index == len(fields) - 1:
        raise Unreadable(CUT_OFF)
    engine, _id, pattern, *op_names, _formats, tensors = fields[:fpmath_index]
    fpmath = fields[fpmath_index].removeprefix("fpm:")
    implementation = [field for field in fields[fpmath_index + 1 :] if not field.startswith("scratchpad:")]
    ops = ",".join(op_names).replace(" ", "_")
    call = Call(
        engine=engine,
        kind=PARTITION,
        implementation=":".join(implementation),
        direction="undef",
        tensors=tensors.strip(),
        attributes="" if fpmath == "strict" else f"attr-fpmath:{fpmath}",
        auxiliary=f"pattern:{pattern} ops:{ops}",
        shape=_input_sizes(tensors),
    )
    return call, whole_ms


def _read_dispatch(fields: list[str]) -> Dispatch:
    """Reads `kind,[the fields of a call,]reason[,source location]`."""
    source_file = ""
    if _SOURCE_LOCATION.fullmatch(fields[-1]):
        source_file = re.split(r"[\\/]", fields.pop())[-1]
    if len(fields) < 2:
        raise Unreadable(CUT_OFF)
    kind, *rest = fields
    if len(rest) > _CALL_FIELDS and _ENGINE.fullmatch(rest[0]):
        call, _ = _read_primitive(rest[:_CALL_FIELDS], is_mkldnn=False)
        reason = ",".join(rest[_CALL_FIELDS:])
        return Dispatch(call.kind, call, f"{call.implementation}: {reason}")
    implementation = source_file.partition(".")[0] or kind
    reason = ",".join(rest)
    return Dispatch(kind, None, f"{implementation}: {reason}".strip())


def read_untimed(record: str) -> Dispatch | Remark | None:
    """Reads a record that has no time. Returns None for one that should end in a time."""
    _, text = _split_tags(record)
    action, _, detail = text.partition(",")
    if action == "info":
        return Remark("info", detail)
    if action == "create:dispatch":
        return _read_dispatch(detail.split(","))
    second_field = detail.partition(",")[0]
    if action == "error" or second_field == "error" or second_field.endswith("_error"):
        return Remark("error", text)
    if action.startswith(_MESSAGE_PREFIXES) or action.endswith(_MESSAGE_SUFFIXES):
        return Remark("other", text)
    return None


def read_timed(text: str) -> TimedLine:
    """Reads a record up to its last comma, after which the time stands."""
    tags, rest = _split_tags(text)
    full_action, *fields = _DECIMAL_COMMA.sub(r"\1.\2", rest).split(",")
    action = full_action.partition(":")[0]
    if not fields:
        raise Unreadable(CUT_OFF)
    if action not in _TIMED_ACTIONS:
        raise Unreadable("are of a kind that is not known")
    if action in _INNER_ACTIONS or full_action == "exec:external":
        return TimedLine("inner", None)
    if len(fields) == 2 and "gen_index" in fields[1]:  # This step of a partition is not a primitive.
        return TimedLine("inner", None)

    has_partition_id = len(fields) > 1 and fields[1].isdecimal()
    if "graph," in tags or has_partition_id:
        call, whole_ms = _read_partition(fields)
    else:
        call, whole_ms = _read_primitive(fields, is_mkldnn=f"{MKLDNN_TAG}," in tags)
    return TimedLine("exec" if action == "exec" else "create", call, whole_ms)
