"""A run in other formats. Each is a function of its events alone.

story       the run as a reader meets it, for the three formats below
markdown    md
notebook    ipynb
page        html
script      py, which `replay` runs
trajectory  atif
"""

import json
from collections.abc import Sequence
from importlib import import_module
from os import PathLike, fspath

from fibona.core.events import Delta, Event, Started
from fibona.errors import SetupError

#: Each format, and the ending of its files.
FORMATS = {"md": ".md", "py": ".py", "ipynb": ".ipynb", "html": ".html", "jsonl": ".jsonl", "atif": ".json"}
_MODULES = {"md": "markdown", "py": "script", "ipynb": "notebook", "html": "page", "atif": "trajectory"}
_OTHER_ENDINGS = {".markdown": "md", ".htm": "html", ".ndjson": "jsonl", ".atif": "atif"}


def export(events: Sequence[Event], format: str) -> str:
    """The run, which may be unfinished, as text that can be saved as UTF-8."""
    if format not in FORMATS:
        raise SetupError(f"There is no format {format!r}. Choose one of {', '.join(FORMATS)}.")
    if not events or not isinstance(events[0], Started):
        raise SetupError("There is nothing to export yet. Give the agent a task first.")
    if format == "jsonl":
        return "".join(f"{json.dumps(event.to_json())}\n" for event in events if not isinstance(event, Delta))
    text: str = import_module(f"{__name__}.{_MODULES[format]}").write(events)
    return text


def format_of(path: str | PathLike[str]) -> str:
    """The format that a file's ending asks for."""
    for ending, format in ({ending: format for format, ending in FORMATS.items()} | _OTHER_ENDINGS).items():
        if fspath(path).lower().endswith(ending):
            return format
    raise SetupError(f"The ending of {fspath(path)} names no format. Choose one of {', '.join(FORMATS)}.")
