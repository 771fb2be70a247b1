"""Joins keys into sets. SciPy has such a class too, but takes longer to import than `diff` takes to run."""

from collections.abc import Hashable, Iterable


class DisjointSets:
    """Joins keys into sets, by union-find with path halving."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def root(self, key: Hashable) -> Hashable:
        """Returns the key that stands for the set which holds this one."""
        parents = self._parents
        while parents.setdefault(key, key) != key:
            grandparent = parents[parents[key]]
            parents[key] = grandparent
            key = grandparent
        return key

    def join(self, keys: Iterable[Hashable]) -> None:
        """Merges the sets of these keys."""
        roots = [self.root(key) for key in keys]
        for root in roots[1:]:
            self._parents[root] = roots[0]
