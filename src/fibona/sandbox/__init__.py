"""Where a guest runs: one policy, and one file for each mechanism that can hold it."""

from ..errors import SetupError
from .none import Supervised
from .policy import Policy, Process, Sandbox
from .programs import which

__all__ = ["Policy", "Process", "Sandbox", "open_sandbox", "which"]


def open_sandbox(mechanism: str, policy: Policy) -> Sandbox:
    if mechanism != "none":
        raise SetupError(f"The {mechanism} sandbox is not available. Pass `--sandbox none`.")
    return Supervised(policy)
