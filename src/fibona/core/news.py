"""What happened since a wake, exactly once. The briefing and the kit's `context()` both get it from here."""

from collections.abc import Sequence

from fibona.core.events import Message
from fibona.core.ledger import Cell, Ledger, Wake
from fibona.core.records import Item, Json, user_message
from fibona.core.text import Part, fit, size
from fibona.core.transcripts import BYTES_PER_TOKEN

SPEAKERS = {
    "task": "The user's task:",
    "steer": "The user adds:",
    "question": "You asked the user:",
    "answer": "The user answers:",
    "result": "You answered:",
}
# The least that is worth showing of a cell. When room is shorter, older cells are only named.
CELL_BYTES = 500


def mark(ledger: Ledger, *, threaded: bool = False) -> dict[str, Json]:
    """The present moment. It travels with the input, since a cell may print more before it calls `call_me`."""
    now = ledger.cells[-1]
    return {"seen": [now.n, len(now.output), len(ledger.dialogue)], "threaded": threaded}


def said(messages: Sequence[Message]) -> list[Part]:
    parts = []
    for message in messages:
        part = Part(SPEAKERS[message.kind], message.text, "in me.dialogue")
        parts.append(part._replace(most=2000) if message.kind == "result" else part)
        if message.about:
            parts.append(Part("", message.about, "me.instructions"))
    return parts


def telling(texts: Sequence[str], messages: Sequence[Message] = ()) -> Item:
    """One user message, with the images that came with `messages`."""
    item = user_message("\n\n".join(filter(None, texts)))
    item["content"] += [image for message in messages for image in message.images]
    return item


def unheard(ledger: Ledger, wake: Wake) -> list[Message]:
    return [message for message in ledger.dialogue[wake.first.seen[2] :] if message.kind != "result"]


def outcome(cell: Cell, most: int, *, start: int = 0, heading: str = "") -> list[Part]:
    """A cell's output from `start` on, then its error."""
    text = cell.output[start:].rstrip("\n")
    parts = [Part(heading, text, f'history[{cell.n}]["output"]', most)] if text else []
    if cell.end and cell.end.error:
        parts.append(Part(f"Cell {cell.n} {cell.end.failure}:", cell.end.error, f'history[{cell.n}]["error"]', 3000))
    return parts


def account(cells: Sequence[Cell], most: int, room: int) -> list[Part]:
    """Code and outcome of cells that the reader has not seen, as many of the latest as there is room for."""
    shown = cells[-max(room // CELL_BYTES, 2) :]
    parts = []
    if len(shown) < len(cells):
        parts.append(Part("", f"Cells {cells[0].n} to {shown[0].n - 1} ran too: see history."))
    for cell in shown:
        if cell.start.origin in ("model", "code", "user") or (cell.error and cell.start.origin != "repair"):
            author = " (the user's own)" if cell.start.origin == "user" else ""
            parts.append(Part(f"Cell {cell.n}{author} was:", cell.start.code, f'history[{cell.n}]["code"]', 2500))
        # The model did not write the repair cell, whose only output is what the host says of a restart.
        parts += outcome(cell, most, heading="" if cell.start.origin == "repair" else f"Output of cell {cell.n}:")
    return parts


def since(ledger: Ledger, wake: Wake, most: int, room: int) -> tuple[list[Part], list[Part]]:
    """The result of the cell that `wake` wrote, and all else that cells did after what it has seen."""
    n, offset, _ = wake.first.seen
    result = [Part("", "not run")] if wake.calls(host=True) else []
    others = []
    for cell in ledger.cells[n + 1 :]:
        if cell.start.by == wake.id:
            result = outcome(cell, most) or [Part("", "(no output)")]
        else:
            others.append(cell)
    late = outcome(ledger.cells[n], most, start=offset, heading=f"Later output of cell {n}:")
    return result, late + account(others, most, room)


def continuation(ledger: Ledger, wake: Wake, result: Sequence[str], texts: Sequence[str]) -> list[Item]:
    start = {"type": "wake", "id": wake.id, "result": "\n".join(result), "mark": mark(ledger)}
    return [start, *([telling(texts, unheard(ledger, wake))] if texts else [])]


def tokens_after(ledger: Ledger, wake: Wake, texts: Sequence[str]) -> int:
    assert wake.reply is not None
    return ledger.transcripts.replies[wake.reply.number].tokens + sum(map(size, texts)) // BYTES_PER_TOKEN


def news(ledger: Ledger, most: int, tokens: int) -> list[Item] | None:
    """Continue the thread, with each output in `most` bytes. None if there is none, or it would pass `tokens`."""
    if (wake := ledger.thread) is None:
        return None
    room = 8 * most
    result, rest = since(ledger, wake, most, room)
    texts = fit(result + rest, room) + fit(said(unheard(ledger, wake)), 1 << 30)
    if tokens_after(ledger, wake, texts) > tokens:
        return None
    return continuation(ledger, wake, texts[: len(result)], texts[len(result) :])
