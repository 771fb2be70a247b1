"""What a tool knows about making a model faster: changes for `tune` to try, and advice on findings."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from opblame.model.privacy import is_private
from opblame.model.setup import Setup

Option = tuple[str, str]

LOSSY = ("--min-cosine", "0.99")
"""Advice gives `tune` these words where its remedy costs accuracy."""

_NEVER_DROPPED = re.compile(r"threads|python|library|function|compiler|shapes|env\.(LD_|CUDA_|\w*THREADS).*")
"""These options say what runs and on how much of the machine, and not how."""


@dataclass(frozen=True, kw_only=True)
class Remedy:
    """One change that may make a model faster."""

    name: str
    does: str
    """Completes "This ...", with any price that the change has."""
    options: tuple[Option, ...] = ()
    """They take the place of the setup's options of the same names."""
    drops: tuple[Option, ...] = ()
    """The setup loses these."""
    rewrite: str = ""
    """This method of the tool's rewriter changes the model. Rewrites run in the order of their remedies."""
    kept: tuple[str, ...] = ()
    """The rewrite leaves these nodes as they are."""
    cures: tuple[str, ...] = ()
    """Findings of these kinds point at it."""
    knob: str = ""
    """Remedies that have the same knob exclude each other."""
    is_lossy: bool = False
    """Whether it costs accuracy."""
    is_calibrated: bool = False
    """Whether its rewrite learns the ranges of values from inputs, which must then be real ones."""
    fixes_shapes: bool = False
    """Whether the model then takes only the shapes that it was tuned on."""

    def applied_to(self, setup: Setup) -> Setup:
        """Returns the setup with this change."""
        replaced = {option_name(option) for option in self.options}
        others = [each for each in setup.options if option_name(each) not in replaced]
        return replace(setup, options=(*(each for each in others if each not in self.drops), *self.options))


class Situation(NamedTuple):
    """What a tool may go by when it chooses remedies."""

    setup: Setup
    threads: int | None
    node_types: Collection[str]
    findings: Collection[str]
    """These are the kinds of the profile's findings."""


class Advice(NamedTuple):
    """What to do about one kind of finding. Without a command of its own, it names `blame`."""

    text: str
    """This is a sentence without its full stop."""
    tune: tuple[str, ...] | None = None
    """The command is `tune`, with these further words."""
    record: tuple[Option, ...] = ()
    """The command is `record`, with these further options in its setup."""
    only_products: bool = False
    """It holds only if the finding's slowest launch is a product or a convolution."""


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Each tool with remedies has one, named `TUNING`, in its `remedies.py`."""

    remedies: Callable[[Situation], list[Remedy]] = lambda situation: []
    """Returns those that apply, the most promising first."""
    advice: Mapping[str, Advice] = field(default_factory=dict)
    """The keys are kinds of finding."""
    fixed_options: str = ""
    """This pattern matches the names of the user's options that `tune` must not take away."""
    full_precision: tuple[Option, ...] = ()
    """Without these options, the runtime may lower the precision by itself."""
    rewriter: Path | None = None
    """This file is a worker's `hosted.py`, with a method for each `Remedy.rewrite`."""

    def undoing(self, setup: Setup) -> list[Remedy]:
        """Returns a remedy for each of the user's own options that may be doing harm."""
        remedies = []
        for option in dict.fromkeys(setup.options):
            name = option_name(option)
            if (
                _NEVER_DROPPED.fullmatch(name)
                or re.fullmatch(self.fixed_options, name)
                or is_private(*option)
            ):
                continue
            does = "leaves that option to the runtime's default"
            remedies.append(Remedy(name=f"without {name}", does=does, drops=(option,)))
        return remedies


def option_name(option: Option) -> str:
    """Returns what tells an option from others: its key, or the flag that it passes on."""
    key, value = option
    return value.partition("=")[0] if key.endswith("flag") else key


def setting(
    key: str, value: str, does: str, *, cures: tuple[str, ...] = (), is_lossy: bool = False
) -> Remedy:
    """Returns the remedy that sets one option. Those that set the same one exclude each other."""
    option = (key, value)
    name = value if key.endswith("flag") else f"{key}={value}"
    return Remedy(
        name=name, does=does, options=(option,), cures=cures, knob=option_name(option), is_lossy=is_lossy
    )
