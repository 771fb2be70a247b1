"""Chooses the grouping of the screen that follows `record` and `import`."""

from opblame.analysis.results.top import Top
from opblame.analysis.time.leading_view import FIRST_ROWS, layers_say_more
from opblame.api.run import Run


def first_screen(run: Run) -> Top:
    """Returns the slowest layers if those say more, and else the default rows of `top`."""
    result = run.top(limit=FIRST_ROWS)
    if result["by"] != "launch" or result["log"] or not result["elsewhere_ms"]:
        return result
    by_layer = run.top("layer", limit=FIRST_ROWS)
    return by_layer if layers_say_more(result, by_layer) else result
