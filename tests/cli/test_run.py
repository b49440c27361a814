"""`fibona run` and its neighbours, as real processes."""

import json
import os
import pty
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest
from stage import KEY, ON, eventually, json_lines, told

from fibona.testing import Cell, Fail, Say


@pytest.mark.parametrize(
    ("reply", "code", "out"),
    [
        ("quit('héllo')", 0, "héllo\n"),
        ("quit({'a': [1]})", 0, '{"a": [1]}\n'),
        ("quit()", 0, ""),
        ("quit('no', ok=False)", 1, "no\n"),
        (Say("Only words."), 3, ""),
        (Fail(401, "Bad key"), 4, ""),
    ],
)
def test_standard_output_has_the_result_alone_and_the_exit_code_the_status(stage, reply, code, out):
    done = stage.cli("run", "Go.", "--max-repairs", "1", endpoint=stage.endpoint(lambda request: reply))
    assert (done.returncode, done.stdout) == (code, out)
    assert "model scripted, no key, sandbox " in done.stderr.splitlines()[0] and "\x1b" not in done.stderr
    assert ("fibona resume" in done.stderr, "Only words." in done.stderr) == (code > 2, code == 3)


def test_json_is_one_event_a_line_and_show_and_runs_read_it_back(stage):
    endpoint = stage.endpoint(
        [Cell("print('\\x1b]0;title\\x07'); 1/0", "divide").using(1000, 10, 200), Cell("quit(1)").using(1000, 10)]
    )
    done = stage.cli(
        "run", "-", "--json", "--base-url", endpoint.url, "--model", "gpt-4o", input="\ufeffFrom a pipe.\r\n"
    )
    end = json_lines(done.stdout)[-1]
    usage = {"input_tokens": 2000, "cached_tokens": 200, "output_tokens": 20}
    assert end == {
        "type": "end",
        "run": end["run"],
        "status": "done",
        "result": 1,
        "cells": 4,
        "repairs": 1,
        "requests": 2,
        "usage": usage,
        "cost": 0.00495,
    }
    assert stage.cli("show", end["run"], "--json").stdout == done.stdout
    shown = stage.cli("show").stdout
    assert all(
        part in shown
        for part in ("task: From a pipe.\n", "cell 1: divide", "(repair)", "\\x1b]0;title\\x07", "result: 1")
    )
    assert json.loads(stage.cli("show", "--request", "2").stdout)["input"][-2]["type"] == "function_call_output"
    assert f"{end['run']}  " in (listed := stage.cli("runs").stdout) and "From a pipe." in listed
    assert stage.cli("runs", "--prune", "1").stdout == "Deleted 0 runs.\n"
    assert stage.cli("runs", "--prune", "0").stdout == "Deleted 1 run.\n"
    assert os.listdir(stage.home / "runs") == [] and stage.cli("show", end["run"]).returncode == 2


def test_on_a_terminal_progress_has_colour_and_the_user_can_answer(stage):
    ours, theirs = pty.openpty()
    endpoint = stage.endpoint(
        [Cell("print('\\x1b[31mred\\x1b[2J', *range(35), sep='\\n'); quit(input('Name?'))", "ask", "Let me ask.")]
    )
    process = stage.start(
        "run", "Go.", endpoint=endpoint, stdin=theirs, stderr=theirs, env={"TERM": "xterm", "NO_COLOR": ""}
    )
    screen = b""
    while b"Name?\r\n> " not in screen:
        screen += os.read(ours, 9999)
    os.write(ours, b"Ada\n")
    assert process.communicate()[0] == "Ada\n"
    os.close(ours), os.close(theirs)
    assert b" 34\x1b[0m\r\n" in screen, "all that was printed comes before the question"
    assert b"\x1b[31mred\\x1b[2J" in screen and b"Let me ask." in screen and b"cell 1: ask" in screen


def test_in_a_pipe_no_heavy_library_is_imported(stage):
    done = stage.cli("run", "Go.", endpoint=stage.endpoint(["quit(1)"]), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "sqlite3" in imported and not imported & {
        "rich",
        "prompt_toolkit",
        "pygments",
        "pydantic",
        "genai_prices",
        "asyncio",
    }


def test_without_a_model_it_says_how_to_set_one_up(stage):
    stage.write(".env", f"OPENAI_API_KEY={KEY}")
    done = stage.cli("run", "Go.")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (
        2,
        "",
        3,
    ) and "OPENAI_API_KEY" in done.stderr
    assert os.listdir(stage.home / "runs") == []


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--max-cost", "$5"], "plain number"),
        (["--sandbox", "docker"], "one of auto"),
        (["--param", "temperature"], "NAME=VALUE"),
        (["--env", "NOT_SET_ANYWHERE"], "is not set"),
        (["--output-schema", "missing.json"], "cannot read"),
        (["--env-file", "bad.env"], "line 2"),
        (["--workspace", "/"], "home folder"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(stage, words, said):
    stage.write("bad.env", "A=1\nB='open\n")
    done = stage.cli("run", "Go.", *words, endpoint=stage.endpoint([]))
    assert done.returncode == 2 and said in done.stderr and "Traceback" not in done.stderr


def test_flags_win_over_the_environment_which_wins_over_the_config(stage):
    endpoint = stage.endpoint(lambda request: "quit([me.budget.cells, me.budget.tokens > 5000, me.instructions])")
    config = f'\ufeffmodel = "m"\r\nBase-URL = "{endpoint.url}"\r\nmax-cells = 10\r\nmax_tokens = 5000\r\ninstructions = "config"\r\n'
    stage.write("config.toml", config, stage.home)
    stage.write(
        "keys.env",
        f"\ufeff# keys\r\n\r\nexport FIBONA_API_KEY=\"{KEY}\" # mine\r\nFIBONA_MAX_CELLS='20'\r\n",
        stage.folder,
    )
    done = stage.cli(
        "run", "Go.", "--instructions", "flag", "--env-file", "../keys.env", env={"FIBONA_INSTRUCTIONS": "variable"}
    )
    assert json.loads(done.stdout) == [18, False, "The user's instructions:\nflag"]
    assert endpoint.headers[0]["authorization"] == f"Bearer {KEY}" and "key from FIBONA_API_KEY" in done.stderr


def test_a_cell_cannot_choose_the_next_runs_endpoint_through_the_env_file(stage):
    settings = stage.write(".env", "FIBONA_MAX_CELLS=9\n")
    endpoint = stage.endpoint(["quit(sh('echo FIBONA_API=x >> .env || rm .env').code)"])
    assert stage.cli("run", "Go.", "--env-file", ".env", endpoint=endpoint).stdout == "1\n"
    assert settings.read_text() == "FIBONA_MAX_CELLS=9\n"


READ_PIPE = "import re; quit(open(re.search(r'/\\S+stdin', me.instructions)[0]).read())"


def test_a_slow_pipe_loses_nothing(stage):
    endpoint = stage.endpoint([READ_PIPE])
    process = stage.start("run", "Go.", endpoint=endpoint, stdin=subprocess.PIPE)
    eventually(lambda: endpoint.times)
    for piece in ("one ", "two"):
        time.sleep(0.4)
        process.stdin.write(piece), process.stdin.flush()
    assert process.communicate()[0] == "one two\n"


def test_an_idle_pipe_does_not_hold_the_run(stage):
    process = stage.start("run", "Go.", endpoint=stage.endpoint(["quit(1)"]), stdin=subprocess.PIPE)
    assert process.wait(60) == 0


def test_a_chart_and_a_typed_answer_from_a_piped_100_mb_csv(stage):
    table = stage.write(
        "sales.csv",
        b"region,amount,note\n" + (b"north,1,%b\nsouth,2,%b\n" % (b"x" * 91, b"x" * 91)) * 500_000,
        stage.folder,
    )
    schema = stage.write(
        "schema.json", '\ufeff{"type": "object", "additionalProperties": {"type": "integer"}}', stage.folder
    )
    chart = """import re, pandas as pd
totals = pd.read_csv(re.search(r'/\\S+stdin', me.instructions)[0], usecols=[0, 1]).groupby("region").amount.sum()
totals.plot.bar().figure.savefig("chart.png"); call_me(context(image("chart.png")))"""
    endpoint = stage.endpoint([chart, "quit('south')", "quit(totals)"])
    with subprocess.Popen(["cat", table], stdout=subprocess.PIPE) as cat:
        done = stage.cli("run", "Totals?", "--output-schema", schema, endpoint=endpoint, stdin=cat.stdout)
    table.unlink()
    assert json.loads(done.stdout) == {"north": 500_000, "south": 1_000_000} and "added chart.png" in done.stderr
    assert len(endpoint.bodies[0]) < 6000


def test_a_failing_test_is_fixed_in_a_repository_and_can_be_undone(stage):
    subprocess.run(["git", "init", "-q", stage.workspace], check=True)
    venv.create(stage.workspace / ".venv", symlinks=True)
    stage.write("constants.py", "TWO = 2", next(stage.workspace.glob(".venv/lib/*/site-packages")))
    stage.write(".env", f"FIBONA_API_KEY={KEY}\nDATABASE=test.db\n")
    source = stage.write("maths.py", broken := "from constants import TWO\ndef double(n): return n + TWO\n")
    stage.write(
        "test_maths.py",
        "import maths, unittest\nclass T(unittest.TestCase):\n def test(self): self.assertEqual(maths.double(3), 6)",
    )
    endpoint = stage.endpoint(
        [f"sh('cat .env; python -B -m unittest'); {ON}", "edit('maths.py', 'n + TWO', 'n * TWO'); quit('Fixed.')"]
    )
    done = stage.cli("run", "Fix it.", "--env-file", ".env", "--check", "python -m unittest", endpoint=endpoint)
    assert (done.returncode, done.stdout) == (0, "Fixed.\n") and "modified maths.py" in done.stderr
    seen = told(endpoint.request(1))
    assert "5 != 6" in seen and "DATABASE=test.db" in seen and "key removed" not in seen
    assert "+def double(n): return n * TWO" in stage.cli("diff").stdout
    assert stage.cli("undo").returncode == 0 and source.read_text() == broken


def test_the_demo_needs_no_key_fails_once_and_looks_at_its_chart(stage):
    done = stage.cli("demo", "--json", env={"TMPDIR": str(stage.folder)})
    events = json_lines(done.stdout)
    assert "scripted" in done.stderr and (events[-1]["status"], events[-1]["repairs"]) == ("done", 1)
    assert "input_image" in json.dumps([event for event in events if event["type"] == "request"][-1])
    assert Path(events[0]["workspace"], "sales.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("reply", "code", "said"),
    [
        ("open('ran', 'w')", 0, "ok   model"),
        (Say("Hi."), 1, "supports tools"),
        (Fail(401, "Bad key"), 1, "FIBONA_API_KEY"),
    ],
)
def test_doctor_tries_each_part_and_says_how_to_fix_it(stage, reply, code, said):
    done = stage.cli("doctor", endpoint=stage.endpoint([reply]))
    assert done.returncode == code and said in done.stdout and not (stage.workspace / "ran").exists()
    assert all(
        f"ok   {part}" in done.stdout for part in ("journal", "sandbox: cells cannot read the home", "runtime: python")
    )


def test_a_closed_pipe_ends_the_run_quietly(stage):
    process = stage.start("run", "Go.", "--json", endpoint=stage.endpoint(lambda request: ON))
    process.stdout.close()
    assert process.wait(60) == 141 and "Traceback" not in process.stderr.read()


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        (["run", "hi", "--chek", "true"], "Did you mean '--check'?"),
        (["run", "fix", "the", "tests"], "quotes"),
        (["fix the tests"], 'fibona run "TASK"'),
        (["rnu", "hi"], "Did you mean 'run'?"),
        (["--model", "x", "run", "hi"], "command first"),
    ],
)
def test_a_mistyped_command_line_is_given_the_next_step(stage, words, advice):
    done = stage.cli(*words)
    assert done.returncode == 2 and advice in done.stderr


def test_a_bad_setting_is_traced_to_where_it_was_set(stage):
    assert "FIBONA_MAX_COST: " in stage.cli("run", "Go", env={"FIBONA_MAX_COST": "two"}).stderr
    stage.write("config.toml", 'max-cost = "two"', stage.home)
    assert "config.toml: " in stage.cli("run", "Go").stderr


def test_the_model_knows_the_check_and_hears_of_an_undo(stage):
    endpoint = stage.endpoint(["open('new.txt', 'w'); quit()", "quit()"])
    stage.cli("run", "Go", "--check", "test -d .", endpoint=endpoint)
    assert "must pass: test -d ." in endpoint.request(0).text
    assert "removed new.txt" in stage.cli("undo").stdout and "undone already" in stage.cli("undo").stdout
    assert "--message" in stage.cli("resume").stderr
    stage.cli("resume", "--message", "Again")
    assert endpoint.request(1).text.count("undone your changes to new.txt") == 1


def test_installed_packages_do_not_depend_on_how_python_is_spelled(stage):
    folder = Path(sys.executable).parent
    spellings = [folder / "python", folder / "python3", folder / ".." / folder.name / "python"]
    cell = "from fibona.guest.python import environment; quit(environment.layer)"
    assert len({stage.play([cell], python=spelling).result for spelling in spellings}) == 1
