"""Landlock alone: no namespaces, so it works in Docker and wherever bubblewrap may not start.

A rule only ever adds rights, to a file or to all under a folder. Seccomp and the warden's broker make up for the
calls that Landlock does not judge.
"""

import os
import struct
from collections.abc import Iterator

from . import seccomp
from .access import Access
from .confined import Confined
from .policy import Policy, Process
from .process import Watched
from .programs import within
from .warden.plan import Confinement, Plan

EXECUTE, WRITE_FILE, READ_FILE, READ_DIR, REMOVE_FILE = 1, 2, 4, 8, 32
MAKE_CHAR, MAKE_REG, MAKE_BLOCK, TRUNCATE, IOCTL, CONNECT = 1 << 6, 1 << 8, 1 << 11, 1 << 14, 1 << 15, 1 << 16
READ = EXECUTE | READ_FILE | READ_DIR
WRITE = ((1 << 17) - 1) & ~(MAKE_CHAR | MAKE_BLOCK)
DEVICE = READ_FILE | WRITE_FILE | TRUNCATE | IOCTL
#: The versions of Landlock from which it judges these.
MOVES, TRUNCATION, DEVICES, SIGNALS, UNIX_SOCKETS = 2, 3, 5, 6, 9
CAP_DAC_OVERRIDE = 1 << 1


def version() -> int:
    """Landlock's version in this kernel, or 0."""
    from .warden import kernel

    try:
        return kernel.call("syscall", kernel.LANDLOCK_CREATE, None, 0, 1)
    except OSError:
        return 0


def can_borrow_sockets() -> bool:
    """Docker's default filter refuses the call with which the warden borrows a guest's socket."""
    from .warden import kernel

    try:
        handle = kernel.call("syscall", kernel.PIDFD_OPEN, os.getpid(), 0)
        try:
            os.close(kernel.call("syscall", kernel.PIDFD_GETFD, handle, handle, 0))
        finally:
            os.close(handle)
    except OSError:
        return False
    return True


def capabilities(workspace: str) -> int:
    """None, but for root in another user's folder, as in a container. The sandbox still decides where it writes."""
    return CAP_DAC_OVERRIDE if os.geteuid() == 0 and os.stat(workspace).st_uid != 0 else 0


def confinement(rights: list[tuple[str, int]], calls: seccomp.Filter, workspace: str) -> Confinement:
    level = version()
    later = (TRUNCATE, TRUNCATION), (IOCTL, DEVICES), (CONNECT, UNIX_SOCKETS)
    handled = (TRUNCATE - 1) | sum(right for right, since in later if level >= since)
    scopes = 0b11 if level >= SIGNALS else 0  # Abstract sockets and signals stay within the sandbox.
    return Confinement(
        # The first version refuses every move between folders.
        ruleset=struct.pack("QQQ", handled, 0, scopes) if level >= MOVES else b"",
        rights=[(path, allowed & handled) for path, allowed in rights],
        seccomp=calls.compiled(),
        brokered=calls.brokered,
        seccomp_call=calls.number("seccomp"),
        writable=[path for path, allowed in rights if allowed == WRITE] + ["/dev/shm"],
        capabilities=capabilities(workspace),
    )


class Landlock(Confined):
    name = "landlock"
    nests = False

    @classmethod
    def obstacle(cls, policy: Policy) -> str | None:
        if not seccomp.supported():
            return "it needs Linux on x86-64 or ARM64"
        if version() < TRUNCATION:
            return "it needs Linux 6.2 or newer, with `landlock` in the kernel's `lsm=` list"
        return None

    def _confine(self, plan: Plan, output: int, channel: int | None) -> Process:
        calls = seccomp.Filter()
        calls.share_the_machine()
        if version() < SIGNALS:
            calls.keep_signals_inside()
        if version() < UNIX_SOCKETS:
            calls.keep_unix_sockets_inside(borrow=can_borrow_sockets())
        if not self._policy.network:
            calls.cut_network()
        rights = [
            *_rights(self._access),
            # Landlock itself keeps other processes' environment and memory closed.
            ("/proc", READ),
            *((f"/dev/{name}", DEVICE) for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx")),
            ("/dev/pts/ptmx", DEVICE),
            # All programs share it, so it cannot be listed: a guest finds only the names that it made.
            ("/dev/shm", DEVICE | MAKE_REG | REMOVE_FILE),
        ]
        plan["confinement"] = confinement(rights, calls, self._access.workspace)
        return Watched(plan, output=output, channel=channel, environ=self._warden_environ())


def _rights(access: Access) -> Iterator[tuple[str, int]]:
    hidden = [path for path, mode in access.rules.items() if mode == "hidden"]

    def readable(path: str) -> Iterator[tuple[str, int]]:
        """A folder that holds something hidden is granted entry by entry."""
        if not (inside := [other for other in hidden if within(other, [path])]):
            yield path, READ
        elif path not in inside and os.access(path, os.R_OK | os.X_OK):
            if not {access.state, *access.homes} & {*inside}:
                yield path, READ_DIR
            for entry in os.scandir(path):
                if not entry.is_symlink():
                    yield from readable(entry.path)

    for path, mode in access.rules.items():
        if mode == "write":
            yield path, WRITE
        elif mode == "read":
            yield from readable(path)
