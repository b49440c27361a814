"""The one stream that the journal, the terminal, `--json`, the page and the exports all read.

Events are also the stored format: a new field needs a default, and a changed one a migration in `store/schema.py`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from fibona.core.records import FailureKind, Item, Json, Origin, Status, Usage

TYPES: dict[str, type[Event]] = {}


class Event:
    type: ClassVar[str]

    def __init_subclass__(cls, type: str) -> None:
        cls.type = type
        TYPES[type] = cls

    def to_json(self) -> dict[str, Json]:
        return {"type": self.type, **vars(self)}


@dataclass
class Started(Event, type="start"):
    """A run begins or is resumed. `former` is the identity that it had before, if that was another."""

    run: str
    time: float
    model: str
    key_source: str
    sandbox: str
    workspace: str
    identity: str
    system: str
    tool: Item
    settings: dict[str, Json]
    resumed: bool = False
    former: str | None = None
    parent: str | None = None


@dataclass
class Message(Event, type="message"):
    """The user gives a `task`, steers or answers; the agent asks a `question` or gives a `result`."""

    kind: Literal["task", "steer", "question", "answer", "result"]
    text: str
    time: float
    #: What comes with it: files and variables given, the shape of the answer.
    about: str = ""
    images: list[Item] = field(default_factory=list)


@dataclass
class CellStarted(Event, type="cell"):
    n: int
    code: str
    summary: str
    origin: Origin
    by: int | None
    time: float


@dataclass
class Output(Event, type="output"):
    n: int
    text: str


@dataclass
class CellEnded(Event, type="cell_end"):
    """`next` is the cell that was set, which is discarded if there is an `error`. `quit` has `result` and `ok`."""

    n: int
    failure: FailureKind | None
    error: str | None
    next: dict[str, Json] | None
    quit: dict[str, Json] | None
    seconds: float


@dataclass
class Request(Event, type="request"):
    """Its input is all of request `base` and its reply, then `items`. A `plain` one is `call_llm_api`'s."""

    number: int
    wake: int
    n: int
    plain: bool
    model: str
    params: dict[str, Json]
    base: int | None
    items: list[Item]
    #: The wake that this one continues.
    parent: int | None
    #: How far it has been told what happened: a cell, an offset into its output, and a count of messages.
    seen: list[int]
    #: It belongs to the transcript that `me.recap` starts and `me.news` continues.
    threaded: bool
    time: float


@dataclass
class Delta(Event, type="delta"):
    """A piece of a reply as it arrives. Not stored."""

    number: int
    plain: bool
    kind: Literal["text", "reasoning", "arguments"]
    text: str


@dataclass
class Lost(Event, type="lost"):
    """An attempt that gave no reply. The next follows in `wait` seconds, if there is one."""

    number: int
    error: str
    usage: Usage
    cost: float | None
    wait: float | None


@dataclass
class Refused(Event, type="refused"):
    """A request's input was the trouble. After an overflow, `window` is the new, lower limit."""

    number: int
    error: str
    window: int | None


@dataclass
class Reply(Event, type="reply"):
    """`output` is as it will be replayed: a submission that was `rejected` is left out of it."""

    number: int
    wake: int
    plain: bool
    output: list[Item]
    usage: Usage
    cost: float | None
    rejected: str | None
    seconds: float


@dataclass
class Kept(Event, type="kept"):
    """A cell has set `me.notes`, `me.guidance` or `me.wake_cell`, or the host keeps a fact for a resume."""

    name: str
    text: str


@dataclass
class Notice(Event, type="notice"):
    """For the user, not the model. A `stop` says why the run is about to end and how to go on."""

    text: str
    kind: str = "info"
    data: dict[str, Json] = field(default_factory=dict)


@dataclass
class Changed(Event, type="changed"):
    """The files that this turn added, modified or deleted: path to kind."""

    files: dict[str, str]


@dataclass
class End(Event, type="end"):
    """The last event of a turn. The figures are the whole run's."""

    run: str
    status: Status
    result: Json
    cells: int
    repairs: int
    requests: int
    usage: Usage
    cost: float | None
