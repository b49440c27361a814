"""What one run saves, later runs have."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from stage import ON

from fibona import Agent
from fibona.errors import SetupError, StoreError
from fibona.store.bodies import Bodies, read_tree, write_tree

LEARN = '''
import re, urllib.parse
import statistics as stats
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
WORD, SKIP = re.compile(r"[a-z]+"), {"the"}
@dataclass
class Tally:
    top: str
    mean: float
@lru_cache
def words(text):
    return [w for w in WORD.findall(urllib.parse.unquote(text)) if w not in SKIP]
def tally(text, most=1):
    """The commonest word."""
    return Tally(Counter(words(text)).most_common(most)[0][0], stats.mean(map(len, words(text))))
'''


def stored(stage, tree=None):
    bodies, name = Bodies(stage.home), str(stage.workspace)
    if tree:
        bodies.commit(name, tree, "set up")
    return bodies.read(name)


def test_a_skill_saved_by_one_run_lets_the_next_finish_in_fewer_cells_and_no_other_workspace_sees_it(stage):
    def model(request):
        if "skills.tally(text, most=1)  # The commonest word." in request.text:
            return "quit(skills.tally('the%20cat the cat sat'))"
        return "skills.save(tally); quit(tally('the%20cat the cat sat'))" if request.n else LEARN + ON

    first, second = stage.play(model, body="workspace"), stage.play(model, body="workspace")
    assert first.result == second.result == {"top": "cat", "mean": 3}
    assert (first.cells, second.cells) == (3, 2)
    assert [notice.text for notice in first.of("notice")] == ["Body version 1: save skills.tally"]
    [version] = Bodies(stage.home).versions(str(stage.workspace))
    assert (version.run, version.cell) == (first.run, 2)
    (other := stage.folder / "other").mkdir()
    stranger = stage.play(["quit(hasattr(skills, 'tally'))"], body="workspace", workspace=other)
    assert stranger.result is False and "tally" not in stranger.sent(0)


def test_a_skill_takes_along_decorators_closures_and_shell_lines(stage):
    cell = """

def twice(f):
    def inner(x): return f(f(x))
    return inner
def times(k):
    def scale(x): return x * k
    return scale
triple, double = times(3), times(2)
@twice
def grow(x):
    said = !echo 1
    return triple(x) + int(said[0])
def both(x): return triple(x) + double(x)
skills.save(grow); skills.save(both)
"""
    tree = {}
    assert "k (it has two values)" in stage.play([cell, "quit()"], body=tree).error(1)
    assert stage.play(["quit(skills.grow(1))"], body=tree).result == 13


def test_a_named_body_is_shared_and_the_library_has_none_unless_asked(stage):
    (other := stage.folder / "other").mkdir()
    stage.play(["skills.remember('Use make test.'); quit()"], body="Team")
    assert "- Use make test." in stage.play(["quit()"], body="team", workspace=other).sent(0)
    off = stage.play(["skills.remember('x')", "quit()"])
    assert "skills" not in off.sent(0) and "--body none" in off.error(1)
    with pytest.raises(SetupError, match="fibona body import"):
        Agent(body="../folder")


def test_what_cannot_be_kept_is_named_and_nothing_is_saved(stage):
    cell = (
        "import threading\nlock = threading.Lock(); f = lambda: 1\ndef g(): return lock, f(), nowhere\nskills.save(g)"
    )
    others = [
        "skills.save('h', 'def h(): pass\\n1/0')",
        "skills.save('../x.md', 'a')",
        "skills.save('big.md', 'a' * 2**21)",
    ]
    run = stage.play([cell, *others, "quit()"], body="workspace")
    assert "f (lambda), lock (lock), nowhere (not defined)" in run.error(1)
    errors = "\n".join(end.error or "" for end in run.of("cell_end"))
    assert all(words in errors for words in ("ZeroDivisionError", "cannot be a file of a body", "limit of 1 MB"))
    assert stored(stage) == {}


def test_a_dict_is_a_body_that_the_run_changes_in_place(stage):
    tree = {"skills/old.py": "def old(): pass", "lessons.md": "# Notes\n\n* Stale advice.\n* Keep\n  this.\n"}
    cell = "import math\nskills.save('area', 'def area(r): return math.pi * r * r')\nskills.forget('old'); skills.forget('Stale')\nquit(skills.area(1) > 3)"
    assert stage.play([cell], body=tree).result is True
    assert tree == {
        "skills/area.py": "import math\n\n\ndef area(r): return math.pi * r * r\n",
        "lessons.md": "- Keep\n  this.\n",
    }
    assert Bodies(stage.home).names() == []


def test_a_saved_context_replaces_the_kits_until_it_is_forgotten(stage):
    replace = (
        "plain = context\ndef context(*extra): return plain(*extra, 'Mind the gap.')\nskills.save(context); quit()"
    )
    stage.play([replace], body="workspace")
    run = stage.play([f"skills.forget('context'); {ON}", "quit()"], body="workspace")
    assert run.sent(0).count("Mind the gap.") == run.sent(1).count("Mind the gap.") == 1
    assert stored(stage) == {}


def test_a_body_has_its_own_boot_cell_and_its_skills_outlive_a_crash(stage):
    tree = {"boot.py": "call_me(context('Booted.'))", "skills/Box.py": "class Box:\n    size = 3"}
    run = stage.play(
        [f"box = skills.Box(); {ON}", "import os; os._exit(1)", "quit(type(box) is skills.Box)"], body=tree
    )
    assert "Booted." in run.sent(0) and run.result is True


@pytest.mark.parametrize(
    ("path", "text", "symptom"),
    [
        ("kit.py", "import nowhere", "ModuleNotFoundError"),
        ("kit.py", "import os; os._exit(7)", "crashed"),
        ("kit.py", "import time; time.sleep(600)", "timed out"),
        ("kit.py", "def context(): return 1 / 0", "ZeroDivisionError"),
        ("boot.py", "def (", "SyntaxError"),
    ],
)
def test_a_broken_body_is_repaired_with_the_last_good_version_on_offer(stage, path, text, symptom):
    good = stored(stage, {"kit.py": "def clip(value): return 'mine'"})
    assert stage.play(["quit(clip(1))"], body="workspace").result == "mine"
    stored(stage, {path: text})
    patience = {"cell_timeout": 2} if symptom == "timed out" else {}
    run = stage.play(["skills.revert(); quit(clip(1))"], body="workspace", **patience)
    assert symptom in run.sent(0) and "skills.revert()" in run.sent(0) and "last good version is 1." in run.sent(0)
    assert (run.result, run.repairs, stored(stage)) == ("mine", 1, good)


def test_a_thousand_skills_keep_the_context_small_and_can_be_searched(stage):
    tree = {f"skills/step_{n}.py": f'def step_{n}(x):\n    "Do step {n}."\n    return x + {n}\n' for n in range(1000)}
    tree["skills/vat.py"] = 'def vat(net):\n    "Tax on an invoice."\n'
    tree["lessons.md"] = "".join(f"- Lesson number {n} is long enough to count.\n" for n in range(1000))
    run = stage.play(["quit([skills.search('step 737', 1), skills.step_737(1)])"], "Check the invoices.", body=tree)
    assert len(run.sent(0)) < 8000 and "skills.vat(net)" in run.sent(0) and "skills.search" in run.sent(0)
    assert run.result == [["skills.step_737(x)  # Do step 737."], 738]


def test_runs_that_save_at_once_lose_nothing(stage):
    def learn(who):
        cell = f"for n in range(8): skills.remember(f'{who} {{n}}')\nskills.save('{who}', 'def {who}(): pass'); quit()"
        return stage.play([cell], body="workspace")

    with ThreadPoolExecutor(3) as pool:
        assert all(run.status == "done" for run in pool.map(learn, "abc"))
    tree = stored(stage)
    assert len(tree) == 4 and len(set(tree["lessons.md"].splitlines())) == 24


def test_a_read_only_run_cannot_leave_code_for_a_later_one(stage):
    run = stage.play(["skills.save('boot', 'print(1)')", "quit()"], body="workspace", read_only=True)
    assert "--read-only" in run.error(1) and stored(stage) == {}


def test_the_user_imports_an_agent_skill_reviews_it_and_reverts(stage):
    skill = "\ufeff---\r\nname: pdf-forms\r\ndescription: >\r\n  Fill in\r\n  forms.\r\n---\r\nRun fill.sh.\r\n"
    folder = stage.write("pdf-forms/skill.md", skill, stage.folder).parent
    stage.write("scripts/fill.sh", "#!/bin/sh\necho filled", folder)
    (folder / "link").symlink_to(stage.write("private.txt", "mine", stage.folder))
    assert "Left out link" in stage.cli("body", "import", folder).stderr
    cell = "at = skills.pdf_forms().split()[5][:-1]; skills.remember('Sign \\x1b[2J it.'); quit(sh(f'{at}/scripts/fill.sh').output.strip())"
    run = stage.play([cell], body="workspace")
    assert run.result == "filled" and "skills.pdf_forms()  # returns instructions: Fill in forms." in run.sent(0)
    assert f"{run.run}     1  remember: Sign \\x1b[2J it." in stage.cli("body", "log").stdout
    assert "+++ b/lessons.md" in stage.cli("body", "diff").stdout
    stage.cli("body", "revert")
    assert "version 3: 2 files" in stage.cli("body").stdout
    stage.cli("body", "export", stage.folder / "out", "--version", "2")
    assert read_tree(stage.folder / "out") == Bodies(stage.home).read(str(stage.workspace), 2)
    missing = stage.cli("body", "revert", "9")
    assert missing.returncode == 2 and "the latest is 3" in missing.stderr


def test_a_tree_is_never_written_through_a_link(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "out").mkdir()
    (tmp_path / "out/skills").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(SetupError):
        write_tree({"skills/a.py": ""}, tmp_path / "out")
    assert not list((tmp_path / "elsewhere").iterdir())


FORMAT_1 = """
CREATE TABLE versions (body TEXT NOT NULL, number INTEGER NOT NULL, time REAL NOT NULL, summary TEXT NOT NULL, run TEXT, cell INTEGER, good INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (body, number));
CREATE TABLE files (body TEXT NOT NULL, path TEXT NOT NULL, number INTEGER NOT NULL, text TEXT, PRIMARY KEY (body, path, number));
INSERT INTO versions VALUES ('team', 1, 1e9, 'import', NULL, NULL, 1), ('team', 2, 1e9, 'forget', '0123456789', 4, 1);
INSERT INTO files VALUES ('team', 'skills/one.py', 1, 'def one(): return 1'), ('team', 'lessons.md', 1, '- Old.'), ('team', 'lessons.md', 2, NULL);
PRAGMA user_version = 1;
"""


def test_bodies_of_the_first_format_load_and_those_of_a_later_one_are_left_alone(stage):
    db = sqlite3.connect(stage.home / "bodies.db")
    db.executescript(FORMAT_1)
    assert stage.play(["quit([skills.one(), skills.lessons])"], body="team").result == [1, []]
    db.execute("PRAGMA user_version = 99")
    db.close()
    with pytest.raises(StoreError, match="later Fibona"):
        stored(stage)
