"""A path that the user types must not be led elsewhere by a link that a cell has left."""

import os
from pathlib import Path


def leads_out(path: Path, workspace: Path) -> bool:
    """A cell could have made a link to a file that it may not read or write, for the user to reach unawares."""
    # Not `resolve`, which raises on a link to itself.
    named, real = Path(os.path.abspath(path)), Path(os.path.realpath(path))
    return named.is_relative_to(workspace) and not real.is_relative_to(workspace)
