"""Files and variables that come with a task. The model is told their names and shown their beginnings."""

from __future__ import annotations

import os
from collections.abc import Mapping
from keyword import iskeyword
from pathlib import Path
from typing import Any

from fibona.agent.settings import MAX_TEXT_BYTES, PathLike
from fibona.core.records import Item
from fibona.core.text import size
from fibona.errors import SetupError

PREVIEW_BYTES, PREVIEW_LINES = 1000, 6
MAX_IMAGE_BYTES = 5 << 20
CELL_NAMES = ("call_me", "call_llm_api", "set_next_cell", "history", "input", "quit", "me")


def checked_task(task: object) -> str:
    if not isinstance(task, str) or not task.strip():
        raise SetupError("The task is empty. Say in words what to do.")
    if size(task) > MAX_TEXT_BYTES:
        raise SetupError(f"The task is over the limit of {MAX_TEXT_BYTES >> 20} MB. Give the data with --file.")
    return task


def vacant(folder: Path, name: str) -> Path:
    number = 1
    while (path := folder / (f"{number}-{name}" if number > 1 else name)).exists():
        number += 1
    return path


def place(source: PathLike, workspace: Path, folder: Path) -> Path:
    """Where a cell can read the file: where it is if that is in the workspace, or else a copy in `folder`."""
    from shutil import copyfileobj

    named = Path(source).expanduser()
    if named.is_dir():
        raise SetupError(f"--file: {named} is a folder. Make it the --workspace, or pass --allow-read.")
    try:
        with open(named, "rb") as file:
            if (path := named.resolve()).is_relative_to(workspace) and path.is_file():
                return path
            with open(path := vacant(folder, named.name), "wb") as copy:
                copyfileobj(file, copy, 1 << 20)
    except OSError as error:
        raise SetupError(f"--file: cannot read {named}: {error.strerror}.") from None
    return path


def preview(path: Path, workspace: Path, what: str = "The user gives the file") -> tuple[str, list[Item]]:
    """A few lines on the file, and the file itself if it is an image."""
    size = path.stat().st_size
    name = path.relative_to(workspace) if path.is_relative_to(workspace) else path
    about = f"{what} {name} ({size:,} bytes)"
    with open(path, "rb") as file:
        start = file.read(PREVIEW_BYTES)
        if (kind := _image_type(start)) and size <= MAX_IMAGE_BYTES:
            from base64 import b64encode

            url = f"data:image/{kind};base64,{b64encode(start + file.read()).decode()}"
            return f"{about}, which is shown as an image.", [{"type": "input_image", "image_url": url}]
    if kind:
        return f"{about}, an image too large to show. Scale it down to look at it.", []
    if b"\0" in start:
        return f"{about}. It is not UTF-8 text, and begins {start[:24]!r}.", []
    lines = start.decode("utf-8-sig", errors="replace").splitlines()
    whole = size <= PREVIEW_BYTES and len(lines) <= PREVIEW_LINES
    return "\n".join([f"{about}. It {'holds' if whole else 'begins'}:", *lines[:PREVIEW_LINES]]), []


def _image_type(start: bytes) -> str | None:
    magic = {"png": b"\x89PNG", "jpeg": b"\xff\xd8\xff", "gif": b"GIF8"}
    webp = "webp" if start[:4] + start[8:12] == b"RIFFWEBP" else None
    return next((kind for kind, mark in magic.items() if start.startswith(mark)), webp)


def describe_inputs(inputs: Mapping[str, object]) -> str:
    for name in inputs:
        if not isinstance(name, str) or not name.isidentifier() or iskeyword(name) or name in CELL_NAMES:
            raise SetupError(f"inputs: {name!r} cannot be a variable of the session. Give it another name.")
    from reprlib import Repr

    brief = Repr()
    brief.maxlevel, brief.maxlist, brief.maxstring, brief.maxother = 3, 3, 80, 120
    lines = [f"{name} ({type(value).__name__}): {brief.repr(value)[:300]}" for name, value in inputs.items()]
    return "\n".join(["These variables are given, and are already in the session:", *lines])


def pickle_inputs(inputs: Mapping[str, object], path: Path) -> None:
    import sys
    from types import FunctionType

    import cloudpickle

    installed = (sys.prefix + os.sep, sys.base_prefix + os.sep)

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        """A guest cannot import the caller's own modules, so their classes and functions go by value."""

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, type | FunctionType):
                file = getattr(sys.modules.get(value.__module__), "__file__", None)
                library = value.__module__.partition(".")[0] in ("fibona", "cloudpickle")
                if file and file.endswith(".py") and not (library or file.startswith(installed) or "-packages" in file):
                    by_value = cloudpickle.cloudpickle._dynamic_class_reduce
                    return by_value(value) if isinstance(value, type) else self._dynamic_function_reduce(value)
            return super().reducer_override(value)

    try:
        with open(path, "wb") as file:
            Pickler(file).dump(dict(inputs))
    except Exception as error:
        path.unlink(missing_ok=True)
        raise SetupError(f"inputs cannot be pickled: {error}. Pass data, not open resources.") from error
