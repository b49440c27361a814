"""`/command` and `@file`: offering them while they are typed, and finding the files that a message names."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from fibona.ui.escapes import harmless
from fibona.ui.links import leads_out

MOST_FILES, MOST_OFFERS, FRESH_SECONDS = 20_000, 50, 5
_MENTION = re.compile(r'(?<![A-Za-z0-9_@])@(?:"([^"\n]+)"|([^\s，。；：！？、）]+))')
_UNFINISHED = re.compile(r'(?<![A-Za-z0-9_@])@(?:"([^"\n]*)|([^\s"]*))\Z')


def mentioned(text: str, workspace: Path) -> list[Path]:
    """The files that `text` names with `@`. Any other `@` is ordinary text."""
    found: list[Path] = []
    for quoted, bare in _MENTION.findall(text):
        names = (name for name in (quoted or bare, bare.rstrip(".,;:!?)'\"")) if "\0" not in name)
        paths = (workspace / os.path.expanduser(name) for name in names)
        found += islice((path for path in paths if os.path.isfile(path) and not leads_out(path, workspace)), 1)
    return list(dict.fromkeys(found))


def unfound(text: str, workspace: Path) -> list[str]:
    """Mentions that are spelled as a file is, and attach none."""
    names = (found for found in _MENTION.finditer(text) if re.search(r"\w\.\w{1,5}\W*$", found[0]))
    return [found[1] or found[2] for found in names if not mentioned(found[0], workspace)]


class Offers(Completer):
    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        #: Name to what it does.
        self.commands: Mapping[str, str] = {}
        self._files: list[str] = []
        self._listed = -float(FRESH_SECONDS)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if re.fullmatch(r"/\w*", before):
            for name, about in self.commands.items():
                if name.startswith(before):
                    yield Completion(name, -len(before), display_meta=about)
        elif found := _UNFINISHED.search(before[-1000:]):
            for name in self._matching(found[1] or found[2] or "")[:MOST_OFFERS]:
                closing = '"' * (not name.endswith("/"))
                spelled = f'@"{name}{closing}' if re.search(r"\s", name) else f"@{name}"
                yield Completion(spelled, -len(found[0]), display=name)

    def _matching(self, typed: str) -> list[str]:
        """What the folder that is typed holds, and then files at any depth that have the text in their path."""
        folder, start = typed[: typed.rfind("/") + 1], typed.rpartition("/")[2]
        try:
            with os.scandir(self.workspace / os.path.expanduser(folder)) as entries:
                near = [e.name + "/" * e.is_dir() for e in islice(entries, MOST_FILES) if e.name.startswith(start)]
        except (OSError, ValueError):
            near = []
        names = [folder + name for name in sorted(near) if start or not name.startswith(".")]
        if typed:
            if time.monotonic() - self._listed > FRESH_SECONDS:
                self._files, self._listed = list(islice(self._walk(), MOST_FILES)), time.monotonic()
            names += sorted((name for name in self._files if typed.lower() in name.lower()), key=len)
        return [name for name in dict.fromkeys(names) if harmless(name) == name and "\n" not in name]

    def _walk(self) -> Iterator[str]:
        for parent, folders, files in os.walk(self.workspace):
            folders[:] = [n for n in folders if n[0] != "." and n not in ("node_modules", "__pycache__", "venv")]
            yield from (os.path.relpath(os.path.join(parent, name), self.workspace) for name in files)
