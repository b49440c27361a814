"""The host's handle on a warden, and through it on a program."""

import fcntl
import marshal
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from typing import cast

from ..errors import SetupError
from .warden import CHANNEL, HOST, KILL, ORDERS, REPORT, processes
from .warden.plan import Plan

#: Imported, where a script would be compiled at every start.
WARDEN = [
    os.path.realpath(getattr(sys, "_base_executable", None) or sys.executable),
    *("-I", "-S", "-X", "utf8", "-c"),
    "import sys; sys.path.append(sys.argv[1]); from warden.watch import main; main()",
    os.path.dirname(os.path.realpath(__file__)),
]
#: The first descriptor that a wrapper may use for itself.
FIRST_SPARE = HOST + 1
#: Seconds that a warden has to obey before the host does the killing.
PATIENCE = 5


def spawn(argv: Sequence[str], descriptors: Mapping[int, int], environ: Mapping[str, str]) -> int:
    """Start `argv` out of reach of Ctrl-C, with each descriptor under its new number. Copies no memory."""
    copies: dict[int, int] = {}
    try:
        # Moved out of the way first, or placing one could overwrite another.
        for number, fd in descriptors.items():
            copies[number] = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, max(descriptors) + 1)
        return os.posix_spawn(
            argv[0],
            list(argv),
            environ,
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in copies.items()],
            # Not `setsid`, which uv's and conda's builds of Python lack. The warden gives the program a session.
            setpgroup=0,
            setsigmask=(),
            setsigdef=set(range(1, 32)) - {signal.SIGKILL, signal.SIGSTOP},
        )
    except OSError as error:
        raise SetupError(f"Cannot start {argv[0]}: {error.strerror}. Run `fibona doctor`.") from error
    finally:
        for fd in copies.values():
            os.close(fd)


class Watched:
    """A `Process`. With a `wrapper`, the warden is that program's only child."""

    def __init__(
        self,
        plan: Plan,
        *,
        output: int,
        channel: int | None,
        environ: Mapping[str, str],
        wrapper: Sequence[str] = (),
        spare: Sequence[int] = (),
    ) -> None:
        self._wrapped = bool(wrapper)
        self._code: int | None = None
        self._cause = ""
        self._ordering, self._waiting = threading.Lock(), threading.Lock()
        message = marshal.dumps(dict(plan))
        orders, self._orders = os.pipe()
        self._report, report = os.pipe()
        theirs = {0: os.open(os.devnull, os.O_RDWR), ORDERS: orders, REPORT: report}
        try:
            theirs[HOST] = _host_handle(report)
            given = {1: output, 2: output, CHANNEL: theirs[0] if channel is None else channel}
            self._pid = spawn([*wrapper, *WARDEN], theirs | given | dict(enumerate(spare, FIRST_SPARE)), environ)
        except BaseException:
            os.close(self._orders)
            os.close(self._report)
            raise
        finally:
            for fd in theirs.values():
                os.close(fd)
        self._order(len(message).to_bytes(4) + message)

    def interrupt(self) -> None:
        # Not through the warden: `kill_since` could overtake that, and the cell would run on past its dead child.
        processes.send([pid for _, pid in self._family()[:1]], signal.SIGINT)

    def mark(self) -> object:
        return processes.now()

    def kill_since(self, mark: object) -> None:
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            late = [pid for started, pid in self._family()[1:] if (started, pid) > cast(processes.Moment, mark)]
            if not processes.send(late, signal.SIGKILL):
                return
            time.sleep(0.001)

    def wait(self, timeout: float | None) -> int | None:
        deadline = None if timeout is None else time.monotonic() + timeout
        if self._code is None and self._waiting.acquire(timeout=-1 if timeout is None else max(0, timeout)):
            try:
                if self._code is None:
                    poll = select.poll()
                    poll.register(self._report, select.POLLIN)
                    if poll.poll(None if deadline is None else max(0, deadline - time.monotonic()) * 1000):
                        self._collect()
            finally:
                self._waiting.release()
        return self._code

    def cause(self) -> str:
        if self._code is None:
            return "is still running"
        if self._code >= 0:
            return f"exited with code {self._code}"
        names = {number.value: number.name for number in signal.Signals}
        return self._cause or f"was killed by {names.get(-self._code, f'signal {-self._code}')}"

    def kill(self) -> None:
        self._order(KILL)
        if self.wait(PATIENCE) is None:
            processes.send(processes.descendants({self._pid}, processes.table()) | {self._pid}, signal.SIGKILL)
            self.wait(None)

    def _family(self) -> list[processes.Moment]:
        """The program and all that it started, eldest first."""
        if self._code is not None:
            return []
        table = processes.table(zombies=False)
        wardens = {pid for pid, (parent, _) in table.items() if parent == self._pid} if self._wrapped else {self._pid}
        return sorted(table[pid][1] for pid in processes.descendants(wardens, table))

    def _order(self, message: bytes) -> None:
        with self._ordering:
            try:
                while message and self._orders >= 0:
                    message = message[os.write(self._orders, message) :]
            except BrokenPipeError:
                pass

    def _collect(self) -> None:
        code, _, self._cause = os.read(self._report, 4096).decode(errors="replace").strip().partition(" ")
        try:
            own = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        except ChildProcessError:  # The host ignores SIGCHLD, or reaps every child itself.
            own = 1
        # With no report, the warden or its wrapper failed, and has said why in the output.
        self._code = int(code) if code.removeprefix("-").isdecimal() else own or 1
        with self._ordering:
            os.close(self._orders)
            os.close(self._report)
            self._orders = -1


def _host_handle(fallback: int) -> int:
    """Readable once the host has died. The orders' end is not enough: a fork of the host keeps that pipe open."""
    if sys.platform == "linux":
        from .warden import kernel

        try:
            return kernel.call("syscall", kernel.PIDFD_OPEN, os.getpid(), 0)
        except OSError:
            pass
    return os.dup(fallback)
