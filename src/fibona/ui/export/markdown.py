"""Markdown in which no text of the run can leave its block, add markup or load anything."""

import re
from collections.abc import Iterator, Sequence

from fibona.core.events import Event
from fibona.ui.escapes import harmless
from fibona.ui.export.story import Cell, Image, Note, Said, Story

# Tags, links, images and their definitions, and the dollars that a notebook would hand to MathJax.
# Only the first dollar is tried: trying each takes minutes over a long list of prices.
_ACTIVE = re.compile(r"<|\][(:\[]|!\[|\A[^$]*+\$.*\\", re.DOTALL)


def write(events: Sequence[Event]) -> str:
    story = Story(events)
    blocks = [opening(story)]
    for entry in story.entries:
        blocks += _cell(entry, story.language) if isinstance(entry, Cell) else [passage(entry)]
    return "\n\n".join(blocks) + "\n"


def opening(story: Story) -> str:
    return f"# {_inline(story.title)}\n\n{_inline(' · '.join(story.facts))}"


def heading(cell: Cell) -> str:
    title = f"Cell {cell.start.n}" + f": {cell.title}" * bool(cell.title)
    return f"### {_inline(title)}" + f" ({cell.failure})" * bool(cell.failure)


def passage(entry: Said | Note) -> str:
    if isinstance(entry, Note):
        lines = [_inline(line.strip()) for line in harmless(entry.text).split("\n") if line.strip()]
        return "  \n".join(f"**{line}**" if entry.status else f"*{line}*" for line in lines)
    text = harmless(entry.text).strip("\n")
    # A quote keeps the model's own lists and emphasis, and closes any fence that it left open.
    body = fenced(text) if _ACTIVE.search(text) else "\n".join(f"> {line}" for line in text.split("\n"))
    return "\n\n".join([f"**{entry.speaker}**", body, *map(_image, entry.images)])


def fenced(text: str, language: str = "text") -> str:
    text = harmless(text).rstrip("\n")  # First, since dropping a colour can join two runs of backticks.
    fence = fence_for(text)
    return f"{fence}{language}\n{text}\n{fence}"


def fence_for(text: str) -> str:
    return "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])


def _cell(cell: Cell, language: str) -> Iterator[str]:
    yield heading(cell)
    yield fenced(cell.start.code, language)
    yield from (fenced(text) for text in (cell.output, cell.error) if text.strip())
    yield from map(_image, cell.images)


def _image(image: Image) -> str:
    return f"![An image shown to the model]({image.url})"


def _inline(text: str) -> str:
    return re.sub(r"[\\`*_\[\]#~|$]", r"\\\g<0>", text).replace("&", "&amp;").replace("<", "&lt;")
