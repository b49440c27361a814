"""Kill the host or the guest at random moments, resume, and look for damage: python tests/soak.py [KILLS] [SEED]"""

import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
from stage import FIBONA, eventually

from fibona.agent.archive import Archive
from fibona.testing import ScriptedEndpoint

# Each cell leaves a line at its start and one at its end, under a name that no other reply has.
CELL = """import os, subprocess
log = os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT); os.write(log, b"began {0}\\n")
count = globals().get("count", 0) + 1; subprocess.Popen(["setsid", "sleep", "0.2"]); print("output {0}")
call_me(context()); os.write(log, b"ended {0}\\n"); os.close(log)"""


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def soak(folder, kills, seed):
    """Return what went wrong."""
    chance, workspace, home = random.Random(seed), folder / "work", folder / "state"
    workspace.mkdir()
    finishing, faults = [], []
    with ScriptedEndpoint(
        lambda request: "quit(1)" if finishing else CELL.format(request.n), reasoning=True
    ) as endpoint:

        def launch(*words):
            flags = ["--max-cells=0", "--max-repairs=0", "--max-tokens=0", "--context-window=8000"]
            quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
            return psutil.Popen(
                [*FIBONA, *words, *flags], cwd=workspace, env=os.environ | {"FIBONA_HOME": str(home)}, **quiet
            )

        host = launch("run", "Go on and on.", "--model=scripted", f"--base-url={endpoint.url}")
        eventually(lambda: endpoint.times)
        for _ in range(kills):
            # Mostly while it works, and sometimes while it is still starting.
            if chance.random() < 0.8:
                eventually(lambda before=len(endpoint.times): len(endpoint.times) > before)  # noqa: B008
            time.sleep(chance.random() * 0.15)
            if host.poll() is not None:
                faults.append(f"the host ended by itself with code {host.returncode}")
            family = host.children(recursive=True)
            if chance.random() < 0.6:
                host.kill()
                host.wait()
                eventually(lambda family=family: not any(map(alive, family)))
                host = launch("resume")
            else:
                for process in family:
                    with suppress(psutil.NoSuchProcess):
                        if process.cmdline()[1:3] == ["-X", "utf8"]:
                            process.kill()
        finishing.append(True)
        if host.wait(120) != 0:
            faults.append(f"the last resume ended with code {host.returncode}")
        faults += endpoint.refusals

    lines = (workspace / "log").read_text().splitlines()
    faults += [f"{line} twice" for line in set(lines) if lines.count(line) > 1]
    with Archive(home) as archive:
        cells = archive.ledger(archive.journal.find(None, workspace.resolve())).cells
    outputs = {line for cell in cells for line in cell.output.splitlines()}
    faults += [f"{line} is lost" for line in lines if line.startswith("ended") and f"output {line[6:]}" not in outputs]
    faults += [f"cell {cell.n} has no end" for cell in cells if cell.end is None]
    with closing(sqlite3.connect(home / "journal.db")) as db:
        return faults + [row[0] for row in db.execute("PRAGMA integrity_check") if row[0] != "ok"]


if __name__ == "__main__":
    kills, seed = map(int, [*sys.argv[1:], *["300", "0"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as scratch:
        found = soak(Path(scratch), kills, seed)
    print("\n".join(found) or f"{kills} kills: nothing lost, nothing run twice, no process left, the journal intact")
    sys.exit(bool(found))
