"""Has the installed OpenVINO read and compile a model, to explain imported files."""

from pathlib import Path
from typing import NamedTuple

from opblame.model.graph import Graph
from opblame.model.setup import Setup
from opblame.runtime.host import Host
from opblame.runtime.processes import Processes
from opblame.tools.openvino.session import HOSTED
from opblame.tools.openvino.xml import read_xml


class LocalGraphs(NamedTuple):
    """Holds what the installed OpenVINO makes of a model."""

    imported: Graph | None = None
    """This is the model as OpenVINO reads it."""
    compiled: Graph | None = None
    """This is the graph that it would run on this processor."""


def read_with_openvino(model: Path, *, also_compile: bool) -> LocalGraphs:
    """Reads the model in a worker, and with `also_compile` compiles it for the CPU."""
    with Processes({}, None) as processes:
        host = Host(processes, Setup.parse("openvino"), HOSTED)
        xml = processes.folder / "model.xml"
        weights = xml.with_suffix(".bin")
        host.call(f"read {model.name}", "read", model=model.absolute(), weights=None, shapes=None)
        host.call(f"read {model.name}", "save", xml=xml, weights=weights)
        imported = read_xml(xml, weights=weights)
        if not also_compile:
            return LocalGraphs(imported)
        host.call(f"compile {model.name}", "load", device="CPU", config={}, environment={})
        host.call("give the graph that it runs", "save_compiled", xml=xml)
        return LocalGraphs(imported, compiled=read_xml(xml))
