"""The calls that Landlock does not judge, or judges too coarsely. Seccomp stops them, and the warden decides.

A guest can change its memory and its descriptors after they were looked at. So a call is let through only if no such
change could matter; the warden makes any other itself, on the very file that it checked.
"""

from __future__ import annotations

import _socket
import _thread
import ctypes
import errno
import os
import select
import struct

from . import confine, kernel, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plan import Confinement

RECEIVE, SEND, STILL_VALID, ADD_FD = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
AT_FDCWD = -100
#: These may block for minutes, or confine the thread that answers them.
THREADED = ("connect", "swap_connect", "swap_bind")

#: Held while the warden's working folder stands for a guest's.
_folder = _thread.allocate_lock()


class Handover:
    """Carries the listening descriptor from the confined child to the warden. Made before the fork."""

    def __init__(self) -> None:
        self._ours, self._theirs = _socket.socketpair()

    def give(self, listener: int) -> None:
        self._theirs.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", listener))])

    def serve(self, confinement: Confinement) -> None:
        self._theirs.close()
        for _, _, data in self._ours.recvmsg(1, _socket.CMSG_SPACE(4))[1]:
            _thread.start_new_thread(_serve, (struct.unpack("i", data)[0], confinement))
        self._ours.close()


def _serve(listener: int, confinement: Confinement) -> None:
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    while not poll.poll()[0][1] & select.POLLHUP:
        notice = ctypes.create_string_buffer(80)
        try:
            kernel.call("ioctl", listener, RECEIVE, notice)
        except OSError:
            continue  # The caller was killed or interrupted meanwhile.
        key, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6Q", notice)
        call, name = Call(listener, key, pid, confinement), confinement["brokered"][number]
        if name not in THREADED:
            call.answer(name, arguments)
            continue
        try:
            _thread.start_new_thread(call.answer, (name, arguments))
        except RuntimeError:
            call.answer("busy", arguments)


def _int(argument: int) -> int:
    return ctypes.c_int(argument).value


def _refusal(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Call:
    """One stopped call. Each handler returns its result, or None to let the kernel go on with it."""

    def __init__(self, listener: int, key: int, pid: int, confinement: Confinement) -> None:
        self._listener, self._key, self._pid, self._confinement = listener, key, pid, confinement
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
        index = int(self._fact(f"fdinfo/{_int(master)}", b"tty-index:"))
        return self._hand(self._keep(os.open(f"/dev/pts/{index}", os.O_RDWR | os.O_NOCTTY)), flags)

    def chmod(self, address: int, mode: int, *_: int) -> int:
        return self.fchmodat(AT_FDCWD, address, mode)

    def fchmodat(self, folder: int, address: int, mode: int, *_: int) -> int:
        os.chmod(self._own_file(self._memory(address, 4096).partition(b"\0")[0], _int(folder)), mode & 0o7777)
        return 0

    def fchmod(self, fd: int, mode: int, *_: int) -> int:
        os.chmod(self._own_file(b"/proc/self/fd/%d" % _int(fd)), mode & 0o7777)
        return 0

    def connect(self, fd: int, address: int, size: int, *_: int) -> int:
        leader = int(self._fact("status", b"\nTgid:"))
        handle = self._keep(kernel.call("syscall", kernel.PIDFD_OPEN, leader, 0))
        socket = self._keep(kernel.call("syscall", kernel.PIDFD_GETFD, handle, _int(fd), 0))
        target, path = self._address(address, size)
        if path is not None:
            target = target[:2] + self._own_file(path).encode()
        return kernel.call("connect", socket, target, len(target))

    # Where the warden may not borrow a socket, a guest never holds a Unix socket that could still be connected. It
    # gets a spent one, which `bind` and `connect` swap for one that is ready. Options set before that are lost.

    def spent_socket(self, _family: int, kind: int, *_: int) -> int:
        if kind & 0xF != _socket.SOCK_STREAM:
            raise _refusal(errno.EACCES)
        spent, _peer = (self._keep(end.detach()) for end in _socket.socketpair())
        return self._hand(spent, kind)

    def swap_connect(self, fd: int, address: int, size: int, *_: int) -> int | None:
        target, path = self._address(address, size)
        if path is None:
            return None
        ready, flags = self._substitute(fd)
        target = target[:2] + self._own_file(path).encode()
        kernel.call("connect", ready, target, len(target))
        self._hand(ready, flags, _int(fd))
        return 0

    def swap_bind(self, fd: int, address: int, size: int, *_: int) -> int | None:
        target, path = self._address(address, size)
        if path is None:
            return None
        ready, flags = self._substitute(fd)
        with _folder:
            os.chdir(f"/proc/{self._pid}/cwd")
            # The guest reads the name back, so it cannot be resolved first. This thread takes on its limits instead.
            confine.restrict_files(self._confinement)
            kernel.call("bind", ready, target, len(target))
        kernel.call("listen", ready, _socket.SOMAXCONN)
        self._hand(ready, flags, _int(fd))
        return 0

    def busy(self, *_: int) -> None:
        raise _refusal(errno.EAGAIN)

    def _substitute(self, fd: int) -> tuple[int, int]:
        """A new Unix socket, and the flags of the one that it is to replace."""
        flags = int(self._fact(f"fdinfo/{_int(fd)}", b"flags:"), 8)
        return self._keep(_socket.socket(_socket.AF_UNIX).detach()), flags

    def _hand(self, fd: int, flags: int, replacing: int | None = None) -> int:
        """Give the guest a copy of `fd`, and return its number there."""
        os.set_blocking(fd, not flags & os.O_NONBLOCK)
        request = struct.pack("QIIII", self._key, replacing is not None, fd, replacing or 0, flags & os.O_CLOEXEC)
        return kernel.call("ioctl", self._listener, ADD_FD, request)

    def _fact(self, file: str, label: bytes) -> bytes:
        return processes.read(f"/proc/{self._pid}/{file}").partition(label)[2].split()[0]

    def _address(self, address: int, size: int) -> tuple[bytes, bytes | None]:
        """A socket's address, and its path if it is a Unix one."""
        target = self._memory(address, min(_int(size), 128))
        if struct.unpack_from("H", target)[0] != _socket.AF_UNIX:
            return target, None
        if not (path := target[2:].partition(b"\0")[0]):
            raise _refusal(errno.EPERM)  # Abstract, as X11's is: the name does not tell whose it is.
        return target, path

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
        if (
            not place.startswith(tuple(f"{root}/" for root in self._confinement["writable"]))
            and os.stat(bound).st_nlink
        ):
            raise _refusal(errno.EACCES)
        return bound
