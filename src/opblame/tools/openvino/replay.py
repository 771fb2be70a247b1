"""What the installed OpenVINO makes of a model, to explain files that were made without us."""

from pathlib import Path

from opblame.model.graph import Graph
from opblame.model.setup import Setup
from opblame.runtime.host import Host
from opblame.runtime.processes import Processes
from opblame.tools.openvino.session import HOSTED
from opblame.tools.openvino.xml import read_xml


def converted(model: Path, compile_it: bool) -> tuple[Graph, Graph | None]:
    """The model as OpenVINO reads it, and the graph that it would run on this processor."""
    with Processes({}, None) as processes:
        host, xml = Host(processes, Setup.parse("openvino"), HOSTED), processes.folder / "model.xml"
        host.call(f"read {model.name}", "read", model=model.absolute(), weights=None, shapes=None)
        host.call(f"read {model.name}", "save", xml=xml, weights=xml.with_suffix(".bin"))
        imported = read_xml(xml, weights=xml.with_suffix(".bin"))
        if not compile_it:
            return imported, None
        host.call(f"compile {model.name}", "load", device="CPU", config={}, environment={})
        host.call("give the graph that it runs", "save_compiled", xml=xml)
        return imported, read_xml(xml)
