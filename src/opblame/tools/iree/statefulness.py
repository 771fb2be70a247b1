"""Whether a module carries anything over from one call to the next."""

from opblame.model.compilation import Listing

_STORES = ("util.global.store", "ml_program.global_store")
_WRITES_TO_ARGUMENTS = ("torch.overwrite.tensor.contents", "hal.tensor.alias")


def keeps_state(listing: Listing) -> bool:
    """It does if a function stores into a global, or writes into the storage of an argument."""
    for number, line in listing:
        if line.op in _WRITES_TO_ARGUMENTS or (line.op and "iree.abi.output" in line.text):
            return True
        if line.op.startswith(_STORES):
            around = (listing[outer].op for outer in listing.ancestors(number))
            if "util.initializer" not in around:
                return True
    return False
