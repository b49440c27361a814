"""The Python runtime, and the choice of the interpreter that cells run on."""

import os
import sys
from collections.abc import Iterator
from importlib.util import cache_from_source, find_spec
from pathlib import Path

from fibona.core.identity import Language
from fibona.errors import SetupError
from fibona.sandbox.policy import Sandbox
from fibona.session.runtimes import PACKAGE, Runtime, Site
from fibona.session.transport import INTERRUPT, LocalTransport, Transport

LANGUAGE = Language(
    about="Cells are Python, with top-level `await` and `!command`.",
    examples="""\
Look: `import os; call_me([me.task, f"I listed the folder: {os.listdir()}"])`
Finish: `quit({"total": total})`
Ask: `call_me([me.task, "I asked which file. Answer: " + input("Which file?")])`""",
    repair_cell="call_me(me.briefing())",
)
WAKE_LINES = {"minimal": "call_me(me.task)", "standard": "call_me(context())", "file": LANGUAGE.repair_cell}
PRELUDE = "from fibona.kit import *"
# A guest starts on the standard library alone, and borrows these from the host only when it needs them.
BORROWED = ("cloudpickle", "IPython", "pip")
# One file from each folder whose code runs only in the sandbox.
CONFINED = ("guest/python/serve.py", "kit/view.py", "sandbox/warden/watch.py")
# Reads one line, which holds the guest's files, and runs `bridge.py` from it.
LOADER = (
    'import json,os,sys,tty;_=os.isatty(0) and tty.setraw(0);mark=b"\\x1eMARK";_=os.write(1,mark+b"\\x1f");'
    'files=json.loads(sys.stdin.buffer.readline());exec(files["fibona/guest/python/bridge.py"])\n'
)


def find(site: Site) -> Runtime:
    if site.command:
        return _elsewhere(site, site.command)
    theirs = (
        _named(site.python, site) if site.python else next(filter(None, map(_interpreter, _candidates(site))), None)
    )
    python = theirs or Path(sys.executable)
    prefix = python.parent.parent
    layer = site.layer(python)
    origins = {name: spec.origin for name in BORROWED if (spec := find_spec(name)) and spec.origin}
    borrowed = {name: Path(origin).parents[1] for name, origin in origins.items()}
    _compile_once([*(PACKAGE / script for script in CONFINED), Path(origins["cloudpickle"])])

    def environ(sandbox: Sandbox) -> dict[str, str]:
        leading = [python.parent, layer / "bin"] if theirs else [layer / "bin"]
        path = os.pathsep.join([*map(str, leading), sandbox.environ.get("PATH", os.defpath)])
        # Unbuffered, so that a program which is stopped has shown all that it printed.
        env = {"PATH": path, "PYTHONUNBUFFERED": "1", "MPLBACKEND": sandbox.environ.get("MPLBACKEND", "Agg")}
        if theirs and (prefix / "pyvenv.cfg").exists():
            env["VIRTUAL_ENV"] = str(prefix)
        elif theirs and (prefix / "conda-meta").exists():
            env["CONDA_PREFIX"] = str(prefix)
        if theirs:
            paths = [sandbox.environ.get("PYTHONPATH"), *map(str, layer.glob("lib/*/site-packages"))]
            env |= {"PYTHONPATH": os.pathsep.join(filter(None, paths))} if any(paths) else {}
        return env

    def connect(sandbox: Sandbox) -> Transport:
        argv = [str(python), "-X", "utf8", str(PACKAGE / "guest/python/start.py")]
        return LocalTransport(sandbox, argv, environ(sandbox))

    setup = {
        "state": str(site.scratch / "variables"),
        "layer": str(layer),
        "theirs": theirs is not None,
        "borrowed": {name: str(folder) for name, folder in borrowed.items()},
    }
    read = [*set(borrowed.values()), *_readable(prefix, site, bool(theirs))]
    return Runtime(LANGUAGE, WAKE_LINES, PRELUDE, connect, setup, read, [layer], environ)


def _compile_once(samples: list[Path]) -> None:
    """uv and editable installs leave no bytecode, and a guest, which cannot write it, would compile at every start."""
    for sample in () if sys.dont_write_bytecode else samples:
        if not os.path.exists(cache_from_source(sample)) and os.access(sample.parent, os.W_OK):
            from compileall import compile_dir

            compile_dir(sample.parent, quiet=2)


def _elsewhere(site: Site, command: str) -> Runtime:
    import cloudpickle

    from fibona.session.runtimes.elsewhere import Boot, as_line, reach, sources

    files = {"fibona/__init__.py": ""} | sources(Path(cloudpickle.__file__).parent, "*.py", "lent/cloudpickle/")
    for pattern in ("guest/*.py", "guest/python/*.py", "kit/**/*.py"):
        files |= sources(PACKAGE, pattern, "fibona/")
    # `!command` needs IPython, which is too large to send along.
    language = LANGUAGE._replace(about="Cells are Python, with top-level `await`.")
    return reach(site, f"{command} -i", Boot([LOADER, as_line(files)], INTERRUPT), language, WAKE_LINES, PRELUDE)


def _readable(prefix: Path, site: Site, theirs: bool) -> list[Path]:
    """The environment's folder, if it is one: the prefix of `~/bin/python` is the home folder."""
    marks = [prefix / "pyvenv.cfg", prefix / "conda-meta", *prefix.glob("lib/python3.*/os.py")]
    is_environment = any(mark.exists() for mark in marks) and len(prefix.parts) > 1
    inside = prefix.is_relative_to(site.workspace)
    if not (theirs and is_environment) or inside:
        return []
    if (prefix / "conda-meta").exists():  # Its top may hold `.condarc`, with the tokens of private channels.
        return [entry.resolve() for entry in prefix.iterdir() if entry.is_dir() and "condarc" not in entry.name]
    return [prefix.resolve()]


def _candidates(site: Site) -> Iterator[Path]:
    """Fibona's own environment is often active only to run Fibona, and conda's by habit: the project's comes first."""
    if (active := site.environ.get("VIRTUAL_ENV")) and Path(active).resolve() != Path(sys.prefix).resolve():
        yield Path(active)
    folders = [site.workspace, *site.workspace.parents]
    depth = next((depth for depth, folder in enumerate(folders) if os.path.exists(folder / ".git")), 0)
    for folder in folders[: depth + 1]:
        for name in (".venv", "venv", "env", ".conda"):
            # A cell could have made this link, to have the sandbox open whatever it points to.
            if folder == site.workspace or not (folder / name).is_symlink():
                yield folder / name
    if not active and (conda := site.environ.get("CONDA_PREFIX")):
        yield Path(conda)


def _interpreter(prefix: Path) -> Path | None:
    python = prefix.absolute() / "bin" / "python"
    return python if os.access(python, os.X_OK) and _is_recent(prefix) else None


def _is_recent(prefix: Path) -> bool:
    """Judged by its layout, since the host never runs what a cell may have written."""
    minors = (folder.name.removeprefix("python3.").rstrip("t") for folder in prefix.glob("lib/python3.*"))
    return any(minor.isdecimal() and int(minor) >= 11 for minor in minors)


def _named(name: str, site: Site) -> Path:
    path = Path(name).expanduser().absolute()
    if os.sep not in name and not path.exists():
        from shutil import which

        path = Path(which(name, path=site.environ.get("PATH")) or path)
    path = path / "bin" / "python" if path.is_dir() else path
    if not os.access(path, os.X_OK):
        raise SetupError(
            f"--python: {path} is not a program. Name a Python 3.11 or newer, or its environment's folder."
        )
    return path
