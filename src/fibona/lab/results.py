"""The file of results. A line is added as each attempt ends, so it also says what need not be run again."""

from __future__ import annotations

import fcntl
import json
import os
import re
import threading
from codecs import BOM_UTF8
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from fibona.core.records import Json, Usage, usage
from fibona.errors import SetupError, StoreError
from fibona.lab.archive import replace_file

Key = tuple[str, str | None, int]


@dataclass
class Outcome:
    """One line. From `status` to `reason` the fields are those of a run's `Result`."""

    id: str | int
    #: Or `error`, if the run could not start or its worker was lost.
    status: str
    result: Json = None
    run: str | None = None
    cells: int = 0
    repairs: int = 0
    requests: int = 0
    usage: Usage = field(default_factory=usage)
    cost: float | None = 0
    reason: str | None = None
    seconds: float = 0
    #: False if something other than the agent ended it, so that it is run again.
    finished: bool = False
    #: The check's verdict and output.
    passed: bool | None = None
    check_output: str | None = None
    repeat: int = 0
    #: Digests: a result holds only for this version of the task, and in an evaluation for these settings.
    task: str = ""
    configuration: str | None = None
    #: The Ray node whose journal has the run.
    node: str | None = None

    @property
    def key(self) -> Key:
        return str(self.id), self.configuration, self.repeat

    @property
    def tokens(self) -> int:
        return self.usage["input_tokens"] + self.usage["output_tokens"]


class Results:
    """Use it in a `with` block, from any thread. Afterwards the file has one line for each key."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._outcomes: dict[Key, Outcome] = {}
        self._lines = 0
        if os.path.exists(path) and not os.path.isfile(path):
            raise SetupError(f"--out: {path} is not an ordinary file. Name one, such as results.jsonl.")
        with ExitStack() as stack:
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                self._file = stack.enter_context(open(path, "a+b", buffering=0))
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._load()
            except BlockingIOError:
                raise SetupError(f"Another command is writing {path}. Wait for it to end.") from None
            except OSError as error:
                raise SetupError(f"Cannot write {path}: {error.strerror}. Name another --out.") from None
            stack.pop_all()

    def _load(self) -> None:
        self._file.seek(0)
        *lines, last = self._file.read().removeprefix(BOM_UTF8).split(b"\n")
        for number, line in enumerate([*lines, last], 1):
            try:
                if line.strip():
                    self._keep(Outcome(**json.loads(line)))
            except (ValueError, TypeError, RecursionError):
                # A crash or a full disk can cut the last line short.
                if number <= len(lines) or not (self._lines or re.match(rb'{"id": .*, "status": .*[^}]$', last)):
                    raise SetupError(f"{self.path}, line {number} is not a result. Name another --out.") from None
                self._file.truncate(self._file.tell() - len(last))
                return
        self._file.write(b"\n" * bool(last))

    def _keep(self, outcome: Outcome) -> None:
        self._outcomes[outcome.key] = outcome
        self._lines += 1

    def outcomes(self) -> list[Outcome]:
        return [outcome for outcome in self._outcomes.values() if outcome.finished]

    def finished(self, key: Key, task: str) -> Outcome | None:
        outcome = self._outcomes.get(key)
        return outcome if outcome and outcome.finished and outcome.task == task else None

    def add(self, outcome: Outcome) -> None:
        line = _line(outcome).encode()
        with self._lock:
            try:
                while line:
                    line = line[self._file.write(line) :]
            except OSError as error:
                raise StoreError(f"Cannot write {self.path}: {error.strerror}. Make room, and run it again.") from None
            self._keep(outcome)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            if self._lines > len(self._outcomes):
                replace_file(self.path, "".join(map(_line, self._outcomes.values())))


def _line(outcome: Outcome) -> str:
    optional = ("passed", "check_output", "configuration", "node")
    fields = {name: value for name, value in vars(outcome).items() if value is not None or name not in optional}
    return json.dumps(fields) + "\n"
