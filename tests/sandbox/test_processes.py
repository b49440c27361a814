"""Starting, interrupting, capping and ending a guest."""

import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from sandbox_rig import Rig, eventually, everywhere, need, running, unique_sleep

from fibona.errors import SetupError
from fibona.sandbox import Policy, Sandbox, open_sandbox
from fibona.sandbox.warden import processes


def opened(mechanism: str, root: Path, name: str = "a") -> Sandbox:
    for folder in root / name, root / "state" / name:
        folder.mkdir(parents=True)
    try:
        return open_sandbox(mechanism, Policy(root / name, root / "state", root / "state" / name, os.environ))
    except SetupError as error:
        need(False, str(error))
        raise


@everywhere
def test_the_end_is_told_and_takes_every_descendant(rig: Rig) -> None:
    sleep = unique_sleep()
    assert rig.sh(f"(setsid {sleep} &); {sleep} & cat; exit 3") == (3, "", "exited with code 3")
    assert not running(sleep)
    assert rig.sh("kill -SEGV $$") == (-11, "", "was killed by SIGSEGV")
    assert rig.sh("exit 139").code == 139
    rig.launch("no-such-program")
    assert "Cannot start no-such-program" in rig.finish().output


@everywhere
def test_killing_the_host_leaves_nothing(rig: Rig) -> None:
    sleep = unique_sleep()
    rig.launch("sh", "-c", f"touch $TMPDIR/a; (setsid {sleep} &); {sleep}")
    eventually(lambda: running(sleep) == 2)
    assert rig.host
    family = psutil.Process(rig.host.pid).children(recursive=True)
    rig.host.kill()
    eventually(lambda: not {process.pid for process in family} & processes.table(zombies=False).keys())
    assert not list((rig.root / "tmp").glob("*/*"))


@everywhere
def test_a_timeout_ends_the_cells_processes_and_spares_older_ones(rig: Rig) -> None:
    server, sleep = unique_sleep(), unique_sleep()
    rig.outside("mkfifo go")
    rig.launch(
        rig.python,
        "-c",
        f"""
import subprocess
subprocess.run("setsid {server} &", shell=True)
open("go").read()
try:
    subprocess.run(["bash", "-c", "(setsid {sleep} &); {sleep}; true"])
except KeyboardInterrupt:
    print("interrupted", flush=True)
    open("go").read()
""",
    )
    eventually(lambda: running(server))
    rig.ask("bool(mark := process.mark())")
    (rig.workspace / "go").write_text("")
    eventually(lambda: running(sleep) == 2)
    rig.ask("process.interrupt(), process.kill_since(mark)")
    assert (running(sleep), running(server)) == (0, 1)
    (rig.workspace / "go").write_text("")
    assert rig.finish()[:2] == (0, "interrupted\n")


@everywhere
def test_memory_is_capped(rig: Rig) -> None:
    rig.open(max_memory=100)
    huge = rig.py("bytearray(2 << 30)")
    assert "MemoryError" in huge.output and "--max-memory" in rig.explain(huge)
    hog = "import time; data = b'x' * (%d << 20); time.sleep(300)"
    assert rig.py(hog % 150).cause == "went over the memory limit of 100 MiB"
    # Neither is too large alone. One is killed, and the program is told.
    pair = rig.sh(f'exec bash -c \'for _ in 1 2; do {rig.python} -c "$0" & done; wait -n\' "{hog % 60}"')
    assert "went over the memory limit of 100 MiB and was killed" in pair.output
    assert rig.py("import mmap; mmap.mmap(-1, 1 << 36, flags=mmap.MAP_PRIVATE, prot=0)").code == 0


@everywhere
def test_the_number_of_processes_is_capped(rig: Rig) -> None:
    sleep = unique_sleep()
    rig.open(max_processes=10)
    result = rig.sh(f"for _ in $(seq 20); do {sleep} & done; wait")
    assert result.cause == "went over the limit of 10 processes"
    assert "10 processes" in rig.explain(result)
    assert not running(sleep)


@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock", "none"])
def test_a_guest_has_its_channel_and_outlives_the_thread_that_started_it(mechanism: str, tmp_path: Path) -> None:
    sandbox = opened(mechanism, tmp_path)
    ours, theirs = socket.socketpair()
    code = "import os; os.read(3, 1); os.write(3, repr([os.listdir('/dev/fd'), os.getsid(0) == os.getpid()]).encode())"
    with ours, theirs, open(tmp_path / "output", "wb") as output:
        ours.set_inheritable(True)
        with ThreadPoolExecutor() as pool:
            argv = [sys.executable, "-c", code]
            process = pool.submit(sandbox.launch, argv, output=output.fileno(), channel=theirs.fileno()).result()
        theirs.close()
        assert process.wait(0) is None
        ours.send(b".")
        assert ours.recv(100) == b"[['0', '1', '2', '3', '4'], True]"  # The fifth is the listing's own.
        assert ours.recv(1) == b""
    assert process.wait(None) == 0
    process.kill()
    process.interrupt()
    sandbox.close()


@pytest.mark.parametrize("mechanism", ["bubblewrap", "landlock"])
def test_fifty_at_once_see_only_their_own_and_leave_nothing(mechanism: str, tmp_path: Path) -> None:
    def holdings() -> tuple[int, set[int]]:
        return psutil.Process().num_fds(), {child.pid for child in psutil.Process().children()}

    def run(number: int) -> bytes:
        other = sandboxes[number - 1].environ
        script = f"echo {number} | tee $HOME/a $TMPDIR/a > a; cat ../*/a {other['HOME']}/a {other['TMPDIR']}/a 2>&-"
        reader, writer = os.pipe()
        sandboxes[number].launch(["sh", "-c", f"{script}; echo .; sleep 300"], output=writer)
        os.close(writer)
        with open(reader, "rb") as output:
            return b"".join(iter(output.readline, b".\n"))

    before = holdings()
    with ThreadPoolExecutor(50) as pool:
        sandboxes = list(pool.map(lambda number: opened(mechanism, tmp_path, str(number)), range(50)))
        try:
            seen = list(pool.map(run, range(50)))
        finally:
            list(pool.map(lambda sandbox: sandbox.close(), sandboxes))
    assert all(text in (b"", b"%d\n" % number) for number, text in enumerate(seen))
    assert all((tmp_path / f"{number}/a").exists() for number in range(50))
    assert holdings()[0] <= before[0] and holdings()[1] <= before[1]
    assert not any(os.path.exists(sandbox.environ["TMPDIR"]) for sandbox in sandboxes)


def test_ps_stands_in_where_there_is_no_proc(monkeypatch: pytest.MonkeyPatch) -> None:
    need(os.path.exists("/bin/ps"), "ps")
    monkeypatch.setattr(processes, "PROC", False)
    _, started = processes.table()[os.getpid()]
    assert started[0] <= processes.now()[0] + 1
    assert processes.resident({os.getpid()})[os.getpid()] > 1 << 20
