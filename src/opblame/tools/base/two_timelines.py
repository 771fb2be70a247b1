"""Defines the profile of a run that has a device's timeline and the host's."""

from collections.abc import Callable
from dataclasses import dataclass

from opblame.build.builder import CaptureBuilder
from opblame.model.profile import Profile


@dataclass(frozen=True, kw_only=True)
class DeviceProfile(Profile):
    """Its times are the device's."""

    import_host: Callable[[CaptureBuilder], Profile]
    """It does for the host what the tool has done for the device."""
