"""Writes commands.md from the real parser: `python docs/commands.py`. A test fails when the page is stale."""

from argparse import SUPPRESS, Action, ArgumentParser, _HelpAction, _SubParsersAction
from collections.abc import Iterator
from pathlib import Path

from fibona.cli import build_parser
from fibona.cli.options import FLAGS, add_settings

OPENING = """\
# The command line

<!-- Written by `python docs/commands.py`. -->

`fibona COMMAND --help` prints the same. A `RUN` is a run's id or the start of one. [Runs](runs.md) has the exit codes.
"""
SETTINGS = """\
## Settings

Each is also `FIBONA_<NAME>` in the environment, a key of [`config.toml`](runs.md#settings), and a keyword of
[`Agent`](library.md).
"""


def spelling(action: Action) -> str:
    value = "" if action.nargs == 0 else str(action.metavar or "|".join(action.choices or [action.dest.upper()]))
    return " ".join(filter(None, [*action.option_strings[-1:], f"[{value}]" if action.nargs == "?" else value]))


def table(actions: list[Action]) -> str:
    rows = [(f"`{spelling(action)}`", action.help or "") for action in actions]
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |\n" for row in rows]
    return "| Argument | Meaning |\n|---|---|\n" + "".join(lines)


def sections(parser: ArgumentParser, settings: dict[str, Action]) -> Iterator[str]:
    for group in (action for action in parser._actions if isinstance(action, _SubParsersAction)):
        about = {choice.dest: choice.help or "" for choice in group._choices_actions}
        for name, command in group.choices.items():
            shown = [a for a in command._actions if not isinstance(a, _HelpAction | _SubParsersAction)]
            own = [a for a in shown if a.help != SUPPRESS and a.help != getattr(settings.get(a.dest), "help", "")]
            text = f"{about[name][0].upper()}{about[name][1:]}."
            if len(shown) - len(own) > len(settings) / 2:
                without = [
                    f"`{a.option_strings[0]}`" for a in settings.values() if a.dest not in {b.dest for b in shown}
                ]
                text += f" Takes the [settings](#settings){', but not ' * bool(without)}{' or '.join(without)}."
            else:
                own = [a for a in shown if a.help != SUPPRESS]
            yield (
                f"## `{command.prog}`\n\n{text} {command.epilog or ''}".rstrip() + "\n" + f"\n{table(own)}" * bool(own)
            )
            yield from sections(command, settings)


def page() -> str:
    add_settings(plain := ArgumentParser(add_help=False))
    settings = {action.dest: action for action in plain._actions}
    groups = (f"### {title.capitalize()}\n\n{table([settings[name] for name in FLAGS[title]])}" for title in FLAGS)
    return "\n".join([OPENING, *sections(build_parser(), settings), SETTINGS, *groups])


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page())
