"""Tab is pressed in real shells."""

import os
import pty
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from stage import eventually

SHELLS = {
    "bash": (["--norc", "-i"], "source ../script"),
    "zsh": (["-f", "-i"], "autoload compinit; compinit -u -D; source ../script"),
    "fish": (["--no-config", "-i"], "source ../script"),
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_choices_files_and_runs(stage, shell):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    run, script = stage.play(["quit()"]).run, stage.cli("completion", shell)
    assert script.returncode == 0, script.stderr
    stage.write("script", script.stdout, stage.folder)
    stage.write("notes.txt", "")
    wanted = {
        "expo\t--form\tip\t": "export --format ipynb",
        "run --file not\t--sandbox=land\t": "run --file notes.txt --sandbox=landlock",
        "body rev\t": "body revert",
        "show \t": f"show {run}",
    }
    flags, load = SHELLS[shell]
    # The function takes the command's place, and so records each line as it was completed.
    record = (
        "function fibona; echo $argv >> ../typed; end" if shell == "fish" else 'fibona() { echo "$@" >> ../typed; }'
    )
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "HOME": str(stage.folder), "TERM": "dumb" if shell == "fish" else "vt100"}
    typed, (ours, theirs) = stage.write("typed", "", stage.folder), pty.openpty()
    terminal = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    process = subprocess.Popen([shell, *flags], cwd=stage.workspace, env=env, start_new_session=True, **terminal)

    def lines():
        while select.select([ours], [], [], 0)[0]:
            os.read(ours, 1 << 16)
        return typed.read_text().splitlines()

    try:
        os.write(ours, "".join([f"{load}; {record}\n", *(f"fibona {keys}\n" for keys in wanted)]).encode())
        eventually(lambda: len(lines()) == len(wanted), 20)
        assert lines() == list(wanted.values())
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)
