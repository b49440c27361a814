"""Running commands."""

from __future__ import annotations

import os
import sys
import time

from fibona.guest.python.api import Quiet, host

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Of a command's output, `.output` holds this much of the head and as much of the tail.
KEPT_BYTES = 8 << 20
TIMED_OUT = 124


class Finished(Quiet):
    def __init__(self, output: str, code: int) -> None:
        self.output, self.code = output, code

    def __str__(self) -> str:
        return self.output

    def __repr__(self) -> str:
        return f"Finished(code={self.code}, output={self.output!r})"


class Command(Quiet):
    """A running command. A thread reads its output, so that it never blocks on a full pipe."""

    def __init__(self, command: str, *, show: bool) -> None:
        import subprocess
        import threading

        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        self._pipe, theirs = os.pipe()
        try:
            self._process = subprocess.Popen(
                [shell, "-c", command], stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs, process_group=0
            )
        finally:
            os.close(theirs)
        os.set_blocking(self._pipe, False)
        self._show, self._open = show, True
        self._head, self._tail, self._dropped = bytearray(), bytearray(), 0
        self._reading, self._ended = threading.Lock(), threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()
        threading.Thread(target=self._reap, daemon=True).start()

    @property
    def code(self) -> int | None:
        """The exit code, or None while it runs."""
        return self._process.returncode

    @property
    def output(self) -> str:
        with self._reading:
            # One read empties the pipe. Waiting for its end would be waiting for whatever `command &` left running.
            self._read()
            gap = f"\n[{self._dropped} bytes left out]\n" if self._dropped else ""
            return (self._head + gap.encode() + self._tail).decode(errors="replace")

    def wait(self, timeout: float | None = None) -> Finished:
        """Wait for the end. After `timeout` seconds, raise `TimeoutError` and leave it running."""
        if timeout:
            host("extend", seconds=timeout + 10)
        if not self._ended.wait(timeout):
            raise TimeoutError(f"The command is still running after {timeout:g} seconds.")
        return Finished(self.output, self._process.returncode)

    def tail(self, lines: int = 20) -> str:
        return "\n".join(self.output.splitlines()[-lines:])

    def kill(self) -> None:
        """End it, and the programs that it started."""
        from signal import SIGKILL, SIGTERM

        for signal in (SIGTERM, SIGKILL):
            try:
                os.killpg(self._process.pid, signal)
            except (ProcessLookupError, PermissionError):
                break
            self._ended.wait(1)
            time.sleep(0.02)
        self._ended.wait(1)

    def __repr__(self) -> str:
        return f"<command {'running' if self.code is None else f'ended with code {self.code}'}>"

    def _reap(self) -> None:
        self._process.wait()
        self._ended.set()

    def _follow(self) -> None:
        import select

        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        while self._open:
            poll.poll()
            with self._reading:
                self._read()
        os.close(self._pipe)

    def _read(self) -> None:
        try:
            data = os.read(self._pipe, 1 << 20) if self._open else b""
        except BlockingIOError:
            return
        self._open = bool(data)
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        self._dropped += (excess := max(len(self._tail) - KEPT_BYTES, 0))
        del self._tail[:excess]
        while data and self._show:
            data = data[os.write(1, data) :]


def sh(command: str, timeout: float | None = None, background: bool = False) -> Any:
    """Run a shell command, show its output, and return `.output` and `.code`. Failure does not raise.

    A `timeout` also extends the cell's own; past it the command is ended, with code 124.
    """
    if not isinstance(command, str):
        raise TypeError(f"sh takes the command as one string, not a {type(command).__name__}.")
    sys.stdout.flush()
    running = Command(command, show=not background)
    if background:
        return running
    try:
        finished = running.wait(timeout)
        note = f"[exit code {finished.code}]\n" if finished.code else ""
    except TimeoutError:
        running.kill()
        finished, note = Finished(running.output, TIMED_OUT), f"[timed out after {timeout:g} seconds]\n"
    print("\n" * (finished.output[-1:] not in "\n") + note, end="")
    return finished
