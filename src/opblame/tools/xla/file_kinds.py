"""Tells XLA's dumps from other files."""

import re

from opblame.tools.base.file_kinds import Evidence, FileKind

_FIRST_LINE = re.compile(r"\s*(?:HloModule |BufferAssignment:|HloLiveRange \(|Total bytes used: )")

MODULE_FILE_NAME = r"(\d+\.)?module_\d+\."
"""Each file that XLA writes for a module is named like this, also those that are not read."""

HLO_DUMP = FileKind("XLA's dump", Evidence.HEADER, lambda head: bool(_FIRST_LINE.match(head.text)))
