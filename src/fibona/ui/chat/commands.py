"""The slash commands. Each takes the conversation and the rest of its line, and runs off the main thread."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from fibona.agent.archive import Archive
from fibona.agent.settings import suggestion
from fibona.errors import SetupError
from fibona.store.bodies import Bodies, body_name
from fibona.store.checkpoints import Checkpoints
from fibona.ui import export, words
from fibona.ui.chat import frame, keys, paint
from fibona.ui.chat.look import BLUE, DOT, GOLD, GREY, RED
from fibona.ui.chat.screen import Question
from fibona.ui.links import leads_out

if TYPE_CHECKING:
    from fibona.ui.chat.conversation import Conversation

MOST_CELLS, MOST_RUNS, MOST_DIFF_BYTES = 200, 9, 200_000
# A path such as /usr/bin is no command.
_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL)


class Command(NamedTuple):
    name: str
    argument: str
    about: str
    act: Callable[[Conversation, str], object]
    #: It only reads, so it need not wait for the turn to end.
    anytime: bool = False


def is_command(text: str) -> bool:
    return bool(_COMMAND.fullmatch(text))


def find(text: str) -> Command | None:
    return COMMANDS.get(found[1]) if (found := _COMMAND.fullmatch(text)) else None


def obey(chat: Conversation, text: str) -> None:
    name, rest = _COMMAND.findall(text)[0]
    if name not in COMMANDS:
        close = suggestion(f"/{name}", [f"/{known}" for known in COMMANDS])
        raise SetupError(f"There is no /{name}.{close} See /help, or put a space first to send it as a message.")
    if rest.strip() and not COMMANDS[name].argument:
        raise SetupError(f"/{name} takes nothing after it.")
    if name != "py":  # Its cell shows the code.
        chat.screen.post(chat.transcript.echo, text)
    COMMANDS[name].act(chat, rest.strip())


def _table(chat: Conversation, rows: list[tuple[str, ...]], *colours: int | None) -> None:
    chat.show(paint.hung(paint.table(rows, chat.screen.width() - 2, colours or (GREY, None)), "  "))


def _code(chat: Conversation, source: str, language: str) -> None:
    chat.show(paint.hung(paint.code(source, language, chat.screen.width() - 2), "  "))


def _help(chat: Conversation, _: str) -> None:
    commands = [(f"/{command.name} {command.argument}", command.about) for command in COMMANDS.values()]
    _table(chat, [*commands, ("", ""), *keys.HELP.items()], GOLD, None)


def _cost(chat: Conversation, _: str) -> None:
    budget, ledger = chat.session.budget, chat.session.ledger
    used, left = budget.usage, budget.left(len(ledger.cells))
    counts = {"request": budget.requests, "cell": len(ledger.cells), "repair": ledger.repairs}
    rests = [words.money(cost)] if (cost := left["cost"]) is not None else []
    rests += [words.counted(int(rest), noun) for noun in ("token", "cell") if (rest := left[f"{noun}s"]) is not None]
    rows: list[tuple[str, ...]] = [
        ("spent", words.money(budget.cost)),
        ("tokens", f"{used['input_tokens']:,} in ({used['cached_tokens']:,} cached){DOT}{used['output_tokens']:,} out"),
        ("work", DOT.join(words.counted(number, noun) for noun, number in counts.items())),
        ("left", DOT.join(rests) or "no limit"),
    ]
    _table(chat, rows)


def _cells(chat: Conversation, number: str) -> None:
    ledger, width = chat.session.ledger, chat.screen.width()
    if not (cells := ledger.cells[:]):
        chat.note("No cell has run yet.")
    elif not number:
        rows: list[tuple[str, ...]] = []
        for cell in cells[-MOST_CELLS:]:
            about = " ".join((cell.start.summary or cell.start.code).split())[:200]
            rows.append((str(cell.n), cell.start.origin, (cell.end.failure or "ok") if cell.end else "running", about))
        _table(chat, rows, BLUE, GREY, GREY, None)
    elif not (re.fullmatch("[0-9]{1,9}", number) and int(number) < len(cells)):
        raise SetupError(f"There is no cell {number}. Give a number from 0 to {len(cells) - 1}.")
    else:
        cell = cells[int(number)]
        with ledger.lock:
            output = cell.output.rstrip()
        lines = frame.title(f"cell {cell.n}", cell.start.summary, cell.start.origin, width)
        lines += frame.barred(paint.code(cell.start.code, chat.transcript.language, width - 2))
        for text, colour in ((output, None), (cell.error, RED)):
            lines += [frame.divider(), *frame.barred(paint.text(text, width - 2, colour))] if text else []
        chat.show([*lines, frame.foot("")])


def _vars(chat: Conversation, _: str) -> None:
    if lines := chat.session.guest.variables():
        _code(chat, "\n".join(lines), chat.transcript.language)
    else:
        chat.note("No variables yet. Those of a resumed run come back with its next cell.")


def _self(chat: Conversation, _: str) -> None:
    me = chat.session.me
    _table(chat, [("identity", me.identity()), ("model", me.model), ("lowest effort", me.min_effort or "none")])
    chat.show(frame.barred(paint.markdown(me.system(), chat.screen.width() - 2)))


def _body(chat: Conversation, path: str) -> None:
    session, bodies = chat.session, Bodies(chat.home)
    if (name := body_name(session.options["body"], session.workspace)) is None:
        raise SetupError("The body is turned off. Start Fibona with `--body workspace` to keep what it learns.")
    tree = bodies.read(name, None)
    if path and path not in tree:
        raise SetupError(f"The body has no {path!r}. /body lists its files.")
    if path:
        _code(chat, tree[path], path.rpartition(".")[2])
        return
    rows = [(file, words.counted(len(text.splitlines()), "line")) for file, text in sorted(tree.items())]
    _table(chat, [("body", name), ("version", str(bodies.latest(name))), *rows])
    if lessons := tree.get("lessons.md"):
        chat.show(frame.barred(paint.markdown(lessons, chat.screen.width() - 2)))
    chat.note("`fibona body` compares and reverts versions." if tree else "It is empty. Ask the agent to save a skill.")


def _checkpoints(chat: Conversation, scope: str) -> Checkpoints:
    if scope not in ("", "all"):
        raise SetupError(f"Give nothing for the last turn that changed files, or `all`; not {scope!r}.")
    if (checkpoints := chat.session.tracker.checkpoints) is None:
        raise SetupError("This run cannot write its workspace, so it has changed no file.")
    return checkpoints


def _diff(chat: Conversation, scope: str) -> None:
    patch = bytearray()
    for piece in _checkpoints(chat, scope).diff(last_turn=not scope):
        patch += piece
        if len(patch) > MOST_DIFF_BYTES:
            break
    if patch:
        _code(chat, patch[:MOST_DIFF_BYTES].decode(errors="replace"), "diff")
    if not patch or len(patch) > MOST_DIFF_BYTES:
        chat.note(f"There is more: fibona diff {chat.session.id}" if patch else "No changes.")


def _undo(chat: Conversation, scope: str) -> None:
    checkpoints = _checkpoints(chat, scope)
    undone = checkpoints.undo(last_turn=not scope)
    rows, closing = words.undoing(undone, chat.session.workspace, checkpoints.copies)
    _table(chat, [*rows])
    chat.note(closing)


def _export(chat: Conversation, wanted: str) -> None:
    session, wanted = chat.session, wanted or "md"
    name = f"fibona-{session.id}{export.FORMATS[wanted]}" if wanted in export.FORMATS else wanted
    path = session.workspace / os.path.expanduser(name)
    text = export.export(chat.past() if session.ledger.started else [], export.format_of(path))
    if leads_out(path, session.workspace):
        raise SetupError(f"{name} leads out of the workspace through a link. Name another file.")
    try:
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise SetupError(f"Cannot write {name}: {error.strerror}. Name a new file in a folder that exists.") from None
    chat.note(f"Wrote {name}.")


def _resume(chat: Conversation, run: str) -> None:
    if not run:
        with Archive(chat.home) as archive:
            runs = archive.journal.runs(workspace=chat.session.workspace, limit=50)
        others = [other for other in runs if other.status != "running" and other.id != chat.session.id][:MOST_RUNS]
        if not others:
            chat.note("This workspace has no other run. `fibona runs` lists those of all.")
            return
        options = {}
        for number, other in enumerate(others, 1):
            when = time.strftime("%b %d %H:%M", time.localtime(other.updated))
            options[str(number)] = f"{when}  {other.status:<11}  {other.task[:80]}"
        run = chat.ask(Question("Which run?", "Up, Down and Enter, or a number", options, 0, "")).strip()
        run = others[int(run) - 1].id if run in options else run
    if chat.session.id.startswith(run):
        raise SetupError("That is this run. /resume alone lists the others.")
    chat.open(run)


def _new(chat: Conversation, _: str) -> None:
    chat.open()
    chat.note("A new run, with no variables and no memory of the last. /resume goes back.")


def _py(chat: Conversation, code: str) -> None:
    if not code:
        raise SetupError("/py takes code to run in the agent's session, as in /py 1 + 1")
    chat.execute(code)


COMMANDS = {
    command.name: command
    for command in (
        Command("help", "", "commands and keys", _help, anytime=True),
        Command("cells", "[N]", "list the cells, or show the whole of one", _cells, anytime=True),
        Command("vars", "", "the session's variables", _vars, anytime=True),
        Command("py", "CODE", "run your own code in the agent's session", _py),
        Command("diff", "[all]", "what the last turn changed, or all turns", _diff),
        Command("undo", "[all]", "put those files back", _undo),
        Command("cost", "", "what is spent, and what is left", _cost, anytime=True),
        Command("self", "", "what never changes: identity, model and prompt", _self, anytime=True),
        Command("body", "[FILE]", "what the agent has learned", _body, anytime=True),
        Command("export", "[FORMAT|FILE]", f"write this run as {', '.join(export.FORMATS)}", _export),
        Command("resume", "[RUN]", "go back to an earlier run", _resume),
        Command("new", "", "start a new run", _new),
        Command("model", "", "choose another model or key, for a new run", lambda chat, _: chat.choose_model()),
        Command("quit", "", "leave; the run can be resumed", lambda chat, _: chat.screen.post(chat.screen.leave)),
    )
}
