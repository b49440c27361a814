"""Text from a cell, a model or a file must not drive the user's terminal."""

import re

# Colours and weights only. Code 8 would hide text, but within a colour an 8 is just a number.
_CODE = r"(?>[345]8;(?:5|2;[0-9]*;[0-9]*);[0-9]*|(?!0*8[;:m])[0-9:]*)"
_COLOUR = rf"\x1b\[(?=[0-9;:]{{0,40}}m){_CODE}(?:;{_CODE})*m"
_UNSAFE = re.compile(f"({_COLOUR})|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str, *, colour: bool = False) -> str:
    """Control characters as visible text. Colours pass, or are dropped."""

    def show(match: re.Match[str]) -> str:
        return match[1] * colour if match[1] else ascii(match[0])[1:-1]

    return _UNSAFE.sub(show, text.replace("\r\n", "\n").replace("\r", "\n"))


def redrawn(text: str) -> str:
    """With each progress bar as it ended up."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
