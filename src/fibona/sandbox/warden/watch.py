"""Start the program, watch it and the host, and leave nothing behind when either ends."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` imports `enum`, which takes 3 ms.
import marshal
import os
import select
import time

from . import CHANNEL, HOST, ORDERS, REPORT, caps, confine, kernel, processes
from .mounts import Mounts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from .broker import Handover
    from .plan import Plan

#: Seconds between looks at the caps.
TICK = 0.1 if processes.PROC else 1.0


def main() -> NoReturn:
    os.closerange(HOST + 1, 1 << 16)
    for fd in ORDERS, REPORT, HOST:
        os.set_inheritable(fd, False)
    plan = _read_plan()
    if not plan["channel"]:
        os.set_inheritable(CHANNEL, False)
    if processes.PROC:
        kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)
        caps.volunteer()
    if plan["confinement"]:
        confine.drop_privileges(plan["confinement"]["capabilities"])
    Warden(plan).run()


def _read_plan() -> Plan:
    def take(size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += os.read(ORDERS, size - len(data)) or os._exit(1)
        return data

    plan: Plan = marshal.loads(take(int.from_bytes(take(4))))
    return plan


def _start(plan: Plan) -> int:
    confinement = plan["confinement"]
    if not confinement or not confinement["brokered"]:
        return os.fork() or _become_program(plan, None)
    from .broker import Handover

    handover = Handover()
    program = os.fork() or _become_program(plan, handover)
    handover.serve(confinement)
    return program


def _become_program(plan: Plan, handover: Handover | None) -> NoReturn:
    try:
        os.setsid()
        os.chdir(plan["folder"])
        caps.set_limits(plan["memory"], plan["processes"])
        if processes.PROC:
            kernel.prctl(kernel.SET_PDEATHSIG, _signal.SIGKILL)
        for number in _signal.SIGINT, _signal.SIGPIPE, _signal.SIGXFSZ:
            _signal.signal(number, _signal.SIG_DFL)
        if confinement := plan["confinement"]:
            confine.restrict_files(confinement)
            listener = confine.restrict_calls(confinement)
            if handover:
                handover.give(listener)
        name = plan["argv"][0]
        folders = plan["environ"].get("PATH", os.defpath).split(":") if "/" not in name else []
        found = (path for folder in folders if os.access(path := f"{folder}/{name}", os.X_OK))
        os.execve(next(found, name), plan["argv"], plan["environ"])
    except BaseException as error:
        os.write(2, f"Cannot start {plan['argv'][0]}: {error}\n".encode(errors="replace"))
    os._exit(127)


def _eldest_first() -> list[int]:
    """A shell that outlived its child, however briefly, would start its next command."""
    table = processes.table()
    return sorted(processes.descendants({os.getpid()}, table), key=lambda pid: table[pid][1])


class Warden:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._code: int | None = None
        self._cause = ""
        self._orphaned = False
        self._mounts = Mounts() if plan["mounts"] else None
        self._program = _start(plan)
        os.close(CHANNEL)
        self._caps = caps.Caps(self._program, plan["memory"], plan["processes"], plan["ram_disks"])

    def run(self) -> NoReturn:
        try:
            self._watch()
        finally:
            self._end_all()
        try:
            os.write(REPORT, f"{self._code} {self._cause}\n".encode(errors="replace"))
        except BrokenPipeError:
            self._orphaned = True
        if self._orphaned:
            from .folders import remove
            from .guard import Guard

            Guard(self._plan["baseline"]).restore()
            remove(self._plan["temporary"])
        os._exit(0)

    def _watch(self) -> None:
        signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        _signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        # A service manager sends these to the whole run at once, and the host needs the guest to save its state.
        for number in _signal.SIGINT, _signal.SIGTERM, _signal.SIGHUP:
            _signal.signal(number, _signal.SIG_IGN)
        mounts = [self._mounts.fd] if self._mounts else []
        due = time.monotonic() + TICK
        while self._reap() and self._code is None:
            ready, _, remounted = select.select([ORDERS, HOST, signals], [], mounts, max(0, due - time.monotonic()))
            if remounted and self._mounts and (lost := self._mounts.lost()):
                self._cause = f"was stopped because {lost} was replaced from outside and had to be protected again"
                return
            if signals in ready:
                os.read(signals, 4096)
            orders = os.read(ORDERS, 4096) if ORDERS in ready else None
            self._orphaned = orders == b"" or HOST in ready
            if self._orphaned or orders:
                return
            if time.monotonic() >= due:
                self._enforce()
                due = time.monotonic() + TICK

    def _enforce(self) -> None:
        if broken := self._caps.broken():
            victims, why = broken
            if self._program in victims:
                self._cause = why
            elif select.select([], [2], [], 0)[1]:
                try:
                    os.write(2, f"[sandbox] A process {why} and was killed.\n".encode())
                except OSError:
                    pass
            processes.send(victims, _signal.SIGKILL)

    def _reap(self) -> bool:
        """Collects the dead, and says whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._program:
                    self._code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _end_all(self) -> None:
        if not processes.PROC:
            processes.send(self._caps.family(), _signal.SIGKILL)
        # Orphans come to a subreaper, so having no child means having no descendant.
        while self._reap():
            # In a PID namespace of the sandbox's own, -1 stands for them all and misses no fork.
            victims = [-1] if os.getpid() == 1 else _eldest_first()
            if not processes.send(victims, _signal.SIGKILL) and victims and self._code is not None:
                return
            time.sleep(0.001)
