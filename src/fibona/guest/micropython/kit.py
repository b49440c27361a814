"""The starter body: plain functions over the cell API, which the agent may replace or ignore."""

import gc
import os
import sys

from fibona.guest.micropython.api import me
from fibona.guest.micropython.cells import lines, setup
from fibona.guest.micropython.data import Quiet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Small, since the input of a wake passes through the heap three times.
OUTPUT_BYTES = 2000
TEXT_CHARACTERS = 16_000
IMAGE_TYPES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpeg", b"GIF8": "gif", b"RIFF": "webp"}
HAS_SHELL = hasattr(os, "system")
GUIDE = """These functions are loaded, and you may replace them. Hand over with `call_me(context())`.
context(*extra): this conversation, continued with what your cell printed (head and tail, 2000 bytes) and with \
each extra: a long text to read whole, or an image(...)
edit(path, old, new): replaces the one match
install(*packages): packages of micropython-lib, with mip
image(path_or_bytes), clip(value, limit=2000), variables()"""
SHELL_GUIDE = "\nsh(command): runs it in /bin/sh, prints the output, returns .output and .code, never raises on failure"


def context(*extra: object) -> "Any":
    items = me.news(OUTPUT_BYTES)
    if items is None:
        me.guidance = GUIDE + SHELL_GUIDE * HAS_SHELL + _rules()
        names = sorted(os.listdir(setup["workspace"]))
        listing = ", ".join(names[:40]) + ", ..." * (len(names) > 40) or "nothing"
        heap = (gc.mem_free() + gc.mem_alloc()) // 1000  # type: ignore[attr-defined]
        place = f"The workspace is {setup['workspace']}, on {sys.platform} with a heap of {heap} kB."
        items = me.recap(f"{place} It holds: {listing}", OUTPUT_BYTES)
    for value in extra:
        is_item = isinstance(value, dict) and str(value.get("type")).split("_")[0] in ("input", "function", "message")
        items.append(value if is_item else clip(getattr(value, "output", value), TEXT_CHARACTERS) or "(empty)")
    return items


def _rules() -> str:
    names = {name.lower(): name for name in os.listdir(setup["workspace"])}
    for name in [str(names[known]) for known in ("agents.md", "claude.md") if known in names]:
        try:
            return "\n\nFollow " + name + ":\n" + _read(setup["workspace"] + "/" + name).replace("\ufeff", "")
        except OSError:
            pass
    return ""


def _read(path: str) -> str:
    """The head and tail of a file that may be larger than the heap."""
    size = os.stat(path)[6]
    with open(path, "rb") as file:
        if size <= TEXT_CHARACTERS:
            return _text(file.read(size))
        head = _text(file.read(TEXT_CHARACTERS // 2))
        file.seek(size - TEXT_CHARACTERS // 2)
        return f"{head}\n[{size - TEXT_CHARACTERS} bytes left out]\n{_text(file.read())}"


def _text(data: bytes) -> str:
    """MicroPython cannot decode past a bad byte, so a line that has one is shown as bytes."""
    try:
        return data.decode()
    except UnicodeError:
        return "\n".join(map(_text, data.split(b"\n"))) if b"\n" in data else repr(data)[2:-1]


def clip(value: object, limit: int = 2000) -> str:
    text, half = str(value), max(limit // 2, 1)
    if len(text) <= limit:
        return text
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out: slice the value to see them]\n{text[-half:]}"


def variables() -> str:
    return "\n".join(lines())


def sh(command: str) -> Quiet:
    if not HAS_SHELL:
        raise OSError("This board has no shell.")
    path = (os.getenv("TMPDIR") or "/tmp") + "/fibona-" + os.urandom(8).hex()
    quoted = "'" + command.replace("'", "'\\''") + "'"
    try:
        # There are no pipes here, so the output goes through a file.
        status = os.system(f": >{path}; chmod 600 {path}; sh -c {quoted} </dev/null >>{path} 2>&1 3>&-; exit $?")
        output = _read(path)
    finally:
        os.remove(path)
    print(output, end="" if output[-1:] in "\n" else "\n")
    if status & 127:  # `system` ignores the interrupt, but the host has ended the shell too.
        raise KeyboardInterrupt
    if status:
        print(f"[exit code {status >> 8}]")
    return Quiet({"output": output, "code": status >> 8})


def edit(path: str, old: str, new: str) -> None:
    with open(path, "rb") as file:
        data = file.read()
    end = b"\r\n" if b"\r\n" in data else b"\n"
    before, after = (text.encode().replace(b"\r\n", b"\n").replace(b"\n", end) for text in (old, new))
    at = data.find(before)
    if not old or at < 0:
        raise ValueError(f"{path} does not have that text, and is unchanged. Print the lines, and copy them exactly.")
    if data.rfind(before) != at:
        raise ValueError(f"{path} has that text more than once. Include more of its surroundings.")
    # In place, since there is no `chmod` to give a draft the file's mode. All memory is taken before it is emptied.
    changed = data.replace(before, after)
    with open(path, "wb") as target:
        target.write(changed)
    print("Edited", path, "at line", str(data.count(b"\n", 0, at) + 1) + ".")


def install(*packages: str) -> None:
    for package in packages:
        __import__("mip").install(package, target=setup.get("layer"))


def image(source: "str | bytes") -> "dict[str, str]":
    from binascii import b2a_base64

    if isinstance(source, str):
        with open(source, "rb") as file:
            source = file.read()
    for magic, kind in IMAGE_TYPES.items():
        if source.startswith(magic):
            return {"type": "input_image", "image_url": f"data:image/{kind};base64," + b2a_base64(source).decode()[:-1]}
    raise ValueError("That is not a PNG, JPEG, GIF or WebP image. Convert it to one.")
