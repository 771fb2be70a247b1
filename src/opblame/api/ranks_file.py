"""Opens the captures of several ranks of one job."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from opblame.analysis.device.ranks import compare_ranks
from opblame.model.device import TimelineName
from opblame.model.notes import Alarm
from opblame.model.text import list_some
from opblame.store.ranks_file import RANK_PREFIX, StoredRanks
from opblame.store.reader import CaptureFile


class RanksFile:
    """A file of several ranks. Their times are never summed, so a view of ops shows just one of them."""

    def __init__(self, stored: StoredRanks, timeline: TimelineName = "device") -> None:
        self.stored = stored
        self._timeline = timeline
        self.comparison = compare_ranks(stored.summaries)

    def open(self, rank: int) -> CaptureFile:
        """Opens the capture of a rank anew."""
        capture = CaptureFile(Path(f"{self.stored.path}:{RANK_PREFIX}{rank}"), self.stored.connect(rank))
        return capture.on_timeline(self._timeline)

    def each_in_turn(self) -> Iterator[CaptureFile]:
        """Yields the capture of each rank, which is closed when the next is asked for."""
        for rank in self.stored.summaries:
            with closing(self.open(rank)) as capture:
                yield capture

    def open_shown(self) -> CaptureFile:
        """Opens the rank that stands for the job, with a first note that says so."""
        rank = self.comparison["shown"]
        capture = self.open(rank)
        count = len(self.stored.summaries)
        note = f"the ops are those of rank {rank}, one of {count:,}; RUN:{RANK_PREFIX}N names another"
        capture.about.notes[:0] = [note, *self._alarms_of_others(rank)]
        return capture

    def _alarms_of_others(self, shown: int) -> Iterator[Alarm]:
        """Yields what makes another rank's row unreliable. Ranks that have the same alarm share it."""
        ranks_by_alarm: dict[str, list[str]] = {}
        for rank, alarms in self.stored.alarms.items():
            if rank != shown:
                for alarm in alarms:
                    ranks_by_alarm.setdefault(alarm, []).append(str(rank))
        for alarm, ranks in ranks_by_alarm.items():
            yield Alarm(f"rank {list_some(ranks)}: {alarm}")
