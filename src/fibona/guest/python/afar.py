"""What differs under `--guest`, where this machine's files may not outlast the session."""

from __future__ import annotations

import os
import time
from base64 import b64decode, b64encode
from importlib.util import find_spec
from typing import Any

from fibona.guest.python.cells import ENGINE
from fibona.guest.python.channel import channel
from fibona.guest.python.snapshots import Snapshots

PIECE_BYTES = 3 << 18


def setup() -> dict[str, Any]:
    """What the host would say in `start`, for a guest that `bridge.py` has unpacked."""
    folder = os.path.dirname(ENGINE)
    borrowed = dict.fromkeys(("cloudpickle", "IPython", "pip"), os.path.join(folder, "lent"))
    if (pip := find_spec("pip")) and pip.origin:
        borrowed["pip"] = os.path.dirname(os.path.dirname(pip.origin))
    return {"state": f"{folder}/variables", "layer": f"{folder}/layer", "theirs": True, "borrowed": borrowed}


class SentSnapshots(Snapshots):
    """The same file, which goes to the host in pieces and comes back so."""

    def save(self, n: int, seconds: float, last: bool) -> bool:
        deadline = time.monotonic() + seconds
        if not super().save(n, seconds, last):
            return False
        with open(os.path.join(self._folder, str(n)), "rb") as file:
            while data := file.read(PIECE_BYTES):
                channel.send({"type": "piece", "text": b64encode(data).decode()})
                if len(data) == PIECE_BYTES and time.monotonic() > deadline:
                    return False
        return True

    def add(self, text: str) -> None:
        os.makedirs(self._folder, exist_ok=True)
        with open(os.path.join(self._folder, "0"), "ab") as file:
            file.write(b64decode(text))
