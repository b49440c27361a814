"""How figures and results are put in words, the same in every view."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

from fibona.core import events
from fibona.core.records import Json
from fibona.store.checkpoints import Undone


def money(cost: float | None) -> str:
    return "cost unknown" if cost is None else f"${cost:.2f}" if cost >= 1 else f"${cost:.4f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if seconds < 60:
        return f"{seconds:.1f}s"
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def result_text(result: Json) -> str:
    """A string raw, and anything else as JSON."""
    return result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)


def figures(end: events.End) -> list[str]:
    tokens = end.usage["input_tokens"] + end.usage["output_tokens"]
    numbers = {"cell": end.cells, "repair": end.repairs, "request": end.requests, "token": tokens}
    return [*(counted(number, noun) for noun, number in numbers.items()), money(end.cost)]


def opening(start: events.Started) -> list[str]:
    key = start.key_source if start.key_source == "no key" else f"key from {start.key_source}"
    return [
        f"{'resuming' if start.resumed else 'run'} {start.run}",
        f"model {start.model}",
        key,
        f"sandbox {start.sandbox}",
    ]


def language(settings: Mapping[str, Json]) -> str:
    """That of a run's cells, as Pygments and Markdown name it."""
    return "javascript" if settings.get("runtime") == "node" else "python"


def change_of_self(start: events.Started) -> str:
    return f"A change of self: from {start.former} to {start.identity}."


def retry(error: str, wait: float) -> str:
    return f"{error} (trying again in {duration(wait)})"


def changes(changed: events.Changed) -> list[str]:
    return [f"{kind} {path}" for path, kind in changed.files.items()]


def undoing(undone: Undone, workspace: Path, copies: Path) -> tuple[list[tuple[str, str]], str]:
    """What happened to each file, and a closing sentence."""
    rows = [("restored" if os.path.lexists(workspace / path) else "removed", path) for path in undone.restored]
    rows += [("kept", f"{path}: it was edited since, or was not checkpointed") for path in undone.kept]
    why = "" if undone.kept else ": no file was changed, or all is undone already"
    return rows, f"What was replaced is in {copies}." if undone.restored else f"Nothing was undone{why}."
