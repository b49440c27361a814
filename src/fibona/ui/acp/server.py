"""The methods that an editor calls. A session's id is that of its run."""

import asyncio
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, cast

import acp
from acp import RequestError, schema

from fibona import __version__
from fibona.agent.archive import Archive
from fibona.agent.settings import Settings
from fibona.core.events import Event
from fibona.errors import FibonaError, SetupError
from fibona.ui.acp.conversation import Conversation
from fibona.ui.acp.handover import with_servers
from fibona.ui.acp.updates import Updates
from fibona.ui.escapes import harmless

#: Gives the settings of a session, and is told whether that is `resuming`.
ReadSettings = Callable[..., Settings]


@contextmanager
def _explained() -> Iterator[None]:
    """Editors show an error's message and hide its data."""
    try:
        yield
    except FibonaError as error:
        raise RequestError(-32602 if isinstance(error, SetupError) else -32603, harmless(str(error))) from None


def _past(run: str) -> list[Event]:
    with Archive() as archive:
        return archive.journal.events(archive.journal.find(run))


class Server:
    def __init__(self, settings: ReadSettings) -> None:
        self._settings = settings
        self._open: dict[str, Conversation] = {}

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = conn

    async def initialize(self, protocol_version: int, **_: Any) -> schema.InitializeResponse:
        capabilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
        )
        about = schema.Implementation(name="fibona", title="Fibona", version=__version__)
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION, agent_capabilities=capabilities, agent_info=about
        )

    async def new_session(self, cwd: str, mcp_servers: Sequence[object] = (), **_: Any) -> schema.NewSessionResponse:
        return schema.NewSessionResponse(session_id=(await self._start(cwd, mcp_servers, None)).session.id)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[object] = (), **_: Any
    ) -> schema.LoadSessionResponse:
        with _explained():
            past, updates = await asyncio.to_thread(_past, session_id), Updates(past=True)
        if session_id not in self._open:
            await self._start(cwd, mcp_servers, session_id)
        for event in past:
            for update in updates.of(event):
                await self._editor.session_update(session_id, update)
        return schema.LoadSessionResponse()

    async def prompt(self, session_id: str, prompt: Sequence[object], **_: Any) -> schema.PromptResponse:
        if session_id not in self._open:
            raise RequestError(-32002, f"Session {session_id!r} is not open. Load it, or start a new one.")
        with _explained():
            reason = await self._open[session_id].prompt(prompt, partial(self._editor.session_update, session_id))
        return schema.PromptResponse(stop_reason=reason)

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session_id in self._open:
            self._open[session_id].cancel()

    async def close(self) -> None:
        await asyncio.gather(*(asyncio.to_thread(each.session.close) for each in self._open.values()))

    async def _start(self, cwd: str, servers: Sequence[object] | None, resume: str | None) -> Conversation:
        with _explained():
            settings = with_servers({**self._settings(resuming=resume is not None), "workspace": cwd}, servers or ())
            conversation = await asyncio.to_thread(Conversation, settings, resume, asyncio.get_running_loop())
        self._open[resume or conversation.session.id] = conversation
        return conversation


async def serve(settings: ReadSettings) -> None:
    """Until the editor closes standard input or sends a signal. Then every session saves its variables."""
    server = Server(settings)
    # The SDK answers "method not found" for the optional methods that `Server` leaves out.
    serving = asyncio.create_task(acp.run_agent(cast(acp.Agent, server)))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
    try:
        with suppress(asyncio.CancelledError):
            await serving
    finally:
        await server.close()
