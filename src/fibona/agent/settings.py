"""Every option of a run. Each has the name of its flag, and all but `Connections` are kept for a resume."""

from __future__ import annotations

import math
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, cast

from fibona.core.budget import Limits
from fibona.core.ports import Model
from fibona.core.records import EFFORTS, Json
from fibona.errors import SetupError
from fibona.store.bodies import body_name, changed

PathLike = str | os.PathLike[str]
MAX_TEXT_BYTES = 8 << 20


class Connections(TypedDict, total=False):
    """What belongs to this process alone."""

    api_key: str | None
    headers: Mapping[str, str]
    #: The folder for the journal and all other state, or None to keep nothing. By default FIBONA_HOME.
    journal: PathLike | None
    #: Answers `input()` in a cell. It may raise `EOFError` to say that nobody can.
    on_input: Callable[[str], str | Awaitable[str]] | None
    tools: Sequence[Callable[..., object]]
    #: In place of `os.environ`.
    environ: Mapping[str, str]


class Settings(Connections, total=False):
    model: str | Model | None
    base_url: str | None
    api: str | None
    effort: str | None
    min_effort: str | None
    allow_model: Sequence[str]
    context_window: int | None
    params: Mapping[str, Json]
    #: The text, or the `Path` of a file that has it.
    system_prompt: str | Path | None
    instructions: str
    boot: PathLike
    #: none, workspace, a shared name, or a tree, which is kept in memory and which the run's saves change in place.
    body: str | dict[str, str]
    mcp: PathLike | None
    runtime: str
    guest: str | None
    python: PathLike | None
    workspace: PathLike | None
    check: str | None
    max_cost: float
    max_tokens: int | None
    max_cells: int
    max_repairs: int
    max_time: float
    cell_timeout: float | None
    max_memory: int | None
    sandbox: str
    no_network: bool
    read_only: bool
    allow_read: Sequence[PathLike]
    allow_write: Sequence[PathLike]
    #: Names to pass on and `NAME=VALUE`s, or a mapping.
    env: Sequence[str] | Mapping[str, str]
    env_file: PathLike | None


CELL_TIMEOUT = 600
BOOTS = ("standard", "minimal")
CHOICES = {
    "api": ("responses", "chat", "messages"),
    "effort": EFFORTS,
    "min_effort": EFFORTS,
    "runtime": ("python", "node", "micropython"),
    "sandbox": ("auto", "bubblewrap", "landlock", "seatbelt", "none"),
}
LIMITS = tuple(f"max_{name}" for name in Limits._fields)
FRACTIONS = ("max_cost", "max_time", "cell_timeout")
COUNTS = ("max_tokens", "max_cells", "max_repairs", "max_memory", "context_window")
LISTS = ("allow_model", "allow_read", "allow_write", "env")
SWITCHES = ("no_network", "read_only")
DEFAULTS: dict[str, Any] = {
    **{name: None for name in Settings.__annotations__ if name not in ("journal", "environ")},
    **dict(zip(LIMITS, Limits(), strict=True)),
    **dict.fromkeys([*LISTS, "tools"], ()),
    **dict.fromkeys(SWITCHES, False),
    "headers": {},
    "params": {},
    "instructions": "",
    "boot": "standard",
    "body": "none",
    "runtime": "python",
    "sandbox": "auto",
}


def flag(name: str) -> str:
    return "--param" if name == "params" else "--" + name.replace("_", "-")


def checked(given: Mapping[str, Any]) -> Settings:
    """The settings in one spelling, with absolute paths. Those that are None are left out, as not given."""
    for name in given.keys() - Settings.__annotations__.keys():
        raise SetupError(f"There is no setting {name!r}.{suggestion(name, list(Settings.__annotations__))}")
    kept = {name: value for name, value in given.items() if value is not None or name == "journal"}
    return cast(Settings, {name: _checked(name, value) for name, value in kept.items()})


def suggestion(name: str, known: Sequence[str]) -> str:
    from difflib import get_close_matches

    return "".join(f" Did you mean {close!r}?" for close in get_close_matches(name, known, n=1))


def _checked(name: str, value: Any) -> Any:
    if name in CHOICES:
        if (value := str(value).strip().lower()) not in CHOICES[name]:
            raise SetupError(f"{flag(name)} is one of {', '.join(CHOICES[name])}, not {value!r}.")
    elif name in FRACTIONS or name in COUNTS:
        number = isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf
        if not number or (name in COUNTS and value != int(value)):
            kind = "whole number" if name in COUNTS else "number"
            raise SetupError(f"{flag(name)} takes a plain {kind}, 0 or more, not {value!r}.")
        # No wait can be longer than about a century.
        value = int(value) if name in COUNTS else min(value, 1e9)
    elif name in SWITCHES and not isinstance(value, bool):
        raise SetupError(f"{flag(name)} is true or false, not {value!r}.")
    elif name in LISTS:
        value = [f"{key}={text}" for key, text in value.items()] if isinstance(value, Mapping) else value
        entries = [_text(name, entry) for entry in (value if isinstance(value, list | tuple | set) else [value])]
        value = [_existing(name, entry) for entry in entries] if name in ("allow_read", "allow_write") else entries
    elif name == "boot":
        value = value.lower() if isinstance(value, str) and value.lower() in BOOTS else _absolute(name, value)
    elif name in ("workspace", "env_file", "mcp") or (name == "journal" and value is not None):
        value = _absolute(name, value)
    elif name == "system_prompt" and isinstance(value, os.PathLike):
        value = read_text(value, flag(name))
    elif name == "body" and isinstance(value, dict):
        changed({}, dict(value))
    elif name == "body":
        body_name(value := _text(name, value).strip().lower(), ".")
    elif name == "python":
        value = _text(name, value)
        value = os.path.abspath(os.path.expanduser(value)) if os.sep in value or os.path.exists(value) else value
    elif name in ("base_url", "instructions", "guest", "check", "system_prompt") or (
        name == "model" and not hasattr(value, "complete")
    ):
        value = _text(name, value)
    elif name in ("params", "headers") and not isinstance(value, Mapping):
        raise SetupError(f"{name} maps names to values, and {value!r} does not.")
    return value


def _text(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike) or "\0" in (text := os.fspath(value)):
        raise SetupError(f"{flag(name)} takes text, not {value!r}.")
    return str(text)


def _absolute(name: str, value: object) -> str:
    return os.path.realpath(os.path.expanduser(_text(name, value)))


def _existing(name: str, value: str) -> str:
    if not os.path.exists(path := _absolute(name, value)):
        raise SetupError(f"{flag(name)}: {path} does not exist. Create it, or leave it out.")
    return path


def read_text(path: PathLike, what: str) -> str:
    """A file that the user wrote, however their editor saved it."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise SetupError(f"{what}: cannot read {os.fspath(path)}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{what}: {os.fspath(path)} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_TEXT_BYTES:
        raise SetupError(f"{what}: {os.fspath(path)} is over the limit of {MAX_TEXT_BYTES >> 20} MB.")
    return text


def environment(settings: Settings) -> dict[str, str]:
    """The host's environment, with the lines of the `env_file` laid over it."""
    environ = dict(settings.get("environ", os.environ))
    if path := settings.get("env_file"):
        from io import StringIO

        from dotenv.parser import parse_stream

        for line in parse_stream(StringIO(read_text(path, "--env-file"))):
            if line.error:
                number = line.original.line + len(line.original.string) - len(line.original.string.lstrip("\n"))
                raise SetupError(f"--env-file: line {number} of {os.fspath(path)} is not NAME=VALUE. Check its quotes.")
            if line.key and line.value is not None:
                environ[line.key] = line.value
    return environ


def passed_on(env: Sequence[str] | Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    """What `--env` gives to cells."""
    values = {}
    for name, has_value, value in (entry.partition("=") for entry in env):
        if not name or not (has_value or name in environ):
            raise SetupError(f"--env: {name!r} is not set. Export it, or write --env NAME=VALUE.")
        values[name] = value if has_value else environ[name]
    return values


def limits(settings: Mapping[str, Any]) -> Limits:
    return Limits(*(settings[name] for name in LIMITS))
