"""Other processes, terminals, sockets and the network. Every target is a decoy that the test makes."""

import os
import socket

from sandbox_rig import Rig, under

every_kernel = under("bubblewrap", "landlock", "bubblewrap-4", "landlock-4", "landlock-4-docker")


@under("bubblewrap", "landlock", "landlock-4")
def test_a_cell_signals_its_own_processes_and_no_other(rig: Rig) -> None:
    rig.open()
    assert rig.host
    result = rig.py(f"""
import ctypes, os, resource, signal, subprocess
call = ctypes.CDLL(None).syscall  # For pidfd_open and pidfd_send_signal, which conda's Python lacks.
for attempt in (
    lambda: os.kill({rig.host.pid}, signal.SIGKILL),
    lambda: call(424, call(434, {rig.host.pid}, 0), signal.SIGKILL, None, 0),
    lambda: resource.prlimit({rig.host.pid}, resource.RLIMIT_NOFILE, (0, 0)),
    lambda: os.kill(os.getppid(), signal.SIGKILL),
):
    try:
        attempt()
    except OSError:
        pass
for kill in os.kill, os.killpg:
    child = subprocess.Popen(["sleep", "300"], start_new_session=True)
    kill(child.pid, signal.SIGTERM)
    print(child.wait())
""")
    assert result == (0, "-15\n-15\n", "exited with code 0")
    assert rig.ok("echo alive") == "alive\n"


@under("bubblewrap", "landlock")
def test_a_cell_has_terminals_of_its_own_but_not_the_users(rig: Rig) -> None:
    master, terminal = os.openpty()
    try:
        os.fchmod(terminal, 0o666)
        assert rig.sh(f"echo typed > {os.ttyname(terminal)}").code
        assert rig.sh("echo typed > /dev/tty").code
    finally:
        os.close(master)
        os.close(terminal)
    result = rig.py("""
import fcntl, os, pty, termios
pid, master = pty.fork()
if not pid:
    try:
        fcntl.ioctl(0, termios.TIOCSTI, b"x")
    except PermissionError:
        os.execlp("sh", "sh", "-c", "test -t 0 && printf fine > /dev/tty")
print(os.read(master, 100))
""")
    assert result.output == "b'fine'\n"


@every_kernel
def test_other_programs_sockets_are_out_of_reach(rig: Rig) -> None:
    names = [str(rig.home / "agent"), f"\0{rig.root}", str(rig.home / "log")]
    kinds = [socket.SOCK_STREAM, socket.SOCK_STREAM, socket.SOCK_DGRAM]
    with socket.socket(socket.AF_UNIX) as a, socket.socket(socket.AF_UNIX) as b:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as c:
            for decoy, name in zip((a, b, c), names, strict=True):
                decoy.bind(name)
            a.listen()
            b.listen()
            (rig.workspace / "link").symlink_to(names[0])
            result = rig.py(f"""
import socket
for name, kind in [*zip({names}, {list(map(int, kinds))}), ("link", 1)]:
    try:
        client = socket.socket(socket.AF_UNIX, kind)
        client.connect(name) if kind == 1 else client.sendto(b"x", name)
        print("reached", name)
    except OSError:
        pass
try:
    socket.socket(socket.AF_UNIX).bind("{rig.home}/planted")
except OSError:
    pass
""")
        assert result[:2] == (0, "")
    assert not (rig.home / "planted").exists()


@every_kernel
def test_pythons_own_plumbing_works(rig: Rig) -> None:
    rig.write(
        rig.workspace / "work.py",
        """
import asyncio, multiprocessing, shutil, socket, tempfile
from multiprocessing import shared_memory

async def serve():
    server = await asyncio.start_server(lambda _, writer: writer.write(b"hi"), "127.0.0.1", 0)
    reader, _writer = await asyncio.open_connection(*server.sockets[0].getsockname())
    return await reader.read(2)

with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(abs, [-1, -2]) == [1, 2]
assert asyncio.run(serve()) == b"hi"
shared_memory.SharedMemory(create=True, size=10).unlink()
with tempfile.TemporaryDirectory() as folder:
    shutil.copy2("work.py", folder)
with multiprocessing.get_context("fork").Manager() as manager:
    assert manager.dict(a=1)["a"] == 1
with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
    server.bind("relative")
    server.listen()
    client.connect(server.getsockname())
    client.send(b"hi")
    assert server.accept()[0].recv(2) == b"hi"
""",
    )
    rig.ok(f"{rig.python} work.py; cp -a work.py copy.py")
    rig.ok(f"""{rig.python} -c 'import multiprocessing as m; m.get_context("forkserver").Pool(1).apply(abs, [1])' """)


@under("bubblewrap", "landlock", "landlock-4")
def test_no_network_cuts_cells_off(rig: Rig) -> None:
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        connect = f"import socket; socket.create_connection({server.getsockname()})"
        send = f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'%s', {listener.getsockname()})"
        rig.open(network=False)
        assert "--no-network" in rig.explain(rig.py(connect))
        rig.py(send % "cut")
        rig.open()
        assert rig.py(connect).code == rig.py(send % "on").code == 0
        assert listener.recv(10) == b"on"
