"""Sub-agents."""

import re

from stage import ON, told

from fibona.agent import children
from fibona.store.journal import Journal
from fibona.testing import Cell, Say, ScriptedModel


def by_task(price=None, **scripts):
    """A model that plays each run the script named in its task, as `[name]`. The last reply repeats."""

    def reply(request):
        script = scripts[re.search(r"\[(\w+)\]$", told(request), re.MULTILINE)[1]]
        return script.pop(0) if len(script) > 1 else script[0]

    return ScriptedModel(reply, price=price)


def statuses(stage, run):
    with Journal(stage.home) as journal:
        return [child.status for _, child in children.descendants(journal, run)]


def test_children_work_on_their_inputs_share_the_body_and_show_as_a_tree(stage):
    model = by_task(
        top=[
            "mine = 1; kids = [me.spawn('Add [part]', inputs={'n': n}) for n in (1, 2)]\nquit([[k.result() for k in kids], skills.leaf()])"
        ],
        part=["quit([n * 10, 'mine' in dir(), n == 2 and me.spawn('Help [leaf]').result()])"],
        leaf=["skills.save('leaf', 'def leaf(): return 7')\ntry: input('?')\nexcept EOFError: quit(me.identity)"],
    )
    run = stage.play(model, "Go [top]", body="workspace", on_input=lambda question: "yes")
    assert run.result == [[[10, False, False], [20, False, run.of("start")[0].identity]], 7]
    assert run.requests == 4 and "me.spawn" in run.sent(0)
    assert "Body version 1: save skills.leaf" in [notice.text for notice in run.of("notice")]
    tree = stage.cli("show", run.run).stdout.partition("Sub-agents (")[2]
    assert re.findall(r"(?m)^( +)\w+ \[done, .*\] (\w+)", tree) == [("  ", "Add"), ("  ", "Add"), ("    ", "Help")]


def test_a_result_raises_unless_the_child_is_done_and_children_end_with_their_parent(stage):
    parent = """
def outcome(child, **how):
    try: child.result(**how)
    except Exception as error: return str(error)
failed, cancelled, left = me.spawn('[fail]'), me.spawn('[stall]'), me.spawn('[stall]')
cancelled.cancel()
quit([outcome(failed), outcome(cancelled), outcome(left, timeout=0)])
"""
    run = stage.play(by_task(top=[parent], fail=["quit('No data.', ok=False)"], stall=[Say("").stalled()]), "[top]")
    assert "failed: No data." in run.result[0] and "interrupted" in run.result[1] and "still running" in run.result[2]
    assert statuses(stage, run.run) == ["failed", "interrupted", "interrupted"]


def test_waiting_for_a_child_does_not_use_up_the_cells_time(stage):
    model = by_task(top=["quit(me.spawn('[slow]').result())"], slow=[Cell("quit(1)").after(2.2)])
    run = stage.play(model, "[top]", cell_timeout=2)
    assert (run.result, run.repairs) == (1, 0)


def test_depth_width_and_bad_arguments_are_refused(stage, monkeypatch):
    dive = "try: quit(1 + me.spawn('[dive]').result())\nexcept RuntimeError as error: quit(0 if '3 levels' in str(error) else -9)"
    assert stage.play(by_task(dive=[dive]), "[dive]").result == 3
    monkeypatch.setattr("fibona.agent.family.MAX_WIDTH", 1)
    cells = ["me.spawn(' ')", "me.spawn('x', {'me': 1})", "me.spawn('[stall]'); me.spawn('[stall]')", "quit()"]
    run = stage.play(by_task(top=cells, stall=[Say("").stalled()]), "[top]")
    assert "task is empty" in run.error(1) and "another name" in run.error(3) and "run at once" in run.error(5)


def test_children_spend_the_parents_budget_and_that_counts_after_a_resume(stage):
    model = by_task(
        (1e3, 0), top=[f"kid = me.spawn('[kid]'); kid.result(); {ON}", "quit(kid.result())"], kid=["quit(5)"]
    )
    first = stage.play(model, "[top]", max_cells=2, max_cost=0)
    assert (first.status, first.requests) == ("limit", 3)
    resumed = stage.agent(model, max_cells=9).resume(first.run)
    assert (resumed.result, resumed.requests, resumed.cost) == (5, 3, first.cost)
    spender = by_task(top=["me.spawn('[kid]').result()", "quit()"], kid=[ON])
    run = stage.play(spender, "[top]", max_tokens=6000)
    assert run.status == "limit" and statuses(stage, run.run) == ["limit"]


def test_a_user_who_confirms_cells_is_asked_about_the_childrens_too(stage):
    asked, model = [], by_task(top=["quit(me.spawn('[kid]').result())"], kid=["quit(1)", "quit(2)"])

    def confirm(cell):
        asked.append(cell.code)
        return "No." if cell.code == "quit(1)" else cell

    with stage.agent(model).session(confirm=confirm) as session:
        assert session.run("[top]").result == 2
    assert len(asked) == 3
