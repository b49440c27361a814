"""What the chat draws, without a terminal."""

import pytest

from fibona.core import events
from fibona.ui.chat import paint
from fibona.ui.chat.transcript import Transcript
from fibona.ui.escapes import harmless

START = events.Started("run", 0, *"mksWis", {}, {})
CELL = events.CellStarted(0, "work()", "", "model", None, 0)


def drawn(*past):
    lines = []
    transcript = Transcript(lines.extend, lambda: 80)
    for event in past:
        transcript(event)
    return harmless("\n".join(lines))


def test_a_table_wraps_its_long_entries_and_cuts_none():
    lines = paint.markdown(f"| file | size |\n|---|---|\n| {'x' * 100} | 2 |", 40)
    assert "".join(lines).count("x") == 100


def test_nothing_is_lost_in_or_after_a_deep_list():
    outline = "".join(f"{'  ' * depth}- level {depth}\n" for depth in range(12))
    shown = "\n".join(paint.markdown(f"{outline}\nThe end.", 80))
    assert "level 11" in shown and "The end." in shown


@pytest.mark.parametrize(
    "result", [["first", *range(20_000), "last"], "first\n" + "line\n" * 20_000 + "last"], ids=["data", "text"]
)
def test_of_a_huge_result_only_the_head_and_the_tail_are_drawn(result):
    shown = drawn(START, CELL, events.CellEnded(0, None, None, None, {"result": result, "ok": True}, 0))
    assert "first" in shown and "last" in shown and "fibona show" in shown and shown.count("\n") < 10_000


def test_the_message_after_a_killed_turn_is_shown():
    killed = [START, events.Message("task", "One", 0), CELL, events.CellEnded(0, "was cut off", "", None, None, 0)]
    assert "❯ Two" in drawn(*killed, START, events.Message("task", "Two", 0))


@pytest.mark.parametrize(
    ("codes", "passes"),
    [
        ("", True),
        ("1;38;5;8", True),
        ("48;2;8;8;8", True),
        ("38:5:8", True),
        ("8", False),
        ("1;08", False),
        ("38;5;1;8", False),
    ],
)
def test_colours_pass_but_not_the_code_that_hides_text(codes, passes):
    assert ("\x1b" in harmless(f"\x1b[{codes}m", colour=True)) == passes
