"""The seven names that every cell has. Each is a thin call of the host, which makes all the checks."""

from __future__ import annotations

from collections.abc import Sequence

from fibona.guest.python import owner
from fibona.guest.python.channel import Stop, channel

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn


def host(name: str, /, **arguments: object) -> Any:
    """Make one of the calls that docs/protocol.md lists."""
    return channel.call(name, owner.owner(), arguments)


class Quiet:
    """A value that is not echoed when it ends a cell."""


class Record(dict[str, "Any"]):
    """A dict whose keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"No {name!r} here, only: {', '.join(self)}")
        return self[name]


class Response(Quiet):
    """A model's reply. `.output` holds Responses API items that can be passed back as input."""

    def __init__(self, wake: dict[str, Any]) -> None:
        self.id: int = wake["id"]
        self.output_text: str = wake["output_text"]
        self.output = [Record(item) for item in wake["output"]]
        self.usage = Record(wake["usage"])

    def __repr__(self) -> str:
        return f"Response(id={self.id}, output_text={self.output_text!r})"


def call_me(input: object, **params: object) -> Response:
    """Wake the self with exactly this input. Takes `tools`, `text`, `reasoning`, `max_output_tokens` and `model`."""
    return Response(host("call_me", input=input, params=params))


def call_llm_api(input: object, **params: object) -> Response:
    """A plain model call, safe from many threads. Takes `instructions`, and all that `call_me` does."""
    return Response(host("call_llm_api", input=input, params=params))


def set_next_cell(code: str, summary: str = "") -> None:
    """Set the cell that runs when this one ends. The last one set wins."""
    host("set_next_cell", code=code, summary=summary)


def input(prompt: object = "") -> str:
    """Ask the user. Raises `EOFError` if there is none."""
    return str(host("input", prompt=str(prompt)))


def quit(result: object = None, ok: bool = True) -> NoReturn:
    """End the task with this result."""
    from fibona.guest.python.data import as_data

    host("quit", result=as_data(result), ok=bool(ok))
    raise Stop("The task is over.")


class History(Sequence["Any"]):
    """The finished cells, fetched on demand: `history[n]` is cell n."""

    def __len__(self) -> int:
        return owner.current

    def __getitem__(self, index: int | slice) -> Any:
        try:
            found = range(len(self))[index]
        except IndexError:
            raise IndexError(f"{len(self)} cells have finished. The running one is history.current.") from None
        return [self[n] for n in found] if isinstance(found, range) else Record(host("history", n=found))

    @property
    def current(self) -> Record:
        """The running cell so far."""
        return Record(host("history", n=owner.current))

    def __repr__(self) -> str:
        return f"<history of {len(self)} cells>"


def _fact(name: str, about: str, *, settable: bool = False) -> Any:
    def read(_: object) -> Any:
        value = host("get", name=name)
        return Record(value) if isinstance(value, dict) else value

    return property(read, (lambda _, text: host("set", name=name, text=text)) if settable else None, doc=about)


class Me:
    """What the host keeps for the agent."""

    __slots__ = ()

    task = _fact("task", "The user's latest task.")
    dialogue = _fact("dialogue", "All that the user and the agent have said, as messages.")
    instructions = _fact("instructions", "The user's standing instructions, files given, and the answer's shape.")
    budget = _fact("budget", "What is left of `cost`, `tokens`, `cells` and `seconds`; `spent`; and `window`.")
    identity = _fact("identity", "The hash of the self.")
    notes = _fact("notes", "Text that every briefing shows.", settable=True)
    guidance = _fact("guidance", "Standing text that opens every recap and briefing.", settable=True)
    wake_cell = _fact("wake_cell", "The source that runs on a new message.", settable=True)

    def inbox(self) -> list[str]:
        """Messages that the user has typed and that no wake or earlier call has been given."""
        return list(host("inbox"))

    def briefing(self) -> list[Any]:
        """An input from which a wake can take over."""
        return list(host("briefing"))

    def recap(self, opening: str = "", clip: int = 4000) -> list[Any]:
        """An input that starts a new thread: the user's words, `opening`, and the work so far in brief."""
        return list(host("recap", opening=opening, clip=clip))

    def news(self, clip: int = 4000, percent: int = 70) -> list[Any] | None:
        """An input that continues the thread with all that happened since, each output clipped to `clip` bytes.

        None if there is no thread yet, or it would fill more than `percent` of the window.
        """
        items: list[Any] | None = host("news", clip=clip, percent=percent)
        return items

    def spawn(self, task: str, inputs: dict[str, Any] | None = None) -> Any:
        """Start a sub-agent. Returns a handle with `.result()` and `.cancel()`."""
        from fibona.guest.python.children import spawn

        return spawn(task, inputs)

    def terminal(self) -> Any:
        """A context manager within which the cell has the user's terminal."""
        from fibona.guest.python.terminal import terminal

        return terminal()

    def __repr__(self) -> str:
        return f"<me: {', '.join(name for name in vars(Me) if not name.startswith('_'))}>"


me = Me()
history = History()
NAMES = {
    "call_me": call_me,
    "call_llm_api": call_llm_api,
    "set_next_cell": set_next_cell,
    "history": history,
    "input": input,
    "quit": quit,
    "me": me,
}
