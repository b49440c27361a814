"""The far end of `--guest`, run at Python's prompt: it unpacks the usual guest and stands in for the host beside it.

It is a process of its own so that it can interrupt and end a guest whose threads are all held up.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress

PACKET_BYTES = 496


def family(session: int) -> "set[int]":
    """The guest and what it started. Without /proc only the guest's own group is known."""
    found = set()
    for name in filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc") else []):
        with suppress(OSError):
            if os.getsid(int(name)) == session:
                found.add(int(name))
    return found


def end(pids: "set[int]") -> None:
    for pid in sorted(pids):
        with suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def pass_in(channel: socket.socket, guest: int) -> None:
    older = {guest}
    with suppress(OSError):
        for line in open(0, "rb", closefd=False):  # noqa: SIM115
            if line.startswith(b'{"type":"interrupt"'):
                os.kill(guest, signal.SIGINT)
                end(family(guest) - older)
                continue
            if line.startswith(b'{"type":"run"'):
                older = family(guest) | {guest}
            channel.sendall(line)
    end({-guest})


def bridge(files: "dict[str, str]", mark: bytes, folder: str) -> int:
    for name, source in files.items():
        os.makedirs(os.path.dirname(os.path.join(folder, name)), exist_ok=True)
        with open(os.path.join(folder, name), "w", encoding="utf-8") as file:
            file.write(source)
    ours, theirs = socket.socketpair()
    start = [sys.executable, "-X", "utf8", os.path.join(folder, "fibona/guest/python/start.py"), str(theirs.fileno())]
    env = dict(os.environ, PYTHONUNBUFFERED="1")
    guest = subprocess.Popen(
        start, stdin=subprocess.DEVNULL, stderr=1, env=env, pass_fds=[theirs.fileno()], start_new_session=True
    )
    theirs.close()
    try:
        threading.Thread(target=pass_in, args=(ours, guest.pid), daemon=True).start()
        os.write(1, mark + b"\x1f")
        with suppress(OSError):
            for data in iter(lambda: ours.recv(PACKET_BYTES), b""):
                os.write(1, mark + data + b"\x1f")
    finally:
        end({-guest.pid} | family(guest.pid))
    code = guest.wait()
    return code if code >= 0 else 128 - code


def main(files: "dict[str, str]", mark: bytes) -> None:
    signal.signal(signal.SIGHUP, lambda *_: None)  # The end of the input follows.
    code, folder = 1, tempfile.mkdtemp(prefix="fibona-")
    try:
        if sys.version_info < (3, 11):  # noqa: UP036
            print("Cells need Python 3.11 or newer, and this is " + sys.version.split()[0], flush=True)
        else:
            code = bridge(files, mark, folder)
    except Exception:
        traceback.print_exc()
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(code)  # Back at the prompt, Python would run the host's messages as code.


main(globals()["files"], globals()["mark"])
