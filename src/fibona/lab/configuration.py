"""The settings under which tasks are attempted, tried once before anything is spent."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fibona.agent import Session, places
from fibona.agent.overseer import run_command
from fibona.agent.settings import BOOTS, Connections, Settings, checked, read_text
from fibona.core.cancel import Cancel
from fibona.errors import SetupError
from fibona.lab.tasks import Task, digest_of
from fibona.store.bodies import Bodies, Tree, body_name
from fibona.store.home import find_home, remove_tree

T = TypeVar("T")


class Configuration(NamedTuple):
    #: Of one attempt, but for its workspace and body.
    settings: Settings
    body: Tree | None
    model: str
    sandbox: str
    #: Of all in `settings` that can change a result.
    digest: str

    def for_run(self, workspace: Path, body: Tree | None) -> Settings:
        return checked({**self.settings, "workspace": workspace}) | {"body": "none" if body is None else body}

    def signature(self) -> str:
        return digest_of(self.digest, self.body)


def configure(given: Settings, *, task_cost: float = 0, task_time: float = 0) -> Configuration:
    """The limits on money, tokens and time in `given` are over all tasks, so an attempt has the two named here."""
    settings = checked({**given, "max_cost": task_cost, "max_tokens": 0, "max_time": task_time})
    body = _body(settings.pop("body", "none"), settings.pop("workspace", None) or ".", home_of(settings))

    def describe(session: Session) -> Configuration:
        kept: dict[str, Any] = {n: v for n, v in session.options.items() if n not in Connections.__annotations__}
        boot = kept["boot"] if kept["boot"] in BOOTS else read_text(kept["boot"], "--boot")
        kept |= {"workspace": None, "model": session.model.name, "boot": boot}
        return Configuration(settings, body, session.model.name, session.sandbox.name, digest_of(kept))

    return _in_idle_session(settings, describe)


def home_of(settings: Settings) -> Path:
    return Path(settings.get("journal") or find_home(settings.get("environ", os.environ)))


def _body(setting: str | Tree, workspace: str | os.PathLike[str], home: Path) -> Tree | None:
    if isinstance(setting, dict):
        return dict(setting)
    name = body_name(setting, workspace)
    return None if name is None else Bodies(home).read(name)


def _in_idle_session(settings: Settings, look: Callable[[Session], T]) -> T:
    workspace = places.temporary_folder()
    try:
        with Session(settings | {"workspace": workspace}) as session:
            found = look(session)
        for layer in session.runtime.own:
            remove_tree(layer)
        return found
    finally:
        remove_tree(workspace)


def keep_secret(files: Sequence[Path], tasks: Sequence[Task], configuration: Configuration) -> None:
    """Refuse if a cell could read these files or a task's `hidden` folder. Without a sandbox nothing can be done."""
    secrets = list(dict.fromkeys([*files, *(task.hidden for task in tasks if task.hidden)]))
    shown = {folder for task in tasks for folder in (task.files, task.serve) if folder}
    for secret in secrets:
        for folder in shown.intersection([secret, *secret.parents]):
            raise SetupError(f"The agent is given {folder}, and so would see {secret}. Move that out of the folder.")
    if configuration.sandbox == "none":
        return

    def readable(session: Session) -> str:
        # Asked of the sandbox itself, which also opens the system's folders and those on PATH.
        for start in range(0, len(secrets), 200):
            paths = shlex.join(map(str, secrets[start : start + 200]))
            probe = f'for path in {paths}; do {{ : <"$path"; }} 2>/dev/null && echo "$path" && break; done'
            if found := run_command(session.sandbox, probe, {}, 60, Cancel())[1].strip():
                return found
        return ""

    if path := _in_idle_session(configuration.settings, readable):
        raise SetupError(f"Cells can read {path}, which holds checks. Move it elsewhere, or narrow --allow-read.")
