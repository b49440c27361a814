"""Finding a program for the host to run, where no cell can have put one."""

import os
from collections.abc import Iterable
from pathlib import Path

from .policy import Policy


def within(path: str, folders: Iterable[str]) -> bool:
    """Whether `path` is one of `folders` or lies under one. By name alone, at a twentieth of pathlib's cost."""
    return any(path == folder or path.startswith(folder.rstrip("/") + "/") for folder in folders)


def trail(path: str) -> list[str]:
    """Every link that is followed on the way to `path`, and last the place where it leads."""
    links: list[str] = []
    here, parts = "/", path.split("/")[::-1]
    while parts and len(links) < 40:
        step = os.path.normpath(os.path.join(here, parts.pop()))
        try:
            target = os.readlink(step)
        except OSError:
            here = step
            continue
        links.append(step)
        parts += target.split("/")[::-1]
        here = "/" if target.startswith("/") else here
    return [*links, here]


def cell_writable(policy: Policy) -> list[str]:
    """Where a cell of this run, or of an earlier one, may have written."""
    return [str(path) for path in (policy.workspace, policy.scratch, *policy.own, *policy.write)]


def out_of_reach(path: str, writable: list[str]) -> bool:
    return os.path.isabs(path) and not any(within(step, writable) for step in trail(path))


def which(name: str, where: Policy | Path, path: str | None = None) -> str | None:
    """Like `shutil.which`, but skips relative entries and all that a cell can write, also behind a link.

    `where` is the policy or just the workspace. `path` defaults to the policy's `PATH`, else the process's.
    """
    if isinstance(where, Policy):
        writable, environ = cell_writable(where), where.environ
    else:
        writable, environ = [os.path.realpath(where)], os.environ
    for folder in (environ.get("PATH", os.defpath) if path is None else path).split(os.pathsep):
        program = os.path.join(folder, name)
        if os.access(program, os.X_OK) and os.path.isfile(program) and out_of_reach(program, writable):
            return program
    return None
