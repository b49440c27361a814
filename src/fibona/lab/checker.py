"""Running a task's check once the agent's processes have ended, in a sandbox that shares only the workspace."""

from __future__ import annotations

import os
import shutil
import sys
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

from fibona.agent import parts, places
from fibona.agent.overseer import run_command
from fibona.agent.settings import DEFAULTS, Settings, environment, passed_on
from fibona.core.cancel import Cancel
from fibona.core.text import clip, worth_hiding
from fibona.lab.tasks import Task
from fibona.models import keys_in
from fibona.sandbox import Policy, open_sandbox
from fibona.session.runtimes import Site, find_runtime
from fibona.store.home import find_home, remove_tree

#: Python and pytest load these unasked.
HOOKS = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "*.dist-info", "*.egg-info")
SITE = Path(__file__).with_name("check_site")


def run_check(
    command: str, task: Task, workspace: Path, result: str, settings: Settings, cancel: Cancel
) -> tuple[bool, str]:
    """Whether the command passed, and its output."""
    options, environ = {**DEFAULTS, **settings}, environment(settings)
    _disarm(workspace, task.files)
    with ExitStack() as stack:
        # A home and an environment of its own: the agent's may hold a `.pth` file or a false `python`.
        stack.callback(remove_tree, folder := places.temporary_folder())
        for part in (scratch := folder / "scratch", given := folder / "given"):
            part.mkdir()
        # In a file, since under Landlock another task's cells can read command lines.
        (given / "check").write_text(command.replace("\r\n", "\n"), errors="replace")
        (given / "result").write_text(result, errors="replace")
        python = find_runtime("python", Site(scratch, scratch, scratch, environ, options["python"]))
        policy = Policy(
            workspace,
            Path(options.get("journal") or find_home(environ)),
            scratch,
            environ,
            read=[given, *python.read, *map(Path, options["allow_read"]), *filter(None, [task.hidden])],
            network=not options["no_network"],
            env=passed_on(options["env"], environ),
            secrets=worth_hiding([(options["api_key"] or "").strip(), *keys_in(environ)]),
            max_memory=options["max_memory"],
        )
        stack.callback((sandbox := open_sandbox(options["sandbox"], policy)).close)
        env = dict(python.environ(sandbox))
        if not python.setup["theirs"]:
            env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env["PATH"]])
        env |= {
            "RESULT": str(given / "result"),
            "HIDDEN": str(task.hidden or scratch),
            "FIBONA_CHECK": str(given / "check"),
            "FIBONA_CHECKED": str(workspace),
            "FIBONA_GIVEN": " ".join(path.stem for path in task.files.iterdir() if _is_module(path))
            if task.files
            else "",
            "PYTHONPATH": os.pathsep.join(filter(None, [str(SITE), sandbox.environ.get("PYTHONPATH")])),
            # With `addopts` in a pyproject.toml, pytest can be told to run nothing.
            "PYTEST_ADDOPTS": "-o addopts= -p no:cacheprovider",
        }
        timeout = parts.cell_timeout(options)
        code, output = run_command(sandbox, '. "$FIBONA_CHECK"', env, timeout, cancel)
    output += f"\n[The check timed out after {timeout:g} seconds.]" * (code is None)
    return code == 0, clip(output.strip(), 4000)


def _is_module(path: Path) -> bool:
    return path.suffix == ".py" or (path / "__init__.py").exists()


def _disarm(workspace: Path, files: Path | None) -> None:
    """Put the hooks back as the task gave them, and remove compiled files and links that lead out."""
    workspace.chmod(0o700)
    for parent, folders, names in os.walk(workspace):
        original = files / os.path.relpath(parent, workspace) if files else None
        for path in (Path(parent, name) for name in [*folders, *names]):
            planted = _is_hook(path) or path.name == "__pycache__"
            if path.is_symlink():
                given = original and (original / path.name).is_symlink() and (original / path.name).readlink()
                # Such a link could pass off the expected answer as the agent's.
                if planted or not (given == path.readlink() or Path(os.path.realpath(path)).is_relative_to(workspace)):
                    path.unlink()
            elif path.is_dir():
                remove_tree(path) if planted else path.chmod(path.stat().st_mode | 0o700)
            elif planted:
                path.unlink()
        for hook in filter(_is_hook, original.iterdir() if original and original.is_dir() else ()):
            (shutil.copytree if hook.is_dir() else shutil.copy)(hook, Path(parent, hook.name))
        folders[:] = [name for name in folders if not _is_hook(Path(name))]


def _is_hook(path: Path) -> bool:
    return any(fnmatch(path.name.lower(), pattern) for pattern in HOOKS)
