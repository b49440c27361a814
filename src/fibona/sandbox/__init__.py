"""Where a guest runs: one policy, and one file for each mechanism that can hold it.

policy ─▶ access (a map of paths) ─▶ bubblewrap | landlock | seatbelt ─▶ process ─▶ warden ─▶ the guest
"""

from .checks import Check, probe
from .choice import MECHANISMS, open_sandbox
from .policy import Policy, Process, Sandbox
from .programs import which

__all__ = ["MECHANISMS", "Check", "Policy", "Process", "Sandbox", "open_sandbox", "probe", "which"]
