"""A run's edits in the format that `git apply` reads."""

import hashlib
import os
import zlib
from base64 import b85encode
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from stat import S_ISLNK
from typing import NamedTuple

from fibona.store.checkpoints import content, lines
from fibona.store.checkpoints.entries import Edit, Entry, as_file, same

#: Larger files are streamed as binary, because comparing lines needs both sides in memory.
MAX_TEXT = 4_000_000
_LINK = 0o120000
_LENGTHS = b" ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


class Side(NamedTuple):
    """A file before or after, with git's mode."""

    mode: int
    size: int
    chunks: Callable[[], Iterable[bytes]]

    def text(self) -> bytes | None:
        data = b"".join(self.chunks()) if self.size <= MAX_TEXT else None
        return None if data is None or b"\0" in data else data

    def object_id(self) -> bytes:
        hashed = hashlib.sha1(b"blob %d\0" % self.size, usedforsecurity=False)
        for chunk in self.chunks():
            hashed.update(chunk)
        return hashed.hexdigest().encode() if self.mode else b"0" * 40


_ABSENT = Side(0, 0, tuple)


def patch(packs: Path, histories: dict[str, list[Edit]]) -> Iterator[bytes]:
    """`histories` has each path's edits, oldest first."""
    shown = {}
    for path, history in sorted(histories.items()):
        edits = [Edit(as_file(e.before), as_file(e.after)) for e in history if e.before or not e.doubtful]
        edits = [edit for edit in edits if edit.before or edit.after]
        if edits and any(entry and entry.gap for entry in (edits[0].before, edits[-1].after)):
            # git skips what comes before the first header.
            yield b"# Changed, but not checkpointed: %s\n" % _quoted("", path)
        elif edits:
            shown[path] = edits
    for path, edits in shown.items():
        old, new = _side(packs, edits[0].before), _without_user_edits(packs, edits) or _side(packs, edits[-1].after)
        if old.mode and new.mode and (old.mode == _LINK) != (new.mode == _LINK):
            yield from _file(path, old, _ABSENT)
            old = _ABSENT
        yield from _file(path, old, new)


def _side(packs: Path, entry: Entry | None) -> Side:
    if entry is None:
        return _ABSENT
    mode = _LINK if S_ISLNK(entry.mode) else 0o100755 if entry.mode & 0o100 else 0o100644
    return Side(mode, entry.size, partial(content.read, packs, entry))


def _without_user_edits(packs: Path, edits: list[Edit]) -> Side | None:
    """The file as the turns alone would have left it, if the user edited between them and the two can be told apart."""
    if all(same(first.after, second.before) for first, second in pairwise(edits)):
        return None
    result, *later = [edits[0].after, *(entry for edit in edits[1:] for entry in (edit.before, edit.after))]
    if any(entry is None or entry.gap or S_ISLNK(entry.mode) for entry in (result, *later)):
        return None
    mode, text = _side(packs, result).mode, _side(packs, result).text()
    for edit in edits[1:]:
        before, after = _side(packs, edit.before), _side(packs, edit.after)
        common, theirs = before.text(), after.text()
        if text is None or common is None or theirs is None:
            return None
        mode, text = mode if before.mode == after.mode else after.mode, lines.merge(common, text, theirs)
    return None if text is None else Side(mode, len(text), partial(iter, [text]))


def _file(path: str, old: Side, new: Side) -> Iterator[bytes]:
    ids = old.object_id(), new.object_id()
    if old.mode == new.mode and ids[0] == ids[1]:
        return
    a, b = _quoted("a/", path), _quoted("b/", path)
    yield b"diff --git %s %s\n" % (a, b)
    if not old.mode:
        yield b"new file mode %o\n" % new.mode
    elif not new.mode:
        yield b"deleted file mode %o\n" % old.mode
    elif old.mode != new.mode:
        yield b"old mode %o\nnew mode %o\n" % (old.mode, new.mode)
    if ids[0] == ids[1]:
        return
    mode = b" %o" % old.mode if old.mode == new.mode else b""
    before, after = old.text(), new.text()
    if before is None or after is None:
        yield b"index %s..%s%s\nGIT binary patch\n" % (*ids, mode)
        yield from _literal(new)
        yield from _literal(old)  # For `git apply --reverse`.
        return
    yield b"index %s..%s%s\n" % (ids[0][:12], ids[1][:12], mode)
    if before != after:
        tab = b"\t" if " " in path else b""
        yield b"--- %s\n+++ %s\n" % (a + tab if old.mode else b"/dev/null", b + tab if new.mode else b"/dev/null")
        yield from lines.hunks(before, after)


def _literal(side: Side) -> Iterator[bytes]:
    yield b"literal %d\n" % side.size
    deflate, waiting = zlib.compressobj(1), b""
    for chunk in side.chunks():
        waiting += deflate.compress(chunk)
        whole = len(waiting) // 52 * 52
        yield _base85(waiting[:whole])
        waiting = waiting[whole:]
    yield _base85(waiting + deflate.flush()) + b"\n"


def _base85(data: bytes) -> bytes:
    rows = (data[at : at + 52] for at in range(0, len(data), 52))
    return b"".join(b"%c%s\n" % (_LENGTHS[len(row)], b85encode(row, pad=True)) for row in rows)


def _quoted(prefix: str, path: str) -> bytes:
    name = os.fsencode(prefix + path)
    # git itself leaves " /" unquoted, and then cannot tell where the first name of its own header ends.
    if path.isprintable() and not any(odd in path for odd in ('"', "\\", " /")):
        return name
    return b'"%s"' % b"".join(b"%c" % c if 32 <= c < 127 and c not in b'"\\' else b"\\%03o" % c for c in name)
