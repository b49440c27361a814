"""The policy as a map of paths. Every mechanism enforces this one map, or refuses."""

import os
import pwd
from collections.abc import Iterable
from typing import Literal

from ..errors import SetupError
from . import repositories, toolchains
from .policy import Policy
from .programs import cell_writable, out_of_reach, trail, within

Mode = Literal["hidden", "read", "write"]

#: Other programs keep their sockets here: the desktop, the SSH agent, Docker.
SHARED = ["/tmp", "/var/tmp", "/run", "/dev", "/proc", "/private/tmp"]


class Access:
    """The rule on the nearest folder decides, and what no rule covers is hidden."""

    def __init__(self, policy: Policy, temporary: str) -> None:
        self._policy = policy
        self._tainted = cell_writable(policy)
        self.workspace, self.state = str(policy.workspace), str(policy.state)
        self.homes = _homes(policy)
        self.home = self.homes[0] if self.homes else "/nonexistent"
        #: By resolved path.
        self.rules: dict[str, Mode] = {}
        #: The links on the way to those paths, such as /bin.
        self.links: set[str] = set()
        #: Why a path is less open than the folder around it, in words that start a sentence.
        self.reasons: dict[str, str] = {}
        self.repository = repositories.around(self.workspace, self._too_wide)
        self._grant_system()
        self._grant_named(temporary)
        self._grant_toolchains()
        self._protect_host()

    def mode(self, path: str) -> Mode:
        while path not in self.rules and path != "/":
            path = os.path.dirname(path)
        return self.rules.get(path, "hidden")

    def outer(self, path: str) -> Mode:
        return self.mode(os.path.dirname(path))

    def writable(self) -> list[str]:
        return [path for path, mode in self.rules.items() if mode == "write"]

    def restrict(self, path: str, mode: Mode, reason: str) -> None:
        self.rules[path], self.reasons[path] = mode, reason

    def offer(self, paths: Iterable[str]) -> None:
        """Let these be read, though the user did not name them: unless one is too wide, or a cell's choice."""
        for path in paths:
            if os.path.exists(path) and out_of_reach(path, self._tainted):
                real = os.path.realpath(path)
                if not self._too_wide(real) and not within(real, [self.state]):
                    self._grant(path, "read")

    def _grant(self, path: str, mode: Mode) -> None:
        *links, real = trail(path)
        self.links.update(links)
        if mode == "write" or self.mode(real) == "hidden":
            self.rules[real] = mode

    def _too_wide(self, path: str) -> bool:
        inner = [f"{home}/{name}" for home in self.homes for name in (".config", ".cache", ".local/share")]
        return any(within(other, [path]) for other in (*inner, *SHARED))

    def _grant_system(self) -> None:
        for path in filter(os.path.exists, toolchains.system()):
            self._grant(path, "read")
        for path in filter(os.path.exists, toolchains.ROOT_ONLY if os.geteuid() == 0 else ()):
            self.rules[os.path.realpath(path)] = "hidden"
        for home in self.homes:
            self.rules[home] = "hidden"

    def _grant_named(self, temporary: str) -> None:
        policy = self._policy
        for named in map(str, (*policy.read, *policy.write)):
            if named == "/" or within(named, ["/proc"]):
                raise SetupError(f"Opening {named} would undo the sandbox. Name the folders that cells need.")
            for home in self.homes:
                if within(home, [named]):
                    self.rules.pop(home, None)
        for named in map(str, policy.write):
            if not os.path.exists(named):
                raise SetupError(f"`--allow-write {named}` names nothing that exists. Create it, or name its folder.")
        self.restrict(self.state, "hidden", "FIBONA_HOME")
        writable = [temporary, *map(str, (policy.scratch, *policy.own, *policy.write))]
        readable = list(map(str, policy.read))
        if self.repository:
            # From a subfolder, `git add -A` would record as deleted whatever of the tree it cannot see.
            readable.append(self.repository.top)
            (readable if policy.read_only else writable).append(self.repository.common)
        for path in [*writable, *([] if policy.read_only else [self.workspace])]:
            if path != self.state:
                self._grant(path, "write")
        if policy.read_only:
            self.restrict(self.workspace, "read", "The read-only workspace")
        for path in readable:
            if path != self.state and os.path.exists(path):
                self._grant(path, "read")

    def _grant_toolchains(self) -> None:
        policy = self._policy
        for _, _, parts in toolchains.installed(policy.environ, self.home):
            self.offer(parts)
        search = {**policy.environ, **policy.env}
        folders = [os.path.normpath(entry) for entry in search.get("PATH", "").split(":") if os.path.isabs(entry)]
        self.offer([*folders, *search.get("LD_LIBRARY_PATH", "").split(":")])
        prefixes = {os.path.dirname(folder) for folder in folders if self.outer(folder) == "hidden"}
        venvs = {*prefixes, *map(str, (*policy.read, *policy.own)), f"{self.workspace}/.venv", f"{self.workspace}/venv"}
        prefixes = set(filter(toolchains.is_installation, prefixes))
        for prefix in prefixes.union(*map(toolchains.bases, venvs)):
            self.offer(toolchains.parts(prefix))
        for venv in venvs:
            if toolchains.bases(venv):
                self.links.update(trail(f"{venv}/bin/python")[:-1])

    def _protect_host(self) -> None:
        code, prefixes = toolchains.own()
        whole = [prefix for prefix in prefixes if not self._too_wide(os.path.realpath(prefix))]
        parts = [part for prefix in prefixes if prefix not in whole for part in toolchains.parts(prefix)]
        # With an editable install this is on the host's path, where a `sitecustomize.py` would be run.
        beside = os.path.realpath(os.path.dirname(code[0]))
        if beside != self.workspace and not self._too_wide(beside) and not within(self.workspace, [beside]):
            code.append(beside)
        for path in sorted(filter(os.path.exists, [*whole, *parts, *code]), key=len):
            *links, real = trail(path)
            clash = [
                folder for folder in self.writable() if folder == real or (path in code and within(folder, [real]))
            ]
            if clash := clash + [link for link in links if self.outer(link) == "write"]:
                raise SetupError(
                    f"Fibona runs from {path}, and a cell could change that through {clash[0]}. Work in another "
                    "folder, or install Fibona elsewhere, such as with `uv tool install` or `pipx`."
                )
            self._grant(path, "read")
            if self.mode(real) == "write":
                self.restrict(real, "read", "Fibona's own code")


def check_workspace(policy: Policy) -> None:
    workspace = str(policy.workspace)
    advice = "Start in a project's folder, or name one with `--workspace`."
    if any(within(home, [workspace]) for home in _homes(policy)):
        raise SetupError(f"The workspace {workspace} is or holds the home folder, with its keys. {advice}")
    if any(within(folder, [workspace]) for folder in SHARED):
        raise SetupError(f"The workspace {workspace} holds other programs' files and sockets. {advice}")
    if policy.workspace == policy.state:
        raise SetupError(f"The workspace {workspace} is FIBONA_HOME, which holds the journal. {advice}")


def _homes(policy: Policy) -> list[str]:
    named = [policy.environ.get("HOME", "")]
    try:
        named.append(pwd.getpwuid(os.geteuid()).pw_dir)
    except KeyError:
        pass
    homes = dict.fromkeys(os.path.realpath(home) for home in named if os.path.isabs(home) and os.path.isdir(home))
    # Service accounts and containers have "homes" such as these.
    return [home for home in homes if home not in ("/", "/bin", "/usr/bin", "/usr/sbin", "/tmp", "/dev")]
