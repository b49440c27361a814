"""Finding the repositories and `.env` files under the folders that a guest may write."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice

#: Entries looked at before the guest starts (about 2 ms), and in all.
QUICK, MOST = 2000, 1_000_000
SKIPPED = {".git", "node_modules", "site-packages", "__pycache__"}


class Survey:
    """Nearest first. What a quick look does not reach is done in a thread, while the first request is in flight."""

    def __init__(self, roots: list[str]) -> None:
        self.tops = [root for root in roots if os.path.lexists(f"{root}/.git")]
        self.env_files: list[str] = []
        self._entries = _walk(roots)
        self._thread: threading.Thread | None = None
        self._abandoned = False
        entries = list(islice(self._entries, QUICK))
        self._complete = len(entries) < QUICK
        for entry in entries:
            if entry.name == ".git" and (top := os.path.dirname(entry.path)) not in self.tops:
                self.tops.append(top)
            elif entry.name.startswith(".env") or entry.name.endswith(".env"):
                self.env_files.append(entry.path)

    def go_on(self, found: Callable[[str], None]) -> None:
        """Calls `found` with the top of each further repository."""

        def rest() -> None:
            for entry in islice(self._entries, MOST):
                if self._abandoned:
                    break
                if entry.name == ".git":
                    found(os.path.dirname(entry.path))
            self._entries = iter(())

        if not self._complete:
            self._thread = threading.Thread(target=rest, name="fibona-survey", daemon=True)
            self._thread.start()

    def finish(self, *, abandon: bool = False) -> None:
        self._abandoned |= abandon
        if self._thread:
            self._thread.join()


def _walk(roots: list[str]) -> Iterator[os.DirEntry[str]]:
    folders = deque(roots)
    while folders:
        try:
            with os.scandir(folders.popleft()) as entries:
                for entry in entries:
                    yield entry
                    if entry.name not in SKIPPED and entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        except OSError:
            pass
