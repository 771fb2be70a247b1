"""Divides the budget of `tune` between the search and the confirmation of its best."""

import time

_CONFIRMING_IN_RECORDINGS = 5
"""Confirming takes about as long as this many recordings of the start."""
_MIN_CONFIRMING_SECONDS = 12
_MAX_RESERVED_SHARE = 0.45
"""Without a clear gain, it is promised at most this share of the time that the start's recording left."""
_PATIENCE_SHARE = 0.25
_PATIENCE_IN_RECORDINGS = 3
"""By default a candidate may take that share of the budget, or as long as this many recordings."""


class Clock:
    """It is made when the start has been recorded. All moments are on `time.monotonic`."""

    def __init__(self, began: float, seconds: float, timeout: float | None) -> None:
        recording_seconds = time.monotonic() - began
        self._end = began + seconds
        self._confirming_seconds = max(_MIN_CONFIRMING_SECONDS, _CONFIRMING_IN_RECORDINGS * recording_seconds)
        self._reserved = min(self._confirming_seconds, _MAX_RESERVED_SHARE * (seconds - recording_seconds))
        patience = max(_PATIENCE_SHARE * seconds, _PATIENCE_IN_RECORDINGS * recording_seconds)
        self.trial_seconds = timeout or patience
        """A candidate that takes longer is taken to hang."""

    def left_to_search(self) -> float:
        """Returns the seconds that the search still has."""
        return self._end - self._reserved - time.monotonic()

    def is_time_to_confirm(self) -> bool:
        """Says whether only the time is left that a confirmation usually takes."""
        return time.monotonic() > self._end - self._confirming_seconds

    def confirming_deadline(self) -> float:
        """Returns when a confirmation that starts now must end. It does not use up a large budget."""
        return min(self._end, time.monotonic() + 2 * self._confirming_seconds)
