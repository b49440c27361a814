"""Every evolution and all its candidates, kept or not. Reading needs no model and is safe while one is running.

evolutions/ID/    evolution.json; results.jsonl (every attempt); report.html; best/ (the best body, as files)
"""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from fibona.core.records import Json, Usage, usage
from fibona.errors import SetupError, StoreError


@dataclass
class Candidate:
    """A body. Number 0 is the one that the evolution started from. `summary` and `tree` are a model's own text."""

    id: int
    parent: int | None
    tree: dict[str, str]
    summary: str
    #: The run that proposed it.
    run: str | None = None
    verdict: Literal["start", "pending", "kept", "rejected"] = "pending"
    reason: str = ""
    #: On the validation split: the pass rate from 0 to 1, and the dollars and tokens of one attempt.
    score: float | None = None
    cost: float | None = None
    tokens: float | None = None


@dataclass
class Evolution:
    id: str
    suite: str
    model: str
    started: float
    #: The ids of the tasks in `train`, `validation` and `test`.
    splits: dict[str, list[str]]
    candidates: list[Candidate]
    best: int = 0
    #: The start against the best on the test split, once measured: `Comparison.to_json()` and `best`.
    final: dict[str, Json] | None = None
    #: All that it has spent.
    usage: Usage = field(default_factory=usage)
    cost: float | None = 0


def folder_of(home: Path, evolution: str) -> Path:
    return home / "evolutions" / evolution


def list_evolutions(home: Path) -> list[Evolution]:
    """The latest first."""
    found = [_load(path) for path in home.glob("evolutions/*/evolution.json")]
    return sorted(found, key=lambda evolution: -evolution.started)


def read_evolution(home: Path, evolution: str) -> Evolution:
    if not (evolution.isalnum() and os.path.isfile(path := folder_of(home, evolution) / "evolution.json")):
        raise SetupError(f"There is no evolution {evolution!r}. They are the folders in {home / 'evolutions'}.")
    return _load(path)


def save_evolution(home: Path, evolution: Evolution) -> None:
    replace_file(folder_of(home, evolution.id) / "evolution.json", json.dumps(asdict(evolution), indent=1))


def replace_file(path: Path, text: str) -> None:
    """A reader, or a crash, finds the old text or the new."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with open(draft, "w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise StoreError(f"Cannot write {path}: {error.strerror}. Put that right and run the command again.") from None


def _load(path: Path) -> Evolution:
    try:
        fields = json.loads(path.read_bytes())
        return Evolution(**{**fields, "candidates": [Candidate(**each) for each in fields["candidates"]]})
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise StoreError(f"{path} cannot be read: {error}. Move its folder aside.") from None
