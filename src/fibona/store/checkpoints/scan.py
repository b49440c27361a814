"""The workspace as it is now. A walk takes each file's times; only those that changed are then read."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from stat import S_ISDIR, S_ISLNK, S_ISREG

from fibona.store.checkpoints.content import Packer
from fibona.store.checkpoints.entries import STAMP, Entry, Gap, Tree, parents
from fibona.store.checkpoints.ignore import Rules
from fibona.store.checkpoints.tracked import MAX_INDEX, tracked_paths
from fibona.store.checkpoints.workspace import FOLDER, Workspace, read_setting

MAX_FILE = 50_000_000
MAX_TOTAL = 1_000_000_000
MAX_PATHS = 500_000
MAX_DEPTH = 100
_MAX_RULES = 256 << 10
_SKIPPED = frozenset({".git", "node_modules", "__pycache__"})


class Scan:
    """`known` is an earlier scan. With `follow`, all that it covered stays covered, whatever the rules now say."""

    def __init__(self, workspace: Workspace, home: Path, known: Tree, follow: bool, check: Callable[[], None]) -> None:
        self.tree: Tree = {}
        self._workspace, self._known, self._follow, self._check = workspace, known, follow, check
        # A relative path only if the store lies in the workspace, where it must not checkpoint itself.
        self._home = str(home).removeprefix(f"{workspace.path}/")
        self._unread: list[tuple[int, str]] = []
        self._covered = 0
        self._tracked: set[str] = set()
        self._indexes: list[Callable[[], Iterable[str]]] = []
        self._walk(workspace.root, "", self._rules_from_above())

    def read(self, packer: Packer, patience: float = math.inf) -> None:
        """Stores what has changed. What does not fit into `patience` seconds stays `UNREAD`."""
        # The end of a turn has room of its own, or a full checkpoint would hide every edit.
        room = MAX_TOTAL - (0 if self._follow else self._covered)
        chosen = []
        # Smallest first, so that a folder of data cannot crowd out the source.
        for size, path in sorted(self._unread, key=lambda unread: unread[0]):
            room -= size
            if room >= 0:
                chosen.append(path)
            else:
                self.tree[path] = Entry.unpack(self.tree[path])._replace(gap=Gap.NO_ROOM).packed()
        deadline = time.monotonic() + patience
        # Edits before new files: they matter more if time runs out.
        for path in sorted(sorted(chosen), key=lambda path: path not in self._known):
            self._check()
            now = time.time()
            if time.monotonic() > deadline:
                break
            entry = Entry.unpack(self.tree[path])
            # A second write within one tick of the file system's clock leaves the times as they are.
            tick = 2.0 if entry.ctime.is_integer() else 0.02
            entry = entry._replace(settled=entry.ctime < now - tick)
            earlier = Entry.unpack(self._known[path]) if path in self._known else None
            self.tree[path] = packer.add(entry, self._workspace.read(path, entry), earlier).packed()

    def notices(self) -> list[str]:
        reasons = {
            Gap.LARGE: f"over {MAX_FILE // 10**6} MB",
            Gap.NO_ROOM: f"past the limit of {MAX_TOTAL // 10**6:,} MB, {MAX_PATHS:,} paths or {MAX_DEPTH} levels",
            Gap.SECRET: "holding an API key",
            Gap.UNREADABLE: "unreadable",
        }
        found: dict[int, list[str]] = {gap: [] for gap in reasons}
        for path, packed in self.tree.items():
            if (gap := packed[STAMP.size]) in found:
                found[gap].append(path)
        return [
            f"Undo does not cover {_some(sorted(found[gap]))} ({reason})."
            for gap, reason in reasons.items()
            if found[gap]
        ]

    def _walk(self, fd: int, prefix: str, rules: Rules | None) -> None:
        """With no `rules` the folder is ignored, and was entered only for what git tracks in it."""
        self._check()
        names = os.listdir(fd)
        if prefix and ("pyvenv.cfg" in names or "conda-meta" in names):
            if not self._wanted(prefix[:-1]):
                self.tree[prefix[:-1]] = Entry.of(os.fstat(fd), Gap.IGNORED).packed()
                return
            rules = None
        if ".git" in names:
            index = read_setting(fd, ".git/index", MAX_INDEX)
            self._indexes.append(lambda: (prefix + path for path in tracked_paths(index)))
            rules = rules and Rules().plus(read_setting(fd, ".git/info/exclude", _MAX_RULES))
        if rules and ".gitignore" in names:
            rules = rules.plus(read_setting(fd, ".gitignore", _MAX_RULES))
        tree, known, stamp = self.tree, self._known, STAMP.pack
        for name in names:
            path = prefix + name
            try:
                stat = os.lstat(name, dir_fd=fd)
            except FileNotFoundError:
                continue
            mode, size = stat.st_mode, stat.st_size
            folder = S_ISDIR(mode)
            ignored = rules is None or rules.ignores(name, folder)
            if name in _SKIPPED or path == self._home or (ignored and not self._wanted(path)):
                tree[path] = Entry.of(stat, Gap.IGNORED).packed()
            elif folder:
                self._enter(fd, name, path, stat, rules.inside(name) if rules and not ignored else None)
            elif (old := known.get(path, b"")).startswith(
                stamp(mode, size, stat.st_mtime, stat.st_ctime, stat.st_ino, True)
            ):
                tree[path] = old
                self._covered += size
            elif not (S_ISREG(mode) or S_ISLNK(mode)):
                tree[path] = Entry.of(stat, Gap.IGNORED).packed()
            elif size > MAX_FILE:
                tree[path] = Entry.of(stat, Gap.LARGE).packed()
            else:
                tree[path] = Entry.of(stat, Gap.UNREAD).packed()
                self._unread.append((size, path))

    def _enter(self, above: int, name: str, path: str, stat: os.stat_result, rules: Rules | None) -> None:
        if path.count("/") >= MAX_DEPTH or (len(self.tree) >= MAX_PATHS and not self._followed(path)):
            self.tree[path] = Entry.of(stat, Gap.NO_ROOM).packed()
            return
        self.tree[path] = Entry.of(stat).packed()
        try:
            fd = os.open(name, FOLDER, dir_fd=above)
            try:
                self._walk(fd, path + "/", rules)
            finally:
                os.close(fd)
        except OSError:
            self.tree[path] = Entry.of(stat, Gap.UNREADABLE).packed()

    def _followed(self, path: str) -> bool:
        return self._follow and path in self._known and Entry.unpack(self._known[path]).gap == Gap.NONE

    def _wanted(self, path: str) -> bool:
        """Whether to cover an ignored path after all. An index is parsed only once this comes up."""
        if self._follow and path in self._known:
            return Entry.unpack(self._known[path]).gap != Gap.IGNORED
        while self._indexes:
            for tracked in self._indexes.pop()():
                self._tracked.add(tracked)
                for parent in parents(tracked):
                    if parent in self._tracked:
                        break
                    self._tracked.add(parent)
        return path in self._tracked

    def _rules_from_above(self) -> Rules:
        """What a repository around the workspace says about it."""
        rules, path = Rules(), self._workspace.path
        top = next((folder for folder in (path, *path.parents) if os.path.lexists(f"{folder}/.git")), path)
        names = path.relative_to(top).parts
        for depth, name in enumerate(names):
            with suppress(OSError), Workspace(top.joinpath(*names[:depth])) as folder:
                if depth == 0:
                    self._track_below(read_setting(folder.root, ".git/index", MAX_INDEX), "/".join(names) + "/")
                    rules = rules.plus(read_setting(folder.root, ".git/info/exclude", _MAX_RULES))
                rules = rules.plus(read_setting(folder.root, ".gitignore", _MAX_RULES))
            if rules.ignores(name, folder=True):
                # The user chose to work in a folder that the repository ignores; only its own rules count.
                return Rules()
            rules = rules.inside(name)
        return rules

    def _track_below(self, index: bytes, prefix: str) -> None:
        self._indexes.append(lambda: (path[len(prefix) :] for path in tracked_paths(index) if path.startswith(prefix)))


def _some(paths: list[str]) -> str:
    return ", ".join(map(repr, paths[:3])) + (f" and {len(paths) - 3:,} more" if len(paths) > 3 else "")
