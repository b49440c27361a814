"""MCP servers as tools, through the official SDK. They all share one event loop, on a thread of its own."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from importlib.util import find_spec
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, TextIO

from fibona.agent.mcp_file import McpFile, Server
from fibona.agent.tools import Tool
from fibona.core.cancel import Cancel
from fibona.core.records import Json
from fibona.core.text import scrub
from fibona.errors import CellError, SetupError

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal
    from mcp import Client

# `npx` and `uvx` may have to fetch the server first.
START_SECONDS = 90
MAX_TOOLS = 2000
TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "array": "list", "object": "dict"}


def connect(file: McpFile, stack: ExitStack) -> list[Tool]:
    """Start all servers at once, and return their tools. They end with `stack`."""
    if find_spec("mcp") is None:
        raise SetupError('--mcp needs the MCP SDK. In the clone, run `pip install ".[mcp]"`.')
    from anyio.from_thread import start_blocking_portal

    # With no handler, `logging` would print the SDK's tracebacks, and what they quote, among the progress.
    if not (logger := logging.getLogger("mcp")).handlers:
        logger.addHandler(logging.NullHandler())
    logs = [stack.enter_context(TemporaryFile("a+", errors="replace")) for _ in file.servers]  # noqa: SIM115
    portal = stack.enter_context(start_blocking_portal(name="fibona-mcp"))
    starts = [Future[list[Tool]]() for _ in file.servers]
    for server, log, started in zip(file.servers, logs, starts, strict=True):
        stack.callback(portal.start_task_soon(_keep_open, portal, server, log, started).cancel)
    tools, deadline = [], time.monotonic() + START_SECONDS
    for server, log, started in zip(file.servers, logs, starts, strict=True):
        try:
            tools += started.result(max(deadline - time.monotonic(), 0))
        except Exception as error:
            cause = _cause(error) if started.done() else f"it did not answer in {START_SECONDS} seconds"
            log.seek(0)
            said = scrub(log.read(1 << 20), file.secrets).strip()[-1500:]
            problem = f"The MCP server {server.name!r} could not start: {scrub(cause, file.secrets)}."
            raise SetupError(f"{problem} Check its entry in {file.path}.\n{said}".strip()) from None
    return tools


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error).rstrip(".") or type(error).__name__


async def _keep_open(portal: BlockingPortal, server: Server, log: TextIO, started: Future[list[Tool]]) -> None:
    """One task from start to end, as the SDK's cancel scopes require."""
    from anyio import sleep_forever
    from mcp import Client

    try:
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(Client(await _transport(server, log, stack)))
            page = await client.list_tools()
            listed = list(page.tools)
            while page.next_cursor and page.tools and len(listed) < MAX_TOOLS:
                page = await client.list_tools(cursor=page.next_cursor)
                listed += page.tools
            started.set_result([_tool(portal, client, server.name, tool) for tool in listed])
            await sleep_forever()
    except Exception as error:
        if not started.done():
            started.set_exception(error)


async def _transport(server: Server, log: TextIO, stack: AsyncExitStack) -> Any:
    first, *rest = server.words
    if server.transport == "stdio":
        from mcp.client.stdio import StdioServerParameters, stdio_client

        return stdio_client(StdioServerParameters(command=first, args=rest, env=server.values, cwd=server.folder), log)
    if server.transport == "sse":
        from mcp.client.sse import sse_client

        return sse_client(first, server.values)
    from httpx2 import AsyncClient, Timeout
    from mcp.client.streamable_http import streamable_http_client

    # The cell's own timeout bounds a call.
    http = await stack.enter_async_context(AsyncClient(headers=server.values, timeout=Timeout(30, read=None)))
    return streamable_http_client(first, http_client=http)


def _tool(portal: BlockingPortal, client: Client, server: str, tool: Any) -> Tool:
    schema = tool.input_schema
    required = schema.get("required") or []
    fields = {
        name: field if isinstance(field, dict) else {} for name, field in (schema.get("properties") or {}).items()
    }
    names = sorted(fields, key=lambda name: name not in required)
    parameters: list[dict[str, Json]] = [{"name": name, "kind": 1, "type": _type(fields[name])} for name in names]
    for parameter in parameters:
        if parameter["name"] not in required:
            parameter["default"] = repr(fields[parameter["name"]].get("default"))
    notes = [f"{name}: {fields[name]['description']}" for name in names if fields[name].get("description")]
    if "$defs" in schema or any(word in json.dumps(fields) for word in ('"properties"', '"$ref"')):
        notes.append(f"The arguments' schema: {json.dumps(schema)}")
    # The SDKs wrap a result that is not an object.
    wrapped = list((tool.output_schema or {}).get("properties", {})) == ["result"]

    def run(args: list[Json], named: dict[str, Json], cancel: Cancel) -> Json:
        arguments = dict(zip(names, args, strict=False))
        if len(args) > len(names) or arguments.keys() & named.keys():
            raise CellError(f"it takes each of these once: {', '.join(names) or 'nothing'}")
        future = portal.start_task_soon(partial(client.call_tool, tool.name, arguments | named))
        with cancel.watching(future.cancel):
            try:
                result = future.result()
            except Exception as error:
                cancel.check()
                raise CellError(_cause(error)) from None
        return _value(result, wrapped)

    return Tool(server, tool.name, "\n".join([(tool.description or "").strip(), *notes]).strip(), parameters, run)


def _type(field: Mapping[str, Json]) -> str:
    if isinstance(field.get("enum"), list):
        return " | ".join(map(repr, field["enum"]))
    if options := field.get("anyOf") or field.get("oneOf"):
        return " | ".join(_type(option) for option in options if isinstance(option, dict))
    kinds = kind if isinstance(kind := field.get("type"), list) else [kind]
    items = f"[{_type(field['items'])}]" if kind == "array" and isinstance(field.get("items"), dict) else ""
    return " | ".join("None" if kind == "null" else TYPES.get(str(kind), "object") for kind in kinds) + items


def _value(result: Any, wrapped: bool) -> Json:
    """The structured result if there is one, else the text, else a list of texts and content parts."""
    parts = [_part(block.model_dump(mode="json", by_alias=True, exclude_none=True)) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    if result.is_error:
        raise CellError("\n".join(texts) or "the server gave no reason")
    if (data := result.structured_content) is not None and len(texts) == len(parts):
        return data["result"] if wrapped and isinstance(data, dict) and "result" in data else data
    return "\n".join(texts) if len(texts) == len(parts) else parts[0] if len(parts) == 1 else parts


def _part(block: dict[str, Json]) -> Json:
    if (kind := block["type"]) in ("image", "audio"):
        return {"type": f"input_{kind}", f"{kind}_url": f"data:{block['mimeType']};base64,{block['data']}"}
    return block.get("resource", block).get("text", block)
