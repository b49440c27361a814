"""What an exported script runs on: a real session, whose cells are given and whose model is a recording.

Scripts that users keep import `Replay` from here, so its name and its arguments stay as they are.
"""

from __future__ import annotations

import os
import sys
import threading
from argparse import ArgumentParser
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from fibona.agent import Session
from fibona.agent.delivery import Delivery
from fibona.agent.settings import CHOICES, checked
from fibona.core import events
from fibona.core.cancel import Cancel
from fibona.core.ports import Watcher
from fibona.core.records import Completion, Item, Origin, Prompt, Submission, Usage
from fibona.errors import CellError, FibonaError, InputRefused
from fibona.store.bodies import Bodies, body_name
from fibona.store.home import find_home
from fibona.ui.escapes import harmless
from fibona.ui.words import counted, result_text

#: The other kinds of failure are about the loop, which a replay does not have.
FAULTS = ("raised", "timed out", "crashed", "was cut off")


def _tell(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def _show(event: events.Event) -> None:
    if isinstance(event, events.Output):
        print(harmless(event.text, colour=True) if sys.stdout.isatty() else event.text, end="", flush=True)


class Step(NamedTuple):
    messages: list[events.Message]
    cell: Submission
    failed: str | None
    skip: str | None


class Recording:
    """Implements the `Model` port."""

    def __init__(self, name: str, replies: Sequence[Item]) -> None:
        self.name, self.cell = name, 0
        self._lock = threading.Lock()
        self._wakes: dict[int, deque[Item]] = defaultdict(deque)
        self._by_input: dict[str, deque[Item]] = defaultdict(deque)
        self._by_cell: dict[int, list[Item]] = defaultdict(list)
        self._used: set[int] = set()
        for reply in replies:
            if "input" in reply:
                self._by_input[reply["input"]].append(reply)
                self._by_cell[reply["cell"]].append(reply)
            else:
                self._wakes[reply["cell"]].append(reply)
        self.system = ""

    def complete(self, prompt: Prompt, watcher: Watcher, cancel: Cancel) -> Completion:
        with self._lock:
            queue = self._wakes[self.cell] if prompt.system == self.system else self._like(prompt)
            reply: Item = queue.popleft() if queue else {"refused": "The run recorded no reply for this call."}
            self._used.add(id(reply))
        if "refused" in reply:
            raise InputRefused(reply["refused"])
        return Completion(reply["output"], reply["usage"], 0)

    def _like(self, prompt: Prompt) -> deque[Item]:
        if same := self._by_input[prompt.transcript.digest.hex()]:
            return same
        # It stays where it is too, for the thread that may yet ask with its very input.
        if spare := deque(reply for reply in self._by_cell[self.cell] if id(reply) not in self._used):
            _tell("call_llm_api has another input than it had then, so the recorded reply may not fit.")
        return spare

    def cost(self, model: str, usage: Usage) -> float:
        return 0

    def window(self) -> int:
        return 1 << 30


class Replay:
    def __init__(self, run: str, model: str, folder: str, **settings: Any) -> None:
        """`folder` is the workspace that the run had."""
        self._run, self._model, self._folder, self._settings = run, model, Path(folder), settings
        self._steps: list[Step] = []
        self._messages: list[events.Message] = []
        self._answers: deque[str] = deque()

    def message(self, kind: Any, text: str, about: str = "") -> None:
        """Words of the user's, for the next cell."""
        self._messages.append(events.Message(kind, text, 0, about))

    def cell(
        self,
        code: str,
        *,
        summary: str = "",
        origin: Origin = "model",
        failed: str | None = None,
        skip: str | None = None,
    ) -> None:
        cell = Submission(code.removeprefix("\n").removesuffix("\n"), summary, origin)
        self._steps.append(Step(self._messages, cell, failed, skip))
        self._messages = []

    def main(self, replies: Sequence[Item]) -> int:
        """Return the exit code: 1 if a cell that worked then fails now, or if some of the work is left out."""
        parser = ArgumentParser(description=f"Do run {self._run} again, without a model.", allow_abbrev=False)
        parser.add_argument("--workspace", metavar="FOLDER", default=".", help="default: the current folder")
        parser.add_argument("--keep-going", action="store_true", help="go on after a cell that newly fails")
        parser.add_argument("--python", metavar="PATH", help="the Python of cells")
        parser.add_argument("--mcp", metavar="FILE", help="MCP servers, which run outside the sandbox")
        parser.add_argument("--sandbox", choices=CHOICES["sandbox"], help="default: as in the run")
        flags = {name: value for name, value in vars(parser.parse_args()).items() if value is not None}
        keep_going, model = flags.pop("keep_going"), Recording(self._model, replies)
        getattr(sys.stdout, "reconfigure", dict)(errors="backslashreplace")
        home = find_home(os.environ)
        given = home / "runs" / self._run / "given"
        own = {"model": model, "journal": None, "on_input": self._answer, "max_tokens": 0}
        try:
            with Session(checked({**self._available(home, given), **flags, **own}), chat=True) as session:
                Delivery(session, given)  # Binds the variables of the first run, each before the cell that had it.
                session.calls.services["spawn"] = _no_sub_agents
                model.system = session.me.system()
                return self._play(session, model, keep_going)
        except FibonaError as error:
            _tell(f"The replay cannot go on. {error}")
            return 2
        except KeyboardInterrupt:
            return 130

    def _available(self, home: Path, given: Path) -> dict[str, Any]:
        """The run's settings, less what this machine lacks. The body is a copy, so that a replay never changes it."""
        settings = dict(self._settings)

        def here(entry: str, name: str) -> bool:
            if not (found := entry in os.environ if name == "env" else os.sep not in entry or os.path.exists(entry)):
                _tell(f"The run had {entry} ({name}), which is not here. Going on without it.")
            return found

        for name in ("env", "allow_read", "allow_write"):
            settings[name] = [entry for entry in settings.get(name, []) if here(entry, name)]
        if "python" in settings and not here(settings["python"], "python"):
            del settings["python"]
        settings["allow_read"] += [given] * given.is_dir()
        if isinstance(body := settings.get("body", "none"), str) and (named := body_name(body, self._folder)):
            settings["body"] = dict(Bodies(home).read(named)) if home.is_dir() else {}
        return settings

    def _play(self, session: Session, model: Recording, keep_going: bool) -> int:
        broken, missing = 0, list[str]()
        for n, (messages, cell, failed, skip) in enumerate(self._steps):
            _tell(f"cell {n}: {f'left out, since {skip}' if skip else ' '.join(cell.summary.split())}".rstrip(": "))
            model.cell, self._answers = n, deque(message.text for message in messages if message.kind == "answer")
            said = [message for message in messages if message.kind != "answer"]
            if cell.origin == "model":
                # Not the number that the run had: a cell that is edited or left out can wake the model more or less.
                wakes = reversed(session.ledger.wakes.values())
                cell = cell._replace(by=next((wake.id for wake in wakes if wake.calls(host=True)), None))
            if skip and failed == "was cut off":
                missing.append(str(n))
            # A cell that is left out keeps its number, for `history`.
            end = session.run_cell(cell._replace(code="") if skip else cell, said, _show).end
            assert end is not None
            if end.failure in FAULTS and failed in FAULTS:
                _tell(f"cell {n} {end.failure}, and it failed in the run too.")
            elif end.failure in FAULTS:
                _tell(f"{end.error}\ncell {n} {end.failure}, which it did not in the run.")
                broken += 1
                if not keep_going:
                    _tell("Later cells count on it, so the replay stops. Edit the cell, or pass --keep-going.")
                    break
            elif end.quit and end.quit["result"] is not None and not failed:
                _show(events.Output(n, f"{result_text(end.quit['result'])}\n"))
        ran = counted(len(session.ledger.cells), "cell")
        _tell(f"Replayed {ran}" + f", of which {broken} newly failed" * bool(broken) + ".")
        if missing:
            _tell(
                f"The work may be incomplete: what cell {', '.join(missing)} had done when it was interrupted is not "
                "done again. Cut its code down to that part and remove its `skip=`, or else its `failed=`."
            )
        return int(bool(broken or missing))

    def _answer(self, question: str) -> str:
        if not self._answers:
            raise EOFError
        return self._answers.popleft()


def _no_sub_agents(_: object) -> NoReturn:
    raise CellError("A replay has no sub-agents. Each is a run of its own: export it, and put its result here.")
