"""What a cell that has the screen may send to it: text, and the escape sequences that only draw.

Others could set the clipboard or the title, erase the scrollback, leave the alternate screen, or type a reply.
"""

import re

# Cursor keys, wrapping, the cursor's look, the mouse, focus, bracketed paste and synchronised output.
MODES = {1: "l", 7: "h", 12: "l", 25: "h", **dict.fromkeys([1000, 1002, 1003, 1004, 1006, 1015, 2004, 2026], "l")}
CLEAR = "\x1b[H\x1b[2J"
ENTER = f"\x1b[?1049h{CLEAR}"
#: Undoes all that can pass: colours, margins, insert mode, the keypad, character sets, the cursor's shape, and modes.
LEAVE = "\x1b[0m\x1b[r\x1b[4l\x1b>\x1b(B\x1b)B\x0f\x1b[0 q"
LEAVE += "".join(f"\x1b[?{mode}{usual}" for mode, usual in MODES.items()) + f"{CLEAR}\x1b[?1049l"
LONGEST = 4096

_STRING, _CSI, _SHORT = r"\x1b[\]PX^_][^\x07\x1b]*", r"\x1b\[[0-?]*[ -/]*", r"\x1b[ -/]*"
_CONTROL = re.compile(
    rf"{_STRING}(?:\x07|\x1b\\)?|{_CSI}[@-~]?|{_SHORT}[0-~]?|[\x00-\x06\x10-\x1f\x7f-\x9f\ud800-\udfff]"
)
_UNFINISHED = re.compile(rf"(?:{_STRING}\x1b?|{_CSI}|{_SHORT})\Z")
_DRAWS = re.compile(r"\x1b(?:\[(?:[0-9;:]*[@A-IK-MPSTXZ`abdefmrsu]|[012]?J|4[hl]|6n|[0-6]? q)|[78=>DEM]|[()][0B])")
_MODE = re.compile(r"\x1b\[\?([0-9]{1,4}(?:;[0-9]{1,4})*)([hl])")


class Sieve:
    def __init__(self) -> None:
        self._held = ""

    def sift(self, text: str) -> str:
        text, self._held = self._held + text, ""
        if (start := _UNFINISHED.search(text)) and len(start[0]) < LONGEST:
            text, self._held = text[: start.start()], start[0]
        return _CONTROL.sub(_allowed, text)


def _allowed(control: re.Match[str]) -> str:
    if setting := _MODE.fullmatch(control[0]):
        modes = [int(mode) for mode in setting[1].split(";")]
        # The cell is on the alternate screen already.
        fresh = CLEAR if {47, 1047, 1049} & set(modes) else ""
        return fresh + "".join(f"\x1b[?{mode}{setting[2]}" for mode in modes if mode in MODES)
    return control[0] if _DRAWS.fullmatch(control[0]) else ""
