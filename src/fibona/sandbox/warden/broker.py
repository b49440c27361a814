"""The calls that Landlock does not judge, or judges too coarsely. Seccomp stops them, and the warden decides.

A guest can change its memory and its descriptors after they were looked at. So only a call of plain numbers is let
through; the warden makes any other itself, on the very file that it checked.
"""

import _socket
import _thread
import ctypes
import errno
import os
import select
import struct

from . import kernel, processes

RECEIVE, SEND, STILL_VALID, ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
AT_FDCWD = -100


class Handover:
    """Carries the listening descriptor from the confined child to the warden. Made before the fork."""

    def __init__(self) -> None:
        self._ours, self._theirs = _socket.socketpair()

    def give(self, listener: int) -> None:
        self._theirs.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])

    def serve(self, names: dict[int, str], writable: list[str]) -> None:
        self._theirs.close()
        for _, _, data in self._ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
            _thread.start_new_thread(_serve, (struct.unpack("i", data)[0], names, writable))
        self._ours.close()


def _serve(listener: int, names: dict[int, str], writable: list[str]) -> None:
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    while not poll.poll()[0][1] & select.POLLHUP:
        notice = ctypes.create_string_buffer(80)
        try:
            kernel.call("ioctl", listener, RECEIVE, notice)
        except OSError:
            continue  # The caller was killed or interrupted meanwhile.
        key, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
        call = Call(listener, key, pid, writable)
        try:
            if names[number] == "connect":  # It may block for minutes.
                _thread.start_new_thread(call.answer, ("connect", arguments))
                continue
        except RuntimeError:
            pass
        call.answer(names[number], arguments)


def _int(argument: int) -> int:
    return ctypes.c_int(argument).value


def _refusal(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Call:
    """One stopped call. Each handler returns its result, or None to let the kernel go on with it."""

    def __init__(self, listener: int, key: int, pid: int, writable: list[str]) -> None:
        self._listener, self._key, self._pid, self._writable = listener, key, pid, writable
        self._opened: list[int] = []

    def answer(self, name: str, arguments: list[int]) -> None:
        result: int | None = 0
        error = 0
        try:
            result = getattr(self, name)(*arguments)
        except Exception as failure:
            error = getattr(failure, "errno", None) or errno.EINVAL
        for fd in self._opened:
            os.close(fd)
        try:
            reply = struct.pack("QqiI", self._key, result or 0, -error, result is None)
            kernel.call("ioctl", self._listener, SEND, reply)
        except OSError:
            pass

    def kill(self, target: int, *_: int) -> None:
        """Any call whose first argument is a process or thread to signal. 0 is the caller's own group."""
        target = _int(target)
        if target < -1:
            family = processes.descendants({os.getpid()}, processes.table())
            # A group never spans sessions, and a guest's sessions hold no stranger.
            if not any(processes.group(pid) == -target for pid in family):
                raise _refusal(errno.EPERM if processes.send({target}, 0) else errno.ESRCH)
        elif target:
            if target > 0:
                os.kill(target, 0)
            while (target := processes.table({target}).get(target, (0,))[0]) != os.getpid():
                if not target:
                    raise _refusal(errno.EPERM)

    def ioctl(self, master: int, _request: int, flags: int, *_: int) -> int:
        """TIOCGPTPEER: the far end of a terminal that the guest made. A right to /dev/pts would cover the user's."""
        facts = processes.read(f"/proc/{self._pid}/fdinfo/{_int(master)}").partition(b"tty-index:")[2]
        peer = self._keep(os.open(f"/dev/pts/{int(facts.split()[0])}", os.O_RDWR | os.O_NOCTTY))
        request = struct.pack("QIIII", self._key, 0, peer, 0, flags & os.O_CLOEXEC)
        return kernel.call("ioctl", self._listener, ADD_FD, request)

    def chmod(self, address: int, mode: int, *_: int) -> int:
        return self.fchmodat(AT_FDCWD, address, mode)

    def fchmodat(self, folder: int, address: int, mode: int, *_: int) -> int:
        os.chmod(self._own_file(self._memory(address, 4096).partition(b"\0")[0], _int(folder)), mode & 0o7777)
        return 0

    def fchmod(self, fd: int, mode: int, *_: int) -> int:
        os.chmod(self._own_file(b"/proc/self/fd/%d" % _int(fd)), mode & 0o7777)
        return 0

    def connect(self, fd: int, address: int, size: int, *_: int) -> int:
        leader = int(processes.read(f"/proc/{self._pid}/status").partition(b"\nTgid:")[2].split()[0])
        handle = self._keep(kernel.call("syscall", kernel.PIDFD_OPEN, leader, 0))
        socket = self._keep(kernel.call("syscall", kernel.PIDFD_GETFD, handle, _int(fd), 0))
        target = self._memory(address, min(_int(size), 128))
        if struct.unpack_from("H", target)[0] == _socket.AF_UNIX:
            path = target[2:].partition(b"\0")[0]
            if not path:  # Abstract, as X11's is: the name does not tell whose it is.
                raise _refusal(errno.EPERM)
            target = target[:2] + self._own_file(path).encode()
        return kernel.call("connect", socket, target, len(target))

    def _keep(self, fd: int) -> int:
        self._opened.append(fd)
        return fd

    def _memory(self, address: int, size: int) -> bytes:
        memory = self._keep(os.open(f"/proc/{self._pid}/mem", os.O_RDONLY))
        kernel.call("ioctl", self._listener, STILL_VALID, struct.pack("Q", self._key))  # So the id is still its.
        return os.pread(memory, size, address)

    def _own_file(self, name: bytes, folder: int = AT_FDCWD) -> str:
        """A path that is bound to the file which the guest means, if the guest may write there."""
        if not name:
            raise _refusal(errno.ENOENT)
        start = f"/proc/{self._pid}/" + ("cwd" if folder == AT_FDCWD else f"fd/{folder}")
        path = os.path.join(start, os.fsdecode(name))
        if path.startswith("/proc/self/"):
            path = f"/proc/{self._pid}/" + path.removeprefix("/proc/self/")
        bound = f"/proc/self/fd/{self._keep(os.open(path, os.O_PATH))}"
        place = os.readlink(bound) + "/"
        if not place.startswith(tuple(f"{root}/" for root in self._writable)) and os.stat(bound).st_nlink:
            raise _refusal(errno.EACCES)
        return bound
