"""Tells whether a module carries anything over from one call to the next."""

from opblame.model.compilation import Listing

_GLOBAL_STORES = ("util.global.store", "ml_program.global_store")
_WRITES_TO_ARGUMENTS = ("torch.overwrite.tensor.contents", "hal.tensor.alias")


def keeps_state(listing: Listing) -> bool:
    """Says whether a function stores into a global, or writes into the storage of an argument."""
    for number, line in listing:
        if line.op in _WRITES_TO_ARGUMENTS or (line.op and "iree.abi.output" in line.text):
            return True
        if line.op.startswith(_GLOBAL_STORES) and not _is_in_initializer(listing, number):
            return True
    return False


def _is_in_initializer(listing: Listing, number: int) -> bool:
    return any(listing[ancestor].op == "util.initializer" for ancestor in listing.ancestors(number))
