"""Takes the host's requests one by one."""

import gc
import os
import sys

from fibona.guest.micropython.api import NAMES
from fibona.guest.micropython.cells import FILE, describe, given, lines, run, session, setup
from fibona.guest.micropython.channel import HungUp, Stop, channel
from fibona.guest.micropython.snapshots import add, gone, save

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

COLLECT_EVERY_BYTES = 24_000
SMALL_HEAP = 1 << 20
heap: "Any" = gc


def _do(kind: str, frame: "Any") -> "Any":
    """What it returns joins the `done` message."""
    if kind == "start":
        setup.update(frame, workspace=os.getcwd())
        sys.path[0] = setup["workspace"]
        if "layer" in frame:
            sys.path.insert(1, frame["layer"])
        session.update(NAMES)
        given.update(session)
    elif kind == "load":
        run(frame["code"])
        given.update(session)
    elif kind == "run":
        channel.cell = frame["n"]
        try:
            run(frame["code"])
        finally:
            session.update(NAMES)
    elif kind == "check":
        compile(frame["code"], FILE, "exec")
    elif kind == "bind":
        session.update(frame["values"])
    elif kind == "variables":
        return {"variables": lines()}
    elif kind == "snapshot":
        return {"saved": save(frame["seconds"])}
    elif kind == "piece":
        add(frame["text"])
    elif kind == "restore":
        return {"gone": gone}
    return None


def answer(frame: "Any") -> None:
    done = {"type": "done", "id": frame["id"]}
    try:
        done.update({"error": frame["message"]} if "error" in frame else _do(frame["type"], frame) or {})
    except HungUp:
        raise
    except Stop:
        pass
    except BaseException as error:
        done["error"] = describe(error)
    channel.send(done)


def serve(mark: str) -> None:
    # Collecting early keeps a small heap from breaking up into gaps that no message fits in.
    if heap.mem_free() < SMALL_HEAP:
        heap.threshold(COLLECT_EVERY_BYTES)
    channel.open(mark, answer)
    while True:
        try:
            frame = channel.receive()
            if frame["type"] != "return":  # That would be for a call that was interrupted.
                answer(frame)
        except KeyboardInterrupt:
            pass  # It came just after the cell had ended.
        except HungUp:
            return
