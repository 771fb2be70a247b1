"""Makes the capture of the host's timeline, which that of a device's carries inside it."""

from copy import deepcopy

from opblame.build.builder import CaptureBuilder
from opblame.experiment.finishing import finish_capture
from opblame.io.folders import scratch_folder
from opblame.model.errors import OpblameError
from opblame.model.notes import alarms_in
from opblame.model.profile import Profile
from opblame.store.writer import CaptureWriter
from opblame.tools.base.two_timelines import DeviceProfile


def add_host_timeline(writer: CaptureWriter, profile: Profile | None) -> None:
    """Adds it if the profile has both timelines, and the host's has anything to show."""
    if not isinstance(profile, DeviceProfile):
        return
    about = deepcopy(writer.about)
    about.timeline = "host"
    about.limits = None
    about.latency_ms = None  # The host's times are sums over the profile, also in a recording.
    about.notes = ["these are the host's times; it only queues the device's work", *alarms_in(about.notes)]
    with scratch_folder() as folder, CaptureWriter(folder / "host.opb", about) as host_writer:
        builder = CaptureBuilder(host_writer)
        try:
            finish_capture(builder, profile.import_host(builder))
        except OpblameError as error:
            writer.about.notes.append(f"the host's timeline is left out: {error.message}")
            return
        host_writer.finish(folder / "host.opb")
        writer.add_host_timeline((folder / "host.opb").read_bytes())
