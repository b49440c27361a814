"""Cells and providers that go wrong. Each is repaired or stopped, with real guest processes."""

import os
from itertools import repeat

import pytest
from stage import APIS, ON, running

from fibona.testing import Call, Cell, Fail, Say, ScriptedModel

STUBBORN = "import time\nwhile True:\n    try: time.sleep(9)\n    except BaseException: pass"


@pytest.mark.parametrize(
    "code", ["while True: pass", "sum(range(10**12))", STUBBORN, "import asyncio\nawait asyncio.sleep(99)"]
)
def test_a_cell_that_never_ends_times_out_and_is_repaired(stage, code):
    run = stage.play(
        [f"kept = 1; {ON}", f"print('stage', 1)\n{code}", "quit([kept, history[2]['output']])"], cell_timeout=1.5
    )
    assert (run.status, run.result, run.repairs) == ("done", [1, "stage 1\n"], 1)
    assert "timed out" in run.sent() and "stage 1" in run.sent()


def test_waiting_for_the_model_does_not_count_against_the_timeout(stage):
    run = stage.play([ON, Cell("quit(1)").after(2.5)], cell_timeout=2)
    assert (run.status, run.repairs) == ("done", 0)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
        ("import os; os._exit(0)", "exited with code 0"),
        ("import sys; sys.exit(0)", "quit(result)"),
        ("import os; os.closerange(3, 999)", "crashed"),
        (
            "import os, stat\nfor fd in range(3, 9):\n  if stat.S_ISSOCK(os.fstat(fd).st_mode): os.write(fd, b'junk\\n')",
            "not a message",
        ),
    ],
)
def test_a_crashed_cell_is_repaired_and_never_rerun(stage, code, said):
    run = stage.play([f"open('ran', 'a').write('x')\n{code}", "quit(open('ran').read())"])
    assert (run.status, run.result, run.repairs) == ("done", "x", 1)
    assert said in run.sent()


def test_a_program_that_reads_its_input_sees_the_end_at_once(stage):
    code = "import subprocess; quit([subprocess.run('cat').returncode, sh('read answer').code])"
    assert stage.play([code]).result == [0, 1]


def test_a_background_server_outlives_its_cell_and_a_timeout_but_not_the_run(stage):
    old, new = (f"300.{os.getpid()}{n}" for n in (1, 2))

    def look(request):
        assert running(f"sleep {old}") and not running(f"sleep {new}")
        return "quit(1)"

    start = f"import subprocess; subprocess.Popen('sleep {old}', shell=True); sh('sleep {old} &'); {ON}"
    run = stage.play([start, f"sh('setsid sleep {new} & sleep {new}')", look], cell_timeout=1.5)
    assert (run.status, run.repairs) == ("done", 1)
    assert not running(f"sleep {old}")


def test_output_from_every_source_keeps_its_order(stage):
    code = """import ctypes, os, sys
print(1); os.system("echo 2"); ctypes.CDLL(None).printf(b"3\\n"); print(4, file=sys.stderr); sh("echo 5")
os.write(1, b"\\xff\\xfe ok"); quit()"""
    assert stage.play([code]).output(1) == "1\n2\n3\n4\n5\n\ufffd\ufffd ok"


@pytest.mark.parametrize("line", ["'x' * 99 + '\\n'", "'x' * 100"])
def test_of_huge_output_the_head_and_tail_are_kept(stage, line):
    code = f"print('head')\nfor _ in range(100): print(({line}) * 10_000, end='')\nprint('tail'); {ON}"
    run = stage.play([code, "quit()"])
    output = run.output(1)
    assert output.startswith("head\n") and output.endswith("tail\n") and "[99000010 bytes left out]" in output
    assert len(run.sent()) < 8000 and 'history[1]["output"]' in run.sent()


def test_a_failure_rolls_nothing_back_but_loses_the_next_cell(stage):
    run = stage.play(["kept = 41; set_next_cell('quit(\"discarded\")'); 1/0", "quit(kept)"])
    assert run.result == 41
    assert 'quit("discarded")' in run.sent() and "fibona/guest" not in run.sent()


@pytest.mark.parametrize(
    "code",
    [
        "import sys; sys.stdout = None",
        "import sys; sys.stdout.close(); sys.stderr.detach()",
        "import os; os.close(1)",
        "del call_me, me",
        "import os; os.chdir('/')",
        "import sys; sys.setrecursionlimit(30)",
        "import builtins; builtins.list = builtins.print = builtins.getattr = None",
        "type(me).briefing = None",
    ],
)
def test_the_repair_cell_works_whatever_a_cell_has_broken(stage, code):
    run = stage.play([code, "print('fine'); quit(history.current['output'])"])
    assert (run.status, run.result) == ("done", "fine\n")


def test_a_workspace_module_cannot_shadow_what_the_session_needs(stage):
    for name in ("traceback", "pickle", "logging", "json"):
        stage.write(f"{name}.py", "raise SystemExit('shadowed')")
    stage.write("mine.py", "value = 7")
    run = stage.play(["import mine; 1/0", "import os; os._exit(1)", "quit(mine.value)"])
    assert run.result == 7 and "ZeroDivisionError" in run.error(1)


def test_the_memory_cap_fails_the_cell(stage):
    run = stage.play(["big = bytearray(900 << 20)", "quit('big' in globals())"], max_memory=400)
    assert run.result is False and "memory" in run.sent().lower()


BAD_SUBMISSIONS = {
    "cut off": Cell("open('ran', 'w'); quit(0)").cut_off(),
    "not JSON": Call("set_next_cell", "{code: open('ran', 'w')"),
    "empty": Cell("  "),
    "two": Cell("open('ran', 'w')") + Cell("quit(0)"),
    "does not compile": Cell("open('ran', 'w')\ndef ("),
}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("bad", BAD_SUBMISSIONS)
def test_a_rejected_submission_goes_back_in_the_same_wake(stage, api, bad):
    run = stage.play([BAD_SUBMISSIONS[bad], ON, "quit(1)"], api=api)
    assert (run.result, run.repairs, run.requests, run.model.refusals) == (1, 0, 3, [])
    assert "No cell was set" in run.sent(1) and not (stage.workspace / "ran").exists()


def test_after_three_rejections_the_wake_returns_with_nothing_set(stage):
    run = stage.play([*[Cell("def (")] * 3, "quit(len(history[0]['wakes']))"])
    assert (run.result, run.repairs) == (1, 1) and "does not compile" in run.sent()


def test_a_spent_budget_ends_a_cell_that_catches_everything(stage):
    model = ScriptedModel(
        [Cell("while True:\n try: call_llm_api('hi')\n except: pass").using(), *[Say("x").using(1000)] * 99],
        price=(100, 0),
    )
    run = stage.play(model, max_cost=0.45)
    assert (run.status, run.requests, run.cost) == ("limit", 6, 0.5) and "--max-cost" in run.reason


def test_requests_in_flight_count_against_the_budget(stage):
    code = "from concurrent.futures import ThreadPoolExecutor as Pool\nlist(Pool(40).map(call_llm_api, ['x' * 40_000] * 40))"
    run = stage.play([code, *[Say("x").after(0.2)] * 40], max_tokens=35_000)
    assert run.status == "limit" and run.requests == 5


@pytest.mark.parametrize("reply", [Say("I think so."), Cell("1/0")])
def test_a_model_that_never_gets_anywhere_ends_at_the_repair_limit(stage, reply):
    run = stage.play(ScriptedModel(repeat(reply.using(100, 10)), price=(1000, 1000)), max_repairs=3)
    assert (run.status, run.repairs, run.requests, run.cost) == ("limit", 3, 4, 0.44)


def test_only_an_ordinary_cell_that_succeeds_resets_the_repairs(stage):
    run = stage.play(["1/0", "1/0", ON, "1/0", "1/0", "quit(1)"], max_repairs=2)
    assert (run.status, run.repairs) == ("done", 4)


def test_boot_and_repair_cells_count_as_cells(stage):
    run = stage.play(repeat("1/0"), max_cells=5)
    assert (run.status, run.cells, run.repairs) == ("limit", 5, 2)


@pytest.mark.parametrize("reply", [Cell("import time; time.sleep(99)"), Cell("quit()").stalled()])
def test_the_time_limit_holds_in_a_cell_and_in_a_request(stage, reply):
    run = stage.play([reply], api="chat", max_time=1)
    assert run.status == "limit" and "--max-time" in run.reason


@pytest.mark.parametrize("api", APIS)
def test_after_an_overflow_the_next_request_is_smaller(stage, api):
    endpoint = stage.endpoint(["call_me('x' * 100_000)", ON, "quit(me.budget.window)"], window=10_000)
    run = stage.play(endpoint, api=api)
    assert (run.status, run.repairs, len(endpoint.refusals)) == ("done", 1, 1) and run.result <= 10_000
    assert len(endpoint.bodies[2]) < len(endpoint.bodies[1]) / 5


def test_a_task_too_long_for_the_window_is_clipped_in_the_briefing(stage):
    run = stage.play(stage.endpoint(["quit(len(me.task))"], window=8000), task="word " * 20_000)
    assert run.result == 100_000 and "me.dialogue" in run.sent()


@pytest.mark.parametrize("first", [[], [ON]])
def test_a_provider_that_refuses_everything_ends_the_run(stage, first):
    run = stage.play([*first, *[Fail(400, "No such luck")] * 9], api="responses")
    assert (run.status, run.requests) == ("provider_error", len(first) + 2) and "No such luck" in run.reason


def test_a_bad_key_ends_the_run_even_if_the_cell_catches_it(stage):
    run = stage.play(
        ["try: call_me('x')\nexcept BaseException: call_me('y')", Fail(401, "Bad key"), "quit(1)"], api="chat"
    )
    assert (run.status, run.requests) == ("provider_error", 2)


@pytest.mark.parametrize("api", APIS)
def test_passing_failures_are_retried_and_no_half_cell_runs(stage, api):
    half = Cell("open('ran', 'w'); quit(0)").cut_stream()
    run = stage.play([*[Fail(500)] * 3, half, "quit(1)"], api=api)
    assert (run.result, run.repairs, run.requests) == (1, 0, 5) and not (stage.workspace / "ran").exists()


@pytest.mark.parametrize("after", ["call_me('more')", "call_llm_api('more')", "quit(2)", "1/0", "while True: pass"])
def test_quit_holds_through_a_bare_except(stage, after):
    run = stage.play([f"try: quit(1)\nexcept: pass\n{after}"])
    assert (run.status, run.result, run.requests) == ("done", 1, 1)
