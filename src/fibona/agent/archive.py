"""Past runs, for reading. It starts no guest and needs no model."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Self

from fibona.agent.settings import PathLike
from fibona.core.ledger import Ledger
from fibona.core.records import Item, Prompt
from fibona.core.text import worth_hiding
from fibona.core.transcripts import Transcripts
from fibona.errors import SetupError
from fibona.models import keys_in
from fibona.store.checkpoints import Checkpoints, collect
from fibona.store.home import find_home, remove_tree
from fibona.store.journal import Journal, Run


class Archive:
    """For one thread at a time. Use it in a `with` block."""

    def __init__(self, home: PathLike | None = None) -> None:
        self.home = Path(home) if home else find_home(os.environ)
        self.journal = Journal(self.home)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.journal.__exit__()

    def ledger(self, run: Run) -> Ledger:
        return Ledger(self.journal.events(run))

    def request(self, run: Run, number: int) -> Item:
        """All that the model was sent, as the Responses format spells it."""
        prompts = self.ledger(run).transcripts.prompts
        if number not in prompts:
            raise SetupError(f"Run {run.id} has no request {number}. It made {len(prompts)}, counted from 1.")
        return spelled_out(prompts[number])

    def checkpoints(self, run: Run) -> Checkpoints:
        keys = worth_hiding(keys_in(os.environ))
        return Checkpoints(self.home, run.id, Path(run.workspace), secrets=keys)

    def prune(self, days: float) -> int:
        """Delete the runs and environments last used over `days` ago, and return how many runs."""
        before = time.time() - days * 86400
        count = self.journal.prune(before)
        collect(self.home)
        if not any(run.status == "running" for run in self.journal.runs()):
            for layer in self.home.glob("envs/*"):
                if layer.lstat().st_mtime < before:
                    remove_tree(layer)
        return count


def spelled_out(prompt: Prompt) -> Item:
    options = {name: getattr(prompt, name) for name in ("tools", "effort", "max_output_tokens", "text")}
    given = {name: value for name, value in options.items() if value}
    return {"model": prompt.model, "system": prompt.system, **given, "input": Transcripts.items(prompt.transcript)}
