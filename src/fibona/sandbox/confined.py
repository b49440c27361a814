"""What the three mechanisms share: the map of paths, a home of the guest's own, and the watch over repositories."""

import os
import stat
import threading
from abc import ABC, abstractmethod

from ..errors import SetupError
from . import environment, repositories, settings, toolchains
from .access import Access
from .explain import explain_access
from .gitconfig import read_text
from .none import Supervised
from .policy import Policy, Process
from .programs import within
from .survey import Survey
from .warden.guard import Baseline, Guard
from .warden.plan import Plan

#: Repositories past this many are only watched: a mount costs start-up time.
MOST_FROZEN = 8


class Confined(Supervised, ABC):
    #: Whether a path can be kept from cells inside a folder that they may write.
    nests = True
    #: Whether a file can be shown with other contents.
    masks = False
    #: Folders of which a guest has a version of its own.
    private: tuple[str, ...] = ()

    @classmethod
    @abstractmethod
    def obstacle(cls, policy: Policy) -> str | None:
        """Why the mechanism cannot work on this machine, and what would help. None if it can."""

    @abstractmethod
    def _confine(self, plan: Plan, output: int, channel: int | None) -> Process:
        """Start the plan under `self._access`."""

    def after_cell(self) -> list[str]:
        self._survey.finish(abandon=self._closed)
        with self._guarding:
            return self._guard.restore()

    def explain(self, text: str) -> str | None:
        return super().explain(text) or explain_access(text, self._access, self._policy, list(self.private))

    def _start(self, plan: Plan, output: int, channel: int | None) -> Process:
        with self._guarding:
            plan["baseline"] = dict(self._guard.baseline)
        return self._confine(plan, output, channel)

    def _prepare(self) -> dict[str, str]:
        policy = self._policy
        self._access = access = Access(policy, self._temporary)
        self._guard, self._guarding = Guard({}), threading.Lock()
        self._survey = Survey([access.workspace, *map(str, policy.write)])
        environ = self._make_home()
        self._keep_keys()
        if not self.nests:
            self._refuse_nesting()
        tops = dict.fromkeys([*([access.repository.top] if access.repository else []), *self._survey.tops])
        for number, top in enumerate(tops):
            self._protect_repository(top, freeze=self.nests and number < MOST_FROZEN)
        self._survey.go_on(self._protect_repository)
        return environ

    def _make_home(self) -> dict[str, str]:
        policy, access = self._policy, self._access
        home = f"{policy.scratch}/home"
        try:
            os.mkdir(home, 0o700)
        except FileExistsError:
            pass
        # The settings go in the new temporary folder: in the guest's home, an earlier cell may have left links.
        git = access.repository.git if access.repository else f"{access.workspace}/.git"
        variables, paths = settings.copy(policy, access.home, git, f"{self._temporary}/.config")
        access.offer(paths)
        found = toolchains.installed(policy.environ, access.home)
        # uv's folders are left out so that it can install into the guest's own.
        variables |= {name: folder for name, folder, _ in found if not name.startswith(("UV_", "PIPX_"))}
        if os.geteuid() == 0:  # Root's tar restores owners, and fails without the capability.
            variables["TAR_OPTIONS"] = "--no-same-owner"
        return environment.inherited(policy, real_home=False) | variables | {"HOME": home}

    def _keep_keys(self) -> None:
        policy, access = self._policy, self._access
        near = [str(folder / ".env") for folder in (policy.workspace, *policy.workspace.parents)]
        named = [*near, *self._survey.env_files, *policy.secret_files, *map(str, filter(None, [policy.env_file]))]
        #: The files that a guest would see, and that may come to hold the key.
        self._env_files = [path for path in {*map(os.path.realpath, named)} if access.mode(path) != "hidden"]
        for path in () if self.masks else self._masked():
            if access.mode(path) == "write" or within(path, [access.workspace]):
                raise SetupError(
                    f"{path} holds the API key in use, and the {self.name} sandbox cannot hide one line of a file. "
                    "Move the key to a file outside the workspace and pass `--env-file FILE`, use bubblewrap (on "
                    "Linux), or pass `--sandbox none`."
                )
            access.rules[path] = "hidden"
        if policy.env_file and access.mode(str(policy.env_file)) == "write":
            access.restrict(str(policy.env_file), "read", "The --env-file")

    def _masked(self) -> dict[str, bytes]:
        """The files that now hold a key, each without those lines."""
        texts = {path: read_text(path) for path in (self._env_files if self._policy.secrets else ())}
        return {
            path: os.fsencode(settings.without_secrets(text, self._policy))
            for path, text in texts.items()
            if environment.holds_secret(text, self._policy.secrets)
        }

    def _refuse_nesting(self) -> None:
        access = self._access
        for path, mode in access.rules.items():
            # The user's own --allow-write may cover the home folder or the system's secrets; not these.
            if mode != "write" and path in access.reasons and access.outer(path) == "write":
                raise SetupError(
                    f"{access.reasons[path]} ({path}) lies in a folder that cells may write, and the {self.name} "
                    "sandbox cannot protect it there. Move it out of that folder, make bubblewrap work "
                    "(see `fibona doctor`), or pass `--sandbox none`."
                )

    def _protect_repository(self, top: str, *, freeze: bool = False) -> None:
        """Make its hooks and configuration read-only if `freeze`, and have the guard watch whatever that leaves."""
        access = self._access
        if not (repository := repositories.at(top)):
            return
        lifted = [str(path) for path in self._policy.write if not within(top, [str(path)])]
        baseline = repositories.baseline(repository, access.home)
        watched: Baseline = {}
        for key, entry in baseline.items():
            path = key.rstrip("/")
            if access.mode(path) != "write" or within(path, lifted):
                continue
            plain = stat.S_ISREG(entry[0]) or (stat.S_ISDIR(entry[0]) and f"{path}/" in baseline)
            if freeze and plain and os.path.realpath(path) == path:
                access.restrict(path, "read", "A repository's hooks and configuration")
            else:
                watched[key] = entry
        with self._guarding:
            self._guard.baseline = watched | self._guard.baseline
