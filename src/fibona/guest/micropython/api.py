"""The seven names that every cell has. Each is a thin call of the host, which makes all the checks."""

from fibona.guest.micropython.channel import Stop, channel
from fibona.guest.micropython.data import Quiet, Record, as_data

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def host(call: str, **arguments: object) -> "Any":
    """Make one of the calls that docs/protocol.md lists."""
    return channel.call(call, as_data(arguments))


def _wake(call: str, input: object, params: object) -> Quiet:
    wake = host(call, input=input, params=params)
    wake["output"], wake["usage"] = [Record(item) for item in wake["output"]], Record(wake["usage"])
    return Quiet(wake)


def quit(result: object = None, ok: bool = True) -> None:
    host("quit", result=result, ok=bool(ok))
    raise Stop("The task is over.")


class History:
    def __len__(self) -> int:
        return channel.cell

    def __getitem__(self, index: "int | slice") -> "Any":
        found = range(len(self))[index]
        return [self[n] for n in found] if isinstance(found, range) else Record(host("history", n=found))

    @property
    def current(self) -> Record:
        return Record(host("history", n=channel.cell))


def _fact(name: str) -> "Any":
    def read(_: object) -> "Any":
        value = host("get", name=name)
        return Record(value) if isinstance(value, dict) else value

    return property(read, lambda _, text: host("set", name=name, text=text))


class Me:
    task, dialogue, instructions = _fact("task"), _fact("dialogue"), _fact("instructions")
    budget, identity = _fact("budget"), _fact("identity")
    notes, guidance, wake_cell = _fact("notes"), _fact("guidance"), _fact("wake_cell")

    def inbox(self) -> "Any":
        return host("inbox")

    def briefing(self) -> "Any":
        return host("briefing")

    def recap(self, opening: str = "", clip: int = 4000) -> "Any":
        return host("recap", opening=opening, clip=clip)

    def news(self, clip: int = 4000, percent: int = 70) -> "Any":
        return host("news", clip=clip, percent=percent)

    def spawn(self, *_: object, **__: object) -> None:
        raise NotImplementedError("me.spawn needs --runtime python or node. Use call_llm_api for subtasks.")

    def terminal(self) -> None:
        raise NotImplementedError("me.terminal() needs --runtime python. Ask the user with input(question).")


me = Me()
NAMES = {
    "call_me": lambda input, **params: _wake("call_me", input, params),
    "call_llm_api": lambda input, **params: _wake("call_llm_api", input, params),
    "set_next_cell": lambda code, summary="": host("set_next_cell", code=code, summary=summary),
    "history": History(),
    "input": lambda prompt="": host("input", prompt=str(prompt)),
    "quit": quit,
    "me": me,
}
