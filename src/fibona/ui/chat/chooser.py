"""Choosing a model, and keeping the choice and its key in the user's `config.toml`."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from fibona.agent.settings import read_text
from fibona.errors import SetupError
from fibona.models import PROVIDERS, ollama
from fibona.models.route import choose
from fibona.ui.chat.screen import Question

ANY_KEY = "FIBONA_API_KEY"
HOSTED = [provider for provider in PROVIDERS.values() if not provider.self_hosted]
LABELS = [*(provider.title for provider in HOSTED), "Ollama on this machine", "Another compatible server"]


class Choice(NamedTuple):
    model: str
    base_url: str | None
    #: Variable to key, if one was typed.
    keys: dict[str, str]


def ask_for_model(
    ask: Callable[[Question], str], complain: Callable[[str], object], environ: Mapping[str, str]
) -> Choice:
    """Asks until the answers name a model that can be used. Nothing is sent to a provider."""
    options = {str(number): label for number, label in enumerate(LABELS, 1)}
    while True:
        picked = ask(Question("Whose model shall Fibona use?", "Up, Down and Enter, or a number", options, 0, ""))
        try:
            if picked.strip() not in options:
                raise SetupError(f"Choose a number from 1 to {len(options)}.")
            choice = _details(int(picked) - 1, ask, environ)
            choose(choice.model, choice.base_url, None, None, {**environ, ANY_KEY: "", **choice.keys})
        except SetupError as error:
            complain(str(error))
        else:
            return choice


def _details(index: int, ask: Callable[[Question], str], environ: Mapping[str, str]) -> Choice:
    def key(variable: str, title: str, hint: str) -> dict[str, str]:
        typed = ask(Question(title, hint, text="", secret=True)).strip()
        return {variable: typed} if typed else {}

    def model(default: str | None) -> str:
        return ask(Question("Which model?", "Its name, as the server spells it", text=default or "")).strip()

    if index < len(HOSTED):
        provider = HOSTED[index]
        variable = provider.key_variable or ANY_KEY
        hint = "Enter keeps the one that is set" if environ.get(variable) else "Paste it; it is not shown"
        keys = key(variable, f"Your {provider.title} key", hint)
        return Choice(f"{provider.name}/{model(provider.default_model)}", None, keys)
    if index == len(HOSTED):
        if not (first := ollama.first_model(ollama.address(environ), environ)):
            raise SetupError(
                "No Ollama with a model answers. Start it and `ollama pull gpt-oss:20b`, then choose again."
            )
        return Choice(f"ollama/{model(first)}", None, {})
    if not (url := ask(Question("The server's address", "Such as http://localhost:8000/v1", text="")).strip()):
        raise SetupError("A server needs an address.")
    keys = key(ANY_KEY, "Its key", "Enter if it needs none")
    return Choice(model(None), url, keys)


def keep(choice: Choice, path: Path) -> None:
    """Change only these lines, so that the user's other settings and comments stay."""
    text = read_text(path, "config.toml") if path.exists() else ""
    # The former server's address and key must not be used with the new model.
    names = "|".join(["model", "base[-_]url", "api", ANY_KEY, *choice.keys])
    text = re.sub(rf"(?im)^[ \t]*(?:{names})[ \t]*=.*\n?", _unless_quoted, text)
    text = _assignments({"model": choice.model, "base_url": choice.base_url}) + text.rstrip("\n") + "\n" * bool(text)
    if choice.keys:
        header = re.compile(r"(?m)^[ \t]*\[keys\].*\n")
        text += "" if header.search(text) else "\n[keys]\n"
        text = header.sub(lambda found: found[0] + _assignments(choice.keys), text, count=1)
    try:
        tomllib.loads(text)
        path = path.resolve()
        with NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:  # Its mode is 0600.
            draft.write(text)
        os.replace(draft.name, path)
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise SetupError(f"The choice holds for now, but cannot be kept in {path}: {error}. Edit it by hand.") from None


def _unless_quoted(line: re.Match[str]) -> str:
    """A line within a string of several lines is no setting, and what comes before it is not whole TOML."""
    try:
        tomllib.loads(line.string[: line.start()])
    except tomllib.TOMLDecodeError:
        return line[0]
    return ""


def _assignments(values: Mapping[str, str | None]) -> str:
    return "".join(f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in values.items() if value)
