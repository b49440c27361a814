"""The agent's own environment: a virtual environment layered over the one that cells run on, which it never changes."""

from __future__ import annotations

import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

#: The folder of the layer.
layer = ""
#: Whether cells run on the user's environment, as opposed to Fibona's own.
theirs = False
workspace = ""
#: For each package that the host lends, the folder that holds it.
borrowed: dict[str, str] = {}
_base: list[str] = []


def enter(setup: dict[str, Any]) -> None:
    global layer, theirs, workspace
    layer, theirs, workspace = setup["layer"], setup["theirs"], os.getcwd()
    borrowed.update(setup["borrowed"])
    sys.path[:] = [folder for folder in sys.path if folder != packages()]  # PYTHONPATH has it, for other programs.
    _base[:] = [folder for folder in sys.path if folder.endswith(("site-packages", "dist-packages"))]
    # After the standard library, so that a project's `random.py` or `token.py` cannot break the session.
    sys.path.insert(sys.path.index(_base[0]) if _base else len(sys.path), workspace)
    if not theirs or os.path.exists(packages()):
        activate()
    if not theirs:
        sys.executable = python()  # So that `sys.executable -m pip` leaves Fibona's environment alone too.


def python() -> str:
    return os.path.join(layer, "bin", "python")


def packages() -> str:
    version = f"{sys.version_info.major}.{sys.version_info.minor}{'t' * ('t' in sys.abiflags)}"
    return os.path.join(layer, "lib", f"python{version}", "site-packages")


def activate() -> None:
    """Make the layer if it is not there, and put it on the path of the session and of the programs that it starts."""
    if not os.path.exists(os.path.join(layer, "pyvenv.cfg")):
        _create()
    if packages() not in sys.path:
        sys.path.insert(sys.path.index(workspace) + 1 if workspace in sys.path else len(sys.path), packages())
        if theirs and packages() not in os.environ.get("PYTHONPATH", ""):
            os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), packages()]))
    for name in sorted(os.listdir(packages())):
        if name.endswith(".pth") and name != "_base.pth":
            site.addsitedir(packages())
            break


def _create() -> None:
    """What `python -m venv` does, in a millisecond. Each step can be repeated, as another run may be at it too."""
    real = os.path.realpath(sys.executable)
    os.makedirs(packages(), exist_ok=True)
    os.makedirs(os.path.dirname(python()), exist_ok=True)
    for link in (python(), python() + "3"):
        try:
            os.symlink(real, link)
        except FileExistsError:
            pass
    pip = '#!/bin/sh\nexec "$(dirname "$0")/python" -m pip "$@"\n'
    files = {
        # Through `addsitedir`, so that the base's editable installs work too.
        os.path.join(packages(), "_base.pth"): "".join(f"import site; site.addsitedir({at!a})\n" for at in _base),
        **({} if theirs else {os.path.join(layer, "bin", name): pip for name in ("pip", "pip3")}),
        os.path.join(layer, "pyvenv.cfg"): f"home = {os.path.dirname(real)}\ninclude-system-site-packages = false\n",
    }
    for path, text in files.items():
        draft = f"{path}.{os.urandom(4).hex()}"
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o755), "w") as file:
            file.write(text)
        os.rename(draft, path)


def has(name: str) -> bool:
    from importlib.util import find_spec

    return find_spec(name) is not None


def borrow(name: str) -> None:
    """Import a package that has no dependencies from the host's environment, unless it is imported already."""
    if name not in sys.modules:
        sys.path.insert(0, borrowed[name])
        try:
            __import__(name)
        finally:
            sys.path.remove(borrowed[name])
