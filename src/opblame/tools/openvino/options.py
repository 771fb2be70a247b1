"""From a setup to a device and its properties."""

from opblame.model.errors import OpblameError
from opblame.model.setup import Setup

_PROPERTIES = {
    "threads": "INFERENCE_NUM_THREADS",
    "streams": "NUM_STREAMS",
    "precision": "INFERENCE_PRECISION_HINT",
    "hint": "PERFORMANCE_HINT",
}
_KEYS = (*_PROPERTIES, "device", "shapes", "library", "python")
_OURS = ("PERF_COUNT", "CACHE_DIR")
"""A model that comes from the cache goes through no pass."""


class Options:
    def __init__(self, setup: Setup) -> None:
        native = setup.allow(_KEYS, r"[A-Z][A-Z0-9_]*", "OpenVINO's properties, such as ENABLE_CPU_PINNING")
        for key in native.keys() & set(_OURS):
            raise OpblameError(f"setup: opblame cannot measure with {key} set", "leave it out")
        self.libraries = setup.libraries()
        self.device = (setup.get("device") or "CPU").upper()
        self.static_shapes = setup.choice("shapes", "static", "dynamic") == "static"
        given = {
            "threads": setup.count("threads"),
            "streams": "AUTO" if (setup.get("streams") or "").lower() == "auto" else setup.count("streams"),
            "precision": setup.get("precision") and setup.choice("precision", "f32", "bf16", "f16"),
            "hint": setup.get("hint") and setup.choice("hint", "latency", "throughput").upper(),
        }
        self.config = {**native, **{_PROPERTIES[key]: str(value) for key, value in given.items() if value}}
        hinted = self.config.get(_PROPERTIES["precision"], "").lower()
        self.precision = hinted if hinted in ("f32", "bf16", "f16") else None
