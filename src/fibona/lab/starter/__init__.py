"""The starter suite. Each kind is a function that makes an instance, and knows its answer by having made it."""

import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

from fibona.agent.settings import suggestion
from fibona.errors import SetupError
from fibona.lab.starter import charts, code, data, documents, sites
from fibona.lab.starter.instance import Instance, Kind

KINDS: dict[str, Kind] = {
    kind.__name__.replace("_", "-"): kind for group in (data, code, sites, documents, charts) for kind in group.KINDS
}
CHECK = 'python3 -I "$HIDDEN/judge.py"'


def write_suite(folder: Path, seed: int, each: int, kinds: Sequence[str] = ()) -> tuple[Path, int]:
    """The suite's file, and how many tasks it has. An instance does not depend on which others are written."""
    names = list(dict.fromkeys(name.strip().lower().replace("_", "-") for name in kinds)) or list(KINDS)
    for name in set(names) - KINDS.keys():
        raise SetupError(f"There is no kind {name!r}.{suggestion(name, list(KINDS))} They are: {', '.join(KINDS)}.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise SetupError(f"{folder} is not empty. Name a new folder.")
        lines = [
            json.dumps(
                {
                    "id": f"{name}-{n}",
                    "kind": name,
                    **dict(_write(KINDS[name](Random(f"{seed} {name} {n}")), folder, f"{name}-{n}")),
                }
            )
            for n in range(1, each + 1)
            for name in names
        ]
        (path := folder / "suite.jsonl").write_text("".join(f"{line}\n" for line in lines))
    except OSError as error:
        raise SetupError(f"Cannot write a suite in {folder}: {error.strerror}. Name another folder.") from None
    return path, len(lines)


def _write(instance: Instance, folder: Path, name: str) -> Iterator[tuple[str, str]]:
    """Write its folders, and yield the fields of its line."""
    yield "task", instance.task
    hidden = {"expected.json": json.dumps(instance.expected)}
    for field, files in {"files": instance.files, "serve": instance.site, "hidden": hidden}.items():
        for path, content in files.items():
            (target := folder / name / field / path).parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content.encode() if isinstance(content, str) else content)
        if files:
            yield field, f"{name}/{field}"
    shutil.copyfile(Path(__file__).with_name("judge.py"), folder / name / "hidden/judge.py")
    yield "check", CHECK
    yield "solution", instance.solution
