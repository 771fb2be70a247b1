"""What `graph` prints beside the file that it writes."""

from itertools import accumulate
from pathlib import Path

from opblame.analysis.results.base import work_ms
from opblame.analysis.results.drawing import Drawing
from opblame.model.text import milliseconds, plural, share
from opblame.views.screen import Column, Screen
from opblame.views.shared_parts import balance, run_title

_ROWS = 5


def draw_pictured(screen: Screen, result: Drawing, file: Path) -> None:
    rows, total = result["rows"], work_ms(result)
    ops, scopes = ([row for row in rows if row["kind"] == kind] for kind in ("op", "scope"))
    drawn = plural(len(ops), "op") + f" and {plural(len(scopes), 'closed scope')}" * bool(scopes)
    screen.paragraph(f"Wrote {file}: {drawn} of stage {result['stage']} of {run_title(result)}", "bold")
    tables = {
        "type": [(row["name"], row["ms"]) for row in result["by_type"]],
        "node": [(row["name"], row["ms"]) for row in result["by_node"]],
        "closed scope": [(row["name"], row["ms"]) for row in scopes],
    }
    for title, found in tables.items():
        parts = sorted(found, key=lambda part: -part[1])[:_ROWS]
        if parts:
            columns = [Column(word, right=True) for word in ("ms", "share", "so far")]
            sums = accumulate(ms for _, ms in parts)
            screen.line()
            screen.table(
                [*columns, Column(title, shrink="middle")],
                [[milliseconds(ms), share(ms, total), share(next(sums), total), name] for name, ms in parts],
            )
    balance(screen, result)
    screen.notes(result["notes"])
