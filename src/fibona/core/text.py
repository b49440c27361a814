"""Keeping text within a size, and keys out of it."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fibona.core.records import Json

REDACTED = "[key removed]"


def size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def clip(text: str, limit: int, where: str = "") -> str:
    """Head and tail in about `limit` bytes, saying how much is left out and `where` the whole is."""
    if size(text) <= limit:
        return text
    data = text.encode(errors="replace")
    whole = f"; the whole is {where}" if where else ""
    half = max((limit - len(whole) - 40) // 2, 1)
    head, tail = data[:half].decode(errors="ignore"), data[-half:].decode(errors="ignore")
    return f"{head}\n[{len(data) - 2 * half} bytes left out{whole}]\n{tail}"


class Part(NamedTuple):
    """Text under a heading, which may be clipped to `most` bytes, or further if room is short."""

    heading: str
    text: str
    where: str = ""
    most: int = 1 << 30


def fit(parts: Sequence[Part], room: int) -> list[str]:
    """Render each part. The short ones stay whole, and the long ones share what is left of `room` equally."""
    room -= sum(size(part.heading) + 3 for part in parts)
    wants = sorted(min(size(part.text), part.most) for part in parts)
    share = room
    for done, want in enumerate(wants):
        share = room // (len(wants) - done)
        if want > share:
            break
        room -= want
    clipped = ((part.heading, clip(part.text, max(min(part.most, share), 120), part.where)) for part in parts)
    return ["\n".join(filter(None, pair)) for pair in clipped]


def worth_hiding(keys: Iterable[str]) -> list[str]:
    """Local servers take any word as a key, and blanking "test" or "anything" would corrupt the work."""
    real = {key for key in keys if len(key) >= 16 or (len(key) >= 8 and not key.isalpha())}
    return sorted(real, key=len, reverse=True)


def scrub(value: Json, secrets: Sequence[str]) -> Json:
    if isinstance(value, str):
        for secret in secrets:
            value = value.replace(secret, REDACTED)
    elif isinstance(value, dict):
        return {scrub(key, secrets): scrub(inner, secrets) for key, inner in value.items()}
    elif isinstance(value, list):
        return [scrub(inner, secrets) for inner in value]
    return value


class Spool:
    """One cell's output on its way in: the head passes at once, and of the rest only the tail waits for `flush`."""

    KEEP = 500_000

    def __init__(self, secrets: Sequence[str]) -> None:
        self._secrets = secrets
        self._keep = self._room = self.KEEP
        self._tail: deque[str] = deque()
        self._held = self._dropped = 0
        self._unsure = ""

    def add(self, text: str) -> str:
        """Return what may be shown now."""
        text = str(scrub(self._unsure + text, self._secrets))
        # A key can straddle two reads, so an end that could be the start of one waits for the next.
        starts = (n for key in self._secrets for n in range(1, len(key)) if text.endswith(key[:n]))
        sure = len(text) - max(starts, default=0)
        text, self._unsure = text[:sure], text[sure:]
        head, rest = text[: self._room], text[self._room :]
        self._room -= len(head)
        if rest:
            self._tail.append(rest)
            self._held += len(rest)
            while self._held - len(self._tail[0]) >= self._keep:
                oldest = self._tail.popleft()
                self._held -= len(oldest)
                self._dropped += size(oldest)
        return head

    def flush(self) -> str:
        """Return the rest. Each gap halves what is kept from then on, so that a cell's total stays bounded."""
        rest = "".join(self._tail)
        if dropped := self._dropped + size(rest[: -self._keep]):
            rest = f"\n[{dropped} bytes left out]\n{rest[-self._keep :]}"
            self._keep = self._room = max(self._keep // 2, 2000)
        rest += self._unsure
        self._tail.clear()
        self._held, self._dropped, self._unsure = 0, 0, ""
        return rest
