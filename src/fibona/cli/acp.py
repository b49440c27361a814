"""`fibona acp`."""

import os
import sys
from argparse import ArgumentParser, Namespace
from functools import partial
from importlib.util import find_spec

from fibona.cli.options import add_settings, read_settings
from fibona.errors import SetupError


def acp_arguments(parser: ArgumentParser) -> None:
    add_settings(parser, without=("workspace",))


def acp(arguments: Namespace) -> int:
    if find_spec("acp") is None:
        raise SetupError('Serving an editor needs the ACP SDK. In the clone, run `pip install ".[acp]"`.')
    import asyncio

    from fibona.ui.acp.server import serve

    if os.isatty(0):
        print("Waiting for an editor's messages. Add `fibona acp` to your editor as an agent.", file=sys.stderr)
    asyncio.run(serve(partial(read_settings, arguments)))
    return 0
