"""A run's record of what each turn changed.

runs/ID/checkpoints/N        turn N: the whole scan while it is open, then only its edits (no file if it made none)
runs/ID/checkpoints/alive    locked and touched while a turn is open; names the workspace's latest scan
runs/ID/checkpoints/undone/  what undo replaced or removed
files/packs/, files/scans/   shared between runs: content, and each workspace's latest scan
"""

from __future__ import annotations

import errno
import fcntl
import math
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from fibona.errors import SetupError, Stopped, StoreError
from fibona.store.checkpoints import content
from fibona.store.checkpoints.entries import Edit, Entry, Gap, Tree, as_file, compare, same
from fibona.store.checkpoints.scan import Scan
from fibona.store.checkpoints.workspace import Workspace

#: Seconds between signs of life. After `kill -9`, the last one tells the run's edits from the user's later ones.
PULSE = 0.5

Edits = dict[str, Edit]


class Change(NamedTuple):
    path: str
    kind: Literal["added", "modified", "deleted"]


class Undone(NamedTuple):
    """A path is in both lists if later turns were undone, back to an edit that the user made between turns."""

    restored: list[str]
    kept: list[str]


class Checkpoints:
    """No file that holds one of `secrets` is stored. Pass them for `diff` and `undo` too, which may finish a turn."""

    def __init__(self, home: Path, run: str, workspace: Path, secrets: Sequence[str] = ()) -> None:
        self._home, self._workspace, self._secrets = home.resolve(), workspace.resolve(), secrets
        self._folder = self._home / "runs" / run / "checkpoints"
        self._packs = self._home / "files" / "packs"
        self._latest = self._home / "files" / "scans" / content.digest([os.fsencode(self._workspace)]).hex()[:32]
        #: Where `undo` copies what it replaces or removes, in a numbered folder each time.
        self.copies = self._folder / "undone"
        self._busy = threading.Lock()
        self._hurry = False
        self._open: tuple[Path, _Pulse] | None = None

    def begin(self) -> list[str]:
        """Checkpoints the workspace for a new turn, and returns notices of what is not covered.

        A turn that is still open is ended first. `end` on another thread cuts this short.
        """
        if self._open:
            self.end()
        with self._busy, _explained("checkpoint the workspace"), suppress(Stopped):
            alive = self._claim()
            try:
                self._catch_up(alive)
                with _sharing(self._home):
                    scan = self._scan(self._latest_scan(), follow=False)
                    turn = _next(self._folder)
                    os.utime(alive.fileno())
                    content.save(turn, (scan.tree, None), durable=bool(scan.tree))
            except BaseException:
                alive.close()
                raise
            self._open = turn, _Pulse(alive)
            return scan.notices()
        return []

    def end(self, patience: float = 0.5) -> list[Change]:
        """Ends the turn, if one is open, and returns what it changed.

        Copying stops after `patience` seconds; the next `begin`, `diff` or `undo` does the rest.
        """
        self._hurry = True
        with self._busy, _explained("record what changed"):
            self._hurry = False
            if self._open is None:
                return []
            (turn, pulse), self._open = self._open, None
            try:
                edits = self._close(turn, content.load(turn)[0], patience=patience)
            finally:
                pulse.stop()
        return [
            Change(path, "deleted" if not as_file(edit.after) else "modified" if as_file(edit.before) else "added")
            for path, edit in edits.items()
            if as_file(edit.before) or as_file(edit.after)
        ]

    def diff(self, last_turn: bool = False) -> Iterator[bytes]:
        """A patch of the edits that are not undone. The last turn is the last one that changed anything."""
        from fibona.store.checkpoints.patch import patch

        with _explained("read the checkpoints"):
            if not _numbered(self._folder):
                return
            with suppress(SetupError), self._claim() as alive:  # A run that is working looks after its own turns.
                self._catch_up(alive)
            yield from patch(self._packs, _histories(self._edits(last_turn)))

    def undo(self, last_turn: bool = False) -> Undone:
        """Puts back what the run changed, but for what has been edited since or was not covered."""
        from fibona.store.checkpoints.undo import Undo

        with _explained("undo every change"):
            if not _numbered(self._folder):
                return Undone([], [])
            with self._claim() as alive, Workspace(self._workspace) as workspace:
                self._catch_up(alive)
                turns = self._edits(last_turn)
                undo = Undo(workspace, self._packs, _next(self.copies))
                undo.run(_histories(turns))
                for turn, edits in reversed(turns.items()):
                    paths = [path for path, edit in edits.items() if not edit.undone and undo.reverted.get(path)]
                    for path in paths:
                        edits[path] = edits[path]._replace(undone=True)
                        undo.reverted[path] -= 1
                    if paths:
                        _save(turn, edits)
                with open(self._folder / "untold", "ab") as untold:
                    untold.writelines(os.fsencode(path) + b"\0" for path in sorted(undo.restored))
        return Undone(sorted(undo.restored), sorted(undo.kept))

    def untold(self) -> list[str]:
        """The paths that were put back, by any process, since this was last asked."""
        with suppress(FileNotFoundError):
            paths = (self._folder / "untold").read_bytes().split(b"\0")[:-1]
            (self._folder / "untold").unlink()
            return list(map(os.fsdecode, paths))
        return []

    def _claim(self) -> BinaryIO:
        """The run's lock, which is held until the file is closed."""
        for folder in (self._home, self._packs, self._latest.parent, self._folder):
            os.makedirs(folder, 0o700, exist_ok=True)
        alive = (self._folder / "alive").open("ab", buffering=0)
        try:
            fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            alive.close()
            raise SetupError("This run is still working on its files. Wait for it or stop it, then retry.") from None
        if not alive.tell():
            alive.write(self._latest.name.encode())
        return alive

    def _check(self) -> None:
        if self._hurry:
            raise Stopped("The turn ended before its checkpoint did.")

    def _latest_scan(self) -> Tree:
        with suppress(FileNotFoundError, StoreError):  # It only saves time.
            return _load(self._latest)[0] or {}
        return {}

    def _scan(self, known: Tree, follow: bool, patience: float = math.inf) -> Scan:
        with Workspace(self._workspace) as workspace, content.Packer(self._packs, self._secrets) as packer:
            scan = Scan(workspace, self._home, known, follow, (lambda: None) if follow else self._check)
            scan.read(packer, patience)
        if scan.tree != known:
            content.save(self._latest, (scan.tree, None), durable=False)
        return scan

    def _close(self, turn: Path, before: Tree, died: float = math.inf, patience: float = math.inf) -> Edits:
        with _sharing(self._home):
            edits = compare(before, self._scan(before, True, patience).tree)
            for path, edit in edits.items():
                if edit.after and edit.after.ctime > died:
                    edits[path] = edit._replace(doubtful=True)
            _save(turn, edits)
        return edits

    def _catch_up(self, alive: BinaryIO) -> None:
        """Finishes what a crash, or a hurried `end`, left of the latest turn."""
        for turn in _numbered(self._folder)[-1:]:
            before, edits = _load(turn)
            if before is not None:
                self._close(turn, before, died=os.fstat(alive.fileno()).st_mtime + 2 * PULSE)
            elif unread := {path: e.after for path, e in edits.items() if e.after and e.after.gap == Gap.UNREAD}:
                with _sharing(self._home), Workspace(self._workspace) as workspace:
                    with content.Packer(self._packs, self._secrets) as packer:
                        for path, entry in unread.items():
                            stored = entry._replace(gap=Gap.UNREADABLE)
                            with suppress(PermissionError):
                                if same(workspace.look(path), entry):
                                    stored = packer.add(entry, workspace.read(path, entry), edits[path].before)
                            edits[path] = edits[path]._replace(after=stored)
                    _save(turn, {path: edit for path, edit in edits.items() if not same(edit.before, edit.after)})

    def _edits(self, last_turn: bool) -> dict[Path, Edits]:
        turns = {}
        for turn in reversed(_numbered(self._folder)):
            with suppress(FileNotFoundError):  # A working run drops a turn that changed nothing.
                before, turns[turn] = _load(turn)
                if before is not None:
                    with _sharing(self._home):
                        turns[turn] = compare(before, self._scan(before, follow=True).tree)
                if last_turn and turns[turn]:
                    break
        return dict(reversed(turns.items()))


class _Pulse:
    def __init__(self, alive: BinaryIO) -> None:
        self._alive, self._stopped = alive, threading.Event()
        self._thread = threading.Thread(target=self._beat, name="checkpoint pulse", daemon=True)
        self._thread.start()

    def _beat(self) -> None:
        while not self._stopped.wait(PULSE):
            with suppress(OSError):
                os.utime(self._alive.fileno())

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()
        self._alive.close()


def collect(home: Path) -> int:
    """Frees the shared content that no remaining run refers to, and returns how many bytes that was."""
    files = home / "files"
    if not (files / "scans").is_dir():
        return 0
    with _explained("free checkpoints"), _sharing(home, fcntl.LOCK_EX):
        records: set[Path] = set()
        packs: set[bytes] = set()
        for folder in home.glob("runs/*/checkpoints"):
            with suppress(FileNotFoundError):
                records.update(_numbered(folder))
                if scan := (folder / "alive").read_text():
                    records.add(files / "scans" / scan)
        for record in records:
            with suppress(FileNotFoundError, StoreError):  # Nothing can be restored from a damaged record.
                tree, edits = _load(record)
                packs.update(Entry.unpack(packed).pack for packed in (tree or {}).values())
                packs.update(entry.pack for edit in edits.values() for entry in (edit.before, edit.after) if entry)
        freed = 0
        # Scans go first, so that none is ever left pointing to a pack that is gone.
        unused = [path for path in (files / "scans").iterdir() if path not in records]
        names = {pack.hex() for pack in packs}
        for path in unused + [path for path in (files / "packs").iterdir() if path.name not in names]:
            freed += path.stat().st_size
            path.unlink()
        return freed


def _numbered(folder: Path) -> list[Path]:
    with suppress(FileNotFoundError):
        return [folder / name for name in sorted(filter(str.isdigit, os.listdir(folder)), key=int)]
    return []


def _next(folder: Path) -> Path:
    return folder / str(max((int(path.name) for path in _numbered(folder)), default=0) + 1)


def _load(turn: Path) -> tuple[Tree | None, Edits]:
    tree, edits = content.load(turn)
    return tree, {
        path: Edit(Entry.unpack(before) if before else None, Entry.unpack(after) if after else None, *flags)
        for path, (before, after, *flags) in (edits or {}).items()
    }


def _save(turn: Path, edits: Edits) -> None:
    if edits:
        packed = {path: (*(entry and entry.packed() for entry in e[:2]), *e[2:]) for path, e in edits.items()}
        content.save(turn, (None, packed))
    else:
        turn.unlink()


def _histories(turns: dict[Path, Edits]) -> dict[str, list[Edit]]:
    histories: dict[str, list[Edit]] = {}
    for edits in turns.values():
        for path, edit in edits.items():
            if not edit.undone:
                histories.setdefault(path, []).append(edit)
    return histories


@contextmanager
def _sharing(home: Path, kind: int = fcntl.LOCK_SH) -> Iterator[None]:
    """Keeps `collect` out from the moment a pack is chosen or written until a record refers to it."""
    with (home / "files" / "lock").open("ab", buffering=0) as lock:
        fcntl.flock(lock, kind)
        yield


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            advice = "the disk is full. Nothing is damaged: free some space (`fibona runs --prune DAYS`), then retry."
        else:
            advice = f"{error}. Check that the workspace exists and FIBONA_HOME is writable, then retry."
        raise StoreError(f"Cannot {action}: {advice}") from error
