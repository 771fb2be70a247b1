"""Advises on PyTorch's eager mode, which has no options of its own to try."""

from opblame.tools.base.remedies import Advice, Tuning

_COMPILE = ("--search-backends",)

TUNING = Tuning(
    advice={
        "python": Advice(
            "Compile the model with torch.compile, which takes Python out from between its ops", tune=_COMPILE
        ),
        "cache-copies": Advice(
            "Allocate the cache once and write into it, as cache_implementation='static' does"
        ),
        "conversions": Advice("Keep tensors in one type, or let torch.compile fuse the casts", tune=_COMPILE),
    },
    fixed_options="device",
)
