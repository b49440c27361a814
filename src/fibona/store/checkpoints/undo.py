"""Putting files back, without losing anything that the user has done since."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISLNK, S_ISREG

from fibona.store.checkpoints import content
from fibona.store.checkpoints.entries import Edit, Entry, Gap, as_file, same
from fibona.store.checkpoints.scan import MAX_FILE
from fibona.store.checkpoints.workspace import Workspace


class Undo:
    """Each file that is replaced or removed is first copied to `copies`."""

    def __init__(self, workspace: Workspace, packs: Path, copies: Path) -> None:
        self._workspace, self._packs, self._copies = workspace, packs, copies
        self.restored: set[str] = set()
        self.kept: set[str] = set()
        #: How many of each path's latest edits are no longer in effect.
        self.reverted: dict[str, int] = {}

    def run(self, histories: dict[str, list[Edit]]) -> None:
        plans = {}
        for path, history in sorted(histories.items()):
            with self._or_keep(path):
                now = self._now(path)
                goal, self.reverted[path] = _rewind(now, history)
                if self.reverted[path] < len(history) and any(as_file(e.before) or as_file(e.after) for e in history):
                    self.kept.add(path)
                if not same(now, goal):
                    plans[path] = (now, goal)
        # Remove from the leaves up, then build from the root down: a folder may have become a file, or the reverse.
        for path, (now, goal) in reversed(list(plans.items())):
            if now and (goal is None or goal.is_folder != now.is_folder):
                with self._or_keep(path, listed=not now.is_folder or goal is not None):
                    del plans[path]
                    self._remove(path, now)
                    plans[path] = (None, goal)
        for path, (now, goal) in plans.items():
            if goal:
                with self._or_keep(path, listed=not goal.is_folder):
                    self._put(path, now, goal)

    @contextmanager
    def _or_keep(self, path: str, listed: bool = True) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
                raise
            self.reverted.pop(path, None)
            if listed:
                self.kept.add(path)

    def _now(self, path: str) -> Entry | None:
        entry = self._workspace.look(path)
        if entry is None or entry.is_folder:
            return entry
        if entry.size > MAX_FILE or not (S_ISREG(entry.mode) or S_ISLNK(entry.mode)):
            return entry._replace(gap=Gap.UNREAD)
        return entry._replace(digest=content.digest(self._workspace.read(path, entry)))

    def _remove(self, path: str, now: Entry) -> None:
        folder, name = self._workspace.locate(path)
        if now.is_folder:
            os.rmdir(name, dir_fd=folder)
        else:
            self._give_up(path, now)
            os.unlink(name, dir_fd=folder)
            self.restored.add(path)

    def _put(self, path: str, now: Entry | None, goal: Entry) -> None:
        folder, name = self._workspace.locate(path, create=True)
        if goal.is_folder:
            os.mkdir(name, goal.mode & 0o777 | 0o700, dir_fd=folder)
            return
        # A new file, renamed into place: writing to the old one would reach through its hard links.
        draft = f".fibona-{os.urandom(8).hex()}"
        try:
            if S_ISLNK(goal.mode):
                os.symlink(b"".join(content.read(self._packs, goal)), draft, dir_fd=folder)
            else:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                    file.writelines(content.read(self._packs, goal))
                    os.fchmod(file.fileno(), goal.mode & 0o777)
            self._give_up(path, now)
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        except BaseException:
            with suppress(OSError):
                os.unlink(draft, dir_fd=folder)
            raise
        self.restored.add(path)

    def _give_up(self, path: str, now: Entry | None) -> None:
        """Copies what is about to go, then checks at the last moment that it is still what was planned for."""
        if now:
            copy = self._copies / path
            copy.parent.mkdir(parents=True, exist_ok=True)
            with copy.open("wb") as file:
                file.writelines(self._workspace.read(path, now))
        latest = self._workspace.look(path)
        if not (latest.untouched(now) if latest and now else latest is now):
            raise OSError(errno.EBUSY, "Changed during undo", path)


def _rewind(state: Entry | None, history: list[Edit]) -> tuple[Entry | None, int]:
    """Steps back through the edits until one cannot be taken back: what the path should be, and how many steps."""
    for steps, edit in enumerate(reversed(history)):
        if same(state, edit.before):
            continue
        uncovered = any(entry and entry.gap for entry in (edit.before, as_file(edit.after)))
        if edit.doubtful or uncovered or not same(state, edit.after):
            return state, steps
        state = edit.before
    return state, len(history)
