"""Checkpointing the workspace around each turn, while the first request is in flight."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from fibona.core.cancel import Cancel
from fibona.core.records import Submission
from fibona.core.text import clip
from fibona.errors import FibonaError
from fibona.store.checkpoints import Checkpoints


class Tracker:
    def __init__(
        self, home: Path | None, run: str, workspace: Path, keys: Sequence[str], notice: Callable[[str], object]
    ) -> None:
        """Without a `home` it does nothing."""
        self.checkpoints = Checkpoints(home, run, workspace, secrets=keys) if home else None
        #: The boot and wake cells that Fibona ships change no file, so they need not wait.
        self.harmless: set[str] = set()
        self._notice = notice
        self._thread: threading.Thread | None = None
        self._trouble: FibonaError | None = None

    def begin(self) -> None:
        if self.checkpoints:
            self._trouble = None
            self._thread = threading.Thread(target=self._take, name="fibona-checkpoint", daemon=True)
            self._thread.start()

    def _take(self) -> None:
        assert self.checkpoints is not None
        try:
            for text in self.checkpoints.begin():
                self._notice(text)
        except FibonaError as error:
            self._trouble = error

    def gate(self, cell: Submission, cancel: Cancel) -> None:
        if self._thread and cell.code not in self.harmless:
            while self._thread.is_alive():
                self._thread.join(0.05)
                cancel.check()
            if self._trouble:
                raise self._trouble

    def undone(self) -> str:
        """What the model must hear before it goes on, or it would count on changes that are gone."""
        paths = self.checkpoints.untold() if self.checkpoints else []
        return f"[The user has undone your changes to {clip(', '.join(paths), 1500)}]\n" if paths else ""

    def end(self, *, hurry: bool) -> dict[str, str]:
        """What the turn changed: path to kind."""
        if not (self.checkpoints and self._thread):
            return {}
        thread, self._thread = self._thread, None
        changes: dict[str, str] = {}
        try:
            # While the checkpoint is still being taken, `end` cuts it short. It may not have begun the first time.
            while True:
                taking = thread.is_alive()
                changes |= dict(self.checkpoints.end(patience=0.3 if hurry else 60))
                if not taking:
                    break
                thread.join(0.01)
        except FibonaError as error:
            self._notice(str(error))
        return changes
