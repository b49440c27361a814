"""Snapshots that the host holds for a guest, as pieces of text that only a guest ever interprets."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

MAX_BYTES = 256 << 20


class Vault:
    """One file for the latest snapshot, named after its cell, in a folder that no guest can write."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._draft: BinaryIO | None = None

    def begin(self) -> None:
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            self._draft = open(self._folder / "draft", "wb")  # noqa: SIM115

    def add(self, text: str) -> None:
        """A piece that comes unasked, or for which there is no room, spoils the draft and no more."""
        if draft := self._draft:
            with suppress(OSError, ValueError):
                if draft.tell() + len(text) <= MAX_BYTES:
                    draft.write(json.dumps(text).encode() + b"\n")
                    return
            self._discard()

    def end(self, n: int, *, whole: bool, durable: bool) -> bool:
        """Whether the draft has become the snapshot of cell `n`. If not, the one before stands."""
        try:
            if not (whole and (draft := self._draft)):
                return False
            draft.flush()
            if durable:
                os.fsync(draft.fileno())
            # Renaming onto an existing file would make ext4 flush it, which takes longer than a whole step.
            os.rename(draft.name, self._folder / str(n))
            for older in set(self._numbers()) - {n}:
                os.remove(self._folder / str(older))
            return True
        except (OSError, ValueError):
            return False
        finally:
            self._discard()

    def latest(self) -> int:
        """The cell that the snapshot dates from, or -1."""
        return max(self._numbers(), default=-1)

    def pieces(self) -> Iterator[str]:
        with suppress(OSError, ValueError), open(self._folder / str(self.latest()), "rb") as file:
            yield from map(json.loads, file)

    def _numbers(self) -> list[int]:
        names = os.listdir(self._folder) if self._folder.is_dir() else []
        return [int(name) for name in names if name.isdecimal()]

    def _discard(self) -> None:
        draft, self._draft = self._draft, None
        if draft:
            with suppress(OSError), draft:
                os.remove(draft.name)
