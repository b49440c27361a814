"""The guest's main thread: it takes the host's requests one by one, and puts the session back in order after each."""

from __future__ import annotations

import builtins
import faulthandler
import os
import sys
from _signal import SIGINT, signal  # type: ignore[import-not-found]

from fibona.guest.python import api, cells, environment, owner, variables
from fibona.guest.python.channel import Stop, channel
from fibona.guest.python.snapshots import Snapshots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from fibona.guest.python.channel import Frame

LOWEST_RECURSION_LIMIT = 200


def get_ipython() -> Any:
    from fibona.guest.python.magics import shell

    return shell()


class Requests:
    """One method for each request that may run the agent's code. What it returns joins the `done` message."""

    def start(self, frame: Frame) -> None:
        kind = Snapshots
        if "state" not in frame:
            from fibona.guest.python import afar

            frame, kind = afar.setup(), afar.SentSnapshots
        environment.enter(frame)
        self._snapshots: Any = kind(frame["state"])

    def load(self, frame: Frame) -> None:
        cells.run(frame["code"], f"<{frame['name']}>")
        cells.given.update(vars(cells.main))

    def run(self, frame: Frame) -> None:
        owner.begin(frame["n"])
        cells.run(frame["code"], f"<cell {frame['n']}>")

    def bind(self, frame: Frame) -> None:
        if "pickle" in frame:
            from fibona.guest.python.pickles import pickle  # type: ignore[attr-defined]

            with open(frame["pickle"], "rb") as file:
                vars(cells.main).update(pickle.load(file))
        vars(cells.main).update(frame.get("values", {}))

    def snapshot(self, frame: Frame) -> Frame:
        return {"saved": self._snapshots.save(frame["n"], frame["seconds"], frame["last"])}

    def piece(self, frame: Frame) -> None:
        self._snapshots.add(frame["text"])

    def restore(self, frame: Frame) -> Frame:
        return dict(self._snapshots.restore())


def serve(incoming: int, outgoing: int) -> NoReturn:
    at_once: dict[str, Callable[[Frame], Frame]] = {
        "check": lambda frame: {"error": cells.check(frame["code"])},
        "variables": lambda frame: {"variables": variables.lines()},
    }
    channel.open(incoming, outgoing, at_once)
    owner.follow_threads()
    names = {**api.NAMES, "get_ipython": get_ipython, "__builtins__": builtins}
    cells.given.update(names)
    sys.modules["__main__"], sys.argv = cells.main, [""]
    output, requests = os.dup(1), Requests()
    faulthandler.enable(output, all_threads=False)  # So that the briefing after a segmentation fault has the line.
    # A cell may replace these too, and the next one must still work.
    get_limit, set_limit, originals = sys.getrecursionlimit, sys.setrecursionlimit, vars(builtins).copy()
    while True:
        frame = channel.requests.get()
        vars(cells.main).update(names)
        signal(SIGINT, channel.interrupt)
        _mend_output(output)
        try:
            try:
                channel.interruptible = True
                answer = getattr(requests, frame["type"])(frame)
            finally:
                channel.interruptible = False
                builtins.__dict__.update(originals)
                if get_limit() < LOWEST_RECURSION_LIMIT:
                    set_limit(1000)
        except Stop:
            answer = None
        except BaseException as error:
            answer = {"error": cells.describe(error)}
        _flush()
        channel.send({"type": "done", "id": frame["id"], **(answer or {})})


def _mend_output(output: int) -> None:
    for fd, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(output, fd)
        stream = getattr(sys, f"__{name}__")
        if stream is None or not stream.buffer or stream.closed or stream.errors != "backslashreplace":
            from io import FileIO, TextIOWrapper

            stream = TextIOWrapper(FileIO(fd, "w", closefd=False), "utf-8", "backslashreplace", write_through=True)
            setattr(sys, f"__{name}__", stream)
        setattr(sys, name, stream)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except Exception:
            pass
