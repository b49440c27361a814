"""What the agent has learned. To the host a body is only text, which it never runs.

trees      a body as a mapping of paths to text: its limits, and its form as a folder
versions   every change to every body, in SQLite
throwaway  a body in memory
"""

from fibona.store.bodies.throwaway import Throwaway
from fibona.store.bodies.trees import Changes, Tree, changed, difference, patch, read_tree, write_tree
from fibona.store.bodies.versions import Bodies, Version, body_name

__all__ = [
    "Bodies",
    "Changes",
    "Throwaway",
    "Tree",
    "Version",
    "body_name",
    "changed",
    "difference",
    "patch",
    "read_tree",
    "write_tree",
]
