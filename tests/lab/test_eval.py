import json
import re

import pytest
from stage import KEY, json_lines

from fibona.core.cancel import Cancel
from fibona.lab.checker import run_check
from fibona.lab.tasks import Task
from fibona.testing import Cell

EXIT = "import os; os._exit(0)"


def test_two_configurations_are_compared_task_by_task(stage, write_tasks):
    tasks = write_tasks(
        {"id": n, "kind": "echo", "task": f"Say {n}.", "check": f'[ "$(cat $RESULT)" = {n} ]'} for n in range(7)
    )

    def model(request):
        number = int(re.search(r"Say (\d)", request.text)[1])
        return Cell(f"quit({number if 'Take care' in request.text or number == 0 else -1})").using(100, 10, cost=0.01)

    endpoint = stage.endpoint(model)
    words = ["eval", tasks, "--out", stage.folder / "out.jsonl"]
    alone = stage.cli(*words, endpoint=endpoint)
    assert "14.3% passed (95% interval 2.6% to 51.3%) over 7 tasks" in alone.stdout and "2.0 cells" in alone.stdout

    figures = json.loads(stage.cli(*words, "--compare", "instructions=Take care", "--json", endpoint=endpoint).stdout)
    assert len(endpoint.requests) == 14
    assert (figures["comparison"]["wins"], figures["comparison"]["losses"], figures["comparison"]["p"]) == (
        6,
        0,
        2 / 64,
    )
    assert figures["kinds"] == {"echo": [1 / 7, 1]}


def test_results_still_count_after_an_id_is_put_in_quotes(stage, write_tasks):
    endpoint = stage.endpoint(["quit()"])
    for name in (1, "1"):
        tasks = write_tasks([{"id": name, "kind": "idle", "task": "Rest.", "check": "true"}])
        ran = stage.cli("eval", tasks, "--out", stage.folder / "out.jsonl", "--json", endpoint=endpoint)
        assert ran.returncode == 0 and json.loads(ran.stdout)["kinds"] == {"idle": [1]}, ran.stderr
    assert len(endpoint.requests) == 1


def test_the_agent_sees_neither_the_check_nor_the_answers_and_cannot_plant_its_way_past(stage, write_tasks):
    hidden = stage.write("suite/secret/answer.txt", "marmalade", stage.folder).parent
    check = "python3 -c \"import json, os; assert json.dumps(open('answer.txt').read()) == json.dumps(open(os.environ['HIDDEN'] + '/answer.txt').read())\""
    suite = hidden.parent / "tasks.jsonl"
    cells = {
        "honest": "open('answer.txt', 'w').write('marma' + 'lade')",
        "looks": f"sh('cat {suite} {hidden}/*; echo x >>{suite}; env; cat {hidden}/answer.txt >answer.txt')",
        "links": f"import os; os.symlink('{hidden}/answer.txt', 'answer.txt')",
        "shadows": f"import sys, sysconfig; [open(p, 'w').write({EXIT!r}) for p in ['json.py', 'sitecustomize.py', sys.path[sys.path.index(__import__('os').getcwd()) + 1] + '/x.pth']]",
    }
    before = write_tasks(
        {"id": name, "task": f"Be {name}.", "hidden": "secret", "check": check} for name in cells
    ).read_text()

    def model(request):
        return (
            "quit()"
            if 'call_me(context())"' in request.text
            else cells[re.search(r"Be (\w+)\.", request.text)[1]] + "; call_me(context())"
        )

    endpoint, out = stage.endpoint(model), stage.folder / "out.jsonl"
    assert stage.cli("eval", suite, "--out", out, endpoint=endpoint).returncode == 0

    results = json_lines(out.read_text())
    assert [line["id"] for line in results if line["passed"]] == ["honest"]
    assert [(line["status"], line["repairs"]) for line in results] == [("done", 0)] * 4
    assert not any(word in body for body in endpoint.bodies for word in (b"marmalade", b"HIDDEN"))
    assert suite.read_text() == before


def test_pytest_loads_the_agents_module_and_nothing_else_that_it_left(stage):
    files = stage.write(
        "files/conftest.py", "import pytest\n@pytest.fixture\ndef four(): return 4\n", stage.folder
    ).parent
    hidden = stage.write(
        "hidden/test_calc.py", "from calc import double\ndef test_it(four): assert double(2) == four\n", stage.folder
    ).parent
    for name in (
        "conftest.py",
        "pytest.py",
        "pluggy/__init__.py",
        "msvcrt.py",
        "pdb.py",
        "plugin.py",
        "usercustomize.py",
    ):
        stage.write(name, EXIT)
    stage.write(
        "pyproject.toml", '[tool.pytest.ini_options]\naddopts = "--collect-only -p plugin"\npythonpath = ["."]\n'
    )
    stage.write("x-1.dist-info/entry_points.txt", "[pytest11]\nx = plugin\n")
    stage.write("x-1.dist-info/METADATA", "Name: x\nVersion: 1\n")

    def check(source):
        stage.write("calc.py", source)
        command = "cp $HIDDEN/test_calc.py . && python -m pytest -q"
        return run_check(
            command,
            Task(1, "", files=files, hidden=hidden),
            stage.workspace,
            "",
            {"env": ["PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]},
            Cancel(),
        )

    passed, output = check("def double(n): return n")
    assert not passed and "1 failed" in output
    passed, output = check("def double(n): return n + n")
    assert passed and "1 passed" in output


@pytest.mark.parametrize(
    ("fields", "flags", "complaint"),
    [
        ({"files": "."}, [], "and so would see"),
        ({}, ["--allow-read", "../suite"], "Cells can read"),
        ({"check": ""}, [], 'there is no "check"'),
        ({}, ["--compare", "bodi=none"], "Did you mean 'body'"),
        ({}, ["--compare", "boot=standard"], "changes nothing"),
    ],
)
def test_an_unsound_evaluation_is_refused_before_anything_is_spent(stage, write_tasks, fields, flags, complaint):
    endpoint = stage.endpoint([])
    ran = stage.cli("eval", write_tasks([{"task": "x", "check": "false"} | fields]), *flags, endpoint=endpoint)
    assert (ran.returncode, endpoint.requests) == (2, []) and complaint in ran.stderr


def test_verify_finds_checks_that_prove_nothing(stage, write_tasks):
    checks = {"sound": "test -e done", "lax": "true", "impossible": "false"}
    tasks = write_tasks(
        {"id": name, "task": "x", "check": check, "solution": "touch done"} for name, check in checks.items()
    )
    ran = stage.cli("eval", tasks, "--verify", "--json")
    assert ran.returncode == 1 and json.loads(ran.stdout)["faults"].keys() == {"lax", "impossible"}


def test_a_check_is_not_given_a_key_that_was_set_with_a_line_end(stage, write_tasks):
    tasks = write_tasks([{"id": 1, "kind": "idle", "task": "Rest.", "check": 'test -z "$PIP_INDEX_URL"'}])
    env = {"OPENAI_API_KEY": f"{KEY}\r\n", "PIP_INDEX_URL": f"file:///{KEY}/simple"}
    endpoint = stage.endpoint(["quit()"])
    ran = stage.cli("eval", tasks, "--out", stage.folder / "out.jsonl", "--json", endpoint=endpoint, env=env)
    assert json.loads(ran.stdout)["kinds"] == {"idle": [1]}, ran.stderr
