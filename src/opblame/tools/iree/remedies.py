"""Lists the flags of IREE that may make a model faster on a CPU."""

from opblame.tools.base.remedies import LOSSY, Advice, Remedy, Situation, Tuning, setting

_IM2COL = "--iree-global-opt-use-im2col-for-convs"
_EARLY_TILING = "--iree-global-opt-data-tiling"
_FUSED_TILING = "--iree-opt-experimental-early-data-tiling"
_TILING = "--iree-opt-data-tiling"
_CHANNELS_LAST = (
    "--iree-preprocessing-pass-pipeline="
    "builtin.module(util.func(iree-preprocessing-convert-conv-to-channels-last))"
)
_DEMOTE = "--iree-global-opt-demote-contraction-inputs"
_SLOW_KERNELS = ("scalar-loop", "below-peers", "far-from-limit")
_TILE = Advice(
    f"IREE has fast kernels for products whose data is tiled ({_EARLY_TILING}), and for convolutions once "
    f"they are products too ({_IM2COL})",
    tune=(),
    only_products=True,
)


def _flags(*flags: str) -> tuple[tuple[str, str], ...]:
    return tuple(("flag", flag) for flag in flags)


def _layouts(situation: Situation) -> list[Remedy]:
    """Im2col and tiling each do little alone, so they are tried together."""
    tilings = {"early tiling": _EARLY_TILING, "fused tiling": _FUSED_TILING, "tiling": _TILING}
    packs = "packs the operands of products into tiles, for vector kernels"
    layouts = []
    if any("conv" in node_type.lower() for node_type in situation.node_types):
        for name, tiling in tilings.items():
            does = f"turns convolutions into products, and {packs}"
            layouts.append((f"im2col with {name}", does, _flags(_IM2COL, tiling)))
        does = "puts the channels of convolutions last, where they can be vectorised"
        layouts.append(("channels last", does, _flags(_CHANNELS_LAST)))
        layouts.append(
            ("channels last with tiling", f"{does}, and {packs}", _flags(_CHANNELS_LAST, _EARLY_TILING))
        )
    else:
        layouts += [(name, packs, _flags(tiling)) for name, tiling in tilings.items()]
    all_flags = _flags(_IM2COL, _CHANNELS_LAST, *tilings.values())
    cures = (*_SLOW_KERNELS, "int8-emulated")
    return [
        Remedy(name=name, does=does, options=options, drops=all_flags, cures=cures, knob="layout")
        for name, does, options in layouts
    ]


def _remedies(situation: Situation) -> list[Remedy]:
    remedies = [
        *_layouts(situation),
        setting("flag", "--iree-opt-level=O3", "turns on the compiler's further optimisations"),
        setting(
            "flag",
            "--iree-llvmcpu-enable-ukernels=all",
            "uses IREE's own small kernels wherever it has one",
            cures=("int8-emulated",),
        ),
        setting("flag", "--iree-dispatch-creation-enable-aggressive-fusion", "fuses more ops into a kernel"),
        setting(
            "flag",
            "--iree-dispatch-creation-enable-fuse-padding-into-linalg-consumer-ops",
            "pads inside a kernel, and not in a copy before it",
        ),
        setting(
            "flag",
            "--iree-opt-aggressively-propagate-transposes",
            "folds transposes into their neighbours",
            cures=("conversions",),
        ),
        setting("flag", "--iree-llvmcpu-loop-vectorization", "lets LLVM vectorise the loops that are left"),
    ]
    if situation.threads == 1:
        remedies.append(setting("device", "local-sync", "runs kernels on the calling thread"))
    if "DequantizeLinear" in situation.node_types:
        remedies.append(
            setting(
                "flag",
                "--iree-global-opt-enable-qdq-to-integer-math",
                "multiplies quantised tensors as integers",
                cures=("precision-fallback",),
                is_lossy=True,
            )
        )
    for precision in ("bf16", "f16"):
        remedies.append(
            Remedy(
                name=f"{precision} products",
                does=f"rounds the operands of products and convolutions to {precision}",
                options=_flags(f"{_DEMOTE}-type={precision}", f"{_DEMOTE}-operations=all"),
                knob="precision",
                is_lossy=True,
            )
        )
    return remedies


TUNING = Tuning(
    remedies=_remedies,
    advice={
        **dict.fromkeys(_SLOW_KERNELS, _TILE),
        "int8-emulated": Advice(
            f"IREE uses those instructions only on tiled data ({_EARLY_TILING})", tune=()
        ),
        "precision-fallback": Advice("Have IREE multiply the quantised tensors as integers", tune=LOSSY),
        "conversions": Advice("Another tiling, or more fusion, may fold them into their neighbours", tune=()),
    },
    fixed_options=r"weights|--parameter.*|--task_.*|--compile-from|--iree-(input|hal)-.*|--iree-llvmcpu-.*link.*",
)
