"""The `py` export is run as a user would run it: in another folder, with no model and no key."""

import re
import subprocess
import sys

import pytest
from stage import ON, told

from fibona.agent.archive import Archive
from fibona.core.cancel import Cancel
from fibona.errors import Stopped
from fibona.testing import Cell, Say, ScriptedModel
from fibona.ui.export import export


def replay(stage, events, *flags, edit=lambda script: script):
    script = stage.write("again.py", edit(export(events, "py")), stage.folder)
    (stage.folder / "elsewhere").mkdir(exist_ok=True)
    command = [sys.executable, script, *flags]
    return subprocess.run(command, cwd=stage.folder / "elsewhere", capture_output=True, text=True, timeout=120)


def test_the_script_does_the_work_again_through_errors_a_timeout_and_a_crash(stage):
    cells = iter(
        [
            Cell(f"sh('echo one > a.txt'); edit('a.txt', 'one', '''two'''); \"\"\"x\"\"\"; {ON}", "Both quotes"),
            f"import asyncio\nawait asyncio.sleep(0)\n!echo three >> a.txt\nme.notes = input('Who?'); {ON}",
            "from concurrent.futures import ThreadPoolExecutor\n"
            f"loud = list(ThreadPoolExecutor(4).map(lambda w: call_llm_api(w).output_text, 'abcdefgh')); {ON}",
            "kept = 1\n1 / 0",
            "kept += 1\nwhile True: pass",
            "import os; os._exit(9)",
            "quit([open('a.txt').read(), ''.join(loud), kept, me.task, me.notes, history[1].summary, history[1].by, len(history)])",
        ]
    )
    model = ScriptedModel(lambda request: next(cells) if request.system else Say(request.entries[-1].text.upper()))
    run = stage.play(model, cell_timeout=2, on_input=lambda question: "Ada")
    assert run.result == ["two\nthree\n", "ABCDEFGH", 2, "Do the task.", "Ada", "Both quotes", 1, 10]

    again = replay(stage, run.events)

    assert again.returncode == 0, again.stderr
    assert again.stdout.endswith('["two\\nthree\\n", "ABCDEFGH", 2, "Do the task.", "Ada", "Both quotes", 1, 10]\n')
    assert (stage.folder / "elsewhere/a.txt").read_text() == "two\nthree\n"
    for line in ("(raised): cell 4.", "(timed out): cell 6.", "(crashed): cell 8."):
        assert f"# Failed {line}" in export(run.events, "py")


def test_several_turns_are_replayed_but_not_what_the_user_refused_or_interrupted(stage):
    endless = "import time; open('stopped', 'w'); print('going'); time.sleep(600)"
    replies = ["open('refused', 'w')", "quit(sum(numbers))", endless, Say("Stopped."), "quit([me.task, mine])"]
    events, cancel = [], Cancel()

    def watch(event):
        events.append(event)
        if event.type == "output" and "going" in event.text:
            cancel.set()

    def confirm(cell):
        return "No." if "refused" in cell.code else cell

    with stage.agent(ScriptedModel(replies), env={"TOKEN": "s3cret-value"}).session(confirm=confirm) as session:
        session.run("Add them.", inputs={"numbers": [1, 2, 3]}, on_event=watch)
        session.run("Wait.", on_event=watch, cancel=cancel)
        session.run("Never mind.", on_event=watch)
        session.execute("mine = 7", watch)
        session.run("Last.", on_event=watch)

    again = replay(stage, events)

    assert (again.returncode, again.stdout) == (1, '6\nStopped.\n["Last.", 7]\n'), again.stderr
    assert "may be incomplete" in again.stderr
    assert not list((stage.folder / "elsewhere").iterdir())
    assert again.stderr.count("left out") == 2
    assert "s3cret-value" not in export(events, "py")
    # In the words that journals hold.
    assert "The user refused to run it. No." in [event.error for event in events if event.type == "cell_end"]


def test_an_interrupted_cell_can_be_edited_back_in_before_a_later_repair(stage):
    events, cancel = [], Cancel()

    def watch(event):
        events.append(event)
        if event.type == "output" and "going" in event.text:
            cancel.set()

    replies = [f"import time; kept = 7; print('going'); time.sleep(600); {ON}", "1 / 0", "quit(kept)"]
    with stage.agent(ScriptedModel(replies)).session() as session:
        session.run("Work.", on_event=watch, cancel=cancel)
        session.run(None, on_event=watch)

    again = replay(stage, events, edit=lambda script: re.sub(", skip='.*'", "", script).replace("(600)", "(0)"))
    assert (again.returncode, again.stdout) == (0, "going\n7\n"), again.stderr


def test_a_cell_that_newly_fails_stops_the_script_and_a_changed_question_is_pointed_out(stage):
    stage.write("data.txt", "old")
    replies = [f"r = call_llm_api(open('data.txt').read()); {ON}", Say("Read."), "open('later', 'w'); quit()"]
    run = stage.play(replies)

    again = replay(stage, run.events)
    assert again.returncode == 1 and "FileNotFoundError" in again.stderr and "--keep-going" in again.stderr
    assert not (stage.folder / "elsewhere/later").exists()

    again = replay(stage, run.events, edit=lambda script: script.replace("open('data.txt').read()", "'new'", 1))
    assert again.returncode == 0 and "may not fit" in again.stderr


def test_a_run_with_piped_input_and_a_body_that_stopped_at_a_limit_is_replayed_as_far_as_it_got(stage):
    save = "def double(text):\n    'Twice.'\n    return text * 2\nskills.save(double); quit()"
    assert stage.cli("run", "Learn.", endpoint=stage.endpoint([save])).returncode == 0

    def read(request):
        path = re.search(r"\S+/given/[\w.-]*\w", told(request))[0]
        return f"open('out', 'w').write(skills.double(open({path!r}).read())); {ON}; open('beyond', 'w')"

    replies = [lambda request: Cell(read(request)).using(1000, 1000)]
    assert (
        stage.cli("run", "Use it.", "--max-tokens", 1500, input="ab", endpoint=stage.endpoint(replies)).returncode == 3
    )

    with Archive() as archive:
        again = replay(stage, archive.journal.events(archive.journal.find(None, stage.workspace)))
    assert again.returncode == 0, again.stderr
    assert {path.name: path.read_text() for path in (stage.folder / "elsewhere").iterdir()} == {"out": "abab"}


def test_a_cell_that_is_stopped_before_it_starts_is_not_taken_for_the_one_before(stage):
    with stage.agent(ScriptedModel([])).session() as session:
        session.execute("1")
        session.overseer.gates.append(lambda cell, cancel: session.stop())
        with pytest.raises(Stopped):
            session.execute("2")
