"""`me.terminal()`: a pseudo-terminal on descriptors 0, 1 and 2, which two threads relay to the host and back."""

from __future__ import annotations

import builtins
import codecs
import os
import select
import signal
import sys
import termios
import threading
from collections.abc import Iterator, MutableMapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from fibona.guest.python import cells
from fibona.guest.python.api import host

# More than a pseudo-terminal holds. A background process that never stops writing must not keep the block from ending.
LAST_READS = 64


@contextmanager
def terminal() -> Iterator[None]:
    with ExitStack() as stack:
        master, slave = os.openpty()
        stack.callback(os.close, master)
        stack.callback(os.close, slave)
        try:
            opened = host("terminal_open")
        except ValueError:
            raise RuntimeError(
                "me.terminal() works only in the chat, which `fibona` alone opens. Here, use print() and input()."
            ) from None
        stack.enter_context(_relayed(master, opened))
        for fd in (0, 1, 2):
            stack.callback(os.close, saved := os.dup(fd))
            stack.callback(os.dup2, saved, fd)
            os.dup2(slave, fd)
        keys = stack.enter_context(open(0, encoding="utf-8", errors="replace", closefd=False))
        stack.enter_context(_replaced(vars(sys), "stdin", keys))
        # The chat's prompt is off the screen, so here `input` is Python's own.
        stack.enter_context(_replaced(vars(cells.main), "input", builtins.input))
        stack.enter_context(_replaced(os.environ, "TERM", opened["term"]))
        yield


@contextmanager
def _replaced(names: MutableMapping[str, Any], name: str, value: object) -> Iterator[None]:
    before = {name: names[name]} if name in names else {}
    names[name] = value
    try:
        yield
    finally:
        names.pop(name, None)
        names.update(before)


@contextmanager
def _relayed(master: int, size: dict[str, Any]) -> Iterator[None]:
    ending = threading.Event()
    os.set_blocking(master, False)
    _resize(master, size)
    if sys.platform == "linux":
        modes = termios.tcgetattr(master)
        modes[0] |= getattr(termios, "IUTF8", 0x4000)  # Or backspace takes one byte off a character of three.
        termios.tcsetattr(master, termios.TCSANOW, modes)
    drawing, typing = (threading.Thread(target=work, args=(master, ending), daemon=True) for work in (_draw, _type))
    drawing.start()
    typing.start()
    try:
        yield
    finally:
        ending.set()
        drawing.join()
        host("terminal_close")
        typing.join()


def _draw(master: int, ending: threading.Event) -> None:
    decoder, left = codecs.getincrementaldecoder("utf-8")("replace"), LAST_READS
    while left:
        last = ending.is_set()
        left -= last
        if select.select([master], [], [], 0.02)[0]:
            with suppress(BlockingIOError):
                host("terminal_write", text=decoder.decode(os.read(master, 1 << 16)))
        elif last:
            return


def _type(master: int, ending: threading.Event) -> None:
    # The terminal is not the session's controlling one, since giving that up hangs up on the session's background
    # processes. So its two signals are sent from here.
    while (news := host("terminal_read")) is not None:
        if _resize(master, news):
            with suppress(OSError):
                os.killpg(os.getpgrp(), signal.SIGWINCH)
        keys = news["keys"].encode()
        interrupts = b"\x03" in keys and termios.tcgetattr(master)[3] & termios.ISIG
        while keys and not ending.is_set():
            if select.select([], [master], [], 0.02)[1]:
                with suppress(BlockingIOError):
                    keys = keys[os.write(master, keys) :]
        if interrupts and not ending.is_set():
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _resize(master: int, size: dict[str, Any]) -> bool:
    """Returns whether that changed it."""
    changed = os.get_terminal_size(master) != (size["columns"], size["rows"])
    termios.tcsetwinsize(master, (size["rows"], size["columns"]))
    return changed
