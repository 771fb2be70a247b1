"""Makes findings of graph breaks and recompiles, each with its line and Dynamo's reason."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from opblame.analysis.totals import NS_PER_MS
from opblame.model.text import plural
from opblame.model.timing import Finding, Inference
from opblame.tools.inductor.compiled import Compilation, Interruption
from opblame.tools.pytorch.spans import StepLaunches
from opblame.tools.pytorch.traced import Traced
