"""The kinds by which a model's node, a node of Glow and an instruction are matched as one piece of work."""

from functools import cache

from opblame.model.op_kinds import CONTRACTIONS, Kind
from opblame.model.op_kinds.glow import GLOW

SAVE = Kind.IDENTITY
"""Only a Save has this kind here."""
HEAVY = (*CONTRACTIONS, Kind.POOL, Kind.NORMALISE)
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
