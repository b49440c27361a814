"""A first look at the workspace."""

import os
import sys

from fibona.guest.python import environment

NAMES_SHOWN = 40
NAMES_READ = 5000
RULES_CHARACTERS = 32_000


def glance() -> str:
    with os.scandir(environment.workspace) as entries:
        found = zip(range(NAMES_READ), entries, strict=False)
        names = sorted(entry.name + "/" * entry.is_dir() for _, entry in found)
    names.sort(key=lambda name: name.startswith("."))
    more = len(names) - NAMES_SHOWN
    rest = f", and {'over ' * (len(names) == NAMES_READ)}{more} more" if more > 0 else ""
    python = f"Python {sys.version.split()[0]}" + f" from {sys.prefix}" * environment.theirs
    listing = ", ".join(names[:NAMES_SHOWN]) or "nothing"
    return f"The workspace is {environment.workspace}, on {python}. It holds: {listing}{rest}"


def rules() -> str:
    """AGENTS.md, else CLAUDE.md, of each folder from the repository's root down to the workspace."""
    folders = [environment.workspace]
    while not os.path.exists(os.path.join(folders[-1], ".git")):
        if (parent := os.path.dirname(folders[-1])) == folders[-1]:
            del folders[1:]
            break
        folders.append(parent)
    return "\n\n".join(filter(None, map(_rules_in, reversed(folders))))


def _rules_in(folder: str) -> str:
    for stem in ("AGENTS", "CLAUDE"):
        for name in (f"{stem}.md", f"{stem.lower()}.md", f"{stem.title()}.md", f"{stem}.MD"):
            if os.path.isfile(path := os.path.join(folder, name)) and os.access(path, os.R_OK):
                with open(path, encoding="utf-8-sig", errors="replace") as file:
                    text, more = file.read(RULES_CHARACTERS), file.read(1)
                if text.strip():
                    cut = "\n[Cut here: read the file for the rest.]" if more else ""
                    return f"Follow {os.path.relpath(path, environment.workspace)}:\n{text.strip()}{cut}"
    return ""
