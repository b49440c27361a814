"""Putting back the files from which git takes commands to run, where a mechanism cannot make them read-only.

What a cell put there is renamed, never deleted: the change may have been the user's.
"""

import os
import stat
import time

#: A file's mode and content, a link's target, or a folder's mode. (0, b"") is nothing at all.
Entry = tuple[int, bytes]
#: By path, parents first. A path that ends in a slash says that the folder may gain no entry.
Baseline = dict[str, Entry]

NOTHING: Entry = (0, b"")
ASIDE = ".set-aside-"
LARGEST = 1 << 24


def look(path: str, folder: int | None = None) -> Entry:
    try:
        mode = os.lstat(path, dir_fd=folder).st_mode
    except OSError:
        return NOTHING
    try:
        if stat.S_ISLNK(mode):
            return mode, os.fsencode(os.readlink(path, dir_fd=folder))
        if stat.S_ISREG(mode):
            fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                return mode, os.read(fd, min(os.fstat(fd).st_size, LARGEST))
            finally:
                os.close(fd)
    except OSError:
        pass
    return mode, b""


def hooks(folder: str) -> list[str]:
    """The paths in a folder of hooks that git might run."""
    try:
        return [f"{folder}/{name}" for name in os.listdir(folder) if not name.endswith(".sample") and ASIDE not in name]
    except OSError:
        return []


def lifting(path: str) -> str:
    """What the user would name to let cells change `path`."""
    return "".join(path.partition("/.git/")[:2]).rstrip("/")


class Guard:
    def __init__(self, baseline: Baseline) -> None:
        self.baseline = baseline
        self._unchanged: dict[str, tuple[int, int]] = {}

    def restore(self) -> list[str]:
        """Says what it did. One `lstat` a path when nothing has changed."""
        notes = []
        for path, entry in self.baseline.items():
            try:
                facts = os.lstat(path)
                stamp = facts.st_ino, facts.st_ctime_ns
            except OSError:
                stamp = 0, 0
            if self._unchanged.get(path) == stamp:
                continue
            if path.endswith("/"):
                changed = [(hook, NOTHING) for hook in hooks(path[:-1]) if hook not in self.baseline]
            else:
                changed = [] if look(path) == entry else [(path, entry)]
            notes += [note for pair in changed if (note := _put_back(*pair))]
            # A clock that ticks coarsely could give a later change the same stamp as a recent one.
            if not changed and time.time_ns() - stamp[1] > 2 * 10**9:
                self._unchanged[path] = stamp
        return notes


def _open_parent(path: str) -> int:
    """Follows no link: a cell may be swapping one in at this moment."""
    flags = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    fd = os.open("/", flags)
    for name in path.split("/")[1:-1]:
        try:
            inner = os.open(name, flags, dir_fd=fd)
        finally:
            os.close(fd)
        fd = inner
    return fd


def _put_back(path: str, entry: Entry) -> str | None:
    try:
        folder = _open_parent(path)
    except (FileNotFoundError, NotADirectoryError):
        return None  # The repository has gone.
    except OSError as error:
        return f"Could not check {path}: {error.strerror}. Look at it before running git."
    name, (mode, content) = os.path.basename(path), entry
    aside = f"{name}{ASIDE}{os.urandom(3).hex()}"
    try:
        found = look(name, folder)[0]
        if stat.S_ISDIR(mode) and (not found or stat.S_ISDIR(found)):
            if found:  # A folder that was made read-only would keep what was planted in it.
                os.chmod(name, stat.S_IMODE(mode), dir_fd=folder, follow_symlinks=False)
            return None
        if found:
            os.rename(name, aside, src_dir_fd=folder, dst_dir_fd=folder)
        if stat.S_ISLNK(mode):
            os.symlink(content, name, dir_fd=folder)
        elif stat.S_ISREG(mode):
            with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                file.write(content)
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
    except (OSError, NotImplementedError) as error:
        return f"Could not undo the change to {path}: {error}. Look at it before running git."
    finally:
        os.close(folder)
    kept = f" The changed version is beside it, as {aside}." if found else ""
    return (
        f"The sandbox undid a change to {path}, because git runs what a repository's hooks and configuration say."
        f"{kept} The user can allow such changes with `--allow-write {lifting(path)}`."
    )
