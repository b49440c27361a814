"""Text, code and Markdown as finished lines. All of it passes `_lines`, which lets no control character through."""

from collections.abc import Iterable, Sequence
from io import StringIO
from typing import ClassVar

from pygments import token
from rich import markdown as rich_markdown
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.style import Style
from rich.syntax import ANSISyntaxTheme, Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from fibona.ui.chat.look import BLUE, FAINT, GOLD, GREEN, GREY, RED, VIOLET, colourless
from fibona.ui.escapes import harmless
from fibona.ui.markup import HAND_OVERS, MARKDOWN

# Longer lines of prose are hard to read, however wide the terminal is.
PROSE_COLUMNS = 110


def _style(colour: int | None, *, bold: bool = False) -> Style:
    return Style(color=None if colour is None else f"color({colour})", bold=bold or None)


_TOKENS = {
    token.Comment: GREY,
    token.Keyword: VIOLET,
    token.Operator.Word: VIOLET,
    token.Name.Builtin: BLUE,
    token.Name.Function: BLUE,
    token.Name.Class: BLUE,
    token.Name.Tag: BLUE,
    token.String: GREEN,
    token.Number: GOLD,
    token.Generic.Inserted: GREEN,
    token.Generic.Deleted: RED,
    token.Generic.Subheading: BLUE,
    token.Generic.Heading: GREY,
}
_CODE = ANSISyntaxTheme({kind: _style(colour) for kind, colour in _TOKENS.items()})
_STYLES = {
    **{f"markdown.h{level}": _style(GOLD if level < 3 else None, bold=True) for level in range(1, 7)},
    **{f"markdown.{name}": _style(BLUE) for name in ("code", "link", "link_url")},
    **{f"markdown.{name}": _style(GREY) for name in ("item.bullet", "item.number", "block_quote")},
    **{f"markdown.{name}": _style(FAINT) for name in ("hr", "table.border")},
    "markdown.table.header": _style(None, bold=True),
    "markdown.list": Style(),
}
_console = Console(file=StringIO(), theme=Theme(_STYLES), markup=False, emoji=False, highlight=False)


def _lines(renderable: RenderableType, width: int) -> list[str]:
    lines = []
    for segments in _console.render_lines(renderable, _console.options.update_width(max(width, 8)), pad=False):
        # Padding would wrap when the window narrows, and be copied with the text.
        while segments and not segments[-1].text.strip():
            segments.pop()
        pieces = []
        for index, (text, style, _) in enumerate(segments, 1):
            style = (style or Style()).update_link(None)
            text = harmless(text.rstrip() if index == len(segments) else text).replace("\n", " ")
            style = style.without_color if colourless() else style
            pieces.append(style.render(text, color_system=ColorSystem.EIGHT_BIT))
        lines.append("".join(pieces))
    return lines


def text(words: str, width: int, colour: int | None = None, *, bold: bool = False) -> list[str]:
    return _lines(Text(harmless(words), _style(colour, bold=bold), overflow="fold"), width) or [""]


def _highlighted(source: str, language: str) -> Text:
    coloured = Syntax("", language, theme=_CODE).highlight(source)
    coloured.rstrip()
    coloured.justify, coloured.no_wrap, coloured.overflow = None, False, "fold"
    return coloured


def code(source: str, language: str, width: int) -> list[str]:
    coloured = _highlighted(harmless(source).expandtabs(4), language)
    coloured.highlight_regex(rf"\b({'|'.join(HAND_OVERS)})(?=\()", _style(GOLD, bold=True))
    return _lines(coloured, width)


def table(rows: Iterable[Sequence[str]], width: int, colours: Sequence[int | None] = (GREY, None)) -> list[str]:
    grid = Table.grid(padding=(0, 2))
    for index, colour in enumerate(colours, 1):
        grid.add_column(style=_style(colour), no_wrap=index < len(colours), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(harmless(entry)) for entry in row))
    return _lines(grid, width)


class _Heading(rich_markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Fence(rich_markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield _highlighted(str(self.text), self.lexer_name)


class _Table(rich_markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for grid in super().__rich_console__(console, options):
            for column in grid.columns if isinstance(grid, Table) else ():
                column.overflow = "fold"  # Or a long path or address is cut short.
            yield grid


class _Markdown(rich_markdown.Markdown):
    elements: ClassVar = {
        **rich_markdown.Markdown.elements,
        "heading_open": _Heading,
        "table_open": _Table,
        "fence": _Fence,
        "code_block": _Fence,
    }


def markdown(source: str, width: int) -> list[str]:
    document = _Markdown("", hyperlinks=False)
    # Rich's own parser takes `<tag>` for HTML, and then shows nothing of it.
    document.parsed = MARKDOWN.parse(harmless(source))
    lines = _lines(document, min(width, PROSE_COLUMNS))
    filled = [index for index, line in enumerate(lines) if line]
    return lines[filled[0] : filled[-1] + 1] if filled else []


def settled(source: str) -> tuple[str, str]:
    """Markdown that is still arriving, as the blocks that can no longer change, and the rest."""
    lines = source.split("\n")
    # An unfinished line can look like a new block: "2" becomes "2. item".
    starts = [part.map[0] for part in MARKDOWN.parse("\n".join(lines[:-1])) if part.level == 0 and part.map]
    cut = starts[-1] if starts else 0
    return "\n".join(lines[:cut]), "\n".join(lines[cut:])


def hung(lines: Sequence[str], first: str, rest: str = "  ") -> list[str]:
    """With `first` before the first line, and `rest` before each other."""
    return [((rest if index else first) + line).rstrip(" ") for index, line in enumerate(lines)]
