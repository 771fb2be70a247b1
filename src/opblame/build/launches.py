"""Names a launch after the nodes that it computes. Every tool's launches are made here."""

from collections.abc import Sequence

from opblame.model.compilation import Basis, Launch, Node, Place, group_name


def _inserted_name(op_type: str, served: Sequence[Node]) -> str:
    name = f"{op_type} for {group_name([served[0]])}"
    if len(served) > 1:
        name += f" and {len(served) - 1} more"
    return name


def make_launch(
    model_nodes: Sequence[Node],
    nodes: Sequence[int],
    basis: Basis | None,
    *,
    op_type: str,
    op_name: str = "",
    kernel: str | None = None,
    inserted: bool = False,
    site: Place | None = None,
    lead: Place | None = None,
    within: int | None = None,
    name: str | None = None,
) -> Launch:
    """Returns the launch of an op that computes `nodes`, or that was `inserted` for their sake.

    `nodes` are positions in `model_nodes`, with the leading one first. A launch that computes nodes has the
    type and the name of those. Any other has the op's own type. `name` overrides the name.
    """
    launch_nodes = [model_nodes[node] for node in nodes]
    launch_type = op_type
    if not launch_nodes:
        usual_name = f"{op_type} {op_name}"
    elif inserted:
        usual_name = _inserted_name(op_type, launch_nodes)
    else:
        usual_name = group_name(launch_nodes)
        launch_type = launch_nodes[0].type
    return Launch(
        name=usual_name if name is None else name,
        type=launch_type,
        kernel=kernel,
        nodes=tuple(nodes),
        basis=basis,
        inserted=inserted,
        site=site,
        lead=lead,
        within=within,
    )


def unmatched_launch(
    name: str, op_type: str, kernel: str | None = None, site: Place | None = None, lead: Place | None = None
) -> Launch:
    """Returns a launch of which it is not known which nodes it computes."""
    return make_launch([], [], None, op_type=op_type, kernel=kernel, site=site, lead=lead, name=name)
