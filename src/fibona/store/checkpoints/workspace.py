"""Access to a folder that a cell may be changing: no link is followed, and no FIFO is waited on."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISLNK, S_ISREG

from fibona.store.checkpoints.entries import Entry

CHUNK = 1 << 20
FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Workspace:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.root = os.open(path, FOLDER)
        # Paths come in order, so the latest folder is usually the next one too.
        self._latest = ("", os.dup(self.root))

    def __enter__(self) -> Workspace:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self._latest[1])
        os.close(self.root)

    def locate(self, path: str, create: bool = False) -> tuple[int, str]:
        """The descriptor of the path's folder, good until the next call, and its last name."""
        folder, _, name = path.rpartition("/")
        if folder != self._latest[0]:
            fd = os.dup(self.root)
            for part in folder.split("/") if folder else ():
                above = fd
                try:
                    if create:
                        with suppress(FileExistsError):
                            os.mkdir(part, dir_fd=above)
                    fd = os.open(part, FOLDER, dir_fd=above)
                finally:
                    os.close(above)
            os.close(self._latest[1])
            self._latest = (folder, fd)
        return self._latest[1], name

    def look(self, path: str) -> Entry | None:
        try:
            folder, name = self.locate(path)
            return Entry.of(os.stat(name, dir_fd=folder, follow_symlinks=False))
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                return None
            raise

    def read(self, path: str, entry: Entry) -> Iterator[bytes]:
        """A file's bytes or a link's target, up to the entry's size: a growing log has no end."""
        folder, name = self.locate(path)
        if S_ISLNK(entry.mode):
            yield os.fsencode(os.readlink(name, dir_fd=folder))
        else:
            yield from _chunks(folder, name, entry.size)


def read_setting(folder: int, path: str, limit: int) -> bytes:
    """The start of a file of git's, or nothing if it is not a plain, readable file."""
    first, _, rest = path.partition("/")
    try:
        if not rest:
            return b"".join(_chunks(folder, first, limit))
        inner = os.open(first, FOLDER, dir_fd=folder)
    except OSError:
        return b""
    try:
        return read_setting(inner, rest, limit)
    finally:
        os.close(inner)


def _chunks(folder: int, name: str, left: int) -> Iterator[bytes]:
    fd = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=folder)
    try:
        if not S_ISREG(os.fstat(fd).st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", name)
        while left and (chunk := os.read(fd, min(left, CHUNK))):
            left -= len(chunk)
            yield chunk
    finally:
        os.close(fd)
