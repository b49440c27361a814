"""`--guest COMMAND`: any runtime, on an interpreter that the user's command starts outside the sandbox."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from fibona.core.identity import Language
from fibona.sandbox.environment import holds_secret
from fibona.sandbox.policy import Sandbox
from fibona.sandbox.programs import out_of_reach
from fibona.session.runtimes import Runtime, Site
from fibona.session.stream import Boot, StreamTransport
from fibona.session.transport import Transport

__all__ = ["Boot", "as_line", "reach", "sources"]

KEY_NAME = re.compile(r"FIBONA_.*|.*_API_KEY|.*_AUTH_TOKEN|HF_TOKEN")


def reach(
    site: Site, command: str, boot: Boot, language: Language, wake_lines: Mapping[str, str], prelude: str
) -> Runtime:
    environ = {
        name: value
        for name, value in site.environ.items()
        if not (KEY_NAME.fullmatch(name) or holds_secret(value, site.secrets))
    }
    # A cell of an earlier, sandboxed run may have left an `ssh` of its own in the workspace.
    writable = [str(site.workspace), str(site.environments)]
    folders = environ.get("PATH", os.defpath).split(os.pathsep)
    environ["PATH"] = os.pathsep.join(folder for folder in folders if out_of_reach(folder, writable))

    def connect(supervisor: Sandbox) -> Transport:
        return StreamTransport(supervisor, command, environ, boot, site.vault())

    return Runtime(language, wake_lines, prelude, connect, {})


def as_line(value: object) -> str:
    """Not through `frames.encode`: a terminal or a prompt may mangle what is not ASCII."""
    return json.dumps(value) + "\n"


def sources(folder: Path, pattern: str, under: str = "") -> dict[str, str]:
    return {f"{under}{path.relative_to(folder)}": path.read_text("utf-8") for path in folder.glob(pattern)}
