"""Lists the options and the rewrites that may make a model faster on ONNX Runtime."""

import platform
from pathlib import Path

from opblame.tools.base.remedies import LOSSY, Advice, Remedy, Situation, Tuning, setting

_FLOAT_PRODUCTS = {"MatMul", "Gemm", "Attention", "LSTM"}
_PRECISION = "precision"
"""A model gets one of the rewrites that have this knob."""


def _lossy_rewrite(name: str, does: str, rewrite: str, cures: tuple[str, ...] = ()) -> Remedy:
    return Remedy(name=name, does=does, rewrite=rewrite, cures=cures, knob=_PRECISION, is_lossy=True)


def _rewrites(situation: Situation) -> list[Remedy]:
    types = set(situation.node_types)
    remedies = []
    if {"Softmax", "MatMul"} <= types:
        does = "fuses attention, normalisation and GELU, with onnxruntime.transformers.optimizer"
        remedies.append(Remedy(name="fusions", does=does, rewrite="fuse"))
    if "unpacks-to-float" in situation.findings:
        does = "has each MatMulNBits quantise its activations, and multiply in int8"
        remedies.append(_lossy_rewrite("accuracy_level=4", does, "set_accuracy_level", ("unpacks-to-float",)))
    if "Conv" in types and "DequantizeLinear" not in types:
        does = "quantises weights and activations to int8, with ranges from every second file of inputs"
        static = Remedy(
            name="static int8",
            does=does,
            rewrite="quantise_statically",
            knob=_PRECISION,
            is_lossy=True,
            is_calibrated=True,
        )
        remedies.append(static)
    if types & _FLOAT_PRODUCTS:
        does = "quantises the weights of products to int8, and their activations in each call"
        remedies.append(_lossy_rewrite("dynamic int8", does, "quantise_dynamically"))
    if "MatMul" in types:
        for bits in (8, 4):
            does = f"packs the weights of products into blocks of {bits} bits, and multiplies in int8"
            remedies.append(_lossy_rewrite(f"{bits}-bit blocks", does, f"pack_{bits}_bits"))
    remedies.append(
        _lossy_rewrite("f16", "converts the model to f16, but for its inputs and outputs", "halve")
    )
    return remedies


def _options_for_ops(situation: Situation) -> list[Remedy]:
    types = set(situation.node_types)
    remedies = []
    if "GroupQueryAttention" in types:
        does = "binds each output of the KV cache to the memory of its input, so that none is copied"
        remedies.append(setting("cache", "shared", does, cures=("cache-copies",)))
        does = "computes attention in one piece, and not in tiles"
        remedies.append(setting("env.ORT_GQA_DISABLE_FLASH_ATTENTION", "1", does))
    if "Conv" in types:
        does = "keeps convolutions in the plain layout, which needs no reorders"
        remedies.append(setting("opt", "2", does, cures=("conversions",)))
    if "DequantizeLinear" in types:
        does = "keeps signed activations as they are, and does not make them unsigned"
        remedies.append(setting("session.qdqisint8allowed", "1", does, cures=("precision-fallback",)))
        does = "removes a quantisation that is at once undone"
        cures = ("precision-fallback", "conversions")
        remedies.append(setting("session.enable_quant_qdq_cleanup", "1", does, cures=cures, is_lossy=True))
    if types & {"Erf", "Gelu", "BiasGelu"}:
        does = "computes GELU with tanh"
        remedies.append(setting("optimization.enable_gelu_approximation", "1", does, is_lossy=True))
    if platform.machine() == "aarch64":
        does = "multiplies in bf16"
        remedies.append(setting("mlas.enable_gemm_fastmath_arm64_bfloat16", "1", does, is_lossy=True))
    return remedies


def _remedies(situation: Situation) -> list[Remedy]:
    remedies = [*_rewrites(situation), *_options_for_ops(situation)]
    if "Shape" in situation.node_types:
        does = "folds the arithmetic on shapes away; the session then takes only these shapes"
        remedies.append(
            Remedy(name="shapes=static", does=does, options=(("shapes", "static"),), fixes_shapes=True)
        )
    if situation.threads != 1:
        waiting = ("waiting-threads",)
        remedies += [
            setting(
                "session.dynamic_block_base", "4", "deals work to threads in smaller parts", cures=waiting
            ),
            setting("session.intra_op.allow_spinning", "0", "lets idle threads sleep", cures=waiting),
        ]
    return [
        *remedies,
        setting("session.set_denormal_as_zero", "1", "takes denormal floats for 0"),
        setting("enable_mem_pattern", "0", "allocates each tensor by itself"),
        setting("execution_order", "1", "runs the ops in another order"),
    ]


TUNING = Tuning(
    remedies=_remedies,
    advice={
        "unpacks-to-float": Advice(
            "Set accuracy_level=4 on each MatMulNBits, which then multiplies in int8 and loses some accuracy",
            tune=LOSSY,
        ),
        "int8-emulated": Advice(
            "Quantise with unsigned activations and signed weights, with reduce_range=True if the processor "
            "lacks VNNI, or go back to the float model; another runtime may also do better",
            tune=("--search-backends",),
        ),
        "precision-fallback": Advice(
            "ONNX Runtime lacks a kernel for these ops in that precision, or did not fuse them with their "
            "quantisation; other options may help, or else the model in f32",
            tune=LOSSY,
        ),
        "cache-copies": Advice(
            "Export the decoder with GroupQueryAttention, as onnxruntime-genai's builder does, so that "
            "cache=shared can extend the cache in place",
            tune=(),
        ),
        "conversions": Advice("With opt=2, convolutions keep the plain layout and need no reorders", tune=()),
    },
    fixed_options=r"provider.*|ep\..*|dim\..*|cache|.*_num_threads|use_deterministic_compute|session.x64quant.*",
    rewriter=Path(__file__).with_name("rewrites.py"),
)
