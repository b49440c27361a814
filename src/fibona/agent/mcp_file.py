"""The file that `--mcp` names: its servers, their secrets, and whether a resume may trust it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from hashlib import file_digest, sha256
from pathlib import Path
from typing import NamedTuple

from fibona.agent.settings import read_text
from fibona.core import events
from fibona.core.records import Json
from fibona.core.text import worth_hiding
from fibona.errors import SetupError

SECRET_NAME = r"(?i:key|token|secret|passw|auth|credential|cookie)"
TRANSPORTS = {"stdio": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
EXAMPLE = '{"mcpServers": {"NAME": {"command": "...", "args": []}}}'


class Server(NamedTuple):
    name: str
    transport: str
    #: The command and its arguments, or the URL alone.
    words: list[str]
    #: Its environment, or its headers.
    values: dict[str, str]
    folder: Path


class McpFile(NamedTuple):
    path: Path
    text: str
    servers: list[Server]
    secrets: list[str]

    def vouch(self, past: Sequence[events.Event], writable: Sequence[Path], *, named: bool) -> str:
        """Return the fingerprint of what would run. Refuse if a cell of this run may have changed that."""
        exposed = [
            path
            for server in self.servers
            for word in server.words
            if os.path.isfile(path := server.folder / word) and _within(path, writable)
        ]
        # Data changes as the servers work, so only programs count.
        programs = [p for p in exposed if os.access(p, os.X_OK) or re.fullmatch(r"\.(py|[cm]?[jt]s|sh|rb)", p.suffix)]
        digest = sha256(self.text.encode())
        for path in programs:
            with open(path, "rb") as file:
                digest.update(file_digest(file, "sha256").digest())
        before = [event.text for event in past if isinstance(event, events.Kept) and event.name == "mcp"]
        trusted = named and not programs and not _within(self.path, writable)
        if before and before[-1] not in ("", digest.hexdigest()) and not trusted:
            raise SetupError(
                f"{self.path}, or a program that it names, has changed since this run started, and its commands run "
                "outside the sandbox. Review them, move them out of the workspace, and resume with `--mcp FILE`."
            )
        return digest.hexdigest()


def _within(path: Path, folders: Sequence[Path]) -> bool:
    return any(place.is_relative_to(folder) for place in (path, path.resolve()) for folder in folders)


def read(path: str, environ: Mapping[str, str]) -> McpFile:
    if os.path.exists(path) and not os.path.isfile(path):
        raise SetupError(f"--mcp: {path} is not a file. Name one that holds {EXAMPLE}.")
    text = read_text(path, "--mcp")
    try:
        table = _lowered(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise SetupError(f"--mcp: {path} is not JSON: {error}.") from None
    if not isinstance(entries := table.get("mcpservers", table.get("servers")), dict):
        raise SetupError(f"--mcp: {path} lists no servers. It should look like {EXAMPLE}.")
    used: dict[str, str] = {}

    def expand(value: object) -> str:
        def lookup(match: re.Match[str]) -> str:
            if match[1] not in environ and match[2] is None:
                raise SetupError(f"--mcp: {path} uses ${{{match[1]}}}, which is not set. Export it.")
            return used.setdefault(match[1], environ.get(match[1]) or match[2] or "")

        plain = value if isinstance(value, str) else json.dumps(value)
        return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}", lookup, plain)

    servers = []
    for name, fields in ((name, _lowered(entry)) for name, entry in entries.items()):
        if fields.get("disabled"):
            continue
        command, url, args = fields.get("command"), fields.get("url"), fields.get("args") or []
        values = fields.get("env" if command else "headers") or {}
        kind = re.sub("[-_]", "", str(fields.get("type") or ("stdio" if command else "http")).lower())
        shaped = name and isinstance(command or url, str) and isinstance(args, list) and isinstance(values, dict)
        if not shaped or kind not in TRANSPORTS or (kind == "stdio") != bool(command):
            raise SetupError(
                f'--mcp: server {name!r} in {path} needs a "command" (with a list "args" and an object "env"), or a '
                '"url" (with an object "headers", and "type" http or sse).'
            )
        words = [os.path.expanduser(expand(word)) for word in ([command, *args] if command else [url])]
        # Not the workspace, where `npx` or `python -m` would find what a cell has left.
        folder = Path(path).parent / os.path.expanduser(expand(fields.get("cwd") or "."))
        servers.append(Server(name, TRANSPORTS[kind], words, {key: expand(v) for key, v in values.items()}, folder))
    pairs = [*used.items(), *(pair for server in servers for pair in _named_values(server))]
    return McpFile(Path(path), text, servers, worth_hiding(secret for pair in pairs for secret in _secrets(*pair)))


def _lowered(table: Json) -> dict[str, Json]:
    return {key.lower(): value for key, value in table.items()} if isinstance(table, dict) else {}


def _named_values(server: Server) -> Iterator[tuple[str, str]]:
    yield from server.values.items()
    line = " ".join([*server.words, *server.values.values()])
    yield from re.findall(rf"(?:^|[ ?&])(-*[\w-]*{SECRET_NAME}[\w-]*)=([^\s&]+)", line)
    yield from re.findall(rf" (--[\w-]*{SECRET_NAME}[\w-]*) ([^\s-]\S*)", line)
    yield from (("password", found) for found in re.findall(r"://[^/\s:]*:([^/\s@]+)@", line))
    yield from (("token", found) for found in re.findall(r"(?i)\b(?:bearer|basic) (\S+)", line))


def _secrets(name: str, value: str) -> list[str]:
    """A secret is blanked wherever it turns up, so a path, an address or a region must not be taken for one."""
    if re.match(r"\w+://", value) or (os.sep in value and os.path.exists(os.path.expanduser(value))):
        return []
    return [value] if re.search(SECRET_NAME, name) or re.fullmatch(r"(?=.*\d)[\w+=-]{16,}", value) else []
