"""Telling from a cell's output that the sandbox was in the way. Goes by names alone: it opens no path of a guest's."""

import os
import re
from collections.abc import Iterator

from .access import Access
from .policy import Policy
from .programs import within
from .warden.guard import lifting

DENIED = ("Permission denied", "Operation not permitted", "EACCES", "EPERM")
UNWRITABLE = ("Read-only file system", "EROFS", "Device or resource busy")
MISSING = ("No such file or directory", "ENOENT", "FileNotFoundError")
OFFLINE = (
    *("Network is unreachable", "name resolution", "Could not resolve", "Name or service not known"),
    *("Connection refused", "EAI_AGAIN", "ENETUNREACH", "ECONNREFUSED", "dns error", "Couldn't connect"),
)
NO_MEMORY = ("MemoryError", "Cannot allocate memory", "bad_alloc", "went over the memory limit", "out of memory")
#: Of a long output, this much of each end is searched.
END = 20_000


def _has(text: str, phrases: tuple[str, ...]) -> bool:
    return any(phrase in text for phrase in phrases)


def explain_caps(text: str, memory: int, count: int) -> str | None:
    if memory and _has(text, NO_MEMORY):
        return f"Cells may use {memory} MiB of memory in all. Use less, or the user can raise `--max-memory`."
    if f"went over the limit of {count} processes" in text:
        return f"Cells may run {count} processes at once. Start fewer."
    return None


def explain_access(text: str, access: Access, policy: Policy, private: list[str]) -> str | None:
    """`private` are folders where the mechanism gives a guest a version of its own."""
    if len(text) > 2 * END:
        text = f"{text[:END]}\n{text[-END:]}"
    if not policy.network and _has(text, OFFLINE):
        return "The sandbox cuts cells off from the network, because the user passed `--no-network`."
    if "No usable sandbox" in text or "SUID sandbox helper" in text:
        return "Chromium's own sandbox cannot start inside this one. Give Chromium the option --no-sandbox."
    for line in reversed(text.splitlines()):
        if _has(line, DENIED + UNWRITABLE + MISSING):
            for path in _paths(line[:2000], access.workspace):
                if why := _explain_path(path, line, access, policy, private):
                    return why
    if _has(text, DENIED) and _has(text, ("socket.__init__", "socket() failed")):
        return "On this kernel the sandbox refuses that kind of socket. Only `--sandbox none` lifts that."
    if _has(text, DENIED) and ".connect(" in text:
        return "The sandbox keeps cells from other programs' sockets. The user can open one with `--allow-write PATH`."
    return None


def _paths(line: str, workspace: str) -> Iterator[str]:
    """Last first: a line starts with the program's name and ends with what it could not open."""
    quoted = re.findall(r"""['"‘]([^'"’]+)['"’]""", line)
    bare = re.findall(r"""(?:(?<=\s)|(?<=unix://))([^\s:'",/]*/[^\s:'",]+)""", line)
    for name in quoted[::-1] + bare[::-1] or ["."]:
        yield os.path.normpath(os.path.join(workspace, name))


def _explain_path(path: str, line: str, access: Access, policy: Policy, private: list[str]) -> str | None:
    path = "/" + path.lstrip("/")
    mode = access.mode(path)
    reason = next((why for root, why in access.reasons.items() if within(path, [root]) and mode != "write"), None)
    if mode == "write" or (mode == "read" and _has(line, MISSING)):
        return None
    if reason in ("FIBONA_HOME", "Fibona's own code"):
        return f"The sandbox keeps {reason} ({path}) from cells. Only `--sandbox none` lifts that."
    if policy.read_only and within(path, [access.workspace]):
        return "The sandbox keeps the workspace as it is, because the user passed `--read-only`. Write under $TMPDIR."
    if reason:
        return f"{reason} are read-only in the sandbox. The user can pass `--allow-write {lifting(path)}`."
    if mode == "read" or _has(line, UNWRITABLE):
        return f"The sandbox does not let cells write {path}. The user can pass `--allow-write` with its folder."
    if within(path, private) and not within(path, access.homes) and _has(line, MISSING):
        if within(path, ["/tmp"]):
            return f"Cells have a /tmp of their own. If {path} is the user's, they can pass `--allow-read {path}`."
        return None
    return (
        f"{path} is outside the sandbox, where cells see nothing. The user can open it with `--allow-read {path}` "
        f"or `--allow-write`. $TMPDIR is free for temporary files."
    )
