"""Comparing and merging text, line by line."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher
from io import BytesIO
from itertools import pairwise
from typing import NamedTuple

_CONTEXT = 3
#: difflib can take cubic time, so a stretch with more pairs of lines than this is replaced whole.
_MAX_PAIRS = 250_000


class Splice(NamedTuple):
    """Lines `start` to `stop` of the old text give way to `lines`."""

    start: int
    stop: int
    lines: list[bytes]


def hunks(old: bytes, new: bytes) -> Iterator[bytes]:
    a = _split(old)
    groups: list[list[Splice]] = []
    for splice in _splices(a, _split(new)):
        if not groups or splice.start - groups[-1][-1].stop > 2 * _CONTEXT:
            groups.append([])
        groups[-1].append(splice)
    shift = 0
    for group in groups:
        start, stop = max(group[0].start - _CONTEXT, 0), min(group[-1].stop + _CONTEXT, len(a))
        growth = sum(len(splice.lines) - (splice.stop - splice.start) for splice in group)
        body, at = [b"@@ -%s +%s @@\n" % (_range(start, stop), _range(start + shift, stop + shift + growth))], start
        for splice in group:
            body += _marked(b" ", a[at : splice.start]) + _marked(b"-", a[splice.start : splice.stop])
            body += _marked(b"+", splice.lines)
            at = splice.stop
        yield b"".join(body + _marked(b" ", a[at:stop]))
        shift += growth


def merge(common: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes to `common`, or None if they touch."""
    lines = _split(common)
    splices = sorted([*_splices(lines, _split(ours)), *_splices(lines, _split(theirs))])
    if any(first.stop >= second.start for first, second in pairwise(splices)):
        return None
    for splice in reversed(splices):
        lines[splice.start : splice.stop] = splice.lines
    return b"".join(lines)


def _split(text: bytes) -> list[bytes]:
    # Unlike `splitlines`, and like git, this does not end a line at a lone carriage return.
    return BytesIO(text).readlines()


def _range(start: int, stop: int) -> bytes:
    return b"%d,%d" % (start + 1 if stop > start else start, stop - start)


def _marked(mark: bytes, lines: list[bytes]) -> list[bytes]:
    return [mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n") for line in lines]


def _splices(a: list[bytes], b: list[bytes]) -> Iterator[Splice]:
    for (i, j), (i_end, j_end) in pairwise([(-1, -1), *_anchors(a, b), (len(a), len(b))]):
        i, j = i + 1, j + 1
        while i < i_end and j < j_end and a[i] == b[j]:
            i, j = i + 1, j + 1
        while i < i_end and j < j_end and a[i_end - 1] == b[j_end - 1]:
            i_end, j_end = i_end - 1, j_end - 1
        if 1 < (i_end - i) * (j_end - j) <= _MAX_PAIRS:
            for tag, start, stop, first, last in SequenceMatcher(None, a[i:i_end], b[j:j_end]).get_opcodes():
                if tag != "equal":
                    yield Splice(i + start, i + stop, b[j + first : j + last])
        elif i < i_end or j < j_end:
            yield Splice(i, i_end, b[j:j_end])


def _anchors(a: list[bytes], b: list[bytes]) -> list[tuple[int, int]]:
    """Patience diff: the longest run of lines that occur once on each side, and in the same order."""
    in_a, in_b = Counter(a), Counter(b)
    place = {line: j for j, line in enumerate(b) if in_a[line] == in_b[line] == 1}
    tops: list[int] = []
    dealt = []
    for i, line in enumerate(a):
        if (j := place.get(line)) is not None:
            pile = bisect_left(tops, j)
            tops[pile : pile + 1] = [j]
            dealt.append((pile, i, j))
    anchors: list[tuple[int, int]] = []
    for pile, i, j in reversed(dealt):
        if pile == len(tops) - 1 - len(anchors):
            anchors.append((i, j))
    return anchors[::-1]
