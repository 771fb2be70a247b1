"""The graph behind a profile that was made without us. The profile has names and no edges."""

from collections.abc import Collection, Mapping
from pathlib import Path

from opblame.backends.host import Host
from opblame.backends.ort.options import Options
from opblame.backends.ort.session import HOSTED
from opblame.backends.processes import Processes
from opblame.formats.ort.optimised import read_optimised
from opblame.formats.ort.profile import spellings
from opblame.model.errors import RunError
from opblame.model.graph import Graph
from opblame.model.setup import Setup


def _explains(graph: Graph, kinds: Mapping[str, str]) -> bool:
    """Every event is of one of its ops, and every op outside a body has events."""
    named = {(name, op.type) for _, op in graph.walk() for name in spellings(op.name)}

    def ran(name: str, kind: str, events: Collection[str]) -> bool:
        return any(each in events for each in spellings(name)) if name else kind in kinds.values()

    return all(
        (name, kind) in named or (("", kind) in named and name.startswith(f"{kind}_"))
        for name, kind in kinds.items()
    ) and all(ran(op.name, op.type, kinds) for op in graph.ops)


def profiled_graph(model: Path, kinds: Mapping[str, str]) -> tuple[Graph, str] | None:
    """Has the installed release optimise the model at each level, until its ops are those of `kinds`, which
    has each event's op type. Also says which that was."""
    setup = Setup.parse("ort")
    with Processes({}, None) as processes:
        host, saved = Host(processes, setup, HOSTED), processes.folder / "optimised.onnx"
        about = host.about()
        for level in reversed(about["levels"]):
            try:
                settings = Options(setup).settings(about, {}, level)
                host.call("save its graph", "save", model=model.absolute(), settings=settings, save=saved)
            except RunError:
                return None
            if _explains(graph := read_optimised(saved), kinds):
                return graph, f"ONNX Runtime {about['version']} at opt={level}"
    return None
