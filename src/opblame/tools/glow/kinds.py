"""Gives the kinds by which a model's node, a node of Glow and an instruction are matched with each other."""

from functools import cache

from opblame.model.op_kinds import CONTRACTIONS, Kind
from opblame.model.op_kinds.glow import GLOW

SAVE = Kind.IDENTITY
"""`matching_kind` gives this kind to a Save and to nothing else."""
HEAVY = (*CONTRACTIONS, Kind.POOL, Kind.NORMALISE)
"""Glow does not make an op of these kinds out of a lighter op."""
HELPERS = (Kind.TRANSPOSE, Kind.VIEW, Kind.QUANTISE, Kind.EXPAND, Kind.REORDER)
"""Glow puts these around a node's own work, often under a neighbour's name."""

_MATCHED_AS = {Kind.CAST: Kind.QUANTISE, Kind.FUNCTION: Kind.ARITHMETIC, Kind.IDENTITY: Kind.VIEW}
"""Glow may lower an op of the one kind to the other, so a match does not tell them apart."""


@cache
def matching_kind(op_type: str) -> Kind:
    """Returns the kind that an op shares with what Glow makes of it."""
    name = op_type.lower()
    if name == "save":
        return SAVE
    kind = GLOW.kind_of(name)
    return _MATCHED_AS.get(kind, kind)


def is_compute(kind: Kind) -> bool:
    """Says whether an op of this kind does the model's own work, which helpers and Saves do not."""
    return kind not in HELPERS and kind is not SAVE
