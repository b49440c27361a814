"""Choosing and starting the parts of a run from its settings: model, sandbox and guest."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from fibona import models
from fibona.agent.settings import BOOTS, CELL_TIMEOUT, Connections, flag, passed_on, read_text
from fibona.core.ports import Model
from fibona.core.records import Json
from fibona.core.text import worth_hiding
from fibona.errors import SetupError
from fibona.sandbox import Policy, Sandbox, open_sandbox
from fibona.session.guest import PersistentGuest, Prelude
from fibona.session.runtimes import Runtime, Site, find_runtime

Options = Mapping[str, Any]
ENDPOINT = ("model", "base_url", "api")
NEED_A_LOCAL_GUEST = ("check", "python", "no_network", "read_only", "allow_read", "allow_write", "env")


class Connection(NamedTuple):
    model: Model
    key_source: str
    #: The keys in use, and those and all other providers' keys.
    keys: list[str]
    secrets: list[str]
    #: The settings that choose the same endpoint again.
    settings: dict[str, str | None]


def connect(options: Options, environ: Mapping[str, str], cache: Path | None, stack: ExitStack) -> Connection:
    others = models.keys_in(environ)
    if hasattr(model := options["model"], "complete"):
        keys = worth_hiding([options["api_key"] or ""])
        return Connection(model, "no key", keys, worth_hiding([*keys, *others]), {"model": model.name})
    names = (*ENDPOINT, "api_key", "headers", "params", "context_window")
    endpoint = models.connect(**{name: options[name] for name in names}, environ=environ, cache=cache)
    stack.callback(endpoint.close)
    # A provider's own address is left out, so that a resume can move to another provider by naming its model.
    settings = {"model": endpoint.spec, "base_url": options["base_url"] and endpoint.base_url}
    settings["api"] = endpoint.api if options["base_url"] else options["api"]
    keys = worth_hiding(endpoint.secrets)
    return Connection(endpoint, endpoint.key_source, keys, worth_hiding([*keys, *others]), settings)


def start_guest(
    options: Options, site: Site, home: Path, given: Path, keys: list[str], stack: ExitStack
) -> tuple[Runtime, Sandbox, PersistentGuest]:
    runtime = find_runtime(options["runtime"], site._replace(secrets=keys))
    policy = Policy(
        site.workspace,
        home,
        site.scratch,
        site.environ,
        own=runtime.own,
        read=[given, *runtime.read, *map(Path, options["allow_read"])],
        write=[*map(Path, options["allow_write"])],
        read_only=options["read_only"],
        network=not options["no_network"],
        env=passed_on(options["env"], site.environ),
        secrets=keys,
        env_file=options["env_file"] and Path(options["env_file"]),
        secret_files=[options["mcp"]] if options["mcp"] else [],
        max_memory=options["max_memory"],
    )
    sandbox = open_sandbox(_mechanism(options), policy)
    stack.callback(sandbox.close)
    preludes = [Prelude("the kit", runtime.prelude)] if options["boot"] == "standard" else []
    guest = PersistentGuest(lambda: runtime.connect(sandbox), runtime.setup, preludes, cell_timeout(options))
    stack.callback(guest.close)
    return runtime, sandbox, guest


def _mechanism(options: Options) -> str:
    """No sandbox can hold a --guest, so whatever relies on one is refused. Its command still ends with the host."""
    if not options["guest"]:
        return str(options["sandbox"])
    for name in (*NEED_A_LOCAL_GUEST, "sandbox"):
        if options[name] and not (name == "sandbox" and options[name] in ("auto", "none")):
            raise SetupError(
                f"{flag(name)} cannot work with --guest, whose cells run outside Fibona's sandbox. "
                "Leave out one of them, or have the guest's command see to it."
            )
    return "none"


def instructions(options: Options) -> str:
    given = options["instructions"] and f"The user's instructions:\n{options['instructions']}"
    check = options["check"] and f"When you quit, the user's check is run and must pass: {options['check']}"
    return "\n\n".join(filter(None, [given, check]))


def cell_timeout(options: Options) -> float:
    return float(CELL_TIMEOUT if options["cell_timeout"] is None else options["cell_timeout"])


def boot_cells(boot: str, runtime: Runtime, first_cell: str | None) -> tuple[str, str]:
    """The boot cell, which a resume has already, and the cell that runs on a new message."""
    if boot in BOOTS:
        return runtime.wake_lines[boot], runtime.wake_lines[boot]
    if first_cell is None and not os.path.exists(boot):
        raise SetupError(f"--boot is {', '.join(BOOTS)} or a file, and there is no file {boot}.")
    return read_text(boot, "--boot") if first_cell is None else first_cell, runtime.wake_lines["file"]


def to_keep(options: Options) -> dict[str, Json]:
    """The settings that a resume starts from."""
    kept = {name: value for name, value in options.items() if name not in Connections.__annotations__}
    if isinstance(kept["body"], dict):
        kept["body"] = "none"  # A body in memory ends with its process.
    return {name: list(value) if isinstance(value, tuple) else value for name, value in kept.items()}
