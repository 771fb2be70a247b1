"""Gives a module's nodes the Python frames of the user's own text, which the normal form leaves out."""

from opblame.formats.mlir.document import read_file
from opblame.formats.mlir.locations import Location
from opblame.model.compilation import Node
from opblame.model.python_lines import Stack
from opblame.tools.tensorflow.dialect.module_text import short_node_name


def _node_name(location: Location) -> str:
    """Returns the first name of a location that is not an op's type, such as `MatMul:`."""
    names = (key for chain in location for key in chain if isinstance(key, str) and not key.endswith(":"))
    return short_node_name(next(names, ""))


def with_python_frames(nodes: list[Node], text: str) -> list[Node]:
    """Returns the nodes with the frames that `text` has for their names. A name with several gets none."""
    document = read_file(text) if '.py"' in text else None
    if document is None:
        return nodes
    stacks: dict[str, set[Stack]] = {}
    for location_text, location in document.locations.items():
        if stack := document.stack_of(location_text):
            # TensorFlow names no functions. What looks like one is the name of the node.
            frames = tuple(frame._replace(function="") for frame in stack)
            stacks.setdefault(_node_name(location), set()).add(frames)
    only_stacks = {name: found.pop() for name, found in stacks.items() if len(found) == 1}
    return [node._replace(frames=only_stacks.get(node.name, ())) for node in nodes]
