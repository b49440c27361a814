"""What a run shares with its sub-agents. It is settled before any cell runs, so that no cell can choose it."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fibona.agent import parts
from fibona.agent.settings import Settings, checked, environment
from fibona.core.events import Event
from fibona.core.text import worth_hiding

if TYPE_CHECKING:
    from fibona.agent.session import Session
    from fibona.agent.tools import Toolbox

#: Levels of sub-agents below a run, and how many of all levels may be running at once.
MAX_DEPTH, MAX_WIDTH = 3, 16


class Family(NamedTuple):
    environ: Mapping[str, str]
    connection: parts.Connection
    #: The folder of the agent's own Python environments, so that what one installs all have.
    environments: Path
    toolbox: Toolbox | None
    room: threading.Semaphore
    #: Held while the user is asked to confirm a sub-agent's cell.
    confirming: threading.Lock
    depth: int = 0


def found(session: Session, given: Settings, past: Sequence[Event], home: Path, stack: ExitStack) -> Family:
    """The family of a run that is nobody's sub-agent. `given` has the settings that a resume did not inherit."""
    options = session.options
    environ = environment(checked(options))
    for name in () if past else parts.ENDPOINT:
        options[name] = options[name] or environ.get(f"FIBONA_{name.upper()}") or None
    connection = parts.connect(options, environ, session.home and session.home / "cache", stack)
    toolbox = None
    if options["tools"] or options["mcp"]:
        from fibona.agent.tools import Toolbox

        toolbox = Toolbox(options["tools"], session.call_back)
    if toolbox and options["mcp"]:
        from fibona.agent import mcp_file, mcp_servers

        file = mcp_file.read(options["mcp"], environ)
        writable = [session.workspace, home / "runs", home / "envs", *map(Path, options["allow_write"])]
        toolbox.fingerprint = file.vouch(past, writable, named="mcp" in given)
        connection = connection._replace(
            keys=worth_hiding([*connection.keys, *file.secrets]),
            secrets=worth_hiding([*connection.secrets, *file.secrets]),
        )
        toolbox.tools += mcp_servers.connect(file, stack)
    environments = home / "envs" if options["workspace"] else home / "runs" / session.id / "guest"
    room = threading.Semaphore(MAX_WIDTH)
    return Family(environ, connection, environments, toolbox, room, threading.Lock())
