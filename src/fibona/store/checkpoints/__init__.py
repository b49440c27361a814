"""Checkpoints of the user's files: what a run changed, as a list, as a patch, and put back.

    turns      the API; a run's record of what each turn changed
    scan       the workspace as it is now, reading only what has changed (`ignore` and `tracked` say what counts)
    entries    one path at one moment, and how two moments differ
    content    the bytes, in packs that runs share
    workspace  access that follows no link and waits on no FIFO
    patch      git's patch format (`lines` compares and merges text)
    undo       putting files back

A hidden git repository was the alternative. But git may be missing, runs filters that the workspace configures, and
takes longer to start than a small workspace takes to scan.
"""

from fibona.store.checkpoints.turns import Change, Checkpoints, Undone, collect

__all__ = ["Change", "Checkpoints", "Undone", "collect"]
