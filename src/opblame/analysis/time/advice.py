"""Ranks findings by the time that could be won, and says of each what to try."""

import shlex
from collections.abc import Iterable
from dataclasses import replace

from opblame.analysis.results.top import FindingRow
from opblame.analysis.time.headroom import trusted_limits
from opblame.analysis.totals import total_ms
from opblame.model.capture import FROM_PROGRAM, About, Capture
from opblame.model.errors import OpblameError
from opblame.model.op_kinds import CONTRACTIONS, kind_of_op
from opblame.model.setup import Setup
from opblame.model.timing import Finding
from opblame.tools.base.remedies import Advice

RUN = "RUN"
"""This word in a command stands for the capture, which does not know its own path."""

_STILL_COMPUTED = ("scalar-loop", "reference-kernel", "far-from-limit")
"""The launches of these findings must still do their work, and so can at best reach their limits."""
_NARROWER = ("unpacks-to-float", "int8-emulated", "precision-fallback")
"""These would compute in another precision than their limits assume, and must still move their bytes."""

_ANY_RUNTIME = {
    "scalar-loop": Advice("See which ops the loop has; another layout or shape may let them be vectorised"),
    "reference-kernel": Advice("See its types, layout and attributes, one of which no fast kernel takes"),
    "conversions": Advice(
        "See which node asks for the conversion, and give it its neighbours' type or layout"
    ),
    "cache-copies": Advice("Export the decoder with a cache that is allocated once and written in place"),
    "below-peers": Advice(
        "See how its shapes and its kernel differ; a size that is no multiple of 16 is often slow"
    ),
    "unpacks-to-float": Advice("Set accuracy_level=4 on each MatMulNBits, which costs some accuracy"),
    "int8-emulated": Advice("Run the float model here, or use a processor and a kernel that have them"),
    "precision-fallback": Advice("See which of its types or attributes the narrow kernel does not take"),
    "waiting-threads": Advice(
        "The ops are too small to share, so fewer threads may be as fast or faster",
        tune=("--search-threads",),
    ),
    "far-from-limit": Advice(
        "Other options, or another runtime, may have better kernels for these shapes",
        tune=("--search-backends",),
    ),
    "python": Advice("Do the work of many small ops in one, or compile the model"),
}
_OTHERWISE = Advice("See what it is made of")


def _advice(about: About, kind: str, is_product: bool) -> Advice:
    from opblame.tools.registry import BACKENDS  # Only a view that has findings waits for the tools.

    backend = BACKENDS.get(about.setup if about.is_imported else about.backend)
    advice = backend.tuning.advice.get(kind) if backend else None
    if advice and (is_product or not advice.only_products):
        return advice
    return _ANY_RUNTIME.get(kind, _OTHERWISE)


def _model_words(about: About) -> list[str]:
    """Returns the words that name the model and its inputs. Capitals stand for what a capture cannot know."""
    if about.inputs_from == FROM_PROGRAM:
        return ["FILE.py:FUNCTION"] if about.runs_python else [about.model, "--inputs", "KEPT.npz"]
    if about.is_imported and not about.model.endswith((".onnx", ".xml")):
        return ["MODEL"]
    return [f"./{about.model}" if about.model.startswith("-") else about.model, *about.input_options]


def _command(about: About, advice: Advice, launches: list[str], run: str) -> list[str]:
    from opblame.tools.registry import BACKENDS

    try:
        setup = Setup.parse(about.setup)
    except OpblameError:  # An import's setup is only the name of a tool.
        setup = Setup("")
    if setup.backend in BACKENDS and advice.tune is not None:
        return ["tune", *_model_words(about), "--on", str(setup), *advice.tune]
    if setup.backend in BACKENDS and advice.record:
        changed = replace(setup, options=(*setup.options, *advice.record))
        return ["record", *_model_words(about), "--on", str(changed)]
    return ["blame", run, launches[0]] if launches else ["top", run, "--by", "line"]


def advised(
    about: About, finding: Finding, gain_ms: float, run: str = RUN, is_product: bool = False
) -> FindingRow:
    """Returns a finding as an answer has it."""
    advice = _advice(about, finding.kind, is_product)
    launches = [f"launch:{index}" for index in finding.launches]
    command = shlex.join(["opblame", *_command(about, advice, launches, run)])
    return {
        "kind": finding.kind,
        "text": finding.text,
        "ms": finding.ms,
        "launches": launches,
        "evidence": finding.evidence,
        "gain_ms": gain_ms,
        "advice": f"{advice.text}. This was not measured; try: {command}",
        "command": command,
    }


def _gain_ms(capture: Capture, finding: Finding) -> float:
    """Returns the most that could be won. A launch whose limit is unknown might take no time."""
    if finding.kind not in (*_STILL_COMPUTED, *_NARROWER):
        return finding.ms
    limits = [limit for index in finding.launches if (limit := trusted_limits(capture).get(index))]
    least_ms = sum(limit.memory_ms if finding.kind in _NARROWER else limit.ms for limit in limits)
    return min(finding.ms, total_ms(capture, finding.launches) - least_ms)


def by_gain(findings: Iterable[FindingRow]) -> list[FindingRow]:
    """Sorts findings by the time that could be won."""
    return sorted(findings, key=lambda finding: -finding["gain_ms"])


def finding_rows(capture: Capture, run: str = RUN) -> list[FindingRow]:
    """Returns a capture's findings with their advice, in the order in which to look at them."""
    rows = []
    for finding in capture.findings:
        is_product = any(
            kind_of_op(capture.launches[index].type) in CONTRACTIONS for index in finding.launches[:1]
        )
        rows.append(advised(capture.about, finding, _gain_ms(capture, finding), run, is_product))
    return by_gain(rows)
