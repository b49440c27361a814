"""A host in a process of its own, so that it can be another user, be killed, or see an older kernel."""

import ast
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pytest

import fibona
from fibona.errors import SetupError

KEY = "sk-decoy-0123456789abcdef"
NOBODY = 65534
USERS = ["root", "user"] if os.geteuid() == 0 else ["user"]

#: Evaluates each line that it is sent. "landlock-4" stands for a kernel with that version of Landlock, and
#: "-docker" for a container's filter on calls.
HOST = """
import ast, os, sys, tempfile
from pathlib import Path
sys.path.insert(0, sys.argv[1])
from fibona.errors import SetupError
from fibona.sandbox import Policy, landlock, open_sandbox, probe

mechanism, *older = sys.argv[2].split("-")
if older:
    level = min(int(older[0]), landlock.version())
    landlock.version = lambda: level
if "docker" in older:
    landlock.can_borrow_sockets = lambda: False

def start(fields):
    global box
    for name, value in fields.items():
        if name in ("workspace", "state", "scratch", "env_file"):
            fields[name] = Path(value)
        elif name in ("own", "read", "write"):
            fields[name] = [Path(path) for path in value]
    box = open_sandbox(mechanism, Policy(environ=dict(os.environ), **fields))
    return box.name

def launch(argv):
    global process, output
    output = tempfile.TemporaryFile()
    process = box.launch(argv, output=output.fileno())

def finish():
    code = process.wait(120)
    return code, os.pread(output.fileno(), 1 << 20, 0).decode(errors="replace"), process.cause()

for line in sys.stdin:
    try:
        print(ascii((True, eval(line))), flush=True)
    except SetupError as error:
        print(ascii((False, str(error))), flush=True)
if "box" in globals():
    box.close()
"""


def need(condition: object, what: str) -> None:
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def unique_sleep() -> str:
    """A command by which a test can find its own processes from outside."""
    return f"sleep 300.{int.from_bytes(os.urandom(4))}"


def running(command: str) -> int:
    import psutil

    rows = (process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
    return sum(row == command.split() for row in rows)


def under(*mechanisms: str) -> pytest.MarkDecorator:
    return pytest.mark.parametrize(
        "rig", [(name, user) for name in mechanisms for user in USERS], indirect=True, ids="-".join
    )


both = under("bubblewrap", "landlock")
everywhere = under("bubblewrap", "landlock", "none")


class Result(NamedTuple):
    code: int
    output: str
    cause: str


class Rig:
    """A decoy home with a project and FIBONA_HOME in it."""

    def __init__(self, root: Path, source: Path, mechanism: str, user: str) -> None:
        self.root, self.source, self.mechanism = root, source, mechanism
        self.home = root / "home"
        self.workspace = self.home / "project"
        self.state = self.home / ".local/share/fibona"
        self.scratch = self.state / "runs/1"
        for folder in self.workspace, self.scratch, root / "tmp":
            folder.mkdir(parents=True)
        self.write(self.home / ".gitconfig", "[user]\nname = Ada Decoy\nemail = ada@example.invalid\n")
        self._switch = user == "user" and os.geteuid() == 0
        # The tests' own Python may be in root's home.
        self.python = "/usr/bin/python3" if self._switch else sys.executable
        need(os.path.exists(self.python), "the system's python3")
        self.environ = {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": str(self.home), "LANG": "C.UTF-8"}
        self.environ |= {"FIBONA_API_KEY": KEY, "TMPDIR": str(root / "tmp")}
        self.host: subprocess.Popen[str] | None = None

    def write(self, path: Path, text: str = "decoy", mode: int = 0o644) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def _as_user(self) -> dict[str, Any]:
        if not self._switch:
            return {"env": self.environ}
        subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.root], check=True)
        return {"env": self.environ, "user": NOBODY, "group": NOBODY, "extra_groups": []}

    def outside(self, command: str) -> str:
        """What the user does in their own shell."""
        return subprocess.check_output(["sh", "-ec", command], cwd=self.workspace, text=True, **self._as_user())

    def ask(self, expression: str) -> Any:
        if not self.host:
            argv = [self.python, "-I", "-c", HOST, str(self.source), self.mechanism]
            self.host = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd="/", **self._as_user()
            )
        assert self.host.stdin and self.host.stdout
        print(expression, file=self.host.stdin, flush=True)
        fine, value = ast.literal_eval(self.host.stdout.readline())
        if not fine:
            need(not (expression.startswith("start(") and "sandbox cannot start" in value), f"a sandbox: {value}")
            raise SetupError(value)
        return value

    def open(self, **changes: Any) -> str:
        def plain(value: Any) -> Any:
            return str(value) if isinstance(value, Path) else list(map(str, value)) if type(value) is list else value

        self.close()
        fields = {"workspace": self.workspace, "state": self.state, "scratch": self.scratch, "secrets": [KEY]}
        # The host here runs a copy, but with an editable install the tests' Python still has the original on its path.
        fields["read"] = [] if self._switch else [Path(fibona.__file__).parents[1]]
        return str(self.ask(f"start({ {name: plain(value) for name, value in (fields | changes).items()}!r})"))

    def launch(self, *argv: str) -> None:
        if not self.host:
            self.open()
        self.ask(f"launch({argv!r})")

    def finish(self) -> Result:
        return Result(*self.ask("finish()"))

    def sh(self, command: str) -> Result:
        self.launch("sh", "-c", command)
        return self.finish()

    def py(self, code: str) -> Result:
        self.launch(self.python, "-c", code)
        return self.finish()

    def ok(self, command: str) -> str:
        result = self.sh(f"set -e; {command}")
        assert result.code == 0, result.output
        return result.output

    def explain(self, result: Result) -> str:
        return str(self.ask(f"box.explain({result.output + result.cause!r})"))

    def close(self) -> None:
        if self.host:
            self.host.communicate()
            self.host = None

    def remove(self) -> None:
        self.close()
        shutil.rmtree(self.root, ignore_errors=True)  # A killed host's warden may be clearing up too.
