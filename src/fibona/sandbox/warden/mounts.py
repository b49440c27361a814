"""Noticing a lost mount.

When a file is replaced from outside, as editors and git do, the kernel drops every mount on it. A masked `.env`
would then show its key, and a read-only `.git/config` be writable.
"""

import os

TABLE = "/proc/self/mountinfo"


def _points() -> set[bytes]:
    with open(TABLE, "rb") as table:
        return {line.split()[4] for line in table}


class Mounts:
    def __init__(self) -> None:
        #: Has an exceptional condition, for `select`, after any change.
        self.fd = os.open(TABLE, os.O_RDONLY)
        self._first = _points()

    def lost(self) -> str | None:
        return next((os.fsdecode(point).replace("\\040", " ") for point in self._first - _points()), None)
