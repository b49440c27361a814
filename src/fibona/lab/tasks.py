"""A file of tasks: one JSON object a line."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from hashlib import file_digest, sha256
from pathlib import Path

from fibona.agent.settings import MAX_TEXT_BYTES, PathLike
from fibona.core.records import Json
from fibona.core.text import size
from fibona.errors import SetupError

TEXTS = ("task", "check", "solution", "kind")
FOLDERS = ("files", "hidden", "serve")


@dataclass(frozen=True)
class Task:
    id: str | int
    task: str
    #: A shell command that passes if the task is done, and one that does it.
    check: str = ""
    solution: str = ""
    kind: str = ""
    #: Copied into the workspace; shown to the check alone; served at the `{url}` of the task's text.
    files: Path | None = None
    hidden: Path | None = None
    serve: Path | None = None
    #: Of its text, its check and what its folders hold.
    digest: str = ""

    def folders(self) -> dict[str, Path]:
        return {name: folder for name in FOLDERS if (folder := getattr(self, name))}


def digest_of(*values: Json) -> str:
    return sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:12]


def read_tasks(file: PathLike, *, checked: bool = False) -> list[Task]:
    """All of them or none, so that a mistake on the last line costs nothing. If `checked`, each needs a `check`."""
    path, tasks, contents = Path(file).expanduser(), dict[str, Task](), cache(_contents)
    for number, fields in _objects(path):
        try:
            task = _task(fields, number, path.parent, contents)
            if str(task.id) in tasks:
                raise ValueError(f"the id {task.id!r} is used twice. Give each task its own")
            if checked and not task.check.strip():
                raise ValueError('there is no "check". Add a shell command that passes once the task is done')
        except (ValueError, OSError) as error:
            raise SetupError(f"{path}, line {number}: {error}.") from None
        tasks[str(task.id)] = task
    if not tasks:
        raise SetupError(f'{path} has no tasks. Write one a line, such as {{"id": "a", "task": "Count the files."}}.')
    return list(tasks.values())


def _objects(path: Path) -> Iterator[tuple[int, dict[str, Json]]]:
    try:
        with open(path, encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    fields = json.loads(line)
                except (ValueError, RecursionError):
                    fields = None
                if not isinstance(fields, dict):
                    raise SetupError(f"{path}, line {number} is not a JSON object. Write one whole object a line.")
                yield number, fields
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _task(written: dict[str, Json], number: int, beside: Path, contents: Callable[[Path], str]) -> Task:
    fields = {name.strip().lower(): value for name, value in written.items()}
    if len(fields) < len(written):
        raise ValueError("one field is there twice, in different spellings. Keep one")
    absent = [name for name in (*TEXTS, *FOLDERS) if name not in fields]
    # Other fields are the user's own, unless they look like a slip.
    for name in fields.keys() - {*TEXTS, *FOLDERS}:
        for close in get_close_matches(name, absent, n=1, cutoff=0.8):
            raise ValueError(f'there is no field "{name}". Write "{close}"')
    given = {name: fields[name] for name in (*TEXTS, *FOLDERS) if fields.get(name) not in (None, "")}
    for name, value in given.items():
        if not isinstance(value, str) or size(value) > MAX_TEXT_BYTES:
            raise ValueError(f'"{name}" takes text of at most {MAX_TEXT_BYTES >> 20} MB, not {value!r:.60}')
    if not given.get("task", "").strip():
        raise ValueError('there is no "task". Say in words what to do')
    if type(identifier := fields.get("id", number)) not in (str, int) or not str(identifier).strip():
        raise ValueError(f'"id" takes text or a whole number, not {identifier!r:.60}')
    for name in given.keys() & FOLDERS:
        given[name] = (beside / os.path.expanduser(given[name])).resolve()
        if not given[name].is_dir():
            raise ValueError(f'"{name}": {given[name]} is not a folder. Name one, relative to the file of tasks')
    task = Task(identifier, **given)
    if task.serve and "{url}" not in task.task:
        raise ValueError('"serve" needs {url} in the task, where the address will go')
    held = {name: contents(folder) for name, folder in task.folders().items()}
    return replace(task, digest=digest_of(task.task, task.check, held))


def _contents(folder: Path) -> str:
    entries = []
    for path in sorted(folder.rglob("*")):
        if path.is_symlink():
            entries.append((str(path.relative_to(folder)), os.readlink(path)))
        elif path.is_file():
            with open(path, "rb") as file:
                entries.append((str(path.relative_to(folder)), file_digest(file, "sha256").hexdigest()))
    return digest_of(entries)
