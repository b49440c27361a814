"""What the host tells a warden. Only the host and the type checker import this."""

from typing import TypedDict

from .guard import Baseline


class Confinement(TypedDict):
    """For Linux."""

    #: The Landlock ruleset's attributes; empty for none.
    ruleset: bytes
    #: Landlock's rights by path.
    rights: list[tuple[str, int]]
    seccomp: bytes
    #: The calls that `seccomp` hands to the broker, by number.
    brokered: dict[int, str]
    #: The number of the `seccomp` call on this processor.
    seccomp_call: int
    #: Where the broker lets a call through.
    writable: list[str]
    #: The capabilities to keep, as a mask.
    capabilities: int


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
    confinement: Confinement | None
    #: Whether mounts are what protects files, so that the program must not outlast one.
    mounts: bool
    #: If the host dies, the first is removed and the second restored.
    temporary: str
    baseline: Baseline
