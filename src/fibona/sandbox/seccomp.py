"""The filter on system calls: what no guest needs, and what Landlock leaves open."""

import errno
import os
import struct
from collections.abc import Sequence

#: By processor: its mark in the kernel's audit records, and its column below.
PROCESSORS = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
CALLS = {
    "ioctl": (16, 29),
    "fcntl": (72, 25),
    "prlimit": (302, 261),
    "seccomp": (317, 277),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "bind": (49, 200),
    "connect": (42, 203),
    "io_uring_setup": (425, 425),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "pidfd_send_signal": (424, 424),
    "sigqueue": (129, 138),
    "tgsigqueue": (297, 240),
    "chmod": (90, -1),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "setxattrat": (463, 463),
}
LOAD, AND, EQUAL, AT_LEAST, RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
ALLOW, NOTIFY, FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
AF_UNIX, AF_NETLINK, SOCK_DGRAM, SOCK_RAW = 1, 16, 2, 3
TIOCSTI, TIOCLINUX, TIOCGPTPEER, FIOSETOWN, SIOCSPGRP, F_SETOWN, F_SETOWN_EX = (
    0x5412,
    0x541C,
    0x5441,
    0x8901,
    0x8902,
    8,
    15,
)
WORD = 0xFFFFFFFF

#: The offset of 32 bits of an argument, a mask, and the value that they must then have.
Test = tuple[int, int, int]


def argument(index: int, value: int, mask: int = WORD, *, upper: bool = False) -> Test:
    return 16 + 8 * index + 4 * upper, mask, value


def supported() -> bool:
    return os.uname().machine in PROCESSORS and struct.calcsize("P") == 8


class Filter:
    """Rules in order: the first that matches decides, and a call that none matches is allowed."""

    def __init__(self) -> None:
        mark, self._column = PROCESSORS[os.uname().machine]
        self.brokered: dict[int, str] = {}
        # The 32-bit and x32 calls have other numbers, and would slip past every rule.
        absent = (RETURN, 0, 0, FAIL | errno.ENOSYS)
        self._code = [(LOAD, 0, 0, 4), (EQUAL, 1, 0, mark), absent, (LOAD, 0, 0, 0), (AT_LEAST, 0, 1, 1 << 30), absent]
        for request in TIOCSTI, TIOCLINUX:
            self._fail("ioctl", errno.EPERM, argument(1, request))
        # The keyring holds the user's Kerberos tickets; io_uring makes calls that no filter sees.
        for name in "add_key", "request_key", "keyctl", "io_uring_setup":
            self._fail(name, errno.ENOSYS)

    def number(self, name: str) -> int:
        return CALLS[name][self._column]

    def compiled(self) -> bytes:
        return b"".join(struct.pack("HBBI", *line) for line in [*self._code, (RETURN, 0, 0, ALLOW)])

    def share_the_machine(self) -> None:
        """For a guest that sees the real files, terminals and processes."""
        self._broker("ioctl", "ioctl", argument(1, TIOCGPTPEER))
        for name in "chmod", "fchmod", "fchmodat":
            self._broker(name, name)
        self._fail("fchmodat2", errno.ENOSYS)
        for name in "setxattr", "lsetxattr", "fsetxattr", "setxattrat":  # An access list is a mode by another name.
            self._fail(name, errno.EOPNOTSUPP)
        # Lowering another process's limits can kill it.
        self._rule("prlimit", ALLOW, [argument(0, 0)])
        self._rule("prlimit", ALLOW, [argument(2, 0), argument(2, 0, upper=True)])
        self._fail("prlimit", errno.EPERM)

    def keep_signals_inside(self) -> None:
        for name in "kill", "tkill", "tgkill", "sigqueue", "tgsigqueue":
            self._broker(name, "kill")
        self._fail("pidfd_send_signal", errno.ENOSYS)
        for name, request in ("fcntl", F_SETOWN), ("fcntl", F_SETOWN_EX), ("ioctl", FIOSETOWN), ("ioctl", SIOCSPGRP):
            self._fail(name, errno.EPERM, argument(1, request))  # Each aims SIGIO at a process.

    def keep_unix_sockets_inside(self, *, borrow: bool) -> None:
        # A datagram names its receiver as it is sent, without `connect`.
        for name in "socket", "socketpair":
            for kind in SOCK_DGRAM, SOCK_RAW:
                self._fail(name, errno.EACCES, argument(0, AF_UNIX), argument(1, kind, 0xF))
        if borrow:
            self._broker("connect", "connect")
        else:
            self._broker("socket", "spent_socket", argument(0, AF_UNIX))
            self._broker("bind", "swap_bind")
            self._broker("connect", "swap_connect")

    def cut_network(self) -> None:
        """Comes last, because it allows what earlier rules may refuse."""
        for family in AF_UNIX, AF_NETLINK:
            self._rule("socket", ALLOW, [argument(0, family)])
        self._fail("socket", errno.ENETUNREACH)

    def _fail(self, name: str, code: int, *tests: Test) -> None:
        self._rule(name, FAIL | code, tests)

    def _broker(self, name: str, handler: str, *tests: Test) -> None:
        self.brokered[self.number(name)] = handler
        self._rule(name, NOTIFY, tests)

    def _rule(self, name: str, action: int, tests: Sequence[Test]) -> None:
        if self.number(name) < 0:
            return
        checks = [(0, WORD, self.number(name)), *tests]
        for index, (offset, mask, value) in enumerate(checks):
            rest = 3 * (len(checks) - index - 1) + 1
            self._code += [(LOAD, 0, 0, offset), (AND, 0, 0, mask), (EQUAL, 0, rest, value)]
        self._code.append((RETURN, 0, 0, action))
