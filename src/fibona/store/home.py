"""The folder that holds all state.

config.toml    the user's settings
journal.db     every run's events
bodies.db      every version of every body
evolutions/    the archives of `fibona evolve`
runs/ID/       lock; given/ (files for the agent to read); guest/ (its variables and caches); checkpoints/
envs/          the agent's own environments, one for each workspace and interpreter
files/         content that checkpoints share
cache/         prices
"""

import os
from collections.abc import Mapping
from pathlib import Path

from fibona.errors import SetupError


def find_home(environ: Mapping[str, str]) -> Path:
    if named := environ.get("FIBONA_HOME"):
        return Path(named).expanduser().resolve()
    from platformdirs import user_data_path

    return user_data_path("fibona", appauthor=False).resolve()


def make_home(home: Path) -> None:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if home.stat().st_mode & 0o077:
            home.chmod(0o700)
    except OSError as error:
        raise SetupError(
            f"Cannot keep state in {home}: {error.strerror}. Set FIBONA_HOME to a folder of yours."
        ) from None


def remove_tree(folder: Path) -> None:
    """Remove a folder that a guest could write, and so may have locked parts of. Follows no link."""
    from shutil import rmtree

    rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder) and not os.path.islink(folder):
        os.chmod(folder, 0o700)
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
        rmtree(folder, ignore_errors=True)
