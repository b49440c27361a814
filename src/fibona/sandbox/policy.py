"""What a guest may do, and the two handles through which the host starts and ends one."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol


class Policy(NamedTuple):
    """Paths are absolute and resolved."""

    workspace: Path
    #: FIBONA_HOME. Hidden, but for the parts of it that `own` and `read` name.
    state: Path
    #: An existing folder of this run's own that lasts across a resume. Writable, and may hold the caches.
    scratch: Path
    #: The host's environment, of which a guest gets only the allow-list.
    environ: Mapping[str, str]
    #: More existing folders of the agent's own, such as its Python environment. Writable.
    own: Sequence[Path] = ()
    #: --allow-read, and what a runtime needs, such as its interpreter, with any links on the way to it.
    read: Sequence[Path] = ()
    #: --allow-write
    write: Sequence[Path] = ()
    read_only: bool = False
    network: bool = True
    #: --env, resolved to values.
    env: Mapping[str, str] = {}
    #: The keys in use, which a guest must not be able to get.
    secrets: Sequence[str] = ()
    #: --env-file. It configures the host, so no cell may write it.
    env_file: Path | None = None
    #: More files whose lines with a secret a guest must not see.
    secret_files: Sequence[str] = ()
    #: In MiB; 0 lifts it, and None is half the machine's.
    max_memory: int | None = None
    #: Processes at once, for each launch.
    max_processes: int = 1024


class Process(Protocol):
    """A confined program with all its descendants. Safe from any thread, and outlives the one that started it."""

    def interrupt(self) -> None:
        """SIGINT to the program alone."""

    def mark(self) -> object:
        """This moment, for `kill_since`. Called before every cell, so it takes microseconds."""

    def kill_since(self, mark: object) -> None:
        """End the descendants started since `mark`, detached ones too. The program and older ones live on."""

    def wait(self, timeout: float | None) -> int | None:
        """The program's exit code (minus the signal that ended it), or None if it still runs."""

    def cause(self) -> str:
        """After the exit: "exited with code 3", "was killed by SIGSEGV", "went over the memory limit of ..."."""

    def kill(self) -> None:
        """End everything, wait for that, and free every descriptor. May be called again."""


class Sandbox(Protocol):
    @property
    def name(self) -> str:
        """bubblewrap, landlock, seatbelt or none."""

    @property
    def environ(self) -> Mapping[str, str]:
        """The environment that `launch` gives a program."""

    def launch(
        self, argv: Sequence[str], *, output: int, channel: int | None = None, env: Mapping[str, str] | None = None
    ) -> Process:
        """Start `argv` in the workspace, with `env` laid over `environ`, and return without waiting for it.

        Its descriptor 0 is /dev/null, 1 and 2 are `output`, and 3 is `channel`. The caller closes its own copies.
        All that it starts ends when it does, or when the host dies.
        """

    def after_cell(self) -> list[str]:
        """Undo what the mechanism could not prevent, and say what was undone. Called after every cell: be quick."""

    def explain(self, text: str) -> str | None:
        """If a cell's output or traceback shows that the sandbox was in the way: why, and the flag that lifts it."""

    def close(self) -> None:
        """Remove what the sandbox made."""
