"""What the host tells a wake that must take over: the briefing after a failure, and the recap that starts a thread."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fibona.core import news
from fibona.core.identity import submitted
from fibona.core.ledger import Cell, Ledger, Wake
from fibona.core.records import Item, prose
from fibona.core.text import Part, fit
from fibona.core.transcripts import parts as content_parts

BRIEFING_BYTES = 15_000
RECAP_BYTES = 24_000
HOW_TO_GO_ON = (
    "Changes to files remain, and no cell is run again. Set a cell that goes on from here. "
    "It must hand over with `call_me(...)`, or finish the task with `quit(result)`."
)


class Scene(NamedTuple):
    """What the ledger does not know."""

    instructions: str
    variables: Sequence[str]
    left: Mapping[str, float | None]
    wake_cell: str
    window: int


def briefing(ledger: Ledger, scene: Scene) -> list[Item]:
    failed = ledger.last if ledger.last and ledger.last.error else None
    # Back past the repair cells that did not help, to the cell that needed them.
    n = (failed or ledger.cells[-1]).n
    while n and ledger.cells[n].start.origin in ("repair", "message"):
        n -= 1
    subject = ledger.cells[n]
    room = min(BRIEFING_BYTES, scene.window)

    def closing(held: Callable[[str], bool]) -> list[Part]:
        left = ", ".join(f"{name} {rest:.10g}" for name, rest in scene.left.items() if rest is not None)
        known = [
            *_loose_ends(ledger, failed),
            *_state(ledger, scene),
            Part("The usual way to hand over (me.wake_cell) is:", scene.wake_cell, "me.wake_cell", 500),
            Part("", HOW_TO_GO_ON),
        ]
        return [Part("", f"Budget left: {left or 'no limit'}."), *(part for part in known if not held(part.text))]

    if wake := _wake_to_continue(ledger, subject):
        held = _holder(ledger, wake)
        result, rest = news.since(ledger, wake, 6000, room // 2)
        texts = fit([*result, *rest, *closing(held)], room)
        messages = news.said(news.unheard(ledger, wake))
        # A thread was told everything up to its mark. Any other wake holds only what a cell happened to pass it.
        messages = messages if wake.first.threaded else [part for part in messages if not held(part.text)]
        words = fit([*messages, *(part for part in _standing(ledger, scene) if not held(part.text))], 1 << 30)
        if news.tokens_after(ledger, wake, texts + words) < scene.window * 0.9:
            return news.continuation(ledger, wake, texts[: len(result)], words + texts[len(result) :])
    recent = news.account(ledger.cells[n:], 6000, room // 3)
    heading = "A cell failed. This briefing is all that you have." if failed else "This is where the work stands."
    body = [Part("", heading), *_summaries(ledger.cells[:n], 12), *recent, *closing(lambda text: False)]
    return _afresh(ledger, scene, fit(body, room), threaded=False)


def recap(ledger: Ledger, scene: Scene, opening: str, most: int) -> list[Item]:
    """The start of a thread: the user's words, `opening`, and the work so far in one large step of compaction."""
    room = min(RECAP_BYTES, scene.window // 2)
    recent = ledger.cells[-6:]
    work = [*_summaries(ledger.cells[: recent[0].n], 200), *news.account(recent, most, room), *_state(ledger, scene)]
    return _afresh(ledger, scene, [opening, *fit(work, room)], threaded=True)


def _afresh(ledger: Ledger, scene: Scene, texts: Sequence[str], *, threaded: bool) -> list[Item]:
    # At two bytes to a token of the window, the user's words are clipped only where they would take half of it.
    words = fit([*_standing(ledger, scene), *news.said(ledger.dialogue)], scene.window * 2)
    # An image may be what the provider refused, and a briefing by itself has to get through.
    pictured = [] if any(cell.refused for cell in ledger.cells[-2:]) else ledger.dialogue
    message = news.telling([*words, *texts], pictured)
    return [{**message, "mark": {**news.mark(ledger, threaded=threaded), "alone": not threaded}}]


def _wake_to_continue(ledger: Ledger, subject: Cell) -> Wake | None:
    later = ledger.cells[subject.n :]
    if subject.start.by is None or ledger.repairs_in_a_row >= 3 or any(cell.refused for cell in later):
        return None
    latest = ledger.wakes[subject.start.by]
    family = {latest.id}
    for cell in ledger.cells[latest.first.n :]:
        for wake in cell.wakes:
            if wake.first.parent in family and wake.reply and not wake.first.plain:
                family.add(wake.id)
                latest = wake
    return None if latest.calls(host=False) else latest


def _holder(ledger: Ledger, wake: Wake) -> Callable[[str], bool]:
    """Whether the wake's transcript has a text word for word."""
    assert wake.reply is not None
    items = ledger.transcripts.items(ledger.transcripts.replies[wake.reply.number])
    texts = [part["text"] for item in items for part in content_parts(item) if "text" in part]
    texts += [cell.code for cell in map(submitted, items) if cell]
    whole = "\n{}\n".format("\n".join(texts))
    # A short text turns up inside any other by chance, so it counts only as a line of its own.
    return lambda text: (text if len(text) > 40 else f"\n{text}\n") in whole


def _standing(ledger: Ledger, scene: Scene) -> list[Part]:
    texts = {"me.guidance": ledger.kept.get("guidance", ""), "me.instructions": scene.instructions}
    return [Part("", text, where) for where, text in texts.items() if text]


def _state(ledger: Ledger, scene: Scene) -> list[Part]:
    notes = Part("Your notes:", ledger.kept.get("notes", ""), "me.notes", 6000)
    variables = Part("Variables:", "\n".join(scene.variables), "in the session", 2500)
    return [part for part in (notes, variables) if part.text]


def _summaries(cells: Sequence[Cell], count: int) -> list[Part]:
    lines = [
        f"{cell.n}: {cell.start.summary or cell.start.code.strip()[:80]!r}{' (failed)' if cell.error else ''}"
        for cell in cells[-count:]
        if cell.start.origin in ("model", "code")
    ]
    return [Part("Earlier cells, each whole in history[n]:", "\n".join(lines), "in history", 120 * count)][: len(lines)]


def _loose_ends(ledger: Ledger, failed: Cell | None) -> list[Part]:
    if failed is None or failed.end is None:
        return []
    reply = failed.last_reply() or (ledger.wakes[failed.start.by].reply if failed.start.by else None)
    words = Part("Your last reply:", prose(reply.output) if reply else "", "", 3000)
    discarded = Part("This next cell was set, and is discarded:", (failed.end.next or {}).get("code", ""), "", 1500)
    return [part for part in (words, discarded) if part.text]
