"""`fibona completion`: a script for each shell, written from the real parser."""

from argparse import SUPPRESS, Action, ArgumentParser, Namespace, _SubParsersAction
from collections.abc import Iterator
from shlex import quote
from typing import NamedTuple

from fibona.cli import build_parser

RUNS = "command fibona runs 2>/dev/null | awk 'NR > 1 {print $1}'"
#: What an argument with this placeholder takes.
KINDS = {"RUN": "runs", "FOLDER": "folders", "DIR": "folders"}
KINDS |= dict.fromkeys(["FILE", "PATH", "BOOT", "SUITE", "TASKS"], "files")


class Value(NamedTuple):
    kind: str = ""
    words: tuple[str, ...] = ()


class Command(NamedTuple):
    #: Such as "fibona body diff".
    path: str
    #: Its flags and its own commands, each with its help.
    offers: dict[str, str]
    #: What follows each flag that takes a value, and under "" what follows none.
    values: dict[str, Value]


def _value(action: Action) -> Value:
    name = str(action.metavar or action.dest.upper())
    words = action.choices or (name.split("|") if "|" in name else ())
    return Value(KINDS.get(name, ""), tuple(map(str, words)))


def _commands(parser: ArgumentParser, path: str = "fibona") -> Iterator[Command]:
    command = Command(path, {}, {})
    for action in parser._actions:
        if isinstance(action, _SubParsersAction):
            about = {choice.dest: choice.help or "" for choice in action._choices_actions}
            for name, inner in action.choices.items():
                command.offers[name] = about.get(name, "")
                yield from _commands(inner, f"{path} {name}")
        elif action.help != SUPPRESS:
            command.offers.update(dict.fromkeys(action.option_strings, (action.help or "").replace("%%", "%")))
            for flag in (action.option_strings or [""]) if action.nargs != 0 else ():
                command.values.setdefault(flag, _value(action))
    yield command


def _all_commands() -> list[Command]:
    *inner, top = _commands(build_parser())
    for chat in (command for command in inner if command.path == "fibona chat"):
        top = Command(top.path, chat.offers | top.offers, chat.values)  # `fibona --model X` opens the chat.
    return [top, *inner]


def _lookup(commands: list[Command], *, described: bool) -> str:
    """Bash and zsh share this. From `before`, the words so far, and `current`, it sets `offers` and `kind`."""

    def offer(offers: dict[str, str]) -> str:
        entries = (f"{name}:{about}" if described and about else name for name, about in offers.items())
        return f"offers=({' '.join(map(quote, entries))})"

    def take(value: Value, more: dict[str, str]) -> str:
        return f"kind={quote(value.kind)}; {offer(dict.fromkeys(value.words, '') | more)}"

    cases = []
    for path, offers, values in commands:
        flags = {name: about for name, about in offers.items() if name.startswith("-")}
        names = {name: about for name, about in offers.items() if name not in flags}
        cases += [f"{quote(f'{path},{flag},')}*) {take(value, {})};;" for flag, value in values.items() if flag]
        cases.append(f"{quote(f'{path},')}*,-) {offer(flags)};;")
        cases.append(f"{quote(f'{path},')}*) {take(values.get('', Value()), names)};;")
    paths, lines = "|".join(quote(command.path) for command in commands), "\n    ".join(cases)
    return f"""\
  local at=fibona word last= kind=
  local -a offers
  for word in "${{before[@]}}"; do
    case "$at $word" in {paths}) at="$at $word";; esac
    [[ $word == = ]] || last=$word
  done
  case "$at,$last,${{current:0:1}}" in
    {lines}
  esac
  [[ $kind == runs ]] && offers+=($({RUNS}))"""


def _bash(commands: list[Command]) -> str:
    return f"""\
# Add to ~/.bashrc: eval "$(fibona completion bash)"
_fibona() {{
  local current=${{COMP_WORDS[COMP_CWORD]#=}} before=("${{COMP_WORDS[@]:1:COMP_CWORD-1}}")
  local IFS=$'\\n'
{_lookup(commands, described=False)}
  COMPREPLY=($(compgen -W "${{offers[*]}}" -- "$current"))
  case $kind in
    files) compopt -o default 2>/dev/null;;
    folders) compopt -o dirnames 2>/dev/null;;
  esac
  return 0
}}
complete -F _fibona fibona"""


def _zsh(commands: list[Command]) -> str:
    return f"""\
#compdef fibona
# Add to ~/.zshrc, after compinit: eval "$(fibona completion zsh)"
_fibona() {{
  local -a before=("${{(@)words[2,CURRENT-1]}}")
  compset -P 1 '--*=' && before+=("${{IPREFIX%=}}")
  local current=$PREFIX
{_lookup(commands, described=True)}
  case $kind in
    files) _files;;
    folders) _files -/;;
    *) _describe fibona offers;;
  esac
}}
if [[ $funcstack[1] == _fibona ]]; then _fibona "$@"; else compdef _fibona fibona; fi"""


def _fish(commands: list[Command]) -> str:
    def text(words: str) -> str:
        return "'" + words.replace("\\", "\\\\").replace("'", "\\'") + "'"

    def take(value: Value) -> str:
        source = {"runs": f"({RUNS})", "folders": "(__fish_complete_directories)"}.get(value.kind)
        return "-F" if value.kind == "files" else f"-f -a {text(source or ' '.join(value.words))}"

    lines = [
        "# Save as ~/.config/fish/completions/fibona.fish",
        "function __fibona_at",
        "    set -l at fibona",
        "    for word in (commandline -opc)[2..-1]",
        f'        contains -- "$at $word" {" ".join(text(each.path) for each in commands)}; and set at "$at $word"',
        "    end",
        '    test "$at" = "$argv"',
        "end",
        "complete -c fibona -f",
    ]
    for path, offers, values in commands:
        start = f"complete -c fibona -n '__fibona_at {path}'"
        for name, about in offers.items():
            what = f"-l {name[2:]}" if name[:2] == "--" else f"-s {name[1:]}" if name[0] == "-" else f"-a {name}"
            lines.append(f"{start} {what}{f' -r {take(values[name])}' if name in values else ''} -d {text(about)}")
        lines += [f"{start} {take(values[''])}"] if "" in values else []
    return "\n".join(lines)


SHELLS = {"bash": _bash, "zsh": _zsh, "fish": _fish}


def completion_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=SHELLS, help="the script's first lines say where it goes")


def completion(arguments: Namespace) -> int:
    print(SHELLS[arguments.shell](_all_commands()))
    return 0
