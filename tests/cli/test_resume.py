"""Stopping and going on."""

import json
import os
import signal

import pytest
from soak import soak
from stage import ON, eventually, json_lines, running, told

from fibona.testing import Cell, Fail


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_resumes_with_all_it_had_and_never_reruns_the_cell(stage, how):
    marker = f"sleep 302.{os.getpid()}"
    cells = [
        Cell(f"x = 41; me.notes = 'Noted.'; {ON}").using(cost=0.25),
        Cell(f"open('ran', 'a').write('x'); sh('setsid {marker} & {marker}')").using(cost=0.25),
        Cell("quit([x, me.notes, open('ran').read(), history[2]['error'] is not None])").using(cost=0.25),
    ]
    endpoint = stage.endpoint(cells, reasoning=True)
    process = stage.start("run", "Go.", "--api", "responses", endpoint=endpoint)
    eventually(lambda: len(running(marker)) >= 2)
    second = stage.cli("resume")
    assert second.returncode == 2 and f"process {process.pid}" in second.stderr
    process.send_signal(how)
    said = process.communicate()[1]
    eventually(lambda: not running(marker))
    [listed] = json_lines(stage.cli("runs", "--json").stdout)
    assert listed["status"] == "interrupted" and "cell 2" in stage.cli("show").stdout
    assert how == signal.SIGKILL or (process.returncode == 130 and f"fibona resume {listed['run']}" in said)

    end = json_lines(stage.cli("resume", "--json").stdout)[-1]
    assert (end["result"], end["cost"], end["requests"]) == ([41, "Noted.", "x", True], 0.75, 3)
    assert "cut off" in told(endpoint.request(2)) and endpoint.refusals == []
    assert endpoint.request(2).entries[:4] == endpoint.request(1).entries


def test_after_a_limit_the_cell_that_was_set_runs_under_the_new_limit(stage):
    endpoint = stage.endpoint([f"x = 1; {ON}", "import os; quit([x, os.environ['MODE']])"])
    assert (
        stage.cli(
            "run", "Go.", "--max-cells", "2", "--env", "MODE=on", "--sandbox", "landlock", endpoint=endpoint
        ).returncode
        == 3
    )
    assert stage.cli("resume").returncode == 3
    done = stage.cli("resume", "--max-cells", "9")
    assert (json.loads(done.stdout), len(endpoint.requests)) == ([1, "on"], 2) and "sandbox landlock" in done.stderr


def test_a_finished_run_goes_on_only_with_a_message(stage):
    endpoint = stage.endpoint(["x = 1; quit('first')", "quit([x, me.task])"])
    stage.cli("run", "Go.", endpoint=endpoint)
    assert (stage.cli("resume").stdout, len(endpoint.requests)) == ("first\n", 1)
    assert json.loads(stage.cli("resume", "--message", "Again.").stdout) == [1, "Again."]
    assert stage.cli("resume", cwd=stage.folder / "..").returncode == 2


def test_another_model_is_a_change_of_self_and_gets_no_signed_reasoning(stage):
    endpoint = stage.endpoint([f"print('seen'); {ON}", ON, Fail(402, "No money"), "quit(1)"], reasoning=True)
    assert stage.cli("run", "Go.", "--api", "messages", endpoint=endpoint).returncode == 4
    done = stage.cli("resume", "--model", "other")
    assert done.stdout == "1\n" and "change of self" in done.stderr and "change of self" in stage.cli("show").stdout
    last = endpoint.request(-1)
    assert last.model == "other" and "seen" in told(last) and all(entry.kind != "reasoning" for entry in last.entries)


def test_killed_at_random_moments_it_loses_and_repeats_nothing(tmp_path):
    assert soak(tmp_path, kills=12, seed=1) == []
