"""The settings of a run as flags, which win over `FIBONA_<NAME>`, which wins over `config.toml`."""

import json
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fibona.agent import settings
from fibona.agent.settings import CHOICES, COUNTS, FRACTIONS, LISTS, SWITCHES, Settings, flag
from fibona.errors import SetupError
from fibona.models import KEY_VARIABLES
from fibona.store.home import find_home

# Group: setting: its placeholder and help.
FLAGS = {
    "model": {
        "model": ("NAME", "PROVIDER/MODEL (default: the provider whose key is set, else a local Ollama)"),
        "base_url": ("URL", "any compatible server; its key goes in FIBONA_API_KEY"),
        "api": ("", "the wire format (default: the provider's best, else chat)"),
        "effort": ("LEVEL", f"reasoning effort: {', '.join(CHOICES['effort'])} (default: none is sent)"),
        "min_effort": ("LEVEL", "the lowest effort that a cell may ask for"),
        "allow_model": ("NAME", "another model of the endpoint that cells may call (repeatable)"),
        "context_window": ("TOKENS", "default: from the catalog or the server"),
        "params": ("NAME=VALUE", "a field for every request, such as temperature=0 (repeatable)"),
        "system_prompt": ("FILE", "replace the self's prompt"),
        "env_file": ("FILE", "read keys and FIBONA_* settings from this file"),
    },
    "work": {
        "workspace": ("FOLDER", "where the agent works (default: the current folder)"),
        "instructions": ("TEXT", "standing guidance"),
        "check": ("COMMAND", "must pass before the task counts as done"),
        "boot": ("BOOT", "standard (the default), minimal, or a file"),
        "body": ("NAME", "a body that workspaces share, or none (default: this workspace's own)"),
        "mcp": ("FILE", "MCP servers, as the usual mcpServers JSON"),
        "runtime": ("", "the language of cells (default: python)"),
        "guest": ("COMMAND", "run the guest on the interpreter that COMMAND starts, such as `ssh box python3`"),
        "python": ("PATH", "the Python of cells (default: the active or the workspace's environment)"),
    },
    "limits (0 lifts one)": {
        "max_cost": ("DOLLARS", "default: 5"),
        "max_tokens": ("N", "default: 5 million where the price is unknown"),
        "max_cells": ("N", "default: 500"),
        "max_repairs": ("N", "in a row; default: 8"),
        "max_time": ("SECONDS", "default: none"),
        "cell_timeout": ("SECONDS", "not counting waits for the model or the user; default: 600"),
        "max_memory": ("MIB", "default: half the machine's"),
    },
    "sandbox": {
        "sandbox": ("", "default: auto"),
        "no_network": ("", "cut cells off from the network"),
        "read_only": ("", "cells cannot write the workspace"),
        "allow_read": ("PATH", "let cells read this too (repeatable)"),
        "allow_write": ("PATH", "let cells write this too (repeatable)"),
        "env": ("NAME[=VALUE]", "give cells this environment variable (repeatable)"),
    },
}
NAMES = [name for group in FLAGS.values() for name in group]
REPEATED = (*LISTS, "params")
YES_OR_NO = {"1": True, "true": True, "yes": True, "on": True, "0": False, "false": False, "no": False, "off": False}


def add_settings(parser: ArgumentParser, *, without: Collection[str] = ()) -> None:
    for title, flags in FLAGS.items():
        group = parser.add_argument_group(title)
        for name, (placeholder, about) in flags.items():
            if name in SWITCHES:
                group.add_argument(flag(name), action="store_const", const=True, help=about)
            elif name not in without:
                action = "append" if name in REPEATED else "store"
                placeholder = placeholder or "|".join(CHOICES[name])
                group.add_argument(flag(name), dest=name, action=action, metavar=placeholder, help=about)


def read_settings(arguments: Namespace, *, resuming: bool = False) -> Settings:
    """A resumed run keeps its own settings, but for flags and for limits in the environment."""
    flags = {name: value for name in NAMES if (value := getattr(arguments, name, None)) is not None}
    config, keys = _config(find_home(os.environ) / "config.toml")
    env_file = flags.get("env_file") or os.environ.get("FIBONA_ENV_FILE") or config.get("env_file")
    base = {**keys, **os.environ}
    environ = settings.environment(settings.checked({"env_file": env_file, "environ": base}))
    variables = {name: environ.get(_variable(name)) for name in NAMES}
    chosen = {name: _listed(name, text) for name, text in variables.items() if text}
    if resuming:
        chosen = {name: value for name, value in chosen.items() if name in settings.LIMITS}
    else:
        # The server in the file is for the model in the file, and another provider's model must not be sent to it.
        if "model" in config and ({**chosen, **flags}.get("model") or config["model"]) != config["model"]:
            provider = {**chosen, **flags}["model"].partition("/")[0]
            config = _without_endpoint(config, provider)
        chosen = {"workspace": ".", "body": "workspace", **config, **chosen}
    values = {name: _typed(name, value) for name, value in {**chosen, **flags}.items()}
    for name in chosen.keys() - flags.keys():
        try:
            settings.checked({name: values[name]})
        except SetupError as error:
            source = _variable(name) if variables[name] else find_home(os.environ) / "config.toml"
            raise SetupError(f"{source}: {error}") from None
    return settings.checked({**values, "env_file": env_file, "environ": base})


def workspace_of(arguments: Namespace) -> Path:
    return Path(arguments.workspace or os.environ.get("FIBONA_WORKSPACE") or ".").expanduser().resolve()


def _variable(name: str) -> str:
    return f"FIBONA_{flag(name)[2:].replace('-', '_').upper()}"


def _without_endpoint(config: dict[str, Any], provider: str) -> dict[str, Any]:
    from fibona.models import PROVIDERS

    return {
        name: value for name, value in config.items() if provider not in PROVIDERS or name not in ("base_url", "api")
    }


def _listed(name: str, text: str) -> str | list[str]:
    if name not in REPEATED:
        return text
    separator = os.pathsep if name in ("allow_read", "allow_write") else ","
    return [entry.strip() for entry in text.split(separator) if entry.strip()]


def _typed(name: str, value: Any) -> Any:
    """Text as the type that the setting has. What does not convert is left for `checked` to refuse."""
    if name == "params" and not isinstance(value, Mapping):
        return dict(map(_param, value if isinstance(value, list) else [value]))
    if not isinstance(value, str):
        return value
    if name in SWITCHES:
        return YES_OR_NO.get(value.strip().lower(), value)
    if name in FRACTIONS or name in COUNTS:
        try:
            return float(value)
        except ValueError:
            return value
    return Path(value).expanduser() if name == "system_prompt" else value


def _param(text: object) -> tuple[str, object]:
    name, equals, value = str(text).partition("=")
    if not (name.strip() and equals):
        raise SetupError(f"--param takes NAME=VALUE, such as temperature=0, not {text!r}.")
    try:
        return name.strip(), json.loads(value)
    except (ValueError, RecursionError):
        return name.strip(), value


def _config(path: Path) -> tuple[dict[str, Any], dict[str, str]]:
    """The file's settings, and its `[keys]` table as environment variables."""
    if not path.exists():
        return {}, {}
    import tomllib

    try:
        table = tomllib.loads(settings.read_text(path, "config.toml"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SetupError(f"{path} is not valid TOML: {error}.") from None
    config = {key.lower().replace("-", "_"): value for key, value in table.items()}
    if len(config) < len(table):
        raise SetupError(f"{path} has one setting twice, in different spellings. Keep one.")
    config = {"params" if name == "param" else name: value for name, value in config.items()}
    keys = config.pop("keys", {})
    if not isinstance(keys, dict) or any(name.upper() not in KEY_VARIABLES for name in keys):
        raise SetupError(f"{path}: the [keys] table takes only {', '.join(KEY_VARIABLES)}.")
    for name in config.keys() - set(NAMES):
        raise SetupError(f"{path}: there is no setting {name!r}.{settings.suggestion(name, NAMES)}")
    # Relative to the file, so that no workspace can supply one.
    for name in ("env_file", "system_prompt", "mcp", "boot"):
        if isinstance(value := config.get(name), str) and value.lower() not in settings.BOOTS:
            config[name] = str(path.parent / os.path.expanduser(value))
    return config, {name.upper(): str(key) for name, key in keys.items()}
