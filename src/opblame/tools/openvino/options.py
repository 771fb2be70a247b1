"""Turns a setup into a device of OpenVINO and its properties."""

from opblame.model.errors import OpblameError
from opblame.model.setup import Setup

_OPBLAME_KEYS = ("threads", "streams", "precision", "hint", "device", "shapes", "library", "python")
_RESERVED_PROPERTIES = ("PERF_COUNT", "CACHE_DIR")
"""opblame sets the first itself, and a model that comes from the cache goes through no pass."""
_PRECISIONS = ("f32", "bf16", "f16")


def _properties_for_keys(setup: Setup) -> dict[str, str]:
    """Returns the properties that opblame's own keys, such as `threads`, stand for."""
    properties = {}
    if threads := setup.count("threads"):
        properties["INFERENCE_NUM_THREADS"] = str(threads)
    if (setup.get("streams") or "").lower() == "auto":
        properties["NUM_STREAMS"] = "AUTO"
    elif streams := setup.count("streams"):
        properties["NUM_STREAMS"] = str(streams)
    if setup.get("precision"):
        properties["INFERENCE_PRECISION_HINT"] = setup.choice("precision", *_PRECISIONS)
    if setup.get("hint"):
        properties["PERFORMANCE_HINT"] = setup.choice("hint", "latency", "throughput").upper()
    return properties


class Options:
    """Holds the options of a setup, checked as far as that needs no runtime."""

    def __init__(self, setup: Setup) -> None:
        properties = setup.allow(
            _OPBLAME_KEYS, r"[A-Z][A-Z0-9_]*", "OpenVINO's properties, such as ENABLE_CPU_PINNING"
        )
        reserved = [key for key in _RESERVED_PROPERTIES if key in properties]
        if reserved:
            raise OpblameError(f"setup: opblame cannot measure with {reserved[0]} set", "leave it out")
        self.libraries = setup.libraries()
        self.device = (setup.get("device") or "CPU").upper()
        self.static_shapes = setup.choice("shapes", "static", "dynamic") == "static"
        self.config = {**properties, **_properties_for_keys(setup)}
        precision = self.config.get("INFERENCE_PRECISION_HINT", "").lower()
        self.precision = precision if precision in _PRECISIONS else None
        """This is the precision that the setup asks for, by either key."""
