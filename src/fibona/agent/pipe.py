"""Piped input, copied to a file as it comes.

A slow pipe and an idle one look the same, so the run starts without waiting for a pipe that has sent nothing. It is
cells that wait: while data keeps coming, and for a first byte if they name the file.
"""

import os
import select
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from fibona.agent.given import preview, vacant
from fibona.core.cancel import Cancel
from fibona.core.records import Item
from fibona.errors import SetupError

NAME = "stdin"
MAX_BYTES = 4 << 30
SILENCE_SECONDS = 10


class Pipe:
    def __init__(self, source: BinaryIO, folder: Path, workspace: Path, refusal: str = "") -> None:
        """With a `refusal`, only a pipe that sends nothing is fine."""
        self._source, self._workspace, self._refusal = source, workspace, refusal
        self._path = vacant(folder, NAME)
        self._marker = self._path.with_name(f"{self._path.name}.incomplete")
        self._ended, self._closing = threading.Event(), threading.Event()
        self._size = 0
        self._told = self._trouble = ""
        self._heard = time.monotonic()
        self._path.touch()
        self._marker.touch()
        # Asked before the copying starts, which would take away what there is to see.
        self._expected = self._ready(0)
        self._thread = threading.Thread(target=self._copy, name="fibona-pipe", daemon=True)
        self._thread.start()

    def news(self, code: str, cancel: Cancel, on_wait: Callable[[], object]) -> tuple[str, list[Item]]:
        """Wait as long as a cell with this code should, and return what the model has not yet been told."""
        began, wanted, told_user = time.monotonic(), NAME in code, False
        while (self._size or self._expected or wanted) and not self._ended.wait(0.02) and not cancel.is_set():
            if time.monotonic() - max(self._heard, began if wanted else 0) > SILENCE_SECONDS:
                break
            if time.monotonic() - began > 1 and not told_user:
                told_user = bool(on_wait() or True)
        if self._trouble:
            raise SetupError(f"Cannot take the piped input: {self._trouble}.")
        before, self._told = self._told, "ended" if self._ended.is_set() else "open"
        if self._refusal or self._told == before or (self._told == "ended" and not self._size and not before):
            return "", []
        if self._told == "ended":
            return preview(self._path, self._workspace, "The user's piped input is whole in the file")
        return (
            f"Standard input is a pipe that is still open, and may be unused. What it sends is added to {self._path} "
            f"({self._size:,} bytes so far), which is whole once {self._marker.name} beside it is gone."
        ), []

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _ready(self, seconds: float) -> bool:
        try:
            poll = select.poll()
            poll.register(self._source, select.POLLIN)
        except OSError:
            return True  # It is in memory.
        return bool(poll.poll(seconds * 1000))

    def _copy(self) -> None:
        read = getattr(self._source, "read1", self._source.read)
        try:
            with open(self._path, "ab") as copy:
                while not self._closing.is_set():
                    if not self._ready(0.02):
                        continue
                    if not (data := read(1 << 20)):
                        os.remove(self._marker)
                        return
                    if self._refusal:
                        self._trouble = self._refusal
                        return
                    copy.write(data)
                    copy.flush()
                    self._size, self._heard = self._size + len(data), time.monotonic()
                    if self._size > MAX_BYTES:
                        self._trouble = f"it is over the limit of {MAX_BYTES >> 30} GB. Put it in the workspace"
                        return
        except (OSError, ValueError, TypeError) as error:
            self._trouble = str(error)
        finally:
            self._ended.set()
