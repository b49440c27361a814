"""All that the self needs from outside."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Literal, Protocol

from fibona.core.cancel import Cancel
from fibona.core.records import Completion, Failure, Json, Prompt, Submission, Usage


class Watcher(Protocol):
    """Follows one request while it is in flight."""

    def delta(self, kind: Literal["text", "reasoning", "arguments"], text: str) -> None:
        """A piece of the reply has arrived."""

    def lost(self, error: str, usage: Usage, cost: float | None, wait: float | None) -> None:
        """An attempt gave no completion, yet cost this much. Every such attempt is reported, cancelled ones too.

        The next one follows in `wait` seconds, unless this raises; None if there is no next one.
        """


class Model(Protocol):
    """One endpoint. Safe from many threads."""

    @property
    def name(self) -> str:
        """The model of the self."""

    def complete(self, prompt: Prompt, watcher: Watcher, cancel: Cancel) -> Completion:
        """Raises `BadInput` before sending, or else `InputRefused`, `Overflow`, `ProviderError` or `Stopped`."""

    def cost(self, model: str, usage: Usage) -> float | None:
        """In dollars, or None where the price is unknown. May wait for prices to load."""

    def window(self) -> int:
        """How many tokens of input the model of the self takes. May wait for the catalog or the server."""


class Host(Protocol):
    """What a guest can reach."""

    def output(self, text: str) -> None:
        """Text from the guest's descriptors, in order with its calls."""

    def call(self, name: str, cell: int, arguments: Mapping[str, Json]) -> Json:
        """Serve a call from code that `cell` started. Each comes on its own thread; its arguments are untrusted."""


class Guest(Protocol):
    """A persistent session, which comes back by itself after a crash."""

    def run(self, n: int, code: str, cancel: Cancel, *, repair: bool) -> Failure | None:
        """Run one cell to its end, or until `cancel` is set."""

    def wind_up(self) -> None:
        """The running cell has quit: stop it unless it unwinds by itself soon."""

    def waiting(self, n: int) -> AbstractContextManager[None]:
        """Within the block the timeout of cell `n`, if that is the running one, stands still."""

    def check(self, code: str) -> str | None:
        """Why this code does not compile, if so."""

    def variables(self) -> list[str]:
        """One line for each name that cells have bound."""

    def save(self, n: int) -> None:
        """Keep the variables as they are after cell `n`, if that is cheap enough."""

    def restart(self) -> None:
        """Start afresh before the next cell, from the variables last kept."""


class Overseer(Protocol):
    """The user's side, which has a say before a cell and about a result."""

    def approve(self, cell: Submission, cancel: Cancel) -> Submission | Failure:
        """The cell to run, or why it may not."""

    def tidy(self) -> list[str]:
        """After a cell, undo what it was not allowed to do, and say what that was."""

    def accept(self, result: Json, cancel: Cancel) -> Failure | None:
        """Why the task is not done with this result, if so."""

    def explain(self, failure: Failure, output: str) -> Failure:
        """The failure, with what the host knows of its cause."""
