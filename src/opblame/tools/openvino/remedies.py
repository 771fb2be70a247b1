"""Lists the properties of OpenVINO that may make a model faster."""

from opblame.tools.base.remedies import LOSSY, Advice, Remedy, Situation, Tuning, setting

_QUANTISED_TYPES = {"DequantizeLinear", "MatMulNBits", "Convert"}


def _remedies(situation: Situation) -> list[Remedy]:
    cures = ("conversions", "precision-fallback")
    remedies = [
        setting("precision", precision, f"computes in {precision}", cures=cures, is_lossy=True)
        for precision in ("bf16", "f16", "f32")
    ]
    if not _QUANTISED_TYPES.isdisjoint(situation.node_types):
        for size in ("32", "128"):
            does = (
                f"quantises activations in groups of {size}, so that products with small weights run in int8"
            )
            cures = ("unpacks-to-float", "precision-fallback")
            remedies.append(
                setting("DYNAMIC_QUANTIZATION_GROUP_SIZE", size, does, cures=cures, is_lossy=True)
            )
    if "ReadValue" in situation.node_types:
        does = "keeps the KV cache in 8 bits"
        remedies.append(setting("KV_CACHE_PRECISION", "u8", does, cures=("cache-copies",), is_lossy=True))
    if situation.threads != 1:
        for value, does in (("YES", "pins each thread to a core"), ("NO", "lets threads move between cores")):
            remedies.append(setting("ENABLE_CPU_PINNING", value, does, cures=("waiting-threads",)))
    return [
        *remedies,
        setting("SNIPPETS_MODE", "DISABLE", "runs library kernels in place of generated ones"),
        setting("CPU_DENORMALS_OPTIMIZATION", "YES", "takes denormal floats for 0"),
    ]


TUNING = Tuning(
    remedies=_remedies,
    advice={
        "conversions": Advice("Another precision= may need fewer of them", tune=LOSSY),
        "precision-fallback": Advice(
            "OpenVINO has no kernel for these layers in that precision, so another precision= may be faster",
            tune=LOSSY,
        ),
        "cache-copies": Advice(
            "Export the decoder as a stateful model, as optimum-intel does, to extend the cache in place"
        ),
    },
    fixed_options=r"device|precision|INFERENCE_.*|.*_PRECISION|EXECUTION_MODE_HINT|DYNAMIC_QUANT.*|.*HYPER_THR.*",
    full_precision=(("precision", "f32"),),
)
