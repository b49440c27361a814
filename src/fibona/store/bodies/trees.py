"""A body's tree: relative path to text.

skills/NAME.py         code, called as `skills.NAME(...)`
skills/NAME/SKILL.md   a folder in the Agent Skills format, with its other files
lessons.md             one lesson to each item of a list
kit.py                 replacements for the kit's functions
boot.py                the boot cell
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from fibona.core.text import size
from fibona.errors import SetupError

Tree = dict[str, str]
#: Path to its new text, or to None to delete it.
Changes = Mapping[str, str | None]

MAX_FILES, MAX_FILE_BYTES, MAX_BYTES, MAX_DEPTH = 5000, 1 << 20, 16 << 20, 8
# No hidden names: an exported `.git/config` or `.envrc` would be run by the user's own tools.
_PART = r"[^./\\\x00-\x1f\x7f-\x9f\ud800-\udfff][^/\\\x00-\x1f\x7f-\x9f\ud800-\udfff]*"
_PATH = rf"{_PART}(/{_PART}){{0,{MAX_DEPTH - 1}}}"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_SPELLINGS = {name.lower(): name for name in ("SKILL.md", "lessons.md", "kit.py", "boot.py", "skills")}


def changed(tree: Mapping[str, str], changes: Changes) -> Tree:
    """A copy of the tree with these changes. Raises `SetupError` if that is not a valid body."""
    for path, text in changes.items():
        if not isinstance(path, str) or size(path) > 240 or not re.fullmatch(_PATH, path):
            raise SetupError(f"{path!r:.100} cannot be a file of a body. Use a short relative path, not a hidden one.")
        if text is not None and (not isinstance(text, str) or re.search("[\0\ud800-\udfff]", text)):
            raise SetupError(f"A body holds only text, and {path} is not. Keep that in the workspace.")
        if text and size(text) > MAX_FILE_BYTES:
            raise SetupError(f"{path} is over a body's limit of {MAX_FILE_BYTES >> 20} MB a file. Make it smaller.")
    new = {path: text for path, text in {**tree, **changes}.items() if text is not None}
    _check_size(len(new), sum(map(size, new.values())))
    folders = {path[: slash.start()] for path in new for slash in re.finditer("/", path)}
    for path in folders & new.keys():
        raise SetupError(f"{path} would be both a file and a folder of the body. Rename one.")
    return new


def difference(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str | None]:
    """The changes that make `new` of `old`."""
    return {path: new.get(path) for path in sorted({*old, *new}) if old.get(path) != new.get(path)}


def patch(old: Mapping[str, str], new: Mapping[str, str], path: str) -> list[str]:
    """The lines of one file's unified diff, each with its line end."""
    from difflib import unified_diff

    before, after = (re.findall(r"[^\n]*\n|[^\n]+", tree.get(path, "")) for tree in (old, new))
    titles = [f"{side}/{path}" if path in tree else "/dev/null" for side, tree in (("a", old), ("b", new))]
    lines = unified_diff(before, after, titles[0], titles[1])
    return [line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines]


def runs_at_start(tree: Mapping[str, str]) -> bool:
    """If not, it cannot fail to load: a skill runs only when it is used."""
    return "kit.py" in tree or "boot.py" in tree


def _check_size(files: int, total: int) -> None:
    if files > MAX_FILES or total > MAX_BYTES:
        raise SetupError(f"A body holds at most {MAX_FILES:,} files and {MAX_BYTES >> 20} MB. Drop what is not needed.")


def read_tree(folder: str | os.PathLike[str], left_out: Callable[[str], object] = lambda path: None) -> Tree:
    """A folder, which a cell may have written. `left_out` is told of each link and of each file that is not text."""
    tree: Tree = {}
    total = 0
    try:
        for count, (path, data) in enumerate(_files(os.fspath(folder), None, ""), 1):
            _check_size(count, total := total + len(data or b""))
            if data is not None and b"\0" not in data:
                with suppress(UnicodeDecodeError):
                    tree[path] = data.decode("utf-8-sig").replace("\r\n", "\n")
            if path not in tree:
                left_out(path)
    except OSError as error:
        raise SetupError(f"Cannot read a body from {os.fspath(folder)}: {error.strerror}. Name a folder.") from None
    return changed({}, tree)


def _files(name: str, parent: int | None, prefix: str) -> Iterator[tuple[str, bytes | None]]:
    """Through descriptors, so that no folder can be swapped for a link on the way."""
    if prefix.count("/") >= MAX_DEPTH:
        raise SetupError(f"{prefix} is over a body's limit of {MAX_DEPTH} levels of folders. Flatten it.")
    folder = os.open(name, _FOLDER, dir_fd=parent)
    try:
        for entry in sorted(os.listdir(folder)):
            if entry.startswith(".") or entry == "__pycache__":
                continue
            spelled = _SPELLINGS.get(entry.lower(), entry)
            path = prefix + (spelled if not prefix or spelled == "SKILL.md" else entry)
            status = os.lstat(entry, dir_fd=folder)
            if stat.S_ISDIR(status.st_mode):
                yield from _files(entry, folder, f"{path}/")
            elif not stat.S_ISREG(status.st_mode):
                yield path, None
            else:
                with open(os.open(entry, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                    # Enough to be refused as too large even if every line end shrinks.
                    yield path, file.read(2 * MAX_FILE_BYTES + 8)
    finally:
        os.close(folder)


def write_tree(tree: Mapping[str, str], folder: str | os.PathLike[str]) -> None:
    """Write the tree's files into a folder, making it if need be. Other files stay, and no link is followed."""
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, text in changed({}, tree).items():
            _write(os.fspath(folder), None, path, text)
    except OSError as error:
        raise SetupError(f"Cannot write a body to {os.fspath(folder)}: {error.strerror}. Name a new folder.") from None


def _write(name: str, parent: int | None, path: str, text: str) -> None:
    folder = os.open(name, _FOLDER, dir_fd=parent)
    try:
        first, _, rest = path.partition("/")
        if rest:
            with suppress(FileExistsError):
                os.mkdir(first, dir_fd=folder)
            _write(first, folder, rest, text)
        else:
            with suppress(FileNotFoundError):
                os.unlink(first, dir_fd=folder)
            with open(os.open(first, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb") as file:
                file.write(text.encode())
    finally:
        os.close(folder)
