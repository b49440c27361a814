"""A script that does the work again: the cells in order, to read and edit, and then the replies that they got."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from fibona.agent.overseer import is_refusal
from fibona.core import events
from fibona.core.ledger import Cell, Ledger
from fibona.core.records import Item, Json
from fibona.ui.export.story import Story, one_line

#: The settings that decide what a cell can do. The model, the limits and the check have no part in a replay.
#: Nor has `mcp`: its commands run outside the sandbox, and a cell may have rewritten them.
CARRIED = (
    *("runtime", "guest", "python", "instructions", "allow_model", "body", "cell_timeout", "max_memory"),
    *("sandbox", "no_network", "read_only", "allow_read", "allow_write"),
)
PREFACE = '''\
#!/usr/bin/env python3
"""A Fibona run, to do again with no model and no key. Run it on a Python that has Fibona; see `--help`.

The cells below run in order, in the current folder and under the run's sandbox settings. Recorded replies stand in for
the model and the user, so nothing is decided anew. A cell that failed runs too, since later ones may need what it did
before that. If one that worked fails now, the script stops. Edit a cell freely; give it `skip="why"` to leave it out.
"""
'''
# What a reader could not see in a literal, or Python would not read back as it was.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def write(past: Sequence[events.Event]) -> str:
    ledger, story = Ledger(past), Story(past)
    assert ledger.started is not None
    start, skips = ledger.started, dict(_skips(past, ledger))
    settings = {
        name: value for name in CARRIED if (value := start.settings.get(name)) or (value is not False and value == 0)
    }
    settings["boot"] = "standard" if start.settings.get("boot", "standard") == "standard" else "minimal"
    if names := [entry.partition("=")[0] for entry in start.settings.get("env", [])]:
        settings["env"] = names  # Never the values, which are often secrets.
    facts = {"run": start.run, "model": start.model, "folder": start.workspace, **settings}
    lines = [PREFACE, f"# {story.title}", f"# {', '.join(story.facts)}"]
    lines += [f"# {one_line(caveat)}" for caveat in _caveats(past, ledger, skips)]
    lines += ["", "from fibona.ui.export.replay import Replay", "", "replay = Replay("]
    lines += [*(f"    {name}={value!r}," for name, value in facts.items()), ")"]
    lines += _steps(past, ledger, skips)
    lines += ["", "# What the model replied, cell by cell. The cells that run are those above.", "REPLIES = ["]
    lines += [*(f"    {reply!r}," for reply in _replies(past, ledger)), "]"]
    lines += ["", 'if __name__ == "__main__":', "    raise SystemExit(replay.main(REPLIES))", ""]
    return "\n".join(lines)


def _skips(past: Sequence[events.Event], ledger: Ledger) -> Iterator[tuple[int, str]]:
    """What the user would not let run, or finish, must not do so now."""
    ending: str = "interrupted"
    for event in reversed(past):
        if isinstance(event, events.End | events.Started):
            ending = event.status if isinstance(event, events.End) else "interrupted"
        elif isinstance(event, events.CellStarted):
            cell = ledger.cells[event.n]
            # One that was waiting for the model stops at the same place again, for want of a reply.
            waiting = any(wake.reply is None and not wake.first.plain for wake in cell.wakes)
            if _failure(cell) == "was cut off" and ending == "interrupted" and not waiting:
                yield event.n, "it was interrupted part-way, and now it would run to its end"
            elif cell.end and is_refusal(cell.end):
                yield event.n, "the user refused to run it"


def _failure(cell: Cell) -> str | None:
    return cell.end.failure if cell.end else "was cut off"


def _caveats(past: Sequence[events.Event], ledger: Ledger, skips: dict[int, str]) -> Iterator[str]:
    failed = defaultdict(list)
    for cell in ledger.cells:
        if (failure := _failure(cell)) and cell.n not in skips:
            failed[failure].append(str(cell.n))
    yield from (f"Failed ({failure}): cell {', '.join(numbers)}." for failure, numbers in failed.items())
    yield from (f"Not replayed: cell {n}, since {why}." for n, why in sorted(skips.items()))
    if any(isinstance(event, events.Notice) and event.kind == "spawn" for event in past):
        yield "Not replayed: sub-agents, so `me.spawn` raises. Each is a run of its own, which can be exported."
    if ledger.started and ledger.started.settings.get("mcp"):
        yield "Not started: the run's MCP servers. To call them again, pass `--mcp FILE`."
    if any(message.about for message in ledger.dialogue):
        yield "Not in this file: files and variables that came with a task. They are read from the run's journal."


def _steps(past: Sequence[events.Event], ledger: Ledger, skips: dict[int, str]) -> Iterator[str]:
    held: list[str] = []
    for event in past:
        if isinstance(event, events.Message) and event.kind != "result":
            about = f", about={event.about!r}" * bool(event.about)
            if event.kind != "question":
                yield f"\nreplay.message({event.kind!r}, {event.text!r}{about})"
        elif isinstance(event, events.CellStarted):
            yield from held
            held = [_cell(ledger.cells[event.n], skips.get(event.n))]
        elif isinstance(event, events.CellEnded):
            # After the messages that came while it ran, so that its `input()` and `me.inbox()` find them.
            yield from held
            held = []
    yield from held


def _cell(cell: Cell, skip: str | None) -> str:
    start, failure = cell.start, _failure(cell)
    title = f"\n# Cell {start.n}" + f": {one_line(start.summary)}" * bool(start.summary)
    if failure:
        lines = (cell.error or "").split("\n")
        title += f"\n# It {failure}. {one_line(lines[-1 if failure == 'raised' else 0])}".rstrip()
    origin = None if start.origin == "model" else start.origin
    options = {"summary": start.summary, "origin": origin, "failed": failure, "skip": skip}
    given = "".join(f", {name}={value!r}" for name, value in options.items() if value)
    return f"{title}\nreplay.cell({_literal(start.code)}{given})"


def _literal(code: str) -> str:
    """Verbatim wherever that is possible. `Replay.cell` takes off the two newlines."""
    quotes = next((quotes for quotes in ("'''", '"""') if quotes not in code), None)
    text = f"\n{code}\n"
    return f"r{quotes}{text}{quotes}" if quotes and not _UNPRINTABLE.search(code) else repr(text)


def _replies(past: Sequence[events.Event], ledger: Ledger) -> Iterator[dict[str, Json]]:
    refusals = {event.number: event.error for event in past if isinstance(event, events.Refused)}
    for wake in ledger.wakes.values():
        first = wake.first
        entry: Item = {"cell": first.n}
        if first.plain:
            # Threads ask in any order, so these are found by their input.
            entry["input"] = ledger.transcripts.prompts[first.number].transcript.digest.hex()
        if wake.reply:
            output = [item for item in wake.reply.output if first.plain or item["type"] != "reasoning"]
            yield {**entry, "output": output, "usage": wake.usage}
        elif first.number in refusals:
            yield {**entry, "refused": refusals[first.number]}
