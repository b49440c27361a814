"""The run that proposes a candidate. It is shown training tasks only, and of the others not even a score."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from fibona.agent import Result
from fibona.agent.archive import Archive
from fibona.agent.runner import Caller
from fibona.agent.settings import checked
from fibona.core.text import clip
from fibona.errors import SetupError
from fibona.lab.archive import Candidate
from fibona.lab.attempt import copy_files, fresh_workspace, open_run
from fibona.lab.configuration import Configuration, home_of
from fibona.lab.purse import Purse
from fibona.lab.results import Outcome
from fibona.lab.tasks import Task
from fibona.store.bodies import Tree
from fibona.ui.words import counted, result_text

FAILED, COSTLY = 8, 3
#: Reading a dozen runs takes more than the user may allow one task.
OWN_LIMITS = {"max_cost": 0, "max_time": 0, "max_cells": 60}


def propose(
    parent: Candidate,
    tried: Sequence[Candidate],
    training: Sequence[tuple[Task, Outcome]],
    configuration: Configuration,
    purse: Purse,
    caller: Caller,
) -> tuple[Result, Tree]:
    tree = dict(parent.tree)
    with fresh_workspace() as workspace:
        with Archive(home_of(configuration.settings)) as archive:
            listed = [_lay_out(workspace, n, *each, archive) for n, each in enumerate(_telling(training), 1)]
        earlier = "".join(f"- {each.verdict}: {each.summary}\n" for each in tried[-20:])
        task = (
            Path(__file__)
            .with_suffix(".md")
            .read_text()
            .format(
                passed=sum(bool(outcome.passed) for _, outcome in training),
                attempts=len(training),
                runs="\n".join(listed),
                files=clip(", ".join(tree), 2000) or "nothing",
                tried=earlier and f"\nTried before, on this body or another:\n{earlier}",
            )
        )
        with open_run(configuration.for_run(workspace, tree) | checked(OWN_LIMITS), purse) as session:
            return session.turn(task, {}, caller), tree


def _telling(training: Sequence[tuple[Task, Outcome]]) -> list[tuple[Task, Outcome]]:
    """The failures, one of each kind before a second of any, and then the costliest of the rest."""
    ordered = sorted(training, key=lambda each: -each[1].tokens)
    failed = [each for each in ordered if not each[1].passed]
    kinds = [task.kind for task, _ in failed]
    varied = sorted(range(len(failed)), key=lambda place: kinds[:place].count(kinds[place]))
    return [failed[place] for place in varied[:FAILED]] + [each for each in ordered if each[1].passed][:COSTLY]


def _lay_out(workspace: Path, number: int, task: Task, outcome: Outcome, archive: Archive) -> str:
    """Write one run's account, and return its line for the prompt."""
    verdict = "passed" if outcome.passed else "failed"
    name = f"runs/{number}-{verdict}"
    (workspace / "runs").mkdir(exist_ok=True)
    if task.files:
        copy_files(task.files, workspace / name)
    account = [f"# Task\n{clip(task.task, 8000)}", *_cells(outcome, archive)]
    account.append(f"# Ended: {outcome.status}\n{clip(outcome.reason or result_text(outcome.result), 2000)}")
    account.append(f"# The check {verdict}\n{outcome.check_output or '(it printed nothing)'}")
    (workspace / f"{name}.md").write_text("\n\n".join(account) + "\n", errors="replace")
    brief = " ".join(task.task.split())
    return f"- {name}.md ({counted(outcome.cells, 'cell')}, {counted(outcome.tokens, 'token')}): {brief:.100}"


def _cells(outcome: Outcome, archive: Archive) -> list[str]:
    try:
        cells = archive.ledger(archive.journal.find(outcome.run)).cells
    except SetupError:
        return ["(Its cells are no longer in the journal.)"]
    shown = cells if len(cells) <= 30 else cells[:15] + cells[-15:]
    sections = ({"code": cell.start.code, "output": cell.output, "error": cell.error} for cell in shown)
    return [
        "\n".join(
            [f"# Cell {cell.n}", *(f"{name}:\n{clip(text.rstrip(), 2000)}" for name, text in each.items() if text)]
        )
        for cell, each in zip(shown, sections, strict=True)
    ]
