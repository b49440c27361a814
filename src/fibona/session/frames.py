"""Messages as JSON lines. Every byte from a guest is untrusted."""

import json
from collections.abc import Iterator
from typing import Any

Frame = dict[str, Any]

MAX_FRAME_BYTES = 32 << 20
MAX_NESTING = 100

# Raw UTF-8, since MicroPython mangles escaped surrogate pairs.
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_decode = json.JSONDecoder(parse_constant=lambda name: None).decode


class BrokenFrame(Exception):
    """The guest no longer speaks the protocol. The message completes "The session ..."."""


def encode(frame: Frame) -> bytes:
    return _encode(frame).encode(errors="replace") + b"\n"


class FrameReader:
    def __init__(self, limit: int = MAX_FRAME_BYTES) -> None:
        self._limit = limit
        self._line = bytearray()

    def feed(self, data: bytes) -> Iterator[Frame]:
        for index, piece in enumerate(data.split(b"\n")):
            if index:
                line, self._line = self._line, bytearray()
                if line.strip():
                    yield _parse(line)
            if len(self._line) + len(piece) > self._limit:
                raise BrokenFrame(f"sent a message of more than {self._limit:,} bytes")
            self._line += piece


def _parse(line: bytearray) -> Frame:
    try:
        frame = _decode(line.decode(errors="replace"))
    except (ValueError, RecursionError):
        frame = None
    if not isinstance(frame, dict) or not isinstance(frame.get("type"), str):
        raise BrokenFrame(f"sent something that is not a message: {bytes(line[:80])!r}")
    if line.count(b"[") + line.count(b"{") > MAX_NESTING and _too_deep(frame):
        raise BrokenFrame(f"sent a message nested more than {MAX_NESTING} deep")
    return frame


def _too_deep(frame: Frame) -> bool:
    level: list[Any] = [frame]
    for _ in range(MAX_NESTING):
        inner = (value for outer in level for value in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [value for value in inner if isinstance(value, dict | list)]):
            return False
    return True
