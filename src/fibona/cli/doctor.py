"""`fibona doctor`: each part is checked by using it."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from fibona.agent import Agent
from fibona.agent.archive import Archive
from fibona.agent.runner import Result
from fibona.agent.settings import CHOICES, Settings
from fibona.cli.options import add_settings, read_settings
from fibona.core import events
from fibona.errors import FibonaError
from fibona.sandbox import Check, probe
from fibona.testing import ScriptedModel
from fibona.ui.escapes import harmless
from fibona.ui.progress import wants_colour

# The same cell in every language.
CELL = "quit(6 * 7)"


def doctor_arguments(parser: ArgumentParser) -> None:
    add_settings(parser)


def doctor(arguments: Namespace) -> int:
    settings = read_settings(arguments)
    healthy = True
    for check, needed in _checks(settings):
        mark, style = ("ok  ", 32) if check.ok else ("FAIL", 31) if needed else ("--  ", 33)
        mark = f"\x1b[{style}m{mark}\x1b[0m" if wants_colour(sys.stdout) else mark
        fix = "".join(f"\n       {line}" for line in harmless(check.fix).splitlines())
        print(f"{mark} {harmless(check.name)}{fix}", flush=True)
        healthy &= check.ok or not needed
    return 0 if healthy else 1


def _checks(settings: Settings) -> Iterator[tuple[Check, bool]]:
    """Each check, and whether these settings need it to pass."""
    yield _journal(), True
    for check in probe(settings.get("sandbox", "auto")):
        yield check._replace(name=f"sandbox: {check.name}"), settings.get("sandbox") != "none"
    for runtime in CHOICES["runtime"]:
        yield _runtime(settings, runtime), runtime == settings.get("runtime", "python")
    yield _model(settings), True


def _journal() -> Check:
    try:
        with Archive() as archive, archive.journal.guard():
            db = archive.journal.db
            verdict = db.execute("PRAGMA quick_check(1)").fetchone()[0]
            db.executescript("BEGIN IMMEDIATE; CREATE TABLE doctor (x); ROLLBACK")
    except FibonaError as error:
        return Check("journal", False, str(error))
    fix = "" if verdict == "ok" else f"It is damaged ({verdict}). Move it aside to start a new one."
    return Check(f"journal: {archive.home / 'journal.db'} can be read and written", not fix, fix)


def _try(settings: Settings, task: str, seen: list[events.Event], **changes: Any) -> Result:
    harmless_run: Any = {**settings, "journal": None, "check": None, "boot": "minimal", "body": "none", "mcp": None}
    return Agent(**harmless_run | {"max_repairs": 1, **changes}).run(task, on_event=seen.append)


def _runtime(settings: Settings, runtime: str) -> Check:
    name = f"runtime: {runtime} runs a cell"
    try:
        result = _try(settings, "Check", [], model=ScriptedModel([CELL]), runtime=runtime, max_time=60)
    except FibonaError as error:
        return Check(name, False, str(error))
    return Check(name, result.result == 42, result.reason or "")


def _model(settings: Settings) -> Check:
    seen: list[events.Event] = []
    try:
        # One cell, so the model is asked once and nothing that it writes is run.
        result = _try(settings, f"Set the next cell to: {CELL}", seen, max_cells=1, workspace=None)
    except FibonaError as error:
        return Check("model", False, str(error))
    start = next(event for event in seen if isinstance(event, events.Started))
    name = f"model: {start.model} ({start.key_source}) answers and calls a tool"
    if any(isinstance(event, events.CellEnded) and event.next for event in seen):
        return Check(name, True)
    if any(isinstance(event, events.Reply) for event in seen):
        return Check(name, False, "It answers, but did not call the tool. Choose a model that supports tools.")
    refusals = [event.error for event in seen if isinstance(event, events.Refused)]
    return Check(name, False, f"{refusals[0]} Check --model and --api." if refusals else result.reason or "")
