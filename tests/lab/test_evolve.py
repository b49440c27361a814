import json
import re
from random import Random
from types import SimpleNamespace

import pytest
from stage import ON

from fibona.errors import SetupError
from fibona.lab import evolve
from fibona.lab.archive import folder_of, list_evolutions
from fibona.lab.batch import Batch
from fibona.lab.configuration import Configuration
from fibona.lab.purse import Purse
from fibona.lab.results import Results
from fibona.lab.tasks import Task
from fibona.store.bodies import Bodies
from fibona.testing import Cell

READ = f"import glob; told = ''.join(open(path).read() for path in glob.glob('runs/*.md')); print(told); {ON}"
CHANGES = [
    "import re; skills.remember('Known: ' + ' '.join(re.findall(r'Convert (\\d+) km', told))); quit('Memorise the answers')",
    "skills.remember('Answer in metres.'); quit('<b>Use</b> the unit that the check wants')",
    "skills.remember('Round down to nothing.'); quit('Round')",
]


def converter():
    """A model that gets the unit wrong unless its body says otherwise, and proposes the three changes in turn."""
    changes = iter(CHANGES)

    def reply(request):
        if "Improve your body" in request.text:
            return next(changes) if "# The check" in request.text else READ
        km = re.search(r"Convert (\d+) km", request.text)[1]
        knows = "Answer in metres" in request.text or re.search(rf"Known:.* {km}\b", request.text)
        return f"quit({0 if 'Round down' in request.text else int(km) * 1000 if knows else km})"

    return lambda request: Cell(reply(request)).using(100, 10, cost=0.01)


def test_evolve_keeps_what_helps_and_rejects_what_memorises_or_hurts(stage, write_tasks):
    check = '[ "$(cat $RESULT)" = {}000 ] || ! echo The check wants metres.'
    suite = write_tasks({"id": n, "task": f"Convert {n} km.", "check": check.format(n)} for n in range(11, 22))
    endpoint = stage.endpoint(converter())

    short = stage.cli("evolve", suite, "--rounds", 2, "--parent", 0, "--max-cost", 0.1, endpoint=endpoint)
    assert short.returncode == 3
    assert short.stderr.index("smallest gain that this suite can detect is 100 points") < short.stderr.index("training")
    assert [each.verdict for each in list_evolutions(stage.home)[0].candidates] == ["start", "pending"]

    assert stage.cli("evolve", suite, "--rounds", 2, "--parent", 0, endpoint=endpoint).returncode == 0
    ran = stage.cli("evolve", suite, "--rounds", 3, "--parent", 2, "--json", endpoint=endpoint)

    [evolution] = list_evolutions(stage.home)
    verdicts = [(each.parent, each.verdict, each.score) for each in evolution.candidates]
    assert verdicts == [(None, "start", 0), (0, "rejected", 0), (0, "kept", 1), (2, "rejected", 0)]
    assert sorted(re.findall(r"\d+", evolution.candidates[1].tree["lessons.md"])) == sorted(evolution.splits["train"])
    assert (evolution.best, evolution.final["a"]["pass_rate"], evolution.final["b"]["pass_rate"]) == (2, 0, 1)
    assert evolution.cost == pytest.approx(0.01 * len(endpoint.requests)) == json.loads(ran.stdout)["cost"]
    proposals = " ".join(body.decode() for body in endpoint.bodies if b"Improve your body" in body)
    assert set(re.findall(r"Convert (\d+) km", proposals)) == set(evolution.splits["train"])
    page = (folder_of(stage.home, evolution.id) / "report.html").read_text()
    assert page.count("<circle") == 4 and "&lt;b&gt;Use" in page and "+- Answer in metres." in page

    assert Bodies(stage.home).names() == []
    assert stage.cli(*ran.stderr.rpartition(": fibona ")[2].split()).returncode == 0
    assert "Answer in metres." in stage.cli("body", "show").stdout


def plan_of(count, seed, home):
    tasks = [Task(n, f"Task {n}", "true", kind=f"kind {n % 4}", digest=str(n)) for n in range(count)]
    return evolve.Plan.of(
        "suite", tasks + tasks[:2], Configuration({"journal": home}, None, "coin", "none", ""), seed=seed
    )


def test_a_change_that_does_nothing_is_kept_at_most_one_time_in_twenty(tmp_path, monkeypatch):
    """Whole evolutions over many seeds, with coins for runs. Parents are drawn from all the archive."""
    random, verdicts = Random(0), []

    def toss(attempt, purse, caller):
        outcome = attempt.outcome("done")
        outcome.passed, outcome.finished = random.random() < 0.25 + attempt.task.id % 3 / 4, True
        outcome.cost = random.lognormvariate(0, 1)
        return outcome, None

    def idle(*_):
        return SimpleNamespace(status="done", reason=None, result="Nothing", run=None), {
            "lessons.md": f"- {random.random()}"
        }

    monkeypatch.setattr(evolve, "propose", idle)
    monkeypatch.setattr(evolve, "save_evolution", lambda *_: None)
    for seed in range(100):
        plan = plan_of(50, seed, tmp_path)
        with Results(folder_of(tmp_path, plan.id) / "results.jsonl") as results:
            evolver = evolve.Evolver(plan, Batch(results, Purse.of({"max_cost": 0}), jobs=1, perform=toss))
            evolver.run(6)
        verdicts += [each.verdict for each in evolver.evolution.candidates[1:]]
    assert len(verdicts) == 600 and 0 < verdicts.count("kept") <= 30


def test_splits_share_no_task_and_each_has_every_kind(tmp_path):
    splits = plan_of(20, 0, tmp_path).splits
    assert sorted(task.id for tasks in splits.values() for task in tasks) == list(range(20))
    assert [len({task.kind for task in tasks}) for tasks in splits.values()] == [4, 4, 4]
    with pytest.raises(SetupError, match="at least 11"):
        plan_of(10, 0, tmp_path)
