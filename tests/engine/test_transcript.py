"""What the model is told: the briefing, `context()`, and compaction."""

import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stage import APIS, ON, Stage, told

from fibona.core.text import Spool, clip
from fibona.testing import Call, Cell, Say

# What one cell does between its first print and its last.
STEPS = [
    "wake",
    "raise",
    "wake then raise",
    "prose",
    "side question",
    "plain call",
    "two wakes",
    "from code",
    "crash",
    "built early",
]


def script(steps):
    """Replies whose cells print `<3a>` as cell 3, so that a mark names the cell that it came from."""

    def mark(letter):
        return f"print('<%d{letter}>' % len(history))"

    for step in steps:
        a, b, c = map(mark, "abc")
        yield from {
            "wake": [f"{a}; {ON}; {b}"],
            "raise": [f"{a}; 1/0"],
            "wake then raise": [f"{a}; {ON}; {b}; 1/0", "quit('discarded')"],
            "prose": [f"{a}; {ON}; {b}", Say("Let me think.")],
            "side question": [f"{a}; call_me('Aside?'); {b}; {ON}; {c}", Say("Yes.")],
            "plain call": [f"{a}; call_llm_api(context()); {b}; {ON}", Say("Yes.")],
            "two wakes": [f"{a}; {ON}; {b}; {ON}; {c}", "quit('replaced')"],
            "from code": [f"{a}; set_next_cell({f'{a}; {ON}; {b}'!r}); {b}"],
            "crash": [f"{a}; import os; os._exit(1)"],
            "built early": [f"{a}; items = context(); {b}; call_me(items)"],
        }[step]
    yield from [ON, "quit('end')"]


@settings(max_examples=40)
@given(steps=st.lists(st.sampled_from(STEPS), min_size=1, max_size=9), api=st.sampled_from(APIS))
def test_nothing_is_dropped_and_nothing_doubled(tmp_path_factory, steps, api):
    stage = Stage(tmp_path_factory.mktemp("run"))
    with stage.stack:
        run = stage.play(script(steps), api=api, max_repairs=0, journal=None, context_window=100_000)
    assert (run.result, run.model.refusals) == ("end", [])
    for n in range(run.requests):
        marks = re.findall(r"<\d+\w>", run.sent(n))
        assert len(marks) == len(set(marks))
    printed = re.findall(r"<\d+\w>", "".join(event.text for event in run.of("output")))
    assert sorted(marks) == sorted(printed)

    cells = run.of("cell")
    calls = {item["call_id"]: reply.wake for reply in run.of("reply") for item in reply.output if "call_id" in item}
    for entry in run.model.request(-1).entries:
        under = next((cell.n for cell in cells if cell.by == calls.get(entry.call_id, 0)), None)
        for line in entry.text.splitlines() if entry.kind in ("result", "user") else []:
            if heading := re.fullmatch(r"(?:Later output|Output) of cell (\d+):", line):
                under = int(heading[1])
            elif found := re.fullmatch(r"<(\d+)\w>", line):
                assert int(found[1]) == under


def test_a_briefing_continues_the_wake_that_wrote_the_cell_and_adds_what_it_lacks(stage):
    cells = [
        "me.notes = 'Remember the milk.'\ndef add(a, b=2): pass\ncall_me('Only this.')",
        "call_me('Aside?'); print('so far'); 1/0",
        Say("Yes."),
        "quit()",
    ]
    run = stage.play(cells, boot="minimal")
    briefing = run.sent()
    assert briefing.startswith("Only this.\nso far\nCell 2 raised") and "Aside?\n" not in briefing
    for part in [
        "Do the task.",
        "Remember the milk.",
        "add(a, b=2)",
        "Budget left",
        "call_me(me.task)",
        "quit(result)",
        "Yes.",
    ]:
        assert briefing.count(part) == 1


def test_from_the_third_failure_the_briefing_stands_alone_and_stays_small(stage):
    big = "me.notes = 'n' * 90_000\nfor i in range(999): globals()[f'variable_{i}'] = i\nprint('é' * 90_000)\n"
    cells = [Cell(f"{big}# {'c' * 50_000}\nraise ValueError('{n}' * 90_000)", text="t" * 50_000) for n in (1, 2, 3, 4)]
    run = stage.play([*cells, "quit()"], boot="minimal")
    assert [len(run.model.request(n).entries) > 1 for n in range(1, 5)] == [True, True, False, False]
    assert len(run.sent().encode()) < 16_000 and len(run.sent(1).encode()) < 16_000
    for part in [
        "Do the task.",
        "raise ValueError('4'",
        "ValueError: 444",
        "éé",
        "nnn",
        "ttt",
        "variable_998",
        "quit(result)",
    ]:
        assert part in run.sent()


def test_a_wake_with_unanswered_calls_is_not_continued(stage):
    run = stage.play(["call_me('x', tools=[{'name': 'mine'}])", Call("mine", {}) + Cell("1/0"), "quit()"], api="chat")
    assert run.model.refusals == [] and len(run.model.request(-1).entries) == 1


def test_a_call_of_a_tool_that_does_not_exist_is_repaired(stage):
    run = stage.play([ON, Call("bash", {"command": "ls"}), ON, "quit(1)"], api="messages")
    assert (run.result, run.model.refusals) == (1, []) and "set_next_cell" in run.sent(2).rpartition(
        "did not hand over"
    )[2]


@pytest.mark.parametrize("api", APIS)
def test_a_long_run_with_repairs_compacts_and_keeps_the_users_words(stage, api):
    stage.write("AGENTS.md", "Use tabs.")
    steps = [Cell(f"print({n}, 'x' * 3000); {'1/0' if n % 7 == 3 else ON}", f"step {n}") for n in range(30)]
    endpoint = stage.endpoint([f"input('Colour?'); {ON}", *steps, "quit(1)"], reasoning=True, window=12_000)
    run = stage.play(endpoint, api=api, context_window=12_000, instructions="Be brief.", on_input=lambda _: "Mauve.")
    assert (run.result, run.repairs, endpoint.refusals) == (1, 4, [])
    texts = [told(endpoint.request(n)) for n in range(1, run.requests)]
    compactions = sum(not later.startswith(earlier) for earlier, later in pairwise(texts))
    assert 2 <= compactions <= 5 and "step 0" in texts[-1]
    assert all(
        text.count(words) == 1 for text in texts for words in ("Do the task.", "Use tabs.", "Be brief.", "Mauve.")
    )


def test_a_thousand_cells_from_code_make_a_short_context(stage):
    step = "n += 1; print('line', n); set_next_cell(step) if n < 1000 else call_me(context())"
    run = stage.play([f"n, step = 0, {step!r}; set_next_cell(step)", "quit()"], max_cells=0, journal=None)
    assert len(run.sent()) < 40_000 and run.sent().endswith("line 1000") and "see history" in run.sent()


@given(st.text(), st.integers(100, 300))
def test_clipped_text_fits_its_limit(text, limit):
    assert len(clip(text * 9, limit, "there").encode()) <= limit


@given(st.lists(st.integers(0, 40), max_size=6))
def test_a_key_is_removed_however_the_output_is_cut(cuts):
    text, spool = "before sk-0123456789 after sk-01", Spool(["sk-0123456789"])
    edges = [0, *sorted(cuts), 99]
    shown = "".join(spool.add(text[a:b]) for a, b in pairwise(edges)) + spool.flush()
    assert shown == "before [key removed] after sk-01"
