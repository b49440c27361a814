"""No confinement: a guest gets the allow-listed environment, the caps and the warden. The mechanisms build on this."""

import os
import threading
from collections.abc import Mapping, Sequence

from ..errors import SetupError
from . import environment
from .explain import explain_caps
from .policy import Policy, Process
from .process import Watched
from .programs import cell_writable, out_of_reach
from .warden import folders
from .warden.plan import Plan


class Supervised:
    name = "none"

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._launched: list[Process] = []
        self._lock = threading.Lock()
        self._closed = False
        half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 21
        self._memory = half if policy.max_memory is None else policy.max_memory
        self._temporary = _make_temporary(policy)
        try:
            self.environ: Mapping[str, str] = self._prepare() | {"TMPDIR": self._temporary} | dict(policy.env)
        except BaseException:
            folders.remove(self._temporary)
            raise

    def launch(
        self, argv: Sequence[str], *, output: int, channel: int | None = None, env: Mapping[str, str] | None = None
    ) -> Process:
        plan = Plan(
            argv=[os.fspath(word) for word in argv],
            environ={**self.environ, **(env or {})},
            folder=str(self._policy.workspace),
            channel=channel is not None,
            memory=self._memory << 20,
            processes=self._policy.max_processes,
            ram_disks=[],
            confinement=None,
            mounts=False,
            temporary=self._temporary,
            baseline={},
        )
        with self._lock:
            if self._closed:
                raise SetupError("This sandbox is closed. Open another.")
            process = self._start(plan, output, channel)
            self._launched = [*(other for other in self._launched if other.wait(0) is None), process]
        return process

    def after_cell(self) -> list[str]:
        return []

    def explain(self, text: str) -> str | None:
        return explain_caps(text, self._memory, self._policy.max_processes)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for process in self._launched:
            process.kill()
        self.after_cell()
        folders.remove(self._temporary)

    def _prepare(self) -> dict[str, str]:
        """Get ready to launch, or refuse. Returns the guest's environment."""
        return environment.inherited(self._policy, real_home=True)

    def _start(self, plan: Plan, output: int, channel: int | None) -> Process:
        return Watched(plan, output=output, channel=channel, environ=self._warden_environ())

    def _warden_environ(self) -> dict[str, str]:
        """Empty, but for what some builds of Python need to find their own library."""
        writable = cell_writable(self._policy)
        entries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        safe = ":".join(entry for entry in entries if out_of_reach(entry, writable))
        return {"LD_LIBRARY_PATH": safe} if safe else {}


def _make_temporary(policy: Policy) -> str:
    def drawbacks(parent: str) -> tuple[bool, bool]:
        # The path of a Unix socket holds about 100 bytes, and Chromium adds 50 to this one.
        return not out_of_reach(parent, cell_writable(policy)), len(parent) > 30

    for parent in sorted([policy.environ.get("TMPDIR") or "/tmp", "/tmp", "/var/tmp"], key=drawbacks):
        try:
            os.mkdir(path := os.path.join(os.path.realpath(parent), f"fibona-{os.urandom(6).hex()}"), 0o700)
        except OSError:
            continue
        return path
    raise SetupError("Cannot make a temporary folder in /tmp or /var/tmp. Set TMPDIR to a writable folder.")
