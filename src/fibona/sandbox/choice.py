"""Picking a mechanism by trying it. Nothing falls back to no sandbox."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from ..errors import SetupError
from .policy import Policy, Sandbox

if TYPE_CHECKING:
    from .confined import Confined

MECHANISMS = ("auto", "bubblewrap", "landlock", "seatbelt", "none")


def open_sandbox(mechanism: str, policy: Policy) -> Sandbox:
    """Raises `SetupError`, with the ways on, where the mechanism cannot start or cannot hold this policy."""
    if mechanism not in MECHANISMS:
        raise SetupError(f"There is no sandbox called {mechanism!r}. Give `--sandbox` one of {', '.join(MECHANISMS)}.")
    if sys.platform == "win32":
        raise SetupError("Fibona does not run on native Windows. Run it in WSL 2 (`wsl --install`).")
    if not policy.workspace.is_dir():
        raise SetupError(f"The workspace {policy.workspace} is not a folder. Create it, or change `--workspace`.")
    if mechanism == "none":
        from .none import Supervised

        if not policy.network or policy.read_only:
            flag = "--read-only" if policy.read_only else "--no-network"
            raise SetupError(f"`{flag}` needs a sandbox to enforce it. Leave out either that or `--sandbox none`.")
        return Supervised(policy)
    from .access import check_workspace

    check_workspace(policy)
    usual = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
    obstacles = []
    for name in usual if mechanism == "auto" else [mechanism]:
        kind: type[Confined] = getattr(import_module(f"{__package__}.{name}"), name.title())
        if not (obstacle := kind.obstacle(policy)):
            return kind(policy)
        obstacles.append(f"  {name}: {obstacle}.\n")
    other = "" if mechanism == "auto" else "try `--sandbox auto`, "
    raise SetupError(
        f"The sandbox cannot start.\n{''.join(obstacles)}"
        f"Put that right, {other}or pass `--sandbox none` to let cells do all that you can do."
    )
