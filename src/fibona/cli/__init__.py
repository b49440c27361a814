"""The command line. Each command is a function `NAME(arguments)` with a `NAME_arguments(parser)` beside it.

Only the module of the command in use is imported, since imports are most of the time to the first request.
"""

import gc
import os
import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

# Name: its module, and what it does.
COMMANDS = {
    "chat": ("chat", "talk to the agent; the same as `fibona` alone"),
    "run": ("running", "do a task, headless"),
    "resume": ("running", "go on with a run that stopped"),
    "runs": ("records", "list runs, or prune old ones"),
    "show": ("records", "show a run's cells, output and cost"),
    "diff": ("records", "print a run's changes as a patch"),
    "undo": ("records", "put back the files that a run changed"),
    "export": ("export", "write a run as Markdown, a script, a notebook, a page or a trajectory"),
    "serve": ("serve", "watch and start runs in a browser"),
    "acp": ("acp", "serve an editor over the Agent Client Protocol"),
    "body": ("body", "show, compare, revert, export or import what the agent has learned"),
    "batch": ("lab", "do many tasks at once"),
    "eval": ("lab", "measure the pass rate on a suite, or compare two configurations"),
    "evolve": ("lab", "let the agent change its body, and keep only what helps"),
    "suite": ("lab", "write instances of the starter suite"),
    "completion": ("completion", "print the completion script for a shell"),
    "doctor": ("doctor", "check the model, the sandbox, the runtimes and the journal"),
    "demo": ("demo", "watch a short scripted run, with no key and no network"),
}
EXAMPLES = """\
examples:
  fibona                      open the chat
  fibona demo
  fibona run "fix the failing test" --check "pytest -q"
  cat sales.csv | fibona run "which month was best?"
  fibona resume --max-cost 10
"""


def build_parser(only: str | None = None) -> "ArgumentParser":
    """With the arguments of all commands, or of `only` this one."""
    from argparse import ArgumentParser, RawDescriptionHelpFormatter

    from fibona import __version__

    parser = ArgumentParser(
        "fibona",
        description="An agent that writes its own loop.",
        epilog=EXAMPLES,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"fibona {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in [only] if only in COMMANDS else COMMANDS:
        module_name, summary = COMMANDS[name]
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
        )
        if only in (None, name):
            module = import_module(f"fibona.cli.{module_name}")
            getattr(module, f"{name}_arguments")(command)
            command.set_defaults(command=getattr(module, name), flags=list(command._option_string_actions))
    return parser


def _parse(words: list[str]) -> "Namespace":
    from fibona.errors import SetupError

    if words[:1] == ["help"]:
        words = [*words[1:], "--help"]
    if not words or (words[0].startswith("-") and words[0] not in ("-h", "--help", "--version")):
        words = ["chat", *words]
    parser = build_parser(name := words[0])
    arguments, spare = parser.parse_known_args(words) if name in COMMANDS or name.startswith("-") else (None, [])
    if arguments and not spare:
        return arguments
    from fibona.agent.settings import suggestion

    if arguments is None:
        advice = suggestion(name, list(COMMANDS)) or ' For a task, write `fibona run "TASK"`.'
        raise SetupError(f"There is no command {name!r}.{advice} See `fibona --help`.")
    if spare[0].startswith("-"):
        advice = suggestion(spare[0].partition("=")[0], arguments.flags)
    else:
        advice = " Put the command first." if spare[0] in COMMANDS else " Put quotes around text that has spaces."
    raise SetupError(f"`{name}` does not take {' '.join(spare)!r:.200}.{advice} See `fibona {name} --help`.")


def main() -> int:
    # `python -m` puts the current folder on the path, and a cell can write there.
    here = os.path.realpath(".")
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    from fibona.errors import FibonaError
    from fibona.ui.escapes import harmless

    if sys.platform == "win32":
        print("fibona: native Windows is not supported. Run it in WSL 2 (`wsl --install`).", file=sys.stderr)
        return 2
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", dict)(errors="backslashreplace")
    try:
        # What imports make lasts as long as the process, so looking through it for garbage only slows start and exit.
        gc.disable()
        arguments = _parse(sys.argv[1:])
        gc.freeze()
        gc.enable()
        code: int = arguments.command(arguments)
        sys.stdout.flush()
    except FibonaError as error:
        print(f"fibona: {harmless(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python complains when it flushes at exit.
        return 141
    return code
