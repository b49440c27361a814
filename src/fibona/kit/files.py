"""Changing a file, and looking at an image."""

from __future__ import annotations

import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_IMAGE_BYTES = 5 << 20
IMAGE_TYPES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}


def edit(path: str | os.PathLike[str], old: str, new: str) -> None:
    """Replace the one match of `old`. The file keeps its line ends, final newline and mode."""
    if not old:
        raise ValueError("`old` is empty. To write a whole file, use open(path, 'w').")
    with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
        text = file.read()
    # A lookahead, so that overlapping matches count.
    pattern = "(?=({}))".format(r"(?:\r\n|(?<!\r)\n)".join(map(re.escape, re.split(r"\r?\n", old))))
    spans = [match.span(1) for match in re.finditer(pattern, text)]
    if not spans:
        raise ValueError(f"{path} does not have that text, and is unchanged. {_nearest(text, old)}")
    lines = [text.count("\n", 0, start) + 1 for start, _ in spans[:10]]
    if len(spans) > 1:
        where = ", ".join(map(str, lines))
        raise ValueError(f"{path} has that text {len(spans)} times (lines {where}). Include more of its surroundings.")
    start, end = spans[0]
    nearby = re.compile(r"\r?\n").search(text, start) or re.search(r"\r?\n", text)
    line_end = nearby[0] if nearby else "\n"
    changed = text[:start] + line_end.join(re.split(r"\r?\n", new)) + text[end:]
    if changed and end == len(text) and changed.endswith("\n") != text.endswith("\n"):
        changed = changed + line_end if text.endswith("\n") else changed.removesuffix(line_end)
    _replace(os.path.realpath(path), changed.encode(errors="surrogateescape"))
    print(f"Edited {path} at line {lines[0]}.")


def _replace(path: str, data: bytes) -> None:
    """Through a draft, so that a full disk or a kill cannot leave half a file."""
    from tempfile import NamedTemporaryFile

    before = os.stat(path)
    with NamedTemporaryFile(dir=os.path.dirname(path), prefix=".edit-", delete=False) as draft:
        try:
            draft.write(data)
            draft.flush()
            after = os.fstat(draft.fileno())
            if before.st_nlink > 1 or (before.st_uid, before.st_gid) != (after.st_uid, after.st_gid):
                with open(path, "r+b") as file:  # A new file would lose the other links, or the owner.
                    file.write(data)
                    file.truncate()
            else:
                os.chmod(draft.name, before.st_mode)
                os.replace(draft.name, path)
        finally:
            if os.path.exists(draft.name):
                os.remove(draft.name)


def _nearest(text: str, old: str) -> str:
    from difflib import get_close_matches

    lines, wanted = text.splitlines(), old.splitlines()
    anchor = max(wanted, key=lambda line: len(line.strip()))
    bare = [line.strip()[:200] for line in lines]
    close = get_close_matches(anchor.strip()[:200], set(bare), n=1, cutoff=0.4)
    if not close:
        return "Nothing in it is close."
    places = [max(at - wanted.index(anchor), 0) for at, line in enumerate(bare) if line == close[0]]
    stripped = {line.strip()[:200] for line in wanted}
    first = max(places, key=lambda at: len(stripped.intersection(bare[at : at + len(wanted)])))
    return f"The nearest, at line {first + 1}, is:\n" + "\n".join(lines[first : first + len(wanted)])[:3000]


def image(source: Any) -> dict[str, str]:
    """A content part for `context` or `call_me`, from a path, bytes, a matplotlib figure or a PIL image."""
    from base64 import b64encode
    from io import BytesIO

    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as file:
            data = file.read(MAX_IMAGE_BYTES + 1)
    elif isinstance(source, bytes):
        data = source
    elif hasattr(figure := getattr(source, "figure", source), "savefig"):
        figure.savefig(buffer := BytesIO(), format="png")
        data = buffer.getvalue()
    elif hasattr(source, "_repr_png_"):
        data = source._repr_png_()
    else:
        raise TypeError(f"image takes a path, bytes, a figure or a PIL image, not a {type(source).__name__}.")
    kind = next((kind for magic, kind in IMAGE_TYPES.items() if data.startswith(magic)), None)
    if kind is None or (kind == "webp" and data[8:12] != b"WEBP"):
        raise ValueError("That is not a PNG, JPEG, GIF or WebP image. Convert it to one.")
    if len(data) > MAX_IMAGE_BYTES:
        raise ValueError(f"The image has more than {MAX_IMAGE_BYTES >> 20} MB. Scale it down.")
    return {"type": "input_image", "image_url": f"data:image/{kind};base64,{b64encode(data).decode()}"}
