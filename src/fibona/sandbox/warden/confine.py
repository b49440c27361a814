"""Giving things up for good on Linux: capabilities, then files (Landlock), then calls (seccomp)."""

from __future__ import annotations

import ctypes
import os
import struct

from . import kernel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plan import Confinement

NEW_LISTENER, SPEC_ALLOW, WAIT_KILLABLE = 8, 4, 32


def drop_privileges(keep: int) -> None:
    """For the warden too, so that it can do nothing on a guest's behalf that the guest's user could not."""
    header = struct.pack("Ii", 0x20080522, 0)
    held = ctypes.create_string_buffer(24)
    kernel.call("capget", header, held)
    keep &= struct.unpack_from("II", held)[1]
    kernel.call("capset", header, struct.pack("6I", keep, keep, 0, 0, 0, 0))
    # This is also what stops root from getting its capabilities back at the next exec.
    kernel.prctl(kernel.SET_NO_NEW_PRIVS, 1)
    kernel.prctl(kernel.SET_DUMPABLE, 0)


def restrict_files(confinement: Confinement) -> None:
    attributes = confinement["ruleset"]
    if not attributes:
        return
    ruleset = kernel.call("syscall", kernel.LANDLOCK_CREATE, attributes, len(attributes), 0)
    for path, rights in confinement["rights"]:
        try:
            fd = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue  # Gone, or not this user's: nothing is granted.
        try:
            if os.fstat(fd).st_mode & 0o170000 != 0o040000:
                rights &= kernel.LANDLOCK_FILE_RIGHTS
            kernel.call("syscall", kernel.LANDLOCK_ADD, ruleset, 1, struct.pack("=Qi", rights, fd), 0)
        finally:
            os.close(fd)
    kernel.call("syscall", kernel.LANDLOCK_RESTRICT, ruleset, 0)
    os.close(ruleset)


def restrict_calls(confinement: Confinement) -> int:
    """Returns the descriptor on which brokered calls arrive, if there are any."""
    code = ctypes.create_string_buffer(confinement["seccomp"])
    program = struct.pack("HP", len(confinement["seccomp"]) // 8, ctypes.addressof(code))

    def install(flags: int) -> int:
        return kernel.call("syscall", confinement["seccomp_call"], 1, flags | SPEC_ALLOW, program)

    if not confinement["brokered"]:
        return install(0)
    try:
        # Otherwise a signal restarts a call that the broker has already made. Linux 5.19.
        return install(NEW_LISTENER | WAIT_KILLABLE)
    except OSError:
        return install(NEW_LISTENER)
