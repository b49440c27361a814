import json
import re
import signal
import threading

import pytest
from stage import eventually, json_lines

from fibona.errors import SetupError
from fibona.lab.batch import CarriedBody
from fibona.lab.results import Outcome, Results
from fibona.lab.tasks import read_tasks
from fibona.store.bodies import Bodies, read_tree
from fibona.testing import Cell, Fail


def obedient(request):
    """Runs the code that the task spells out."""
    return Cell(re.search(r"Run: (.*)", request.text)[1]).using(100, 10, cost=1)


def by_id(path):
    lines = json_lines(path.read_text())
    assert len({line["id"] for line in lines}) == len(lines)
    return {line["id"]: line for line in lines}


def test_each_task_gets_a_fresh_copy_of_its_files_and_of_the_body(stage, write_tasks):
    original = stage.write("suite/data/n.txt", "1", stage.folder)
    Bodies(stage.home).commit("team", {"lessons.md": "- old\n"}, "start")
    code = "print(2, file=open('n.txt', 'a'), flush=True); skills.remember(me.task[-1]); quit([open('n.txt').read(), skills.lessons])"
    tasks = write_tasks({"id": name, "task": f"Run: {code} # {name}", "files": "data"} for name in "ab")
    out = stage.folder / "out.jsonl"

    ran = stage.cli("batch", tasks, "--out", out, "--jobs", 1, "--body", "team", endpoint=stage.endpoint(obedient))

    assert ran.returncode == 0, ran.stderr
    assert {name: line["result"] for name, line in by_id(out).items()} == {
        "a": ["12\n", ["old", "a"]],
        "b": ["12\n", ["old", "b"]],
    }
    assert original.read_text() == "1" and len(Bodies(stage.home).versions("team")) == 1
    assert "skills.remember" in stage.cli("show", by_id(out)["a"]["run"]).stdout
    assert not list(stage.home.glob("envs/*"))


def test_one_budget_stops_the_batch_and_a_second_go_does_only_the_rest_with_the_carried_body(stage, write_tasks):
    tasks = write_tasks({"id": n, "task": f"Run: skills.remember('n{n}'); quit(len(skills.lessons))"} for n in range(4))
    endpoint, out = stage.endpoint(obedient), stage.folder / "out.jsonl"
    words = ["batch", tasks, "--out", out, "--jobs", 1, "--carry-body"]

    first = stage.cli(*words, "--max-cost", 2, endpoint=endpoint)
    assert first.returncode == 3 and "limit of $2" in first.stderr and "2 done, 2 unfinished" in first.stderr

    assert stage.cli(*words, endpoint=endpoint).returncode == 0
    assert len(endpoint.requests) == 4
    assert [line["result"] for line in by_id(out).values()] == [1, 2, 3, 4]
    assert "n3" in read_tree(stage.folder / "out.body")["lessons.md"]


def test_an_interrupted_task_runs_again_but_one_that_met_its_own_limit_does_not(stage, write_tasks):
    tasks = write_tasks(
        [{"id": "loop", "task": "Run: call_me(context())"}, {"id": "slow", "task": "Run: quit('at last')"}]
    )
    asked, out = threading.Event(), stage.folder / "out.jsonl"

    def model(request):
        if "at last" not in request.text or asked.is_set():
            return obedient(request)
        asked.set()
        return obedient(request).stalled()

    endpoint = stage.endpoint(model)
    words = ["batch", tasks, "--out", out, "--jobs", 1, "--max-cells", 2]
    process = stage.start(*words, endpoint=endpoint)
    eventually(asked.is_set)
    with pytest.raises(SetupError, match="Another command is writing"):
        Results(out)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    limited = by_id(out)["loop"]

    assert stage.cli(*words, endpoint=endpoint).returncode == 1
    assert by_id(out)["loop"] == limited and limited["status"] == "limit"
    assert by_id(out)["slow"]["result"] == "at last"


def test_the_time_limit_is_over_all_tasks(stage, write_tasks):
    endpoint = stage.endpoint(lambda request: Cell("quit()").stalled())
    tasks = write_tasks({"task": f"Task {n}"} for n in range(9))
    ran = stage.cli("batch", tasks, "--out", stage.folder / "out.jsonl", "--max-time", 0.5, endpoint=endpoint)
    assert ran.returncode == 3 and "limit of 0.5 seconds" in ran.stderr and "9 unfinished" in ran.stderr


def test_a_bad_key_stops_the_batch_after_a_few_tasks(stage, write_tasks):
    endpoint = stage.endpoint(lambda request: Fail(401, "Incorrect API key provided"))
    tasks = write_tasks({"task": f"Task {n}"} for n in range(50))
    ran = stage.cli("batch", tasks, "--out", stage.folder / "out.jsonl", "--jobs", 1, endpoint=endpoint)
    assert ran.returncode == 4 and "Incorrect API key" in ran.stderr and len(endpoint.requests) == 3


def test_tasks_that_ran_side_by_side_lose_no_lesson(tmp_path):
    start = {"lessons.md": "- wrong\n- kept\n  on two lines\n", "skills/old.py": "old = 1\n"}
    body = CarriedBody(tmp_path / "body", start)
    body.merge(start, {"lessons.md": "- kept\n  on two lines\n- one\n"})
    body.merge(start, start | {"lessons.md": start["lessons.md"] + "- two\n", "skills/new.py": "new = 1\n"})
    assert read_tree(body.folder) == {
        "lessons.md": "- kept\n  on two lines\n- one\n- two\n",
        "skills/new.py": "new = 1\n",
    }


def test_a_file_of_tasks_may_come_from_any_editor(tmp_path):
    (path := tmp_path / "tasks.jsonl").write_bytes(
        '\ufeff{"ID": "é", "Task": "a\u2028b", "mine": 1}\r\n\r\n {"task": "c"}'.encode()
    )
    assert [(task.id, task.task) for task in read_tasks(path)] == [("é", "a\u2028b"), (3, "c")]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('{"task": "x"', "line 2 is not a JSON object"),
        ('{"id": 1, "task": "x"}', "line 2: the id 1 is used twice"),
        ('{"task": " "}', 'no "task"'),
        ('{"task": "x", "file": "."}', 'Write "files"'),
        ('{"task": "x", "files": "nowhere"}', "nowhere is not a folder"),
        ('{"task": "x", "files": ["a"]}', '"files" takes text'),
        ('{"task": "x", "serve": "."}', "needs {url}"),
    ],
)
def test_a_mistake_in_any_line_is_named(tmp_path, line, complaint):
    (path := tmp_path / "tasks.jsonl").write_text(f'{{"task": "fine"}}\n{line}\n')
    with pytest.raises(SetupError, match=re.escape(complaint)):
        read_tasks(path)


@pytest.mark.parametrize("cut", [3, 40, -30])
def test_results_outlive_a_line_that_was_cut_short(tmp_path, cut):
    with Results(path := tmp_path / "out.jsonl") as results:
        results.add(Outcome("a", "done", finished=True, task="v1"))
    path.write_text((line := path.read_text()) + line[:cut])
    with Results(path) as results:
        assert results.finished(("a", None, 0), "v1") and not results.finished(("a", None, 0), "edited since")
    assert path.read_text() == line


def test_a_file_that_is_not_results_is_left_alone(tmp_path):
    (path := tmp_path / "precious.jsonl").write_text(text := json.dumps({"id": 1, "name": "x"}) + '\n{"id": 2, ')
    with pytest.raises(SetupError, match="Name another --out"):
        Results(path)
    assert path.read_text() == text
