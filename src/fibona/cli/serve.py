"""`fibona serve`."""

import os
import sys
import threading
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack
from pathlib import Path

from fibona.agent import parts
from fibona.agent.settings import DEFAULTS, Settings, environment
from fibona.cli.options import add_settings, read_settings
from fibona.cli.running import stopping_on_signals
from fibona.errors import SetupError


def serve_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=0, metavar="N", help="on 127.0.0.1 (default: any that is free)")
    add_settings(parser)


def serve(arguments: Namespace) -> int:
    # Here, so that `--help` and completion do not load the page.
    from fibona.ui.web.api import Api, Setup
    from fibona.ui.web.server import Server

    if not 0 <= arguments.port < 1 << 16:
        raise SetupError(f"--port is from 1 to 65535, not {arguments.port}.")
    new, resumed = read_settings(arguments), read_settings(arguments, resuming=True)
    _refuse_readable_output(new)
    setup = Setup(new, resumed, *_find_model(new))
    with (
        stopping_on_signals() as cancel,
        Api(setup) as api,
        Server(api, arguments.port, _announce_again) as server,
    ):
        print(server.access.url, flush=True)
        news = f"New runs use {setup.model}." if setup.model else "No model is set up, so the page plays the demo."
        print(f"Open that address, and keep it to yourself. {news} Ctrl-C stops.", file=sys.stderr)
        threading.Thread(target=server.serve_forever, args=(0.1,), name="fibona-page").start()
        signalled = threading.Event()
        try:
            with cancel.watching(signalled.set):
                signalled.wait()
        finally:
            server.shutdown()
    return 0


def _find_model(settings: Settings) -> tuple[str | None, str]:
    """Its name, or else how to set one up. A model that is named and cannot be used is an error."""
    try:
        with ExitStack() as stack:
            return parts.connect({**DEFAULTS, **settings}, environment(settings), None, stack).model.name, ""
    except SetupError as error:
        if settings.get("model") or settings.get("base_url"):
            raise
        return None, str(error)


def _refuse_readable_output(settings: Settings) -> None:
    output = Path(os.path.realpath("/dev/fd/1"))
    for folder in (settings["workspace"], *settings.get("allow_read", ()), *settings.get("allow_write", ())):
        if folder and output.is_file() and output.is_relative_to(folder):
            raise SetupError(f"Cells could read the page's token in {output}. Send the output outside {folder}.")


def _announce_again(url: str) -> None:
    print("That address was on a command line, where a cell could see it. Use this one from now on.", file=sys.stderr)
    print(url, flush=True)
