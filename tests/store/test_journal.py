import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from stage import KEY, ON

from fibona.agent.archive import Archive
from fibona.core.transcripts import Transcripts
from fibona.errors import StoreError
from fibona.testing import Cell, Fail, Say, ScriptedModel


def test_every_event_and_request_can_be_rebuilt(stage):
    cells = [
        Cell(f"print('é😀'); input('?'); {ON}", text="\ud800"),
        "def (",
        "call_llm_api('aside', instructions='Hm.'); 1/0",
        Say("ok"),
        "call_me('x' * 999)",
        "call_me('x' * 999 + 'y')",
        "quit(1)",
    ]
    run = stage.play(cells, on_input=lambda question: "yes")
    with Archive() as archive:
        found = archive.journal.find(run.run[:6])
        assert archive.journal.events(found) == [event for event in run.events if event.type != "delta"]
        for number, prompt in enumerate(run.model.prompts, 1):
            request = archive.request(found, number)
            assert (request["system"], request["input"]) == (prompt.system, Transcripts.items(prompt.transcript))
    assert (found.status, found.cells, found.task) == ("done", run.cells, "Do the task.")


@pytest.mark.parametrize("wake", [ON, "call_me(me.task + log)", "call_me([me.task, *log.split(), 'Go on.'])"])
def test_it_grows_in_step_with_the_run(stage, wake):
    def stored(steps):
        step = f"log = globals().get('log', '') + ' %s' % len(history) + 'x' * 500; print(log[-500:]); {wake}"
        run = stage.play([*[step] * steps, "quit()"])
        with Archive() as archive:
            number = archive.journal.find(run.run).number
            return archive.journal.db.execute(
                "SELECT sum(length(data)) FROM events WHERE key >> 32 = ?", [number]
            ).fetchone()[0]

    assert stored(120) < 4.2 * stored(30)


def test_the_key_is_nowhere(stage):
    endpoint = stage.endpoint([f"print(me.task); {ON}", Fail(401, f"Incorrect key {KEY}")])
    done = stage.cli("run", f"My key is {KEY}", "--instructions", KEY, endpoint=endpoint, env={"FIBONA_API_KEY": KEY})
    assert done.returncode == 4 and "Incorrect key" in done.stderr
    kept = b"".join(path.read_bytes() for path in stage.home.rglob("*") if path.is_file() and not path.is_symlink())
    assert KEY not in done.stdout + done.stderr + json.dumps(endpoint.requests) and KEY.encode() not in kept
    assert stage.home.stat().st_mode & 0o777 == 0o700


def test_runs_that_start_together_share_a_new_journal(stage):
    agent = stage.agent(ScriptedModel(lambda request: "quit(1)"))
    with ThreadPoolExecutor(6) as pool:
        ids = {result.run for result in pool.map(agent.run, ["Go."] * 6)}
    with Archive() as archive:
        assert {(run.id, run.status) for run in archive.journal.runs()} == {(run, "done") for run in ids}


def test_a_later_or_damaged_journal_is_refused_untouched(stage):
    db = sqlite3.connect(stage.home / "journal.db")
    db.execute("PRAGMA user_version = 99")
    db.close()
    with pytest.raises(StoreError, match="later Fibona"):
        Archive()
    stage.write("journal.db", junk := b"not a database" * 99, stage.home)
    with pytest.raises(StoreError, match="Move it aside"):
        Archive()
    assert (stage.home / "journal.db").read_bytes() == junk


def test_a_full_disk_stops_the_run_and_it_resumes_once_there_is_room(stage):
    agent = stage.agent(
        ScriptedModel(
            [
                f"x = 1; {ON}",
                f"open('ran', 'a').write('x'); print('y' * 400_000); {ON}",
                "quit([x, open('ran').read()])",
            ]
        )
    )
    with agent.session(chat=False) as session:
        session._recorder._db.execute("PRAGMA max_page_count = 40")
        full = session.run("Go.")
    assert full.status == "failed" and "full" in full.reason and "resume" in full.reason
    assert agent.resume(full.run).result == [1, "x"]
