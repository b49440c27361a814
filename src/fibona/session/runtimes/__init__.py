"""What the host knows of each language that cells can be written in: one module each, with a `find` function."""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from fibona.core.identity import Language
from fibona.sandbox.policy import Sandbox
from fibona.session.frames import Frame
from fibona.session.transport import Transport

PACKAGE = Path(__file__).resolve().parents[2]


class Site(NamedTuple):
    """Where a guest will run."""

    workspace: Path
    #: The run's own folder, which the guest can write.
    scratch: Path
    #: The folder that holds the agent's own environments.
    environments: Path
    environ: Mapping[str, str]
    #: --python
    python: str | None = None
    #: --guest
    command: str | None = None


class Runtime(NamedTuple):
    language: Language
    #: The wake line of `minimal`, of `standard`, and of a boot `file`.
    wake_lines: Mapping[str, str]
    #: Loads the kit.
    prelude: str
    connect: Callable[[Sandbox], Transport]
    #: The fields of the `start` message.
    setup: Frame
    #: Folders that the sandbox must let it read, and write.
    read: Sequence[Path] = ()
    own: Sequence[Path] = ()
    #: What to lay over the sandbox's environment, so that a command finds what a cell's would.
    environ: Callable[[Sandbox], Mapping[str, str]] = lambda sandbox: {}


def find_runtime(name: str, site: Site) -> Runtime:
    """Raises `SetupError`, saying how to install it, if the runtime is missing."""
    runtime: Runtime = import_module(f"{__name__}.{name}").find(site)
    return runtime
