"""Bringing a task, and all that comes with it, into the session."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Self

from fibona.agent import given as things
from fibona.agent.answer import Shape
from fibona.agent.pipe import Pipe
from fibona.agent.runner import Given
from fibona.core import events
from fibona.core.cancel import Cancel
from fibona.core.records import Item, Submission
from fibona.errors import SetupError
from fibona.session.guest import Binding

if TYPE_CHECKING:
    from fibona.agent.session import Session

ELSEWHERE = "a --guest does not see this machine's files. Copy the data there, and name it in the task"


class Delivery:
    def __init__(self, session: Session, folder: Path) -> None:
        """`folder` is the host's to write and the guest's to read."""
        self._session, self._folder = session, folder
        self._pipes: list[Pipe] = []
        for path in sorted(folder.glob(".inputs-*")):
            self._bind(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pipe in self._pipes:
            pipe.close()

    def prepare(self, task: str | None, given: Given, shape: Shape | None, cancel: Cancel) -> list[events.Event]:
        """The events that open the turn. Nothing is recorded yet, so a `SetupError` leaves the run as it was."""
        if task is None:
            return []
        workspace, files = self._session.workspace, given.get("files", ())
        refusal = ELSEWHERE if self._session.options["guest"] else ""
        told: list[tuple[str, list[Item]]] = []
        for file in [files] if isinstance(files, str | os.PathLike) else files:
            if isinstance(file, str | os.PathLike):
                if refusal:
                    raise SetupError(f"Cannot give the file {os.fspath(file)}: {refusal}.")
                told.append(things.preview(things.place(file, workspace, self._folder), workspace))
            else:
                self._pipes.append(Pipe(file, self._folder, workspace, refusal))
                told.append(self._pipes[-1].news("", cancel, lambda: None))
        if inputs := given.get("inputs"):
            told.append((things.describe_inputs(inputs), []))
            self._bind(self._store(dict(inputs)))
        if shape:
            told.append((shape.describe(), []))
        about, images = "\n\n".join(text for text, _ in told if text), [image for _, some in told for image in some]
        schema = json.dumps(shape.schema if shape else None)
        changed = schema != self._session.ledger.kept.get("schema", "null")
        return [*[events.Kept("schema", schema)] * changed, events.Message("task", task, time.time(), about, images)]

    def gate(self, cell: Submission, cancel: Cancel) -> None:
        session = self._session
        for pipe in self._pipes:
            if text := pipe.news(cell.code, cancel, lambda: session.notice("Waiting for the piped input."))[0]:
                session.loop.output(f"[{text}]\n")

    def _store(self, inputs: dict[str, object]) -> Path:
        session = self._session
        path = self._folder / f".inputs-{len(session.guest.bindings):06}-{len(session.ledger.cells)}"
        # Only a Python on this machine can be handed a pickle.
        if session.options["runtime"] == "python" and not session.options["guest"]:
            things.pickle_inputs(inputs, path)
            return path
        try:
            text = json.dumps(inputs, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise SetupError(f"For this runtime, inputs must be JSON data: {error}.") from None
        (path := path.with_name(f"{path.name}.json")).write_text(text)
        return path

    def _bind(self, path: Path) -> None:
        fields = {"values": json.loads(path.read_text())} if path.suffix == ".json" else {"pickle": str(path)}
        self._session.guest.bindings.append(Binding(int(path.stem.rpartition("-")[2]), fields))
