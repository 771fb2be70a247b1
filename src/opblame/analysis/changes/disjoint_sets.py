"""Joins keys into sets. SciPy has such a class too, but takes longer to import than `diff` takes to run."""

from collections.abc import Hashable, Iterable


class DisjointSets:
    """Joins keys into sets, by union-find with path halving."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}
        """A root has no entry."""

    def root(self, key: Hashable) -> Hashable:
        """Returns the key that stands for the set which holds this one."""
        parents = self._parents
        while key in parents:
            grandparent = parents.get(parents[key], parents[key])
            parents[key] = grandparent
            key = grandparent
        return key

    def join(self, keys: Iterable[Hashable]) -> None:
        """Merges the sets of these keys."""
        roots = [self.root(key) for key in keys]
        for root in roots:
            if root != roots[0]:
                self._parents[root] = roots[0]
