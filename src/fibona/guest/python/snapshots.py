"""Keeping the session across a crash: one file, named after its cell, which only a guest ever reads."""

from __future__ import annotations

import os
import sys
import time
from importlib import import_module
from marshal import dumps, loads

from fibona.guest.python import cells

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LENGTH_BYTES = 8


class Snapshots:
    """A file holds the pickles, then an index of them, then the index's length."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._path, self._environ = sys.path[:], dict(os.environ)
        self._raw_environ = _raw_environ()
        self._changes: dict[str, str] = {}
        self._synced = time.monotonic()
        #: The identity of each value that could not be pickled, so that it is not tried after every cell.
        self._unfit: dict[str, int] = {}

    def save(self, n: int, seconds: float, last: bool) -> bool:
        began = time.monotonic()
        values = cells.variables()
        draft = os.path.join(self._folder, "draft")
        try:
            os.makedirs(self._folder, exist_ok=True)
            with open(draft, "wb") as file:
                index = self._surroundings()
                if values:
                    from fibona.guest.python import pickles

                    # A list can be mended in place, so now and then everything is tried again.
                    unfit = {} if last or began - self._synced > 1 else self._unfit
                    self._unfit = {name: id(value) for name, value in values.items() if unfit.get(name) == id(value)}
                    index |= pickles.dump(values, self._unfit, file, began + seconds)
                data = dumps(index)
                file.write(data + len(data).to_bytes(LENGTH_BYTES))
                if last or began - self._synced > 1:
                    file.flush()
                    os.fsync(file.fileno())
                    self._synced = time.monotonic()
            # Renaming onto an existing file would make ext4 flush it, which takes longer than a whole step.
            os.rename(draft, os.path.join(self._folder, str(n)))
        except OSError:  # Out of time or of room. The snapshot before stands.
            if os.path.exists(draft):
                os.remove(draft)
            return False
        for older in self._numbers():
            if older != n:
                os.remove(os.path.join(self._folder, str(older)))
        return True

    def restore(self) -> dict[str, Any]:
        if (n := max(self._numbers(), default=None)) is None:
            return {}
        with open(os.path.join(self._folder, str(n)), "rb") as file:
            file.seek(-LENGTH_BYTES, os.SEEK_END)
            length = int.from_bytes(file.read())
            file.seek(-LENGTH_BYTES - length, os.SEEK_END)
            index = loads(file.read(length))
            gone = self._settle_in(index)
            if "ends" in index:
                from fibona.guest.python import pickles

                gone += pickles.load(index, file)
        return {"n": n, "gone": gone}

    def _numbers(self) -> list[int]:
        names = os.listdir(self._folder) if os.path.isdir(self._folder) else []
        return [int(name) for name in names if name.isdecimal()]

    def _surroundings(self) -> dict[str, Any]:
        try:
            folder = os.getcwd()
        except OSError:
            folder = None
        if (raw := _raw_environ()) != self._raw_environ:
            self._raw_environ = raw
            self._changes = {name: value for name, value in os.environ.items() if self._environ.get(name) != value}
        added = [(place, str(entry)) for place, entry in enumerate(sys.path) if entry not in self._path]
        return {"folder": folder, "path": added, "environ": self._changes, "submodules": cells.submodules}

    def _settle_in(self, index: dict[str, Any]) -> list[str]:
        gone = []
        os.environ.update(index["environ"])
        for place, entry in index["path"]:
            sys.path.insert(place, entry)
        try:
            os.chdir(index["folder"])
        except (OSError, TypeError):
            gone.append("the working folder")
        for name in index["submodules"]:
            try:
                import_module(name)
                cells.submodules.add(name)
            except Exception:
                pass  # The cell's own import may have failed too.
        return gone


def _raw_environ() -> object:
    """Comparing this is fifty times quicker than reading `os.environ`."""
    return dict(getattr(os.environ, "_data", os.environ))
