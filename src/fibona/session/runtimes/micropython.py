"""The MicroPython runtime."""

import re
from pathlib import Path

from fibona.core.identity import Language
from fibona.sandbox.policy import Sandbox
from fibona.session.runtimes import PACKAGE, Runtime, Site, find_program, installation, python
from fibona.session.transport import LocalTransport, Transport

LANGUAGE = Language(
    about="Cells are MicroPython: a small standard library (no `os.path`, `pathlib` or `subprocess`), little memory.",
    examples=python.LANGUAGE.examples,
    repair_cell=python.LANGUAGE.repair_cell,
)
PRELUDE = "from fibona.guest.micropython.kit import clip, context, edit, image, install, sh, variables"
GUEST = PACKAGE / "guest/micropython"
#: In the order in which they import each other.
MODULES = ["channel", "data", "api", "cells", "snapshots", "kit", "serve"]
HEAP = "64M"
# A terminal would echo the protocol and cut its lines, so all is turned off but Ctrl-C. Then it runs `start.py`.
LOADER = (
    'exec("""import sys,json\\ntry:\\n import termios as t;t.setraw(0);a=t.tcgetattr(0);'
    "a[3]=128 if sys.platform=='darwin' else 1;t.tcsetattr(0,0,a)\\nexcept Exception:pass\\n"
    "mark='\\\\x1eMARK';print(mark,end='\\\\x1f');exec(json.loads(sys.stdin.readline()))\"\"\",{})\r"
)


def find(site: Site) -> Runtime:
    if site.command:
        from fibona.session.runtimes.elsewhere import Boot, as_line, reach

        files = [as_line((GUEST / f"{name}.py").read_text("utf-8")) for name in ["start", *MODULES]]
        boot = Boot([LOADER, files[0], as_line(MODULES), *files[1:]], b"\x03\n", prompt=b">>> ")
        # A board is at its prompt already, and a serial bridge would not know the flag.
        flag = " -i" if re.search(r"micropython( +-\S+( +\w+=\S+)?)* *['\"]?$", site.command) else ""
        return reach(site, site.command + flag, boot, LANGUAGE, python.WAKE_LINES, PRELUDE)
    advice = "Install it: `apt install micropython`, `brew install micropython` or `conda install micropython`."
    program = find_program("micropython", site, advice)
    layer = site.layer(Path(program))

    def connect(sandbox: Sandbox) -> Transport:
        argv = [program, "-X", f"heapsize={HEAP}", str(GUEST / "start.py"), *MODULES]
        return LocalTransport(sandbox, argv, {}, site.vault())

    return Runtime(LANGUAGE, python.WAKE_LINES, PRELUDE, connect, {"layer": str(layer)}, installation(program), [layer])
