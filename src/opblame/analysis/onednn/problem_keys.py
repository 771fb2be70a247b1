"""Reduces a logged problem to the key by which it is matched across logs.

What one log's format does not say cannot be matched on, so it is left out of the keys of all logs.
"""

from collections.abc import Collection, Iterator, Sequence

from opblame.tools.onednn.problem import PRECISION_ATTRIBUTES, Problem

_SCALES = ("oscale", "scales")
"""oneDNN 3.0 replaced the output's scales, `oscale`, with those of each argument, `scales`."""


def _has_attribute(problem: Problem, names: Collection[str]) -> bool:
    return any(name in names for name, _ in problem.attributes or ())


def _without_attributes(problem: Problem, names: Collection[str]) -> Problem:
    if not problem.attributes:
        return problem
    kept = tuple((name, value) for name, value in problem.attributes if name not in names)
    return problem._replace(attributes=kept)


def _without_types(problem: Problem) -> Problem:
    """Drops the data types. Whether there is a bias still counts."""
    return problem._replace(types=None, bias=None if problem.bias is None else "")


def _with_plain_scales(problem: Problem) -> Problem:
    """Keeps of a problem's scales only the fact that it has some."""
    if not _has_attribute(problem, _SCALES):
        return problem
    others = _without_attributes(problem, _SCALES).attributes or ()
    return problem._replace(attributes=(*others, ("scales", "")))


def _untyped_post_op(post_op: str) -> str:
    """Drops from one post-op the arguments that depend on the precision."""
    name, *arguments = post_op.split(":")
    if name == "sum":  # Its scale, zero point and type are those of the quantised result.
        return name
    if name.startswith("binary_"):  # Its first argument is the type of the second operand.
        return ":".join([name, *arguments[1:]])
    return post_op


def in_any_precision(problem: Problem) -> Problem:
    """Returns the key that a problem has under `--any-type`: without its types or its quantisation."""
    problem = _without_attributes(_without_types(problem), PRECISION_ATTRIBUTES)
    if problem.attributes:
        attributes = []
        for name, value in problem.attributes:
            if name == "post-ops":
                value = "+".join(_untyped_post_op(post_op) for post_op in value.split("+"))
            attributes.append((name, value))
        problem = problem._replace(attributes=tuple(attributes))
    # PyTorch logs a float op as `forward_training` even under `no_grad`, but no quantised one.
    if problem.direction.startswith("forward"):
        problem = problem._replace(direction="forward")
    return problem


class ProblemKeys:
    """Makes the keys for the problems of some logs.

    `problems` needs only one problem for each combination of kind, types and attributes in those logs.
    """

    def __init__(self, problems: Sequence[Problem], any_type: bool) -> None:
        self._problems = problems
        self._any_type = any_type
        self._untyped_kinds = {problem.kind for problem in problems if problem.types is None}
        self._lacks_attributes = any(problem.attributes is None for problem in problems)
        with_old_scales = {problem.kind for problem in problems if _has_attribute(problem, ["oscale"])}
        with_new_scales = {problem.kind for problem in problems if _has_attribute(problem, ["scales"])}
        self._kinds_with_both_scales = with_old_scales & with_new_scales

    def notes(self) -> Iterator[str]:
        """Yields a note for each thing that some log states, and that cannot be matched on."""
        if any(problem.types and problem.kind in self._untyped_kinds for problem in self._problems):
            kinds = ", ".join(sorted(self._untyped_kinds))
            yield f"one log has no data types for {kinds}, which match on the rest"
        if self._lacks_attributes and any(problem.attributes for problem in self._problems):
            yield "one log's format has no attributes, so operations match on the rest"

    def key(self, problem: Problem) -> Problem:
        """Returns the problem without all that plays no part in matching."""
        if self._any_type:
            problem = in_any_precision(problem)
        else:
            if problem.kind in self._untyped_kinds:
                problem = _without_types(problem)
            if problem.kind in self._kinds_with_both_scales:
                problem = _with_plain_scales(problem)
        if self._lacks_attributes:
            problem = problem._replace(attributes=None)
        return problem
