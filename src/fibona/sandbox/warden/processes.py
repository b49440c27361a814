"""Who descends from whom, since when, and at what cost in memory: from /proc, or from `ps` where there is none."""

import os
import sys
import time

PROC = sys.platform == "linux"
PAGE = os.sysconf("SC_PAGE_SIZE")

#: The clock's tick and then a process id. A tick is 10 ms and a cell may take 2, so the id settles a tie.
Moment = tuple[int, int]
#: A process's parent and start, by its id.
Table = dict[int, tuple[int, Moment]]


def read(path: str) -> bytes:
    """A small file of /proc; empty if its process has gone."""
    try:
        fd = os.open(path, os.O_RDONLY)
        try:
            return os.read(fd, 8192)
        finally:
            os.close(fd)
    except OSError:
        return b""


def newest() -> int:
    """The id that the kernel gave out last, or 0 where it does not say."""
    return int(read("/proc/loadavg").rpartition(b" ")[2] or 0)


def now() -> Moment:
    if sys.platform == "linux" and PROC:
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK") // 10**9, newest()
    return int(time.time()), 0


def ids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def table(only: set[int] | None = None, *, zombies: bool = True) -> Table:
    if not PROC:
        return _table_from_ps()
    found = {}
    for pid in ids() if only is None else only:
        fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
        # A process whose first thread has ended shows as a zombie while its other threads run on.
        if fields and (zombies or fields[0] != b"Z" or fields[17] != b"1"):
            found[pid] = int(fields[1]), (int(fields[19]), pid)
    return found


def group(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except OSError:
        return None


def descendants(roots: set[int], among: Table) -> set[int]:
    children: dict[int, list[int]] = {}
    for pid, (parent, _) in among.items():
        children.setdefault(parent, []).append(pid)
    found = list(roots)
    for pid in found:
        found += children.pop(pid, ())
    return set(found) - roots


def send(pids: set[int] | list[int], signal: int) -> int:
    """Returns how many could be reached: one may have ended, or have become another user's through `sudo`."""
    reached = 0
    for pid in pids:
        try:
            os.kill(pid, signal)
            reached += 1
        except OSError:
            pass
    return reached


def resident(pids: set[int]) -> dict[int, int]:
    """Bytes in memory, with shared pages counted in full for each: quick, and never too low."""
    if not PROC:
        return {int(pid): int(size) * 1024 for pid, size in _ps("pid=,rss=") if int(pid) in pids}
    return {pid: int((read(f"/proc/{pid}/statm") or b"0 0").split()[1]) * PAGE for pid in pids}


def share(pid: int) -> int | None:
    """Bytes that a process holds beyond mapped files, with shared pages split among their users. Slow."""
    lines = read(f"/proc/{pid}/smaps_rollup").splitlines()
    sizes = [int(line.split()[1]) for line in lines if line.startswith((b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:"))]
    return sum(sizes) * 1024 if len(sizes) > 1 else None


def _ps(columns: str) -> list[list[str]]:
    import subprocess

    with subprocess.Popen(["/bin/ps", "-A", "-o", columns], stdout=subprocess.PIPE, text=True, env={}) as ps:
        rows = [line.split() for line in ps.communicate()[0].splitlines()]
    return [row for row in rows if int(row[0]) != ps.pid]


def _table_from_ps() -> Table:
    found = {}
    for pid, parent, group, state, *date in _ps("pid=,ppid=,pgid=,state=,lstart="):
        if not state.startswith("Z"):
            started = int(time.mktime(time.strptime(" ".join(date))))
            # Without a subreaper an orphan goes to process 1, and only its group tells whose it was.
            found[int(pid)] = int(group if parent == "1" else parent), (started, int(pid))
    return found
