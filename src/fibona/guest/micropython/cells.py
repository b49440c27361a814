"""Compiling and running cells."""

import io
import sys

from fibona.guest.micropython.data import Quiet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# One name for all cells: MicroPython never frees the name of a file.
FILE = "<cell>"

session: "dict[str, Any]" = {"__name__": "__main__"}
#: What the engine and the preludes bound, which are not the agent's variables.
given: "dict[str, Any]" = {}
#: The fields of the `start` message.
setup: "dict[str, Any]" = {}


def variables() -> "list[tuple[str, Any]]":
    return [(name, session[name]) for name in sorted(session) if given.get(name, given) is not session[name]]


def lines() -> "list[str]":
    return [name + ": " + type(value).__name__ + _size(value) for name, value in variables()[-200:]]


def _size(value: "Any") -> str:
    if type(value) in (bool, int, float) or (type(value) is str and len(value) <= 60):
        return " = " + repr(value)[:80]
    return " of " + str(len(value)) if type(value) in (str, bytes, bytearray, list, tuple, dict, set) else ""


def run(source: str) -> None:
    statements, last = _split(source.rstrip())
    exec(statements, session)
    value = eval(last, session) if last else None
    if value is not None and not isinstance(value, Quiet):
        print(repr(value))


def _split(source: str) -> "Any":
    """The statements and the trailing expression. With no syntax tree to ask, it tries the last line with no indent."""
    at = len(source)
    while at > 0:
        at = source.rfind("\n", 0, at)
        if source[at + 1 : at + 2] not in " \t\n)]}#":
            head = source[: at + 1]
            try:
                last = compile("\n" * head.count("\n") + source[at + 1 :], FILE, "eval")
                if not head.endswith("\\\n"):
                    return compile(head, FILE, "exec"), last
            except SyntaxError:
                pass
            break
    return compile(source, FILE, "exec"), None


def describe(error: BaseException) -> str:
    """The traceback, without the engine's frames."""
    text = io.StringIO()
    sys.print_exception(error, text)  # type: ignore[attr-defined]
    shown = [line for line in text.getvalue().rstrip().split("\n") if not line.startswith('  File "<fibona>"')]
    if isinstance(error, SystemExit):
        shown.append("sys.exit does not end the task. To finish, call quit(result).")
    return "\n".join(shown)
