"""Lists the options of `torch.compile` that may make a model faster on a CPU."""

from opblame.tools.base.remedies import Advice, Remedy, Situation, Tuning, setting
from opblame.tools.pytorch.remedies import TUNING as EAGER

_NO_BREAKS = Advice(
    "Move that line out of the model, or write it with tensor ops; fullgraph=1 stops at the first break, "
    "and says how to avoid it",
    record=(("fullgraph", "1"),),
)


def _remedies(situation: Situation) -> list[Remedy]:
    remedies = [
        setting(
            "freezing",
            "1",
            "takes the weights for constants, which are then folded and packed once",
            cures=("conversions",),
        ),
        setting("size_asserts", "0", "leaves out the checks of shapes in each call", cures=("python",)),
        setting("cpp.enable_concat_linear", "1", "joins products that have one input; it needs freezing"),
        Remedy(
            name="max-autotune",
            does="times several kernels for each product, on frozen weights",
            options=(("freezing", "1"), ("max_autotune", "1")),
            knob="freezing",
        ),
    ]
    if any("conv" in node_type for node_type in situation.node_types):
        does = "keeps convolutions in the model's own layout"
        remedies.append(setting("layout_optimization", "0", does, cures=("conversions",)))
    return remedies


TUNING = Tuning(
    remedies=_remedies,
    advice={
        "graph-break": _NO_BREAKS,
        "not-compiled": _NO_BREAKS,
        "recompile": Advice(
            "If a size changes between calls, dynamic=1 compiles once for all sizes; pass any other value "
            "that changes as a tensor",
            record=(("dynamic", "1"),),
        ),
        "python": Advice(
            "Remove any graph break first; size_asserts=0 then makes each call cheaper", tune=()
        ),
        "conversions": Advice("With freezing=1, weights are converted once and not in each call", tune=()),
        "cache-copies": EAGER.advice["cache-copies"],
    },
    fixed_options="fullgraph|dynamic",
)
