"""One HTML file with no script. Its policy forbids loading anything, should the escaping ever miss."""

import html
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from importlib.resources import files

from fibona.core.events import Event
from fibona.ui import markup, words
from fibona.ui.escapes import harmless
from fibona.ui.export.story import Cell, Image, Note, Said, Story

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
FOLDED_LINES = 24


def write(events: Sequence[Event]) -> str:
    story = Story(events)
    highlight = _highlighter(story.language)
    entries = (_cell(entry, highlight) if isinstance(entry, Cell) else _passage(entry) for entry in story.entries)
    body = "\n".join(entries)
    return f"""\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{_text(story.title)} · Fibona</title>
<style>
{files("fibona.ui.export").joinpath("page.css").read_text("utf-8")}</style>
</head>
<body>
<header>
<p class="brand">Fibona</p>
<h1>{_text(story.title)}</h1>
<p>{_text(" · ".join(story.facts))}</p>
</header>
<main>
{body}
</main>
</body>
</html>
"""


def _text(text: str) -> str:
    return html.escape(harmless(text))


def _highlighter(language: str) -> Callable[[str], str]:
    @cache
    def highlight(code: str) -> str:
        return "".join(map(_span, markup.code(harmless(code.rstrip()), language)))

    return highlight


def _span(tree: markup.Tree) -> str:
    return html.escape(tree) if isinstance(tree, str) else f'<span class="{tree[1]["class"]}">{_span(tree[2])}</span>'


def _passage(entry: Said | Note) -> str:
    if isinstance(entry, Note):
        return f'<p class="{f"end {_text(entry.status)}" if entry.status else "note"}">{_text(entry.text)}</p>'
    said = f"<h2>{entry.speaker}</h2><p>{_text(entry.text)}</p>{_images(entry.images)}"
    return f'<section class="said {entry.speaker.lower()}">{said}</section>'


def _cell(cell: Cell, highlight: Callable[[str], str]) -> str:
    n, failure = cell.start.n, cell.failure
    badge = f"<mark>{_text(failure)}</mark>" if failure else ""
    head = (
        f'<h3><a href="#cell-{n}">{n}</a><b>{_text(cell.title)}</b>{badge}<small>{" · ".join(cell.facts)}</small></h3>'
    )
    code = f"<pre><code>{highlight(cell.start.code)}</code></pre>"
    results = _folded(cell.output, "output") + _images(cell.images) + _folded(cell.error, "error")
    return f'<section class="cell {_text(cell.start.origin)}" id="cell-{n}">{head}{code}{results}</section>'


def _folded(text: str, kind: str) -> str:
    """The end of a traceback is what matters, so only output is folded."""
    if not text.strip():
        return ""
    lines = text.rstrip().split("\n")
    shown = FOLDED_LINES // 2 if kind == "output" and len(lines) > FOLDED_LINES else len(lines)
    # A parser drops the newline that follows <pre>.
    head, rest = (
        f'<pre class="{kind}">\n' + _text("\n".join(part)) + "</pre>" for part in (lines[:shown], lines[shown:])
    )
    more = words.counted(len(lines) - shown, "more line")
    return head + f"<details><summary>{more}</summary>{rest}</details>" * (shown < len(lines))


def _images(images: Iterable[Image]) -> str:
    return "".join(f'<img alt="An image shown to the model" src="{image.url}">' for image in images)
