"""One task of the starter suite, in the three shapes that `judge.py` can check, and words to fill them with."""

import csv
import io
import json
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from random import Random
from typing import NamedTuple

from fibona.core.records import Json
from fibona.lab.starter.judge import fingerprint

Files = Mapping[str, str | bytes]
NONE: Files = {}
FIRST = "Ada Bruno Chen Dalia Emeka Farid Greta Hana Ivan Jonas Keiko Lena Mateo Nadia Omar Priya".split()  # noqa: SIM905
LAST = "Abara Berg Costa Dubois Eze Fischer Gupta Haas Ito Jensen Kowalski Lund Moreau Novak Okafor".split()  # noqa: SIM905
THINGS = "anvil bolt cable drill easel funnel gauge hinge kettle ladder mallet nozzle pulley valve".split()  # noqa: SIM905
CITIES = "Accra Bergen Cusco Dakar Evora Fukuoka Graz Hobart Izmir Jaipur Kaunas Lyon".split()  # noqa: SIM905


class Instance(NamedTuple):
    task: str
    files: Files
    expected: dict[str, Json]
    #: A shell command. What it prints stands for the agent's result.
    solution: str
    site: Files = NONE


Kind = Callable[[Random], Instance]


def question(task: str, answer: Json, files: Files = NONE, *, site: Files = NONE, within: float = 0) -> Instance:
    solution = f"printf %s {shlex.quote(json.dumps(answer))}"
    return Instance(
        f"{task} Give that alone as your result.", files, {"answer": answer, "within": within}, solution, site
    )


def table(task: str, files: Files, path: str, rows: Sequence[Sequence[object]]) -> Instance:
    expected = {"table": path, "rows": [list(map(str, row)) for row in rows]}
    return Instance(task, files, expected, _writing({path: csv_text(rows)}))


def program(
    task: str, files: Files, fixed: Mapping[str, str], calls: list[str], values: list[Json], **more: Json
) -> Instance:
    """`calls` are expressions over the modules of `fixed`. Those can read the check, so it gets only a hash."""
    modules = [path.removesuffix(".py").replace("/", ".") for path in fixed]
    expected = {"modules": modules, "calls": calls, "fingerprint": fingerprint(values), **more}
    return Instance(task, files, expected, _writing(fixed))


def _writing(files: Mapping[str, str]) -> str:
    return " && ".join(f"printf %s {shlex.quote(text)} > {path}" for path, text in files.items())


def csv_text(rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def people(random: Random, count: int) -> list[str]:
    return random.sample([f"{first} {last}" for first in FIRST for last in LAST], count)


def shuffled(random: Random, values: Iterable[Json]) -> list[Json]:
    random.shuffle(mixed := list(values))
    return mixed
