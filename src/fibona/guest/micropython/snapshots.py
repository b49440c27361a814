"""Plain data across a crash. The host holds it, one piece `NAME=SOURCE` for each variable, so a board needs no disk."""

import os
import sys
import time

from fibona.guest.micropython.cells import session, variables
from fibona.guest.micropython.channel import channel
from fibona.guest.micropython.data import MAX_NESTING

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

clock: "Any" = time
gone: "list[str]" = []


def save(seconds: float) -> bool:
    began = clock.ticks_ms()
    seen: dict[int, str] = {}
    channel.send({"type": "piece", "text": "the working folder=" + repr(os.getcwd())})
    for name, value in variables():
        try:
            source = seen.get(id(value)) or _source(value)
            channel.send({"type": "piece", "text": name + "=" + source})
            seen[id(value)] = source and "session[" + repr(name) + "]"
        except (MemoryError, RuntimeError, ValueError):  # Too large or too deep.
            channel.send({"type": "piece", "text": name + "="})
        if clock.ticks_diff(clock.ticks_ms(), began) > 1000 * seconds:
            return False
    return True


def _source(value: "Any") -> str:
    """Empty if it cannot be kept. A module of the workspace is not imported again, as it may be a script."""
    if type(value) is type(sys) and not hasattr(value, "__file__"):
        return "__import__(" + repr(value.__name__) + ")"
    return repr(value) if _is_plain(value, 0) else ""


def _is_plain(value: "Any", depth: int) -> bool:
    if type(value) in (list, tuple, set, frozenset, dict):
        inside = value.items() if type(value) is dict else value
        return depth < MAX_NESTING and all(_is_plain(inner, depth + 1) for inner in inside)
    return value is None or type(value) in (bool, int, float, str, bytes, bytearray)


def add(piece: str) -> None:
    name, source = piece.split("=", 1)
    try:
        value = eval(source, {"session": session, "nan": float("nan"), "inf": float("inf")})
        if " " in name:
            os.chdir(value)
        else:
            session[name] = value
    except Exception:
        gone.append(name)
