"""Where a run is recorded and where it works, and what is cleared away when it closes."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from fibona.agent.imports import guard_imports
from fibona.agent.settings import Settings
from fibona.core.events import Started
from fibona.errors import SetupError
from fibona.store.home import find_home, remove_tree
from fibona.store.journal import Journal, Recorder


def temporary_folder() -> Path:
    from tempfile import mkdtemp

    return Path(mkdtemp(prefix="fibona-")).resolve()


def open_home(home: Path | None, stack: ExitStack) -> Path:
    if home is None:
        stack.callback(remove_tree, home := temporary_folder())
    return home


def open_journal(
    settings: Settings, resume: str | None, stack: ExitStack, used: Callable[[], bool]
) -> tuple[Path | None, str, Recorder | None]:
    """The folder of all state, the run's id, and its one writer. A new run that is never `used` leaves nothing."""
    named = settings.get("journal", "")
    home = None if named is None else Path(named) if named else find_home(settings.get("environ", os.environ))
    workspace = Path(given) if (given := settings.get("workspace")) else None
    if workspace:
        _check_workspace(workspace, home)
    fresh = os.urandom(5).hex()
    if home is None:
        if resume is not None:
            raise SetupError("A run cannot be resumed without the journal. Leave out `journal=None`.")
        return None, fresh, None
    journal = stack.enter_context(Journal(home))
    if resume == "" and workspace is None:
        raise SetupError("Name the run to resume, or the workspace whose latest run it is.")
    run = None if resume is None else journal.find(resume, workspace)
    if run is None:
        stack.callback(lambda: None if used() else remove_tree(journal.folder(fresh)))
    recorder = Recorder(journal, run or fresh)
    stack.callback(recorder.close)
    return home, run.id if run else fresh, recorder


def open_workspace(
    named: str | None, before: Started | None, home: Path | None, stack: ExitStack, finished: Callable[[], bool]
) -> Path:
    """Without a name it is temporary, and is kept only if the run can be resumed and has something there."""

    def drop() -> None:
        if home and not finished():
            with suppress(OSError):
                workspace.rmdir()
        else:
            remove_tree(workspace)

    if named:
        workspace = Path(named)
    else:
        left = before and os.path.isdir(before.workspace) and os.lstat(before.workspace).st_uid == os.getuid()
        workspace = Path(before.workspace) if before and left else temporary_folder()
        stack.callback(drop)
    _check_workspace(workspace, home)
    guard_imports(workspace)
    return workspace


def _check_workspace(workspace: Path, home: Path | None) -> None:
    if not workspace.is_dir():
        raise SetupError(f"The workspace {workspace} is not a folder. Create it, or change --workspace.")
    if Path.home().resolve().is_relative_to(workspace) and home and home.is_relative_to(workspace):
        raise SetupError(f"The workspace {workspace} is or holds your home folder. Work in a project's own folder.")
    if home and home.is_relative_to(workspace):
        raise SetupError(f"Fibona's state, {home}, lies in the workspace. Set FIBONA_HOME to a folder outside it.")
