"""The chat in a real pseudo-terminal, read as a terminal would show it."""

import os
import select
import signal
import subprocess
import termios
import time

import pyte
import pytest
from stage import FIBONA


class Terminal:
    def __init__(self, command, folder, env, columns=80, rows=30):
        self.screen = pyte.HistoryScreen(columns, rows, history=5000)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self._master, self._slave = os.openpty()
        self._size(columns, rows)
        self.first_modes = self.modes()
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self._slave)
        self.process = subprocess.Popen(command, cwd=folder, env=env, start_new_session=True, **streams)

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._slave)

    def hang_up(self):
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self._master)
        self.process.send_signal(signal.SIGHUP)
        return self.process.wait()

    def modes(self):
        return termios.tcgetattr(self._slave)

    def _size(self, columns, rows):
        termios.tcsetwinsize(self._master, (rows, columns))

    def resize(self, columns):
        self.screen.resize(self.screen.lines, columns)
        self._size(columns, self.screen.lines)
        self.process.send_signal(signal.SIGWINCH)

    def press(self, keys):
        os.write(self._master, keys.encode())

    def send(self, text):
        self.press(text + "\r")

    @property
    def text(self):
        """The scrollback and the screen."""
        rows = [*self.screen.history.top, *(self.screen.buffer[y] for y in range(self.screen.lines))]
        return "\n".join("".join(row[x].data for x in range(self.screen.columns)).rstrip() for row in rows).rstrip()

    def until(self, condition):
        deadline = time.monotonic() + 40
        while True:
            if more := select.select([self._master], [], [], 0.02)[0]:
                self.raw += (data := os.read(self._master, 1 << 16))
                self._stream.feed(data)
            # Not in the middle of a redraw.
            if (not more or self.raw.endswith(b"\x1b[?2026l")) and condition():
                return
            assert time.monotonic() < deadline, f"it never happened:\n{self.text}"

    def see(self, text, times=1):
        self.until(lambda: self.text.count(text) >= times)

    def rests(self, after="", times=1):
        self.until(lambda: self.text.count(after) >= times and self.text.endswith("@ files"))

    def ends(self):
        self.until(lambda: self.process.poll() is not None and not select.select([self._master], [], [], 0)[0])
        assert self.modes() == self.first_modes
        return self.process.returncode


@pytest.fixture
def chat(stage):
    def start(replies, *flags, columns=80, env=None):
        endpoint = None if replies is None else stage.endpoint(replies)
        model = ["--model", "scripted", "--base-url", endpoint.url] if endpoint else []
        environ = {**os.environ, "TERM": "xterm-256color", "NO_COLOR": "", **(env or {})}
        terminal = Terminal([*FIBONA, "chat", *model, *map(str, flags)], stage.workspace, environ, columns)
        stage.stack.callback(terminal.close)
        terminal.endpoint = endpoint
        terminal.see("❯")
        return terminal

    return start
