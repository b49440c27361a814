"""The bytes of checkpointed files, and the records that point to them.

Content goes into packs that are written once: creating a file for each of 200,000 would cost more than reading them.
An entry names its pack and offset, so there is no shared index for runs to wait on.
"""

from __future__ import annotations

import marshal
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from fibona.errors import StoreError
from fibona.store.checkpoints.entries import Entry, Gap
from fibona.store.checkpoints.workspace import CHUNK

#: A pack is freed only as a whole, so packs are kept small.
PACK_SIZE = 4 << 20
#: Shorter keys are placeholders for local servers ("ollama", "x"), and would match ordinary files.
MIN_SECRET = 8
_FORMAT = b"fibona checkpoint 1\n"


def digest(chunks: Iterable[bytes]) -> bytes:
    import hashlib

    hashed = hashlib.sha256()
    for chunk in chunks:
        hashed.update(chunk)
    return hashed.digest()


class Packer:
    """Writes new packs. They are on disk when the `with` block ends, and gone if it fails."""

    def __init__(self, packs: Path, secrets: Sequence[str]) -> None:
        self._packs = packs
        self._secrets = [os.fsencode(secret) for secret in secrets if len(secret) >= MIN_SECRET]
        self._overlap = max(map(len, self._secrets), default=1)
        self._names: list[bytes] = []
        self._file: BinaryIO | None = None
        self._size = 0

    def __enter__(self) -> Packer:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            self._close()
        except OSError:
            self._discard()
            raise
        if failure:
            self._discard()

    def add(self, entry: Entry, chunks: Iterator[bytes], earlier: Entry | None) -> Entry:
        """The entry with its content stored, or with the reason why not."""
        import hashlib

        if self._file is None or self._size + entry.size > PACK_SIZE:
            self._close()
            self._names.append(os.urandom(8))
            self._file, self._size = (self._packs / self._names[-1].hex()).open("xb"), 0
        hashed, size, tail = hashlib.sha256(), 0, b""
        while True:
            try:
                chunk = next(chunks, None)
            except OSError:
                return self._take_back(entry._replace(gap=Gap.UNREADABLE, settled=False))
            if chunk is None:
                break
            window = tail + chunk
            if any(secret in window for secret in self._secrets):
                return self._take_back(entry._replace(gap=Gap.SECRET))
            tail = window[-self._overlap :]
            hashed.update(chunk)
            size += self._file.write(chunk)
        stored = Entry(entry.mode, size, *entry[2:6], Gap.NONE, hashed.digest(), self._names[-1], self._size)
        if earlier and earlier.digest == stored.digest:
            return self._take_back(stored._replace(pack=earlier.pack, offset=earlier.offset))
        self._size += size
        return stored

    def _take_back(self, entry: Entry) -> Entry:
        assert self._file
        self._file.seek(self._size)
        return entry

    def _close(self) -> None:
        file, self._file = self._file, None
        if file:
            with file:
                if not self._size:
                    os.unlink(file.name)
                    return
                file.truncate(self._size)
                os.fsync(file.fileno())

    def _discard(self) -> None:
        for name in self._names:
            (self._packs / name.hex()).unlink(missing_ok=True)


def read(packs: Path, entry: Entry) -> Iterator[bytes]:
    """An entry's content. If it is damaged, this raises in place of ending."""
    import hashlib

    hashed, left, path = hashlib.sha256(), entry.size, packs / entry.pack.hex()
    if left:
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(entry.offset)
            while chunk := file.read(min(left, CHUNK)):
                left -= len(chunk)
                hashed.update(chunk)
                yield chunk
    if hashed.digest() != entry.digest:
        raise StoreError(f"The checkpointed content in {path} is missing or damaged. Restore it from a backup.")


def save(path: Path, record: Any, durable: bool = True) -> None:
    """Replaces a record in one step."""
    draft = path.with_name(f"draft-{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as file:
            file.write(_FORMAT)
            marshal.dump(record, file, 4)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def load(path: Path) -> Any:
    data = path.read_bytes()
    if data.startswith(_FORMAT):
        with suppress(EOFError, ValueError, TypeError):
            return marshal.loads(memoryview(data)[len(_FORMAT) :])
    raise StoreError(f"The checkpoint {path} is damaged, or from a newer Fibona. Delete it to go on without it.")
