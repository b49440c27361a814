"""Linux calls that Python does not wrap."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)

SET_PDEATHSIG, SET_DUMPABLE, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVS = 1, 4, 36, 38
#: Calls from 424 on have the same number on every processor.
PIDFD_OPEN, PIDFD_GETFD, LANDLOCK_CREATE, LANDLOCK_ADD, LANDLOCK_RESTRICT = 434, 438, 444, 445, 446
#: Execute, write, read, truncate, ioctl and connect: the rights that a rule on a single file may hold.
LANDLOCK_FILE_RIGHTS = 0b111 | 0b111 << 14

Argument = int | bytes | ctypes.Array[ctypes.c_char] | None


def call(function: str, *arguments: Argument) -> int:
    # ctypes passes a plain int as 32 bits, and leaves the upper half of a variadic argument undefined.
    result: int = getattr(_libc, function)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}({arguments[0]!r}): {os.strerror(code)}")
    return result


def prctl(option: int, value: int) -> None:
    call("prctl", option, value, 0, 0, 0)
