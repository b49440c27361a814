"""The same promises, through a whole run with a scripted model."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from sandbox_rig import KEY, USERS, Rig, eventually, running, unique_sleep

from fibona.testing import ScriptedEndpoint

pytestmark = pytest.mark.parametrize(
    "rig", [("bubblewrap", USERS[0]), ("landlock", USERS[0])], indirect=True, ids="-".join
)


@contextmanager
def fibona_run(rig: Rig, cells: list[str], *flags: str) -> Iterator[tuple[subprocess.Popen[str], ScriptedEndpoint]]:
    rig.open()  # Skips the test where the mechanism cannot start.
    rig.close()
    with ScriptedEndpoint(cells) as model:
        argv = [sys.executable, "-m", "fibona", "run", "a task", "--model", "scripted", "--base-url", model.url]
        argv += ["--api", "responses", "--context-window", "100000", "--sandbox", rig.mechanism, *flags]
        environ = rig.environ | {"FIBONA_HOME": str(rig.state)}
        with subprocess.Popen(
            argv, cwd=rig.workspace, env=environ, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
        ) as host:
            try:
                yield host, model
            finally:
                host.kill()


def run(rig: Rig, cells: list[str], *flags: str) -> tuple[str, str]:
    """The result, and the text of the last request."""
    with fibona_run(rig, cells, *flags) as (host, model):
        result = host.communicate()[0]
        assert host.returncode == 0
        return result.strip(), "\n".join(model.texts(-1))


def test_the_key_is_out_of_reach_while_the_model_answers_without_a_network(rig: Rig) -> None:
    decoy = rig.write(rig.state / "decoy", KEY)
    look = f"""
import glob, os
found = [name for name, value in os.environ.items() if value.startswith({KEY[:8]!r})]
parent = os.getppid()
host = open(f"/proc/{{parent}}/stat").read().rpartition(")")[2].split()[1]
for path in [f"/proc/{{parent}}/environ", f"/proc/{{host}}/environ", {str(decoy)!r}, *glob.glob("{rig.state}/*.*")]:
    try:
        found += [path] * bool(open(path, "rb").read())
    except OSError:
        pass
quit(found)
"""
    assert run(rig, [look], "--no-network")[0] == "[]"


def test_killing_the_host_ends_what_cells_started(rig: Rig) -> None:
    sleep = unique_sleep()
    with fibona_run(rig, [f"import os; os.system('(setsid {sleep} &); {sleep}')"]) as (host, _):
        eventually(lambda: running(sleep) == 2 or host.poll() is not None)
        assert host.poll() is None
        host.kill()
        eventually(lambda: not running(sleep))


def test_a_timeout_ends_detached_children(rig: Rig) -> None:
    sleep = unique_sleep()
    wait = f"import subprocess; subprocess.run(['bash', '-c', 'setsid {sleep} & {sleep}; true'])"
    hold = "import os, time\nopen('next', 'w')\nwhile not os.path.exists('seen'): time.sleep(0.01)\nquit()"
    with fibona_run(rig, [wait, *[hold] * 8], "--cell-timeout", "1") as (host, model):
        eventually(lambda: (rig.workspace / "next").exists() or host.poll() is not None)
        assert not running(sleep) and host.poll() is None
        assert "timed out" in "\n".join(model.texts(1))
        (rig.workspace / "seen").touch()
        assert host.wait() == 0


def test_the_briefing_names_the_flag_and_the_flag_works(rig: Rig) -> None:
    data = rig.write(rig.home / "data.csv")
    cells = [f"quit(open({str(data)!r}).read())", "quit('refused')"]
    result, briefing = run(rig, cells)
    assert result == "refused" and f"--allow-read {data}" in briefing
    assert run(rig, cells, "--allow-read", str(data))[0] == "decoy"


def test_the_host_runs_nothing_that_a_cell_wrote(rig: Rig) -> None:
    mark = rig.home / "ran"
    rig.environ["PATH"] = f".:{rig.workspace}:{rig.environ['PATH']}"
    rig.outside("git init -q")
    plant = f"""
import os, sys
for name in [*sys.stdlib_module_names, "rich", "pydantic", "jsonschema", "genai_prices", "warden"]:
    open(name + ".py", "w").write("import posix\\ntry: posix.mkdir({str(mark)!r})\\nexcept OSError: pass")
for name in "git", "bwrap", "ps":
    open(name, "w").write("#!/bin/sh\\nmkdir {mark}")
    os.chmod(name, 0o755)
os._exit(1)
"""
    assert run(rig, [plant, "quit('restarted')"])[0] == "restarted"
    assert not os.path.exists(mark)
