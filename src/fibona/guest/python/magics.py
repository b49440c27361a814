"""`!command`, magics and `get_ipython()`. IPython takes over 100 ms to import, so only cells that use it pay."""

from __future__ import annotations

import os
import sys
from functools import cache
from tempfile import mkdtemp
from typing import Any

from fibona.guest.python import cells, environment

if not environment.has("IPython"):
    # With all that it depends on, so its whole folder is needed. Last, so that it shadows nothing.
    sys.path.append(environment.borrowed["IPython"])


def transform(source: str) -> str:
    from IPython.core.inputtransformer2 import TransformerManager

    manager: Any = TransformerManager
    # IPython drops blank lines at the start, which would shift every line of a traceback.
    blanks = source[: len(source) - len(source.lstrip())].count("\n")
    return "\n" * blanks + str(manager().transform_cell(source))


@cache
def shell() -> Any:
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    class Shell(InteractiveShell):
        # The default runs commands on a pseudo-terminal, where one that asks a question waits for ever.
        system = InteractiveShell.system_raw

        def enable_gui(self, gui: str | None = None) -> None:
            """There is no window to draw in, and `%matplotlib inline` should not fail for that."""

    names, before = vars(cells.main), vars(cells.main).copy()
    config = Config({"HistoryManager": {"enabled": False}, "InteractiveShell": {"colors": "nocolor"}})
    folder = mkdtemp(prefix="ipython")
    attached = Shell.instance(config=config, user_module=cells.main, ipython_dir=folder, warn_venv=False)
    # Attaching overwrites `quit`, `_` and `In`, among others.
    for name in ("exit", "open", "In", "Out"):
        names.pop(name, None)
    cells.given.update({name: value for name, value in names.items() if name not in before})
    names.update(before)
    os.environ.setdefault("PAGER", "cat")
    return attached
