"""The chat's few colours. They come from the 256-colour table, and read on both light and dark backgrounds."""

import os

from fibona.ui.escapes import harmless

GOLD, GREY, FAINT, BLUE, GREEN, RED, VIOLET = 172, 245, 241, 33, 71, 167, 134
DOT = " · "


def colourless() -> bool:
    return bool(os.environ.get("NO_COLOR"))


def ink(text: str, colour: int | None = None, *, bold: bool = False) -> str:
    """Any text as one line that is safe to print."""
    text = harmless(text).replace("\n", " ").replace("\t", " ")
    codes = ["1"] * bold + [f"38;5;{colour}"] * (colour is not None and not colourless())
    return f"\x1b[{';'.join(codes)}m{text}\x1b[0m" if codes and text else text
