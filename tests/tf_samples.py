"""The sample modules in ../shared/samples/tf, with inputs that are valid for each."""

from pathlib import Path

import numpy as np
from places import SHARED

FOLDER = SHARED / "samples/tf"

_MLP = [(1, 18), 18, 18, (18, 300), 300, 300, 300, (300, 300), 300, 300, 300, (300, 1), 1]
_INPUTS = {
    "bladedisc_cast_d_f32tof16": [(64, 100)],
    "bladedisc_concat_v2_d_f32": [(20, 30), (20, 30), (20, 30)],
    "bladedisc_conv2d_d_f32": [(2, 17, 17, 3), (3, 3, 3, 8)],
    "bladedisc_epilogue_fusion_gemm_gelu_f32": [(2, 3, 32, 48), (2, 3, 48, 40)],
    "bladedisc_layer_norm": [(4, 16, 768)],
    "bladedisc_softmax_d_f32": [(4, 20, 50)],
    "bladedisc_split_d_f32": [(10, 40)],
    "bladedisc_strided_slice_d_f32": [(12, 14), np.array([2, 3], np.int32), np.array([9, 11], np.int32)],
    "bladedisc_topk_d_f32": [(8, 100), np.array(5, np.int32)],
    "tfrt_compute13": _MLP,
    "tfrt_factorized0": [(1000, 10)],
    "tfrt_fresh1": [(100, 100, 100), (100, 100, 1), (100, 1, 100)],
    "tfrt_fresh2": [(128, 128), (128, 128), (128, 128), 128],
}
NAMES = list(_INPUTS)


def sample(name: str) -> tuple[Path, str, list[np.ndarray]]:
    """Its file, its function and its arguments. Floats lie above -1, since one sample takes a Log1p."""
    random = np.random.default_rng(0)
    arrays = [
        each if isinstance(each, np.ndarray) else random.uniform(-0.9, 1, each).astype(np.float32)
        for each in _INPUTS[name]
    ]
    return FOLDER / f"{name}.mlir", "compute" if name.startswith("tfrt") else "main", arrays
