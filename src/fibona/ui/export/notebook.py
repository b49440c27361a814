"""A Jupyter notebook, in nbformat 4.5."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby

from fibona.core.events import Event
from fibona.core.records import Item
from fibona.ui.escapes import harmless
from fibona.ui.export import markdown
from fibona.ui.export.story import Cell, Story

KERNELS = {"python": ("python3", "Python 3"), "javascript": ("javascript", "JavaScript")}
ADVICE = "A kernel has no `call_me`. To do the work again, export the run with `--format py`."


def write(events: Sequence[Event]) -> str:
    story = Story(events)
    blocks: list[str | Item] = [markdown.opening(story), ADVICE]
    for entry in story.entries:
        blocks += [markdown.heading(entry), _code(entry)] if isinstance(entry, Cell) else [markdown.passage(entry)]
    cells: list[Item] = []
    for _, same in groupby(blocks, type):
        run = list(same)
        if text := "\n\n".join(block for block in run if isinstance(block, str)):
            cells.append({"cell_type": "markdown", "id": f"text-{len(cells)}", "metadata": {}, "source": _lines(text)})
        cells += [block for block in run if isinstance(block, dict)]
    name, display_name = KERNELS[story.language]
    metadata = {
        "kernelspec": {"name": name, "display_name": display_name, "language": story.language},
        "language_info": {"name": story.language},
        "fibona": {"run": story.run},
    }
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"


def _code(cell: Cell) -> Item:
    return {
        "cell_type": "code",
        "id": f"cell-{cell.start.n}",
        "execution_count": cell.start.n,
        "metadata": {"tags": [cell.start.origin, *["raises-exception"] * (cell.failure == "raised")]},
        "source": _lines(cell.start.code),
        "outputs": list(_outputs(cell)),
    }


def _outputs(cell: Cell) -> Iterator[Item]:
    if output := cell.output:
        yield {"output_type": "stream", "name": "stdout", "text": _lines(output, colour=True)}
    for image in cell.images:
        data = {image.type: image.data, "text/plain": "An image shown to the model"}
        yield {"output_type": "display_data", "data": data, "metadata": {}}
    if cell.error:
        lines = harmless(cell.error).split("\n")
        name, _, value = lines[-1].partition(": ")
        if cell.failure != "raised" or not name.replace(".", "").isidentifier():
            name, value = f"The cell {cell.failure}", lines[-1 if cell.failure == "raised" else 0]
        yield {"output_type": "error", "ename": name, "evalue": value, "traceback": lines}


def _lines(text: str, *, colour: bool = False) -> list[str]:
    return harmless(text, colour=colour).splitlines(keepends=True)
