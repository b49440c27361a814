"""One path at one moment, and how two moments differ."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from enum import IntEnum
from stat import S_ISDIR
from typing import NamedTuple

#: Packed entries by path. As bytes, 200,000 load and compare in a tenth of a second.
Tree = dict[str, bytes]

#: How a packed entry starts. A file that gives the same bytes, with `settled` true, need not be read again.
STAMP = struct.Struct("<IQddQ?")
_ENTRY = struct.Struct(STAMP.format + "B32s8sQ")


class Gap(IntEnum):
    """Why the store lacks a file's content, or a folder's listing."""

    NONE = 0
    IGNORED = 1
    LARGE = 2
    NO_ROOM = 3
    SECRET = 4
    UNREADABLE = 5
    UNREAD = 6


class Entry(NamedTuple):
    mode: int
    size: int
    mtime: float
    ctime: float
    inode: int
    #: Old enough, when it was read, that any later write must give it other times.
    settled: bool = False
    gap: int = Gap.NONE
    digest: bytes = b""
    pack: bytes = b""
    offset: int = 0

    @classmethod
    def of(cls, stat: os.stat_result, gap: Gap = Gap.NONE) -> Entry:
        return cls(stat.st_mode, stat.st_size, stat.st_mtime, stat.st_ctime, stat.st_ino, False, gap)

    @classmethod
    def unpack(cls, packed: bytes) -> Entry:
        return cls._make(_ENTRY.unpack(packed))

    def packed(self) -> bytes:
        return _ENTRY.pack(*self)

    @property
    def is_folder(self) -> bool:
        return S_ISDIR(self.mode)

    def untouched(self, other: Entry) -> bool:
        """Leaves out ctime, which also moves when another hard link to the file comes or goes."""
        return self[:3] == other[:3] and self.inode == other.inode


class Edit(NamedTuple):
    """What one turn did to one path. None stands for absent."""

    before: Entry | None
    after: Entry | None
    #: Written to after the host died, so at least partly by someone else.
    doubtful: bool = False
    undone: bool = False


def same(a: Entry | None, b: Entry | None) -> bool:
    if a is None or b is None:
        return a is b
    if a.is_folder or b.is_folder:
        return a.is_folder and b.is_folder
    if a.gap or b.gap:
        return a.untouched(b) and a.ctime == b.ctime
    return a.mode == b.mode and a.digest == b.digest


def as_file(entry: Entry | None) -> Entry | None:
    """Lists of changes and patches know no folders."""
    return None if entry is None or entry.is_folder else entry


def parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def compare(before: Tree, after: Tree) -> dict[str, Edit]:
    edits = {}
    differing = [path for path, packed in after.items() if before.get(path) != packed]
    for path in sorted([*differing, *(path for path in before if path not in after)]):
        old, new = (Entry.unpack(tree[path]) if path in tree else None for tree in (before, after))
        if same(old, new) or all(entry is None or entry.gap == Gap.IGNORED for entry in (old, new)):
            continue
        if (old is None and _unlisted(before, path)) or (new is None and _unlisted(after, path)):
            continue
        edits[path] = Edit(old, new)
    return _without_moved_in(before, after, edits)


def _unlisted(tree: Tree, path: str) -> bool:
    """Whether the scan stayed out of a folder above the path, so that its absence proves nothing."""
    nearest = next((Entry.unpack(tree[parent]) for parent in parents(path) if parent in tree), None)
    return nearest is not None and nearest.is_folder and nearest.gap != Gap.NONE


def _without_moved_in(before: Tree, after: Tree, edits: dict[str, Edit]) -> dict[str, Edit]:
    """After `mv .env env.txt`, the "added" file is the only copy of one that undo cannot bring back: mark it so."""
    gone = (Entry.unpack(packed) for path, packed in before.items() if path not in after) if edits else ()
    lost = {(entry.inode, entry.mtime) for entry in gone if entry.gap}
    moved = {path for path, edit in edits.items() if edit.after and (edit.after.inode, edit.after.mtime) in lost}
    for path, edit in edits.items() if moved else ():
        if edit.after and (path in moved or not moved.isdisjoint(parents(path))):
            edits[path] = edit._replace(after=edit.after._replace(gap=edit.after.gap or Gap.IGNORED))
    return edits
