"""Words what a search did not try, and what its judgement of the outputs is worth."""

from collections.abc import Iterator, Mapping

from opblame.analysis.results.tuning import Tuned
from opblame.model.notes import Alarm
from opblame.model.text import list_some

INTERRUPTED = Alarm("INTERRUPTED: the search is not complete, and nothing is confirmed")
UNCHECKED = Alarm(
    "THE OUTPUTS WERE NOT CHECKED: the model does not give the same finite ones in each process"
)


def notes_on_outputs(result: Tuned, can_judge: bool, has_noise_for_cache: bool) -> Iterator[str]:
    """Yields what a reader must know about the inputs on which outputs were compared."""
    if not can_judge:
        yield "the model's outputs are random or not finite, so no change that costs accuracy was tried"
    elif result["min_cosine"] is not None and result["inputs"] == "seeded":
        yield "accuracy was judged on seeded inputs; real ones may lose more: give --inputs"
    if has_noise_for_cache and any(row["verdict"] in ("wrong", "inaccurate") for row in result["rows"]):
        yield "outputs were compared on a cache of noise, which blows errors up: use --prompt or --inputs"


def notes_on_untried(result: Tuned, withheld: Mapping[str, list[str]]) -> Iterator[str]:
    """Yields what else the user could have tried. `withheld` has the remedies' names by their obstacle."""
    for obstacle, names in withheld.items():
        yield f"these {obstacle}: {', '.join(names)}"
    if result["interrupted"]:
        return
    if result["untried"]:
        yield f"a larger --budget would also try {list_some(result['untried'])}"
    elif not result["rows"]:
        yield "this setup has nothing to try; --search-backends and --search-threads widen the search"
