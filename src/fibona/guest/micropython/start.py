"""Loads the guest's modules: from beside this file, or from the stream, since a board has no copy of them."""

import json
import sys

PACKAGE = "fibona.guest.micropython"
# The line that the host types at a prompt sets this.
mark = globals().get("mark", "")


def received() -> "Any":
    print(mark, end="\x1f")
    return json.loads(sys.stdin.readline())


def source(name: str) -> str:
    if mark:
        return str(received())
    with open(sys.argv[0][: -len("start.py")] + name + ".py") as file:
        return file.read()


def register(name: str, names: "dict[str, Any]") -> None:
    """There is no way to make a module, but `from ... import` takes a class as well."""
    sys.modules[name] = type("module", (), names)  # type: ignore[assignment]


TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

for parent in ("fibona", "fibona.guest", PACKAGE):
    register(parent, {})
for name in received() if mark else sys.argv[1:]:
    names: "dict[str, Any]" = {"__name__": name}
    exec(compile(source(name), "<fibona>", "exec"), names)
    register(PACKAGE + "." + name, names)
names["serve"](mark)
