"""Makes the findings for products and convolutions that do not use the narrow arithmetic that they could."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from opblame.analysis.time.demands import Demand
from opblame.analysis.time.finding_parts import asm_times_by_launch, matched_launches, of_launches
from opblame.analysis.time.precisions import PACKED_PRODUCT
from opblame.model.capture import Capture
from opblame.model.compilation import ASM
from opblame.model.text import plural
from opblame.model.timing import Finding

_BITS = {"f64": 64, "f32": 32, "bf16": 16, "f16": 16, "i8": 8}
_DOT_PRODUCT = re.compile(r"(\{vex\} ?)?(vpdp|tdp)|[su]+(dot|mmla) ")
"""This matches the instructions of VNNI, AMX and Arm's extensions for bytes."""
_WIDENING_PRODUCT = re.compile(r"v?p(madd|mul)\w*|[su]m(ul|la)l2?(?= v)")
"""A kernel that lacks those multiplies with these."""
_MIN_WIDENING_SAMPLES = 10


def _find_unpacking(capture: Capture, demands: Sequence[Demand]) -> Iterator[Finding]:
    launches = [
        index
        for index, launch in matched_launches(capture)
        if launch.type == PACKED_PRODUCT and demands[index].stated_precision not in (None, "i8")
    ]
    if launches:
        text = f"packed weights are unpacked to floats in {plural(len(launches), 'product')}"
        yield of_launches(
            capture, "unpacks-to-float", text, launches, "is a MatMulNBits below accuracy_level 4"
        )


def _widening_samples(capture: Capture, launches: Sequence[int]) -> dict[int, Counter[str]]:
    """Returns the samples of each widening instruction, for the launches that have no dot product."""
    times_by_launch = asm_times_by_launch(capture)
    texts = capture.texts(ASM) if times_by_launch else []
    by_launch = {}
    for index in launches:
        sampled = [(texts[time.line - 1].strip(), time.samples) for time in times_by_launch.get(index, ())]
        if any(_DOT_PRODUCT.match(text) for text, _ in sampled):
            continue
        counts: Counter[str] = Counter()
        for text, samples in sampled:
            if instruction := _WIDENING_PRODUCT.match(text):
                counts[instruction[0]] += samples
        if counts:
            by_launch[index] = counts
    return by_launch


def _find_emulated_int8(capture: Capture, demands: Sequence[Demand]) -> Iterator[Finding]:
    launches = [index for index, _ in matched_launches(capture) if demands[index].stated_precision == "i8"]
    if not launches:
        return
    limits = capture.about.limits
    if limits and limits["int8_instructions"] is False:
        evidence = "computes in int8, and this processor has neither VNNI nor AMX"
    else:
        by_launch = _widening_samples(capture, launches)
        counts = sum(by_launch.values(), Counter())
        if counts.total() < _MIN_WIDENING_SAMPLES:
            return
        launches = list(by_launch)
        slowest = max(launches, key=lambda index: capture.launch_times[index].ms)
        [(instruction, _)] = by_launch[slowest].most_common(1)
        evidence = f"has samples in `{instruction}`, and none in a dot product of bytes"
    text = f"int8 runs without dot-product instructions in {plural(len(launches), 'launch')}"
    yield of_launches(capture, "int8-emulated", text, launches, evidence)


def _find_fallbacks(capture: Capture, demands: Sequence[Demand]) -> Iterator[Finding]:
    of_setup = capture.about.settings.get("precision")
    groups: dict[tuple[str, str], list[int]] = {}
    for index, _ in matched_launches(capture):
        ran = demands[index].stated_precision
        meant = demands[index].meant_precision
        if of_setup in _BITS and meant != "i8":  # The setup overrules the model's floats.
            meant = of_setup
        if ran and meant and _BITS[ran] > _BITS[meant]:
            groups.setdefault((meant, ran), []).append(index)
    for (meant, ran), launches in groups.items():
        text = f"{meant} falls back to {ran} in {plural(len(launches), 'launch')}"
        evidence = f"is meant to compute in {meant}, and the runtime runs it in {ran}"
        yield of_launches(capture, "precision-fallback", text, launches, evidence)


def find_wide_arithmetic(capture: Capture, demands: Sequence[Demand]) -> list[Finding]:
    """Returns the findings, whatever their size."""
    return [
        *_find_unpacking(capture, demands),
        *_find_emulated_int8(capture, demands),
        *_find_fallbacks(capture, demands),
    ]
