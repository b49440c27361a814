"""The scripts are loaded into real shells."""

import os
import pty
import select
import subprocess
import sys
from pathlib import Path

import pytest
from stage import eventually

SHELLS = {
    "bash": (["--norc", "-i"], "source ../script"),
    "zsh": (["-f", "-i"], "autoload compinit; compinit -u -D; source ../script"),
}


def prepare(stage, need, shell):
    """Returns how to start the shell, and what each beginning of a line should be completed with."""
    need(shell)
    run, script = stage.play(["quit()"]).run, stage.cli("completion", shell)
    assert script.returncode == 0, script.stderr
    stage.write("script", script.stdout, stage.folder)
    stage.write("notes.txt", "")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "HOME": str(stage.folder), "TERM": "vt100"}
    wanted = {
        "expo": "rt",
        "export --form": "at",
        "export --format ip": "ynb",
        "run --file not": "es.txt",
        "run --sandbox=land": "lock",
        "body rev": "ert",
        "show ": run,
    }
    return {"cwd": stage.workspace, "env": env}, wanted


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes_commands_flags_choices_files_and_runs(stage, need, shell):
    (options, wanted), (flags, load) = prepare(stage, need, shell), SHELLS[shell]
    # The function takes the command's place, and so records each line as it was completed.
    record = 'fibona() { echo "$@" >> ../typed; }'
    typed, (ours, theirs) = stage.write("typed", "", stage.folder), pty.openpty()
    terminal = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    process = subprocess.Popen([shell, *flags], start_new_session=True, **options, **terminal)

    def lines():
        while select.select([ours], [], [], 0)[0]:
            os.read(ours, 1 << 16)
        return typed.read_text().splitlines()

    try:
        os.write(ours, "".join([f"{load}; {record}\n", *(f"fibona {keys}\t\n" for keys in wanted)]).encode())
        eventually(lambda: len(lines()) == len(wanted))
        assert lines() == [start + rest for start, rest in wanted.items()]
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def test_fish_offers_the_same(stage, need):
    options, wanted = prepare(stage, need, "fish")
    asking = ["fish", "--no-config", "-c", 'source ../script; for line in $argv; complete -C "fibona $line"; end']
    offers = subprocess.run([*asking, *wanted], capture_output=True, text=True, **options).stdout.splitlines()
    assert [offer.partition("\t")[0] for offer in offers] == [(a + b).split()[-1] for a, b in wanted.items()]
