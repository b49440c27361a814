"""`fibona`, or `fibona chat`."""

import os
import signal
import termios
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fibona import __version__
from fibona.agent.settings import environment
from fibona.cli.options import add_settings, read_settings
from fibona.core.text import worth_hiding
from fibona.errors import SetupError
from fibona.models import keys_in
from fibona.store.home import find_home, make_home


def chat_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--confirm", action="store_true", help="show each cell, and wait for yes, no or an edit")
    parser.add_argument(
        "--resume", nargs="?", const="", metavar="RUN", help="open a run again (default: the latest in this workspace)"
    )
    add_settings(parser)


def chat(arguments: Namespace) -> int:
    if not (os.isatty(0) and os.isatty(1)) or os.environ.get("TERM") == "dumb":
        raise SetupError('The chat needs a terminal. In a script or a pipe, use `fibona run "TASK"`.')
    settings, home = read_settings(arguments), find_home(os.environ)
    workspace, environ = Path(settings["workspace"] or "."), environment(settings)
    make_home(home)

    from fibona.ui.chat.completion import Offers
    from fibona.ui.chat.history import InputHistory
    from fibona.ui.chat.screen import Listener, Screen

    keys = worth_hiding(keys_in(environ))
    screen = Screen(InputHistory(home / "history", keys), Offers(workspace))
    screen.finished += _banner(workspace)
    conversation = None

    def connect() -> Listener:
        from fibona.ui.chat.conversation import Conversation

        nonlocal conversation
        conversation = Conversation(
            screen,
            lambda resuming: read_settings(arguments, resuming=resuming),
            home,
            arguments.resume,
            arguments.confirm,
        )
        return conversation

    def end(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # So that another ends the process at once.
        screen.post(screen.leave)
        if conversation:
            conversation.cancel()

    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, end)
    try:
        screen.run(connect)
    except (EOFError, OSError, termios.error):
        if os.isatty(1):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # The terminal is gone, and the session must still be saved.
    finally:
        run = conversation and conversation.close()
    if conversation and conversation.trouble:
        raise conversation.trouble
    if run:
        print(f"\nTo go on: fibona --resume {run}")
    return 0


def _banner(workspace: Path) -> list[str]:
    from fibona.ui.chat.look import GOLD, GREY, ink

    home = Path.home()
    place = f"~/{workspace.relative_to(home)}" if home in workspace.parents else str(workspace)
    beside = [f"{ink('Fibona', bold=True)} {ink(__version__, GREY)}", ink("An agent that writes its own loop", GREY)]
    spiral = ["╭─────╮", "│ ╭─╮ │", "│ ╰───╯"]
    return ["", *(f"{ink(turn, GOLD)}  {text}" for turn, text in zip(spiral, [*beside, ink(place, GREY)], strict=True))]
