"""Lists the flags of XLA that may make a model faster on a CPU."""

from opblame.tools.base.remedies import Advice, Remedy, Situation, Tuning

_VARIABLE = "env.XLA_FLAGS"


def _flag(situation: Situation, flag: str, does: str, *, is_lossy: bool = False) -> Remedy:
    flags = " ".join(filter(None, [situation.setup.get(_VARIABLE), flag]))
    return Remedy(name=flag, does=does, options=((_VARIABLE, flags),), knob=_VARIABLE, is_lossy=is_lossy)


def _remedies(situation: Situation) -> list[Remedy]:
    return [
        _flag(situation, "--xla_cpu_use_onednn=true", "hands products and convolutions to oneDNN"),
        _flag(situation, "--xla_cpu_prefer_vector_width=512", "prefers vectors of 512 bits"),
        _flag(situation, "--xla_cpu_enable_fast_math=true", "lets LLVM reorder sums", is_lossy=True),
    ]


TUNING = Tuning(
    remedies=_remedies,
    advice={
        "scalar-loop": Advice(
            "XLA did not vectorise these ops, and TensorFlow's own kernels may be faster",
            tune=("--search-backends",),
        )
    },
)
