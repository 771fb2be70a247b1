"""Finds the calls in which a thread of the host only waits for a device."""

import numpy as np

from opblame.build.device.run import DeviceRun
from opblame.formats.timeline.columns import Numbers

_MIN_BLOCKED_NS = 20_000
"""A call that only queues its work returns sooner than this."""
_FULL_QUEUE = 1000
"""A launch call blocks when about this many launches are waiting for the device."""


def _blocking_copies(run: DeviceRun) -> Numbers:
    """Finds the calls that returned only after their copy had begun, as a copy to the host's pages does."""
    copies = np.flatnonzero(run.work["is_copy"] & run.has_call & ~run.is_replayed)
    calls = run.call[copies]
    is_blocking = np.zeros(len(run.calls), bool)
    is_blocking[calls[run.work["start"][copies] < run.calls["end"][calls]]] = True
    return is_blocking & run.calls_named("Memcpy")


def _launches_into_full_queue(run: DeviceRun) -> Numbers:
    direct = run.has_call & ~run.is_replayed
    launched = np.searchsorted(np.sort(run.calls["start"][run.call[direct]]), run.calls["start"])
    begun = np.searchsorted(np.sort(run.work["start"][direct]), run.calls["start"])
    is_full: Numbers = run.has_work & (launched - begun >= _FULL_QUEUE * len(run.devices))
    return is_full


def _frees_of_busy_device(run: DeviceRun) -> Numbers:
    """Freeing memory waits for all the work that is queued."""
    is_waiting = run.calls_named("^(cuda|hip)Free$")
    frees = run.calls[is_waiting]
    busy = sum(device.overlap(frees["start"], frees["end"]) for device in run.busy)
    is_waiting[is_waiting] = 2 * busy > frees["end"] - frees["start"]
    return is_waiting


def waiting_calls(run: DeviceRun) -> Numbers:
    """Says, for each call, whether its time is waiting."""
    is_long = run.calls["end"] - run.calls["start"] >= _MIN_BLOCKED_NS
    may_block = _blocking_copies(run) | _launches_into_full_queue(run) | _frees_of_busy_device(run)
    is_waiting: Numbers = run.calls_named("Synchronize") | (is_long & may_block)
    return is_waiting
