"""Chooses the inputs on which a candidate's outputs are judged."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opblame.experiment.request import Request
from opblame.experiment.reruns import Reruns
from opblame.formats.model_formats import model_content, peek_format
from opblame.model.errors import OpblameError
from opblame.runtime.arrays import save_values
from opblame.runtime.decoder_inputs import Step
from opblame.runtime.hook.decoder_names import CACHE_LENGTH_AXIS, is_growing_cache
from opblame.runtime.inputs import InputRequest

_FURTHER_SEEDS = 3
_MAX_PROMPT = 256
"""A longer cache repeats that of so many tokens, since a prompt's logits are large."""


class InputSets(NamedTuple):
    """The sets of inputs beside the first, which is the one that is timed."""

    files: list[InputRequest]
    """Every candidate is judged on these."""
    seeds: list[InputRequest]
    """Without files, one that costs accuracy is judged on these."""
    has_noise_for_cache: bool = False

    def further(self, is_lossy: bool) -> list[InputRequest]:
        """Returns those for a candidate."""
        return self.files or (self.seeds if is_lossy else [])


def _with_own_cache(reruns: Reruns, inputs: InputRequest, outputs: list[str], folder: Path) -> InputRequest:
    """Returns the inputs with a cache that the decoder has made of seeded tokens."""
    assert inputs.step
    context = inputs.step.context
    prompt = Step(tokens=min(context, _MAX_PROMPT), context=0)
    rerun = reruns.run(replace(inputs, step=prompt))
    made = dict(zip(outputs, rerun.outputs, strict=True))
    cache = {}
    for name in filter(is_growing_cache, rerun.inputs):
        presents = (name.replace(prefix, "present", 1) for prefix in ("past_key_values", "past"))
        present = next((made[each] for each in presents if each in made), None)
        if present is None or present.shape[CACHE_LENGTH_AXIS] != prompt.tokens:
            raise OpblameError(f"no output has the next value of '{name}'")
        cache[name] = present.take(np.arange(context) % prompt.tokens, CACHE_LENGTH_AXIS)
    file = folder / f"seed-{inputs.seed}.npz"
    save_values(file, cache)
    # A rewrite may drop what tells the size of the heads.
    return replace(inputs, file=file, shapes={**inputs.shapes, **{name: cache[name].shape for name in cache}})


def _with_own_caches(request: Request, seeded: list[InputRequest], folder: Path) -> list[InputRequest] | None:
    """Returns None if the decoder cannot make a cache that it takes again."""
    if peek_format(request.model) != "onnx":
        return None
    from opblame.formats.onnx.loading import load_light  # onnx is slow to import.

    model = load_light(model_content(request.model, folder), request.model)
    outputs = [output.name for output in model.graph.output]
    request.progress("making a cache")
    try:
        with closing(Reruns(request.on_setup(str(request.setup)))) as reruns:
            return [_with_own_cache(reruns, inputs, outputs, folder) for inputs in seeded]
    except OpblameError:
        return None


def choose_inputs(request: Request, may_be_lossy: bool, folder: Path) -> InputSets:
    """Returns the sets, and gives a decoder's request a cache of its own making.

    On a cache of noise a decoder is chaotic: a change that keeps a cosine of 0.999 on text can show 0.1.
    """
    first = request.inputs
    if request.input_files:
        return InputSets([replace(first, file=file) for file in request.input_files[1:]], [])
    count = _FURTHER_SEEDS if may_be_lossy else 0
    seeds = [replace(first, seed=first.seed + 1 + number) for number in range(count)]
    if not first.step or not first.step.context:
        return InputSets([], seeds)
    with_caches = _with_own_caches(request, [first, *seeds], folder)
    if with_caches is None:
        return InputSets([], seeds, has_noise_for_cache=True)
    request.use_inputs(with_caches[0])
    return InputSets([], with_caches[1:])
