"""A body that is only a `dict` of the caller's, changed in place. Its versions last as long as this object."""

from __future__ import annotations

import threading
from collections.abc import Callable

from fibona.errors import SetupError
from fibona.store.bodies.trees import Changes, Tree, changed, difference, runs_at_start

# For all of them, since runs on several threads may have been given the same `dict`.
_SAVING = threading.Lock()


class Throwaway:
    """It has the methods of `Bodies` that a run uses, and ignores their `name`."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._versions: list[Tree] = [{}, dict(tree)] if tree else [{}]
        self._good = 0 if runs_at_start(tree) else len(self._versions) - 1

    def latest(self, name: str, *, good: bool = False) -> int:
        return self._good if good else len(self._versions) - 1

    def read(self, name: str, version: int | None = None) -> Tree:
        if version is not None and not 0 <= version < len(self._versions):
            raise SetupError(f"There is no version {version}: the latest is {self.latest(name)}.")
        with _SAVING:
            return dict(self._tree if version is None else self._versions[version])

    def commit(self, name: str, changes: Callable[[Tree], Changes], summary: str, **_: object) -> int | None:
        with _SAVING:
            new = changed(self._tree, changes(dict(self._tree)))
            if not (made := difference(self._tree, new)):
                return None
            self._tree.update(new)
            for path in made.keys() - new.keys():
                del self._tree[path]
            self._versions.append(new)
            self._good = self._good if runs_at_start(new) else self.latest(name)
            return self.latest(name)

    def mark_good(self, name: str, version: int) -> None:
        self._good = max(self._good, version)
