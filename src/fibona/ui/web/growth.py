"""What the agent has learned: the files and versions of a body, and the family tree of an evolution."""

from collections.abc import Mapping
from pathlib import Path

from fibona.core.records import Json
from fibona.lab.archive import Candidate, Evolution
from fibona.store.bodies import Bodies, difference, patch
from fibona.ui import markup, words
from fibona.ui.escapes import harmless


def body(bodies: Bodies, name: str, version: int | None) -> dict[str, Json]:
    """As it was at `version`, by default the latest, and what that version changed."""
    versions = bodies.versions(name)
    version = len(versions) if version is None else version
    tree = bodies.read(name, version)
    return {
        "version": version,
        "versions": [each._asdict() for each in reversed(versions)],
        "files": [{"path": path, "lines": len(text.splitlines())} for path, text in sorted(tree.items())],
        "changes": changes(bodies.read(name, max(version - 1, 0)), tree),
    }


def source(path: str, text: str) -> list[markup.Tree]:
    return markup.code(harmless(text.rstrip()), Path(path).suffix[1:])


def changes(old: Mapping[str, str], new: Mapping[str, str]) -> list[dict[str, Json]]:
    found = []
    for path, text in difference(old, new).items():
        lines = patch(old, new, path)[2:]
        kind = "deleted" if text is None else "modified" if path in old else "added"
        found.append({"path": path, "kind": kind, "diff": markup.diff(harmless("".join(lines)))})
    return found


def overview(evolution: Evolution) -> dict[str, Json]:
    sizes = ", ".join(f"{len(tasks)} {split}" for split, tasks in evolution.splits.items())
    candidates = words.counted(len(evolution.candidates) - 1, "candidate")
    return {
        "id": evolution.id,
        "suite": Path(evolution.suite).name,
        "started": evolution.started,
        "facts": [evolution.model, candidates, f"tasks: {sizes}", words.money(evolution.cost)],
    }


def family(evolution: Evolution, chosen: int | None) -> dict[str, Json]:
    """Every candidate, and how the chosen one, by default the best, differs from its parent."""
    by_id = {candidate.id: candidate for candidate in evolution.candidates}
    shown = by_id.get(evolution.best if chosen is None else chosen, evolution.candidates[0])
    return {
        **overview(evolution),
        "best": evolution.best,
        "final": evolution.final and evolution.final["text"],
        "chosen": shown.id,
        "candidates": [_candidate(candidate) for candidate in evolution.candidates],
        "changes": changes({} if shown.parent is None else by_id[shown.parent].tree, shown.tree),
    }


def _candidate(candidate: Candidate) -> dict[str, Json]:
    tokens = candidate.tokens and words.counted(round(candidate.tokens), "token")
    price = words.money(candidate.cost) if candidate.cost else tokens or None
    return {**{name: value for name, value in vars(candidate).items() if name != "tree"}, "price": price}
