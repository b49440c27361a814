"""What the host tells a warden. Only the host and the type checker import this."""

from typing import TypedDict


class Plan(TypedDict):
    argv: list[str]
    environ: dict[str, str]
    folder: str
    #: Whether the program gets descriptor 3.
    channel: bool
    #: In bytes; 0 for no cap.
    memory: int
    processes: int
    #: File systems of the guest's own whose files take memory.
    ram_disks: list[str]
    #: Removed if the host dies.
    temporary: str
