"""What an editor hands over, as a session takes it."""

import json
import mimetypes
import os
from base64 import b64decode
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote

from acp import schema

from fibona.agent.settings import Settings
from fibona.errors import SetupError
from fibona.store.home import find_home, make_home
from fibona.ui.export.markdown import fence_for


def read_prompt(blocks: Sequence[object], folder: Path) -> tuple[str, list[Path]]:
    """The message, and its attachments as files in `folder`."""
    text, files = "", list[Path]()

    def attach(data: str, kind: str | None) -> None:
        files.append(folder / f"attachment-{len(files) + 1}{mimetypes.guess_extension(kind or '') or ''}")
        try:
            files[-1].write_bytes(b64decode(data))
        except ValueError:
            raise SetupError("An attachment is not base64. Attach it again, or name its file.") from None

    for block in blocks:
        match block:
            case schema.TextContentBlock():
                text += block.text
            case schema.ResourceContentBlock():
                text += f" {_place(block.uri)} "
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as file):
                fence = fence_for(file.text)
                text += f"\n{_place(file.uri)}, as the editor has it:\n{fence}\n{file.text}\n{fence}\n"
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as blob):
                attach(blob.blob, blob.mime_type)
            case schema.ImageContentBlock() | schema.AudioContentBlock():
                attach(block.data, block.mime_type)
    return text.strip() or "See what is attached." * bool(files), files


def _place(uri: str) -> str:
    return unquote(uri.removeprefix("file://")) if uri.startswith("file://") else uri


def with_servers(settings: Settings, servers: Sequence[object]) -> Settings:
    """The editor's MCP servers go in a file for the `mcp` setting, unless the user has named one."""
    environ = dict(settings.get("environ", os.environ))

    def unwritten(pairs: Sequence[schema.EnvVariable | schema.HttpHeader]) -> dict[str, str]:
        """These are often keys, so they stay in this process and the file only refers to them."""
        names = {pair.name: f"FIBONA_EDITOR_{len(entries)}_{n}" for n, pair in enumerate(pairs)}
        environ.update({names[pair.name]: pair.value for pair in pairs})
        return {name: f"${{{variable}:-}}" for name, variable in names.items()}

    entries: dict[str, object] = {}
    for server in servers:
        if isinstance(server, schema.McpServerStdio):
            entries[server.name] = {"command": server.command, "args": server.args, "env": unwritten(server.env)}
        elif isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
            entries[server.name] = {"type": server.type, "url": server.url, "headers": unwritten(server.headers)}
    if not entries or settings.get("mcp"):
        return settings
    text, home = json.dumps({"mcpServers": entries}), find_home(environ)
    make_home(home)
    path = home / "editor" / f"{sha256(text.encode()).hexdigest()[:16]}.json"
    path.parent.mkdir(mode=0o700, exist_ok=True)
    (draft := path.with_suffix(f".{os.urandom(4).hex()}")).write_text(text)
    draft.replace(path)  # Another window of the editor may be reading it.
    return {**settings, "mcp": path, "environ": environ}
