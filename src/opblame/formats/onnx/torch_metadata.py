"""Reads what PyTorch's exporters write on a node: the modules around it, and its lines of Python."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

import onnx

from opblame.formats.onnx.loading import decoded_name
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op
from opblame.model.python_lines import MAX_FRAMES, Frame, Stack

_SCOPES = "pkg.torch.onnx.name_scopes"
_STACK_TRACE = "pkg.torch.onnx.stack_trace"
_FX_NODE = "pkg.torch.onnx.fx_node"
_REWRITE_RULES = "pkg.onnxscript.rewriter.rule_name"

_FRAME = re.compile(
    r'^ *File "(?P<file>[^\n]{1,1000})", line (?P<line>\d{1,9}), in (?P<function>[^\r\n]*)'
    r'(?:\r?\n +(?![ ]|File "|[~^]+\s*$)(?P<text>[^\r\n]*))?',
    re.MULTILINE,
)
"""This matches a frame as Python prints it, and the first line of its statement, but no line of carets."""
_LEGACY_FRAME = re.compile(
    r"^(?P<file>.{1,1000}\.py)\((?P<line>\d{1,9})\): (?P<function>\S+)\r?$", re.MULTILINE
)
_LEGACY_TRACER = re.compile(r"torch[/\\]jit[/\\]_trace\.py$")
_ATEN_TARGET = re.compile(r"target=torch\.ops\.aten\.(?P<op>\w+)")
_SEQUENTIAL = re.compile(r"torch[/\\]nn[/\\]modules[/\\]container\.py$")


class Provenance(NamedTuple):
    """This says where in a PyTorch model a node came from."""

    scope: str
    """This is the path of its module, such as `blocks.0/fc`."""
    frames: Stack


@lru_cache(maxsize=4096)
def _parse_trace(trace: str) -> Stack:
    """Parses the default exporter's trace, which has the outermost frame first."""
    frames = [
        Frame(match["file"], int(match["line"]), match["function"], (match["text"] or "").strip())
        for match in _FRAME.finditer(trace)
    ]
    return tuple(frames[-MAX_FRAMES:])


@lru_cache(maxsize=4096)
def _parse_legacy_trace(trace: str) -> Stack:
    """Parses the TorchScript exporter's trace. It has the innermost frame first, and no text."""
    frames = (
        Frame(match["file"], int(match["line"]), match["function"]) for match in _LEGACY_FRAME.finditer(trace)
    )
    # Beyond the tracer are the frames of the script that called the exporter, which are not the model's.
    in_model = list(takewhile(lambda frame: not _LEGACY_TRACER.search(frame.file), frames))
    return tuple(reversed(in_model[:MAX_FRAMES]))


def _modules(metadata: Mapping[str, str]) -> list[str]:
    """Returns the modules around a node. The exporter lists them and then the node: `['', 'a', 'add']`."""
    return [name for name in re.findall(r"'([^']*)'", metadata.get(_SCOPES, ""))[:-1] if name]


def _as_path(modules: list[str]) -> str:
    parents = ["", *modules]
    return "/".join(name.removeprefix(f"{parent}.") for name, parent in zip(modules, parents, strict=False))


def _has_metadata_of_absorbed_op(node: onnx.NodeProto, metadata: Mapping[str, str]) -> bool:
    """Says whether a convolution or a product has the metadata of a lesser op that was merged into it.

    The exporter's optimiser keeps that of a pattern's last op, so a Conv gets the trace of its BatchNorm.
    """
    if _REWRITE_RULES not in metadata or kind_of_op(decoded_name(node.op_type)) not in CONTRACTIONS:
        return False
    target = _ATEN_TARGET.search(metadata.get(_FX_NODE, ""))
    return target is not None and kind_of_op(f"aten::{target['op']}") not in CONTRACTIONS


def _module_of_weight(node: onnx.NodeProto) -> str:
    """Returns the module that the node's weight is named after, or an empty string."""
    weight = decoded_name(node.input[1]) if len(node.input) > 1 else ""
    return weight.removesuffix(".weight") if weight.endswith(".weight") else ""


def _provenance_of_merged(node: onnx.NodeProto, modules: list[str], frames: Stack) -> Provenance:
    """Recovers what it can for a node that has the modules and the frames of an op that it absorbed."""
    own_module = _module_of_weight(node)
    if own_module:
        is_sibling = bool(modules) and own_module.rpartition(".")[0] == modules[-1].rpartition(".")[0]
        modules = [*(name for name in modules if own_module.startswith(f"{name}.")), own_module]
        # The layers of one `nn.Sequential` are all called from the same lines.
        if is_sibling and len(frames) > 1 and _SEQUENTIAL.search(frames[-2].file):
            return Provenance(_as_path(modules), frames[:-1])
    return Provenance(_as_path(modules), tuple(frame._replace(is_guess=True) for frame in frames))


def has_own_trace(node: onnx.NodeProto) -> bool:
    """Says whether the node has a trace of the default exporter's, which is that of the op it was made of."""
    return any(entry.key == _STACK_TRACE for entry in node.metadata_props)


def provenance_of(node: onnx.NodeProto) -> Provenance:
    """Returns the node's module and frames. Both are empty if no exporter stated them."""
    metadata = {entry.key: decoded_name(entry.value) for entry in node.metadata_props}
    if _STACK_TRACE in metadata:
        frames = _parse_trace(metadata[_STACK_TRACE])
    else:
        frames = _parse_legacy_trace(decoded_name(node.doc_string))
    if _has_metadata_of_absorbed_op(node, metadata):
        return _provenance_of_merged(node, _modules(metadata), frames)
    return Provenance(_as_path(_modules(metadata)), frames)
