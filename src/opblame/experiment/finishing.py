"""Takes the last step of every capture that has times, recorded or imported."""

from opblame.analysis.time.efficiency import efficiency
from opblame.build.builder import CaptureBuilder
from opblame.model.profile import Profile


def finish_capture(builder: CaptureBuilder, profile: Profile) -> None:
    """Adds the times, and then the rates and findings that analysis draws from them."""
    builder.finish(profile)
    work, findings = efficiency(builder.capture(), profile.counted_work)
    builder.add_efficiency(work, sorted([*findings, *profile.findings], key=lambda finding: -finding.ms))
