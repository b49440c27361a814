"""The caps on memory and on the number of processes.

They are polled. A cgroup would be exact, but few users and no container may make one; RLIMIT_AS breaks Node and
Chromium, which reserve terabytes; and RLIMIT_NPROC does not hold for root.
"""

import os
import resource

from . import processes

MIB = 1 << 20


def set_limits(memory: int, count: int) -> None:
    """What the kernel can refuse outright, which is kinder than a kill: one huge allocation, one fork too many."""
    _lower(resource.RLIMIT_CORE, 0)
    # This also counts what is never touched, such as the stack and buffers that numpy has for each processor.
    mapped = max(2 * memory, (576 + 96 * (os.cpu_count() or 1)) * MIB)
    # The kernel already refuses one allocation beyond the machine's size, so the default cap sets no limit, and
    # AddressSanitizer can map its terabytes. Under a lower cap the limit is soft: `ulimit -d` lifts it.
    if memory and processes.PROC and mapped < 0.9 * os.sysconf("SC_PHYS_PAGES") * processes.PAGE:
        _lower(resource.RLIMIT_DATA, mapped, soft=True)
    if tasks := processes.read("/proc/loadavg").partition(b"/")[2]:
        # This counts threads, and all of the user's.
        _lower(resource.RLIMIT_NPROC, int(tasks.split()[0]) + 8 * count + 4096)


def volunteer() -> None:
    """If the whole machine runs out of memory, the kernel is to take a guest before the host."""
    try:
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as score:
            score.write(b"500")
    except OSError:
        pass


def _lower(kind: int, value: int, *, soft: bool = False) -> None:
    current, hard = resource.getrlimit(kind)
    if current == resource.RLIM_INFINITY or value < current:
        resource.setrlimit(kind, (value, hard if soft else value))


class Caps:
    def __init__(self, program: int, memory: int, count: int, ram_disks: list[str]) -> None:
        self._program, self._memory, self._count, self._ram_disks = program, memory, count, ram_disks
        self._family: set[int] = set()
        self._seen: set[int] = set()
        self._newest = -1

    def family(self) -> set[int]:
        """Every descendant. Looks only at new processes: fifty wardens that read all of /proc would fill a core."""
        roots = {os.getpid(), self._program}
        if not processes.PROC:
            table = processes.table()
            self._family &= table.keys()
            self._family |= processes.descendants(roots | self._family, table)
        elif (newest := processes.newest()) != self._newest or not newest:
            alive = processes.ids()
            new = processes.table(alive - self._seen)
            self._family &= alive
            self._family |= processes.descendants(roots | self._family, new)
            # One whose parent ended during the scan is looked at again.
            known = new.keys() | self._seen
            unsure = {pid for pid, (parent, _) in new.items() if parent and parent not in known}
            self._seen, self._newest = alive - unsure, -1 if unsure else newest
        return self._family | {self._program}

    def broken(self) -> tuple[set[int], str] | None:
        """If a cap is broken: whom to kill, and why."""
        family = self.family()
        if len(family) > self._count:
            self._newest = -1  # Ending a process gives out no id, so the list may be stale.
            if len(family := self.family()) > self._count:
                return family, f"went over the limit of {self._count} processes"
        if not self._memory:
            return None
        files = sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in map(os.statvfs, self._ram_disks))
        sizes = processes.resident(family)
        if files + sum(sizes.values()) > self._memory:
            sizes = {pid: size if (exact := processes.share(pid)) is None else exact for pid, size in sizes.items()}
            # A mapped file of a RAM disk shows in both figures.
            if max(files, sum(sizes.values())) > self._memory:
                victim = self._program if files > self._memory else max(sizes, key=sizes.__getitem__)
                return {victim}, f"went over the memory limit of {self._memory // MIB} MiB"
        return None
