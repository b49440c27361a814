"""Variables across a crash."""

from stage import ON

CRASH = "import os; os._exit(1)"


def after_a_crash(stage, before, then):
    # The second step gives a snapshot that was too slow on a busy machine the time to be taken again.
    return stage.play([f"{before}\n{ON}", f"import time; time.sleep(0.2); {ON}", CRASH, then])


def test_data_functions_classes_imports_and_the_folder_come_back(stage):
    before = """import os, xml.dom.minidom, dataclasses, collections as c
os.mkdir("sub"); os.chdir("sub"); os.environ["MODE"] = "on"
@dataclasses.dataclass
class Point:
    x: int
    def moved(self): return Point(self.x + step)
step, point, items = 1, Point(1), [1]
alias = {"items": items}
def twice(): return 2 * step
def context(): return "my own"
"""
    then = """import inspect
step = 10; items.append(2)
quit([point.moved().x, isinstance(point, Point), twice(), alias, os.path.basename(os.getcwd()), os.environ["MODE"],
      xml.dom.minidom.__name__, c.__name__, context(), inspect.getsource(twice)])"""
    run = after_a_crash(stage, before, then)
    assert run.result == [
        11,
        True,
        20,
        {"items": [1, 2]},
        "sub",
        "on",
        "xml.dom.minidom",
        "collections",
        "my own",
        "def twice(): return 2 * step\n",
    ]
    assert "as they were after cell 2" in run.sent()


def test_what_cannot_be_kept_is_named_and_takes_nothing_with_it(stage):
    before = """import socket
with open("out.txt", "w") as f: f.write("data")
first = [1]
wire, lazy = socket.socket(), (n for n in first)
def uses_wire(): return wire
class Odd(Exception):
    def __init__(self, a, b): super().__init__(a)
odd = {"shared": "text", "error": Odd(1, 2)}
last = {"shared": first}"""
    run = after_a_crash(
        stage, before, "quit([last, last['shared'] is first, uses_wire.__name__, open('out.txt').read()])"
    )
    assert run.result == [{"shared": [1]}, True, "uses_wire", "data"]
    assert "gone: f, wire, lazy, odd." in run.sent()


def test_a_variable_that_crashes_the_restore_is_given_up(stage):
    before = "import os\nclass Bomb:\n    def __reduce__(self): return os._exit, (1,)\nbomb = Bomb()"
    run = after_a_crash(stage, before, "quit(callable(context))")
    assert run.result is True and "No variables could be brought back" in run.sent()


def test_a_slow_snapshot_is_skipped_and_the_model_is_told_the_date(stage):
    slow = "import time\nclass Slow:\n    def __reduce__(self): time.sleep(1); return int, ()\nslow = Slow(); n = 2"
    run = stage.play([f"n = 1; {ON}", f"{slow}; {ON}", f"n = 3; {ON}", CRASH, "quit(n)"])
    assert run.result == 1 and "after cell 1" in run.sent()


def test_a_guest_that_is_killed_again_while_it_comes_back_loses_nothing(stage):
    # Loading this variable kills the guest, the first time only.
    once = "import os; os.path.exists('killed') or (open('killed', 'w'), os.kill(os.getpid(), 9))"
    bomb = f"class Bomb:\n def __reduce__(self): return exec, ({once!r}, {{}})\nkept, bomb = 41, Bomb(); {ON}"
    run = stage.play([bomb, "import os; os._exit(1)", "quit(kept)"])
    assert (run.result, run.repairs) == (41, 1) and (stage.workspace / "killed").exists()
