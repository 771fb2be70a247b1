"""One line of a verbose log. Its layout is told from the line alone: headers get cut, and logs get joined."""

import re
from sys import intern
from typing import NamedTuple

from opblame.model.library_log import Call

PARTITION, GEN_INDEX, GEMM_API = "partition", "gen_index", "gemm_api"
OLDEST = "mkl"
"""The tag that stands for the marker `mkldnn_verbose`, whose lines may lack the attributes."""

_TAGS = re.compile(rf"(?:(?:v\d+|{OLDEST}|primitive|graph|ukernel|common|\d+(?:[.,]\d+)?),)*")
_ENGINE = re.compile(r"[cg]pu(2[cg]pu)?(:\d+)?")
_WORD = re.compile(r"\w+")
_TENSORS = re.compile(r"\w+:[\w:*.+-]*(?: +\w+:[\w:*.+-]*)* *")
_SHAPE = re.compile(r"[\d*-][\d*x: -]*|[a-z]+[\d*-][a-z\d_*.+-]*")
_SOURCE = re.compile(r".*\.(?:[ch]pp|cl|h):\d+")
_COMMA_IN_NUMBER = re.compile(r"(:-?\d+),(\d{6})(?=[ ;+:_'])")
_MESSAGES = ("error", "warn", "debuginfo", "debug")
_ALIASES = {"pooling_v2": "pooling", "softmax_v2": "softmax", "layer_normalization_v2": "layer_normalization"}


class Unreadable(Exception):
    """Its argument completes the words `skipped verbose lines that ...`."""


CUT = "are cut off, or have fields missing"


class Timed(NamedTuple):
    role: str
    """`exec`, `create`, or `inner` for a time that is a part of another line's."""
    call: Call | None
    whole_ms: str = ""
    """The digits before a decimal comma, which the line's last comma has cut from the time."""


class Dispatch(NamedTuple):
    kind: str
    call: Call | None
    reason: str


class Remark(NamedTuple):
    role: str
    """`info`, `error` or `other`."""
    text: str


def is_stale(call: Call) -> bool:
    """Under `dispatch`, oneDNN can print a run with the text of an implementation that it passed over."""
    return ":any:any:" in call.tensors


def is_shape(text: str) -> bool:
    return bool(_SHAPE.fullmatch(text))


def _call(fields: list[str], oldest: bool) -> tuple[Call, str]:
    """From the engine, or the kind where there is none, up to the shape."""
    engine = fields.pop(0) if _ENGINE.fullmatch(fields[0]) else "cpu"
    if len(fields) < 6:
        raise Unreadable(CUT)
    kind, implementation, direction, tensors, *rest = fields
    whole = rest.pop() if len(rest) > 2 and rest[-1].isdecimal() and _SHAPE.fullmatch(rest[-2]) else ""
    *middle, shape = rest
    if (len(middle) == 1 and not (oldest or kind == GEMM_API)) or not shape:
        raise Unreadable(CUT)
    if not (_WORD.fullmatch(kind) and _WORD.fullmatch(direction) and _TENSORS.fullmatch(tensors)):
        raise Unreadable("have a layout that is not known")
    attributes = None if len(middle) == 1 and oldest else middle.pop(0).strip()
    auxiliary = ",".join(middle).strip()
    if any(_SHAPE.fullmatch(field) for field in middle):
        raise Unreadable("run into other text")
    words = map(intern, (engine, _ALIASES.get(kind, kind), implementation, direction, tensors.strip()))
    return Call._make((*words, attributes and intern(attributes), intern(auxiliary), shape.strip())), whole


def _graph_call(fields: list[str]) -> tuple[Call, str]:
    """`engine,id,kind,op names,formats,tensors,fpm:mode,[scratchpad,][implementation,]backend`."""
    whole = fields.pop() if fields[-1].isdecimal() else ""
    mode = next((index for index, field in enumerate(fields) if field.startswith("fpm:")), 0)
    if mode < 5 or mode == len(fields) - 1:
        raise Unreadable(CUT)
    tensors = fields[mode - 1].strip()
    parts = [tensor.split(":") for tensor in tensors.split()]
    shape = ":".join(part[4] for part in parts if len(part) > 4 and part[0].startswith("in"))
    made_by = [field for field in fields[mode + 1 :] if not field.startswith("scratchpad:")]
    mode_name = fields[mode].removeprefix("fpm:")
    attributes = "" if mode_name == "strict" else f"attr-fpmath:{mode_name}"
    names = ",".join(fields[3 : mode - 2])
    auxiliary = f"pattern:{fields[2]} ops:{names.replace(' ', '_')}"
    return Call(
        fields[0], PARTITION, ":".join(made_by), "undef", tensors, attributes, auxiliary, shape
    ), whole


def _dispatch(fields: list[str]) -> Dispatch:
    source = re.split(r"[\\/]", fields.pop())[-1] if _SOURCE.fullmatch(fields[-1]) else ""
    if len(fields) > 9 and _ENGINE.fullmatch(fields[1]):
        call = _call(fields[1:9], False)[0]
        return Dispatch(call.kind, call, f"{call.implementation}: {','.join(fields[9:])}")
    if len(fields) < 2:
        raise Unreadable(CUT)
    return Dispatch(
        fields[0], None, f"{source.partition('.')[0] or fields[0]}: {','.join(fields[1:])}".strip()
    )


def read_untimed(text: str) -> Dispatch | Remark | None:
    """`text` is all that follows the marker. None for a line that should end in a time."""
    rest = text[_TAGS.match(text).end() :]  # type: ignore[union-attr]  # It matches the empty text too.
    operation, _, detail = rest.partition(",")
    if operation == "info":
        return Remark("info", detail)
    if operation == "create:dispatch":
        return _dispatch(detail.split(","))
    if "error" in (operation, detail.partition(",")[0].rpartition("_")[2]):
        return Remark("error", rest)
    return (
        Remark("other", rest)
        if operation.startswith(_MESSAGES) or operation.endswith((":check", ":dispatch", ":debuginfo"))
        else None
    )


def read_timed(text: str) -> Timed:
    """`text` is all between the marker and the line's last comma."""
    tags = _TAGS.match(text)[0]  # type: ignore[index]
    operation, *fields = _COMMA_IN_NUMBER.sub(r"\1.\2", text[len(tags) :]).split(",")
    head = operation.partition(":")[0]
    if head not in ("exec", "create", "compile", "create_nested", "acl_kernel"):
        raise Unreadable("are of a kind that is not known" if fields else CUT)
    if not fields:
        raise Unreadable(CUT)
    if head in ("create_nested", "acl_kernel") or operation == "exec:external":
        return Timed("inner", None)
    role = "exec" if head == "exec" else "create"
    if len(fields) == 2 and GEN_INDEX in fields[1]:  # A step of a partition that is no primitive.
        return Timed("inner", None)
    is_graph = "graph," in tags or (len(fields) > 1 and fields[1].isdecimal())
    return Timed(role, *(_graph_call(fields) if is_graph else _call(fields, f"{OLDEST}," in tags)))
