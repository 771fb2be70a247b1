"""Makes captures whose nodes have invented frames of Python, and whose launches have invented times."""

import io
import os
from contextlib import redirect_stdout
from typing import NamedTuple
from unittest import mock

import opblame
from opblame.build.builder import CaptureBuilder
from opblame.build.mlir.source_stage import source_of_names
from opblame.build.program import Program
from opblame.cli.printing import print_answer
from opblame.model.capture import About
from opblame.model.compilation import SOURCE, Launch, Place
from opblame.model.profile import Profile
from opblame.model.python_lines import Frame
from opblame.model.timing import LaunchTime
from opblame.store.writer import CaptureWriter

PROJECT = "/home/alice/project"
PACKAGES = "/home/alice/.venv/lib/python3.11/site-packages"
BERT = "transformers/models/bert/modeling_bert.py"
LINEAR = Frame(f"{PACKAGES}/torch/nn/modules/linear.py", 134, "forward", "return F.linear(input)")


def own(line, text="", file="net.py"):
    return Frame(f"{PROJECT}/{file}", line, "forward", text or f"statement {line}")


def bert(line):
    return Frame(f"{PACKAGES}/{BERT}", line, "forward", f"library statement {line}")


class MadeUpNode(NamedTuple):
    type: str
    frames: tuple = ()
    scope: str = ""


def write(path, nodes, launches=None, outside_ms=1.0, python_root=None, backend="toy", **facts):
    """Opens a capture of `nodes`, by name. `launches` has the ms of each, by its nodes' names with spaces."""
    launches = dict.fromkeys(nodes, 1.0) if launches is None else launches
    total_ms = sum(launches.values()) + outside_ms
    about = About("toy.onnx", "", backend, backend, "2026-01-01T00:00:00+00:00", latency_ms=total_ms, **facts)
    with CaptureWriter(path, about) as writer:
        builder = CaptureBuilder(writer)
        bare, listing = source_of_names({name: node.type for name, node in nodes.items()})
        framed = [
            node._replace(frames=nodes[node.name].frames, scope=nodes[node.name].scope) for node in bare
        ]
        builder.add_source(framed, Program(listing), python_root=python_root)
        for names in launches:
            indexes = tuple(list(nodes).index(name) for name in names.split())
            site = Place(SOURCE, indexes[0] + 1) if indexes else None
            builder.add_launches(
                [Launch(f"<{names}>", "Op", "k", indexes, "exact" if site else None, site=site)]
            )
        builder.finish(Profile(total_ms, [LaunchTime(ms, 1) for ms in launches.values()], []))
        writer.finish(path)
    return opblame.open(path)


def printed(draw, answer):
    """Returns what the command line prints for an answer."""
    output = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    with redirect_stdout(output), mock.patch.dict(os.environ):
        os.environ.pop("COLUMNS", None)  # The processes of xdist have it, and it would wrap the lines.
        print_answer(answer, False, draw)
    return output.buffer.getvalue().decode()
