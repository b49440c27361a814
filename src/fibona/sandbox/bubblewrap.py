"""bubblewrap, with Landlock inside where the kernel has it. The warden is process 1 of the guest's namespace."""

import os
import sys
from collections.abc import Iterator

from . import landlock, seccomp
from .confined import Confined
from .gitconfig import read_text
from .policy import Policy, Process
from .process import FIRST_SPARE, Watched, spawn
from .programs import which, within
from .warden.plan import Plan

#: Not --die-with-parent, which fires when the launching thread ends. The warden watches the host instead.
ISOLATION = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--as-pid-1", "--cap-drop", "ALL"]
INSTALL = "install it (`apt install bubblewrap`, `dnf install bubblewrap`)"

#: The command lines that have been seen to start, in this process.
_started: set[str] = set()


def _command(policy: Policy) -> list[str] | None:
    if not (program := which("bwrap", policy) or which("bwrap", policy, os.defpath)):
        return None
    # In a user namespace, root's capabilities would not reach another user's files.
    user = ["--cap-add", "CAP_DAC_OVERRIDE"] if landlock.capabilities(str(policy.workspace)) else ["--unshare-user-try"]
    return [program, *ISOLATION, *user, *([] if policy.network else ["--unshare-net"])]


def _try(command: list[str]) -> str | None:
    """Start it for real. Returns its complaint, if it fails."""
    rest = ["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "/bin/sh", "-c", "echo started"]
    reader, writer = os.pipe()
    with open(reader, "rb") as pipe, open(os.devnull, "rb") as null:
        try:
            pid = spawn(command + rest, {0: null.fileno(), 1: writer, 2: writer}, {})
        finally:
            os.close(writer)
        said = pipe.read().decode(errors="replace").strip()
    try:
        os.waitpid(pid, 0)
    except ChildProcessError:
        pass
    return None if said.endswith("started") else said or "it ended without a word"


class Bubblewrap(Confined):
    name = "bubblewrap"
    masks = True
    private = ("/tmp", "/dev", "/proc")

    @classmethod
    def obstacle(cls, policy: Policy) -> str | None:
        if sys.platform != "linux" or not seccomp.supported():
            return "it needs Linux on x86-64 or ARM64"
        if not (command := _command(policy)):
            return f"it is not installed; {INSTALL}"
        # A trial costs 6 ms, so a success is kept until the next boot. Containers share a boot, but not their mounts.
        boot = read_text("/proc/sys/kernel/random/boot_id").strip()
        place = os.stat("/proc/self/ns/mnt").st_ino if os.path.exists("/proc/self/ns/mnt") else 0
        mark = f"{boot} {place} {os.geteuid()} {os.stat(command[0]).st_ctime_ns} {command}"
        memo = policy.state / "bubblewrap-started"
        if mark in _started or read_text(str(memo)) == mark:
            return None
        if complaint := _try(command):
            return f"it cannot start ({complaint}); it needs user namespaces, which Docker and Ubuntu 24.04 may deny"
        _started.add(mark)
        try:
            memo.write_text(mark)
        except OSError:
            pass
        return None

    def _confine(self, plan: Plan, output: int, channel: int | None) -> Process:
        access = self._access
        calls = seccomp.Filter()
        if self._policy.network and landlock.version() < landlock.SIGNALS:
            # Abstract sockets, the desktop's among them, belong to the network and not to the file system.
            calls.keep_unix_sockets_inside(borrow=landlock.can_borrow_sockets())
        rights = [("/", landlock.READ), *((path, landlock.WRITE) for path in (*access.writable(), *self.private))]
        plan["confinement"] = landlock.confinement(rights, calls, access.workspace)
        plan["mounts"] = True
        plan["ram_disks"] = ["/dev/shm", *([] if "/tmp" in access.rules else ["/tmp"])]
        command = [*(_command(self._policy) or ["bwrap"]), "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
        sealed = ["/"]
        command += self._mounts(sealed)
        spare: list[int] = []
        try:
            for path, content in self._masked().items():
                command += ["--ro-bind-data", str(FIRST_SPARE + len(spare)), path]
                name = f"{self._temporary}/{os.urandom(8).hex()}"
                spare.append(os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
                os.unlink(name)
                os.pwrite(spare[-1], content, 0)
            command += [word for path in sealed for word in ("--remount-ro", path)] + ["--chdir", "/", "--"]
            environ = self._warden_environ()
            return Watched(plan, output=output, channel=channel, environ=environ, wrapper=command, spare=spare)
        finally:
            for fd in spare:
                os.close(fd)

    def _mounts(self, sealed: list[str]) -> Iterator[str]:
        """Outer ones first. Adds to `sealed` the empty folders that are to be read-only once all is in place."""
        access = self._access
        needed = {
            path: mode
            for path, mode in access.rules.items()
            if mode != access.outer(path) or (mode == "hidden" and within(path, self.private))
        }
        # A folder on the way to something protected could be renamed and another put in its place. A mount cannot.
        for path in [*(path for path, mode in needed.items() if mode != "write"), *self._masked()]:
            while access.mode(path := os.path.dirname(path)) == "write":
                needed[path] = "write"
        for path, mode in sorted(needed.items()):
            if not os.path.exists(path) or os.path.realpath(path) != path:
                continue
            if mode != "hidden":
                device = mode == "write" and path.startswith("/dev/")
                yield from ("--dev-bind" if device else "--bind" if mode == "write" else "--ro-bind", path, path)
            elif os.path.isdir(path):
                yield from ("--tmpfs", path)
                sealed.append(path)
            else:
                yield from ("--ro-bind", os.devnull, path)
        for link in sorted(access.links):
            if access.mode(link) == "hidden" and not within(link, ["/dev", "/proc"]) and os.path.islink(link):
                yield from ("--symlink", os.readlink(link), link)
