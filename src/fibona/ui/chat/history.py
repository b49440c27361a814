"""What was typed, for the arrow keys and Ctrl-R. The file is the user's alone, and holds no key."""

import json
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import History

from fibona.core.text import REDACTED, scrub

ENTRIES, ENTRY_CHARACTERS = 1000, 20_000
# A key that is pasted by mistake is not one that the run knows.
_LIKE_A_KEY = re.compile(r"\b(?:sk-|AIza|gh[pousr]_|github_pat_|hf_|xox[bp]-)[\w-]{16,}|(?<=_KEY=)\S{8,}")


class InputHistory(History):
    def __init__(self, path: Path, secrets: Iterable[str]) -> None:
        super().__init__()
        self._path = path
        self.secrets = list(secrets)

    def load_history_strings(self) -> Iterator[str]:
        with suppress(OSError), open(self._path, "rb") as file:
            for line in reversed(deque(file, ENTRIES)):
                with suppress(ValueError):
                    yield str(json.loads(line))

    def store_string(self, string: str) -> None:
        if len(string) > ENTRY_CHARACTERS:
            return
        entry = _LIKE_A_KEY.sub(REDACTED, scrub(string, self.secrets))
        # A full disk must not keep the message from being sent.
        with suppress(OSError), open(self._path, "a", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            os.fchmod(file.fileno(), 0o600)
            file.write(json.dumps(entry) + "\n")
