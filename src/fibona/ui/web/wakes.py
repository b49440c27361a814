"""What one request sent to the model, and how that differs from the request before."""

import json
from difflib import unified_diff

from fibona.agent.archive import spelled_out
from fibona.core import events
from fibona.core.identity import submitted
from fibona.core.records import Item, Json
from fibona.core.transcripts import Transcripts, parts
from fibona.ui import markup
from fibona.ui.web.notebook import Notebook, price_of, title

ITEMS = 50
# Matching lines is quadratic at worst. Beyond this many changed lines, the page shows the input without a diff.
DIFF_LINES = 3000
LABELS = {"function_call_output": "result of the call", "reasoning": "reasoning"}


def inspect(notebook: Notebook, number: int) -> dict[str, Json]:
    """The first `kept` items of its input are also the first of the request before and its reply."""
    exchange, transcripts = notebook.exchanges[number], notebook.ledger().transcripts
    request, sent = exchange.request, spelled_out(transcripts.prompts[number])
    items = sent.pop("input")
    before = _before(notebook, request)
    earlier, changed = [], []
    if before:
        earlier = Transcripts.items(transcripts.replies.get(before.number) or transcripts.prompts[before.number][2])
        frame = spelled_out(transcripts.prompts[before.number])
        changed = sorted(name for name in {*frame, *sent} - {"input"} if frame.get(name) != sent.get(name))
    pairs = enumerate(zip(earlier, items, strict=False))
    kept = next((at for at, (old, new) in pairs if old != new), min(len(earlier), len(items)))
    return {
        "title": title(request),
        "cell": request.n,
        "requests": len(notebook.exchanges),
        "facts": [sent.pop("model"), *(price_of(exchange.reply) if exchange.reply else [])],
        "system": sent.pop("system"),
        "options": markup.data(sent) if sent else None,
        "before": before and {"number": before.number, "title": title(before)},
        "changed": changed,
        "kept": kept,
        "dropped": len(earlier) - kept,
        "total": len(items),
        "diff": _diff(earlier[kept:], items[kept:]) if len(earlier) > kept else None,
        "reply": exchange.reply and [_show(notebook, item) for item in exchange.reply.output],
        "troubles": [*exchange.troubles, *filter(None, [exchange.reply and exchange.reply.rejected])],
    }


def some_items(notebook: Notebook, number: int, start: int, stop: int) -> list[dict[str, Json]]:
    items = Transcripts.items(notebook.ledger().transcripts.prompts[number].transcript)
    return [_show(notebook, item) for item in items[start : min(stop, start + ITEMS)]]


def _before(notebook: Notebook, request: events.Request) -> events.Request | None:
    """The request that this one continues, or else the latest of its kind."""
    if request.base is not None:
        return notebook.exchanges[request.base].request
    earlier = (notebook.exchanges[number].request for number in range(request.number - 1, 0, -1))
    return next((other for other in earlier if other.plain == request.plain), None)


def _show(notebook: Notebook, item: Item) -> dict[str, Json]:
    if cell := submitted(item):
        return {"label": f"{_label(item)}: {cell.summary}", "parts": [markup.block(cell.code, notebook.language)]}
    pictures = [notebook.picture_number(part) for part in parts(item)]
    shown = [
        ["pre", {}, text] if picture is None else {"picture": picture}
        for text, picture in zip(_texts(item), pictures or [None], strict=False)
    ]
    return {"label": _label(item), "parts": shown}


def _label(item: Item) -> str:
    return str(item.get("role") or item.get("name") or LABELS.get(item["type"], item["type"]))


def _texts(item: Item) -> list[str]:
    """One for each part. Media are named, not spelled out."""

    def name(part: Item) -> str:
        values = (value if len(value) < 300 else f"{value[:30]}… {len(value):,} characters" for value in part.values())
        return f"[{', '.join(values)}]"

    if content := parts(item):
        return [part["text"] if "text" in part else name(part) for part in content]
    return [item["arguments"] if "arguments" in item else json.dumps(item, indent=2, ensure_ascii=False)]


def _diff(old: list[Item], new: list[Item]) -> list[markup.Tree] | None:
    a, b = (
        [line for item in items for text in (f"[{_label(item)}]", *_texts(item)) for line in text.split("\n")]
        for items in (old, new)
    )
    same = next((at for at, pair in enumerate(zip(a, b, strict=False)) if pair[0] != pair[1]), min(len(a), len(b)))
    a, b = a[max(same - 2, 0) :], b[max(same - 2, 0) :]
    if max(len(a), len(b)) > DIFF_LINES:
        return None
    lines = list(unified_diff(a, b, n=2, lineterm=""))[3:]
    return markup.diff("\n".join("…" if line.startswith("@@") else line for line in lines))
