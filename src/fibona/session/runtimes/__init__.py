"""What the host knows of each language that cells can be written in: one module each, with a `find` function."""

import os
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from fibona.core.identity import Language
from fibona.errors import SetupError
from fibona.sandbox import toolchains, which
from fibona.sandbox.policy import Sandbox
from fibona.session.frames import Frame
from fibona.session.transport import Transport
from fibona.session.vault import Vault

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
    #: The keys, which that command must not get.
    secrets: Sequence[str] = ()

    def layer(self, interpreter: Path) -> Path:
        """The folder for the packages that the agent installs in this workspace, on this environment."""
        key = os.fsencode(f"{self.workspace}\0{interpreter.parent.resolve()}\0{interpreter.resolve()}")
        (layer := self.environments / sha256(key).hexdigest()[:16]).mkdir(parents=True, exist_ok=True)
        os.utime(layer)  # Pruning goes by this.
        return layer

    def vault(self) -> Vault:
        return Vault(self.scratch.with_name("snapshots"))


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


def find_program(name: str, site: Site, advice: str) -> str:
    if program := which(name, site.workspace, site.environ.get("PATH", os.defpath)):
        return program
    raise SetupError(f"--runtime {name} needs `{name}` on PATH, outside the workspace. {advice}")


def installation(program: str) -> list[Path]:
    """What a guest must read to run a program that may be a link, as into a conda environment."""
    prefix = str(Path(program).resolve().parent.parent)
    return [Path(program), *map(Path, toolchains.parts(prefix) if toolchains.is_installation(prefix) else ())]


def find_runtime(name: str, site: Site) -> Runtime:
    """Raises `SetupError`, saying how to install it, if the runtime is missing."""
    runtime: Runtime = import_module(f"{__name__}.{name}").find(site)
    return runtime
