"""The repository around a workspace, and the files in any repository from which git takes commands to run."""

import os
import stat
from collections.abc import Callable
from typing import NamedTuple

from . import gitconfig
from .programs import trail, within
from .warden.guard import NOTHING, Baseline, hooks, look


class Repository(NamedTuple):
    #: The folder that holds `.git`.
    top: str
    #: Where its index and HEAD are, and where its objects are: the same, but for a linked worktree.
    git: str
    common: str


def at(top: str) -> Repository | None:
    """The repository whose `.git` is in `top`.

    An earlier cell may have written a `.git` file to name some other repository of the user's. So the folder that it
    names counts only if that names this one in turn, as git arranges for worktrees and submodules.
    """
    marker = os.path.join(top, ".git")
    mode, content = look(marker)
    if stat.S_ISDIR(mode):
        return Repository(top, marker, marker)
    if not stat.S_ISREG(mode) or not content.startswith(b"gitdir:") or b"\0" in content:
        return None
    git = os.path.realpath(os.path.join(top, os.fsdecode(content[7:].strip())))

    def names(value: str, path: str) -> bool:
        return "\0" not in value and os.path.realpath(os.path.join(git, value)) == path

    holder = os.path.dirname(git)
    if os.path.basename(holder) == "worktrees" and names(gitconfig.read_text(f"{git}/gitdir").strip(), marker):
        # A workspace that is itself called `worktrees` could hold such a folder, and so claim its own parent.
        return None if within(git, [top]) else Repository(top, git, os.path.dirname(holder))
    if any(key == "core.worktree" and names(value, top) for key, value in gitconfig.entries(f"{git}/config")):
        return Repository(top, git, git)
    return None


def around(workspace: str, too_wide: Callable[[str], bool]) -> Repository | None:
    """A repository of dotfiles, whose top is the home folder, does not count."""
    folder = workspace
    while not too_wide(folder):
        if os.path.lexists(f"{folder}/.git"):
            return at(folder)
        folder = os.path.dirname(folder)
    return None


def baseline(repository: Repository, home: str) -> Baseline:
    """Those files as they are now, the ones that are absent included, after the folders that lead to them."""
    found: Baseline = {}

    def add(*paths: str) -> None:
        # Resolved, or a link could have a file from outside recorded under a name where it would be "restored".
        found.update((step, look(step)) for path in paths for step in trail(path))

    def add_hooks(folder: str) -> None:
        if not within(repository.top, [real := trail(folder)[-1]]):
            add(folder, *hooks(real))
            found[real + "/"] = NOTHING

    def add_config(path: str) -> None:
        if trail(path)[-1] in found:
            return
        add(path)
        for key, value in gitconfig.entries(path, only=("hookspath", "include")):
            if key == "core.hookspath":
                add_hooks(gitconfig.expand(value, repository.top, home))
            elif gitconfig.is_include(key):
                add_config(gitconfig.expand(value, os.path.dirname(path), home))

    def add_inner(folder: str) -> None:
        """The git folders of worktrees and submodules. A submodule's name may hold slashes."""
        if stat.S_ISDIR(look(folder)[0]):
            add(folder)
            if os.path.lexists(f"{folder}/HEAD"):
                add_git(folder)
            elif os.access(folder, os.R_OK):
                for name in os.listdir(folder):
                    add_inner(f"{folder}/{name}")

    def add_git(folder: str) -> None:
        # `commondir` would send git to another folder for its configuration and hooks.
        add(folder, f"{folder}/commondir")
        add_config(f"{folder}/config")
        add_config(f"{folder}/config.worktree")
        add_hooks(f"{folder}/hooks")
        add_inner(f"{folder}/worktrees")
        add_inner(f"{folder}/modules")

    add(f"{repository.top}/.git")
    add_git(repository.common)
    return found
