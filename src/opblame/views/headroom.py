"""Draws how far a run is from the machine's limits, and the findings with their advice."""

import shlex
from collections.abc import Mapping

from opblame.analysis.results.common_keys import work_ms
from opblame.analysis.results.top import FindingRow, Top, TopRow
from opblame.model.text import milliseconds, plural, share
from opblame.views.screen import Screen
from opblame.views.shared_parts import ms_and_share

Places = Mapping[str, object]
"""These are the paths that the user gave, by the words that stand for them in a capture's commands."""

_MIN_BEATING_SHARE = 0.01
_MIN_USUAL_SPEED = 0.9
_BOUND_WORDS = {"compute": "arithmetic", "memory": "memory"}


def _percent(limit_ms: float, ms: float) -> str:
    return f"{limit_ms / ms:.0%}" if limit_ms >= ms / 100 else "<1%"


def limit_cell(row: TopRow) -> str:
    """Returns how near a row is to its limit, and what sets that, such as `85% compute`."""
    if not row["limit_ms"]:
        return ""
    return f"{_percent(row['limit_ms'], row['ms']):>4} {row['bound']}"


def headroom_sentence(result: Top) -> str | None:
    """Says how far the whole is from the limits, if any launch has one."""
    headroom = result["headroom"]
    if not headroom or not headroom["bound"]:
        return None
    machine = headroom["machine"]
    limits = "the given limits"
    if machine["threads"]:
        limits = f"the machine's limit for {plural(machine['threads'], 'thread')}"
    sentence = (
        f"Launches with {share(headroom['ms'], work_ms(result))} of the time have known work, and run at "
        f"{_percent(headroom['limit_ms'], headroom['ms'])} of {limits}: {milliseconds(headroom['ms'])} ms "
        f"could at best be {milliseconds(headroom['limit_ms'])}. That limit is mostly one of "
        f"{_BOUND_WORDS[headroom['bound']]}."
    )
    if headroom["beaten_ms"] >= _MIN_BEATING_SHARE * work_ms(result):
        beating = plural(len(headroom["beaten"]), "launch")
        beating += f" with {share(headroom['beaten_ms'], work_ms(result))}"
        sentence += f" The limit of {beating} was beaten, so it is wrong and left out."
    speed = headroom["machine_speed"]
    if speed and speed < _MIN_USUAL_SPEED:
        sentence += f" The machine itself was at {speed:.0%} of its best speed, so it is busy or throttled."
    return sentence


def _placed(word: str, places: Places) -> str:
    name, colon, workload = word.partition(":")
    if word not in places and name in places:
        return f"{places[name]}{colon}{workload}"
    return str(places.get(word, word))


def _draw_finding(screen: Screen, finding: FindingRow, total_ms: float, places: Places) -> None:
    # A recompile lies before the measured inferences, so it has neither time nor launches.
    time = f"{ms_and_share(finding['ms'], total_ms)}: " if finding["ms"] else ""
    gain = ""
    if milliseconds(finding["gain_ms"]) != milliseconds(finding["ms"]):
        gain = f"; at most {milliseconds(finding['gain_ms'])} ms could be won"
    launch = f" ({finding['launches'][0]})" if finding["launches"] else ""
    screen.paragraph(f"{time}{finding['text']}{gain}", "hot", "  ")
    screen.paragraph(f"{finding['evidence']}{launch}", "dim", "    ")
    screen.paragraph(finding["advice"].removesuffix(finding["command"]), indent="    ")
    words = shlex.split(finding["command"])
    arguments = [_placed(word, places) for word in words[2:]]
    screen.line(f"      {shlex.join([*words[:2], *arguments])}", whole=True)


def draw_findings(screen: Screen, result: Top, places: Places) -> None:
    """Draws each finding with its evidence, and what to try."""
    if result["findings"]:
        screen.heading("Worth a look")
    for finding in result["findings"]:
        _draw_finding(screen, finding, work_ms(result), places)
