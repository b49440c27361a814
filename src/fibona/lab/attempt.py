"""One task under one configuration, from a fresh workspace to the check's verdict."""

from __future__ import annotations

import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fibona.agent import Session, places
from fibona.agent.runner import Caller
from fibona.agent.settings import Settings
from fibona.core.cancel import Cancel
from fibona.errors import FibonaError, SetupError, Stopped
from fibona.lab.checker import run_check
from fibona.lab.configuration import Configuration
from fibona.lab.purse import Purse
from fibona.lab.results import Key, Outcome
from fibona.lab.tasks import Task
from fibona.store.bodies import Tree
from fibona.store.home import remove_tree
from fibona.ui.words import result_text

#: The parent of these runs in the journal, which keeps thousands of them out of `fibona runs` and saves checkpoints.
PARENT = "lab"


class Attempt(NamedTuple):
    task: Task
    configuration: Configuration
    #: Names the configuration among the results. An attempt without one is not checked.
    label: str | None = None
    repeat: int = 0

    @property
    def key(self) -> Key:
        return str(self.task.id), self.label, self.repeat

    def outcome(self, status: str, reason: str | None = None) -> Outcome:
        task = self.task
        return Outcome(task.id, status, reason=reason, repeat=self.repeat, task=task.digest, configuration=self.label)


#: Gives the outcome, and the body as the run left it.
Perform = Callable[[Attempt, Purse, Caller], tuple[Outcome, Tree | None]]


def perform(attempt: Attempt, purse: Purse, caller: Caller) -> tuple[Outcome, Tree | None]:
    task, configuration, began = attempt.task, attempt.configuration, time.monotonic()
    body = None if configuration.body is None else dict(configuration.body)
    outcome = attempt.outcome("error")
    try:
        with fresh_workspace(task.files) as workspace:
            with _serving(task) as text, open_run(configuration.for_run(workspace, body), purse) as session:
                result = session.turn(text, {}, caller)
            vars(outcome).update({name: value for name, value in vars(result).items() if name != "changed"})
            # A limit of its own is the agent's failure. The end of the common budget is not.
            fair = result.status in ("done", "failed") or (result.status == "limit" and not purse.spent())
            if fair and attempt.label:
                answer = "" if result.result is None else result_text(result.result)
                verdict = run_check(task.check, task, workspace, answer, configuration.settings, caller.cancel)
                outcome.passed, outcome.check_output = verdict
            outcome.finished = fair
    except Stopped:
        outcome.status = "interrupted"
    except (FibonaError, OSError) as error:
        outcome.status, outcome.reason = "error", str(error)
    outcome.seconds = round(time.monotonic() - began, 2)
    return outcome, body


def fault_of(task: Task, settings: Settings, cancel: Cancel) -> str | None:
    """What is wrong with a task's check, found without a model."""
    with fresh_workspace(task.files) as workspace:
        if run_check(task.check, task, workspace, "", settings, cancel)[0]:
            return "Its check passes on the untouched workspace."
    if not task.solution:
        return None
    with fresh_workspace(task.files) as workspace:
        solved, answer = run_check(task.solution, task, workspace, "", settings, cancel)
        if not solved:
            return f"Its solution fails: {answer}"
        passed, output = run_check(task.check, task, workspace, answer, settings, cancel)
    return None if passed else f"Its check fails after its solution: {output}"


@contextmanager
def open_run(settings: Settings, purse: Purse) -> Iterator[Session]:
    """A session whose environment and variables go with it, as its workspace does. Its journal stays."""
    with ExitStack() as leftovers, Session(settings, purse=purse, parent=PARENT) as session:
        for folder in (*session.runtime.own, session.folder / "guest"):
            leftovers.callback(remove_tree, folder)
        yield session


@contextmanager
def fresh_workspace(files: Path | None = None) -> Iterator[Path]:
    workspace = places.temporary_folder()
    try:
        if files:
            copy_files(files, workspace)
        yield workspace
    finally:
        remove_tree(workspace)


def copy_files(files: Path, target: Path) -> None:
    """The copy can be written even where the original cannot."""
    try:
        shutil.copytree(files, target, symlinks=True, dirs_exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot copy {files}: {error!s:.300}. Leave only ordinary files in it.") from None
    target.chmod(0o700)
    for path in target.rglob("*"):
        if not path.is_symlink():
            path.chmod(path.stat().st_mode | 0o200)


@contextmanager
def _serving(task: Task) -> Iterator[str]:
    """The task's text, with the address of its site if it has one."""
    if not task.serve:
        yield task.task
        return
    from http.server import SimpleHTTPRequestHandler
    from socketserver import ThreadingTCPServer

    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingTCPServer(("127.0.0.1", 0), partial(Quiet, directory=str(task.serve))) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), name="fibona-site", daemon=True).start()
        try:
            yield task.task.replace("{url}", f"http://127.0.0.1:{server.server_address[1]}")
        finally:
            server.shutdown()
