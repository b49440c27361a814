"""The paths in git's index, read without git: `git ls-files` would run whatever `core.fsmonitor` names."""

import os
import struct
from contextlib import suppress

MAX_INDEX = 128 << 20
_MAX_PATH = 0xFFF


def tracked_paths(index: bytes) -> list[str]:
    """Understands versions 2 to 4; anything else tracks nothing."""
    if index.startswith(b"DIRC"):
        # Only the repository's configuration names its hash, but the wrong size soon fails to parse.
        for hash_size in (20, 32):
            with suppress(ValueError, IndexError, struct.error):
                return _parse(index, hash_size)
    return []


def _parse(index: bytes, hash_size: int) -> list[str]:
    version, count = struct.unpack_from(">II", index, 4)
    paths, path, at, total = [], b"", 12, 0
    for _ in range(count):
        start = at
        (flags,) = struct.unpack_from(">H", index, at + 40 + hash_size)
        at += 42 + hash_size + (2 if flags & 0x4000 else 0)
        shared = b""
        if version == 4:  # A path is given as how much to cut off the one before, and what to add.
            cut = index[at] & 0x7F
            while index[at] & 0x80 and cut < _MAX_PATH:
                at += 1
                cut = (cut + 1) << 7 | index[at] & 0x7F
            at += 1
            shared = path[: len(path) - cut]
        end = index.index(0, at)
        path = shared + index[at:end]
        total += len(path)
        if not path or len(path) != flags & _MAX_PATH or total > MAX_INDEX:
            raise ValueError("not an index with this hash")
        at = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
        paths.append(os.fsdecode(path))
    return paths
