import base64
import re
import tomllib

import pytest
from stage import KEY, ON, eventually, told

from fibona.testing import Cell, Say
from fibona.ui.chat import chooser

CTRL_C, CTRL_D, ESC, UP, ALT_ENTER = "\x03", "\x04", "\x1b", "\x1b[A", "\x1b\r"
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
WAIT = "import os, time\nprint('on', 'hold')\nwhile not os.path.exists('go'): time.sleep(0.01)\n"


def test_without_a_terminal_it_points_to_run(stage):
    done = stage.cli()
    assert done.returncode == 2 and "fibona run" in done.stderr


@pytest.mark.parametrize("columns", [80, 200])
def test_a_question_in_chinese_gets_one_request_and_survives_a_resize(chat, columns):
    user = chat([Say("## 答案\n\n你好，**世界**。\n\n- one\n- two"), Say("Still here.")], columns=columns)
    user.send("请问吗\x7f一下")
    user.rests("• two")
    assert "❯ 请问一下" in user.text and user.text.count("你好，世界。") == 1 and "Repair" not in user.text
    assert len(user.endpoint.requests) == 1 and "请问一下" in told(user.endpoint.request(0))
    assert re.search(r"scripted · [\w ]+ · [\d.]+s · cost unknown", user.text)
    user.press("a draft")
    user.see("❯ a draft")
    user.resize(120)
    user.until(lambda: "─" * 119 in user.text.split("\n"))
    user.send(f"{ALT_ENTER}\x1b[200~pasted\rlines\x1b[201~")
    user.rests("Still here.")
    assert "a draft\npasted\nlines" in told(user.endpoint.request(1))
    user.press(CTRL_D)
    assert user.ends() == 0 and "fibona --resume" in user.text


def test_work_is_shown_cell_by_cell_and_the_commands_look_into_it(chat, stage):
    stage.write("a.txt", "old\n")
    work = "total = 41\nfor n in range(100): print('row', n)\nedit('a.txt', 'old', 'new')\n1 / 0"
    user = chat([Cell(work, "Count the rows", "I will count."), Cell("quit({'total': total})", "Answer")])
    user.send("Count")
    user.rests("✓ Done")
    for shown in [
        "cell 1  Count the rows",
        "row 99",
        "91 more lines · /cells 1",
        "ZeroDivisionError",
        "↻ cell 2  Repair",
        '"total": 41',
        "~ a.txt",
    ]:
        assert user.text.count(shown) == 1, shown
    assert "row 50" not in user.text
    for command, shown in {
        "/cells 1": "row 50",
        "/cells": "3  model",
        "/py total + 1": "│ 42",
        "/vars": "total: int = 41",
        "/cost": "2 requests",
        "/self": "You are Fibona",
        "/body": "It is empty",
        "/help": "Alt-Enter",
        "/diff": "+new",
        "/undo": "restored  a.txt",
        "/export run.md": "Wrote run.md",
        "/new": "A new run",
        "/resume": "Which run?",
        "1": "is open again",
        "/py total * 2": "│ 82",
        "/cots": "Did you mean '/cost'?",
    }.items():
        user.send(command)
        user.see(shown)
    assert (stage.workspace / "a.txt").read_text() == "old\n" and "total = 41" in (
        stage.workspace / "run.md"
    ).read_text()
    user.send("/quit")
    assert user.ends() == 0


def test_prose_and_the_next_cell_show_while_they_arrive(chat):
    user = chat([Cell("print('on its way')", text="# Plan\n\nFirst **this**.\n\nThen that.").stalled()])
    user.send("Work")
    user.see("│ print(")
    assert "First this." in user.text and "next cell" in user.text


def test_typing_steers_the_work_and_the_agent_can_ask(chat, stage):
    user = chat([WAIT + ON, "quit('Hello, ' + input('Your name?'))"])
    user.send("Work")
    user.see("on hold")
    user.send("Use metres")
    user.see("goes to the next wake")
    stage.write("go", "")
    user.see("waits for your answer")
    user.send("Ada")
    user.rests("Hello, Ada")
    assert "Use metres" in told(user.endpoint.request(1)) and user.text.count("❯ Use metres") == 1


def test_ctrl_c_stops_each_stage_and_keeps_the_session(chat):
    user = chat(
        [
            Say("Half a thought").stalled(),
            "kept = 7\n" + WAIT,
            WAIT.replace("'on'", "'still on'"),
            "input('Well?')",
            "quit(f'kept is {kept}')",
        ]
    )
    stages = [("Half a", CTRL_C), ("on hold", CTRL_C), ("still on hold", ESC), ("waits for your answer", CTRL_C)]
    for times, (sign, key) in enumerate(stages, 1):
        user.send("Go")
        user.see(sign)
        user.press(key)
        user.rests("■ Stopped", times)
    user.send("And now?")
    user.rests("kept is 7")
    user.press(f"a draft{CTRL_C}{CTRL_C}")
    user.see("Ctrl-C again")
    user.press(CTRL_C)
    assert user.ends() == 0


def test_with_confirm_a_cell_runs_only_after_yes_or_an_edit(chat, stage):
    user = chat(["open('bad', 'w')", "open('worse', 'w')", f"print(6 * 7); {ON}", "quit('theirs')"], "--confirm")
    user.send("Work")
    user.see("Run cell 1?")
    user.press("\r")
    user.send("no, leave the files alone")
    user.see("Run cell 3?")
    assert "leave the files alone" in told(user.endpoint.request(1))
    user.press(CTRL_C)
    user.rests("■ Stopped")
    assert "╰─ not run" in user.text
    user.send("Something else")
    user.until(lambda: "6 * 7" in user.text and "? Run cell" in user.text)
    user.send("y")
    user.until(lambda: "quit('theirs')" in user.text and "? Run cell" in user.text)
    user.send("e")
    user.see("Edit it. Enter")
    user.send("\x15quit('mi' + 'ne')")
    user.rests("● mine")
    assert "│ 42" in user.text and user.text.count("╰─ edited") == 1 and not list(stage.workspace.iterdir())


def test_a_sub_agents_cell_and_its_parents_are_confirmed_one_after_the_other(chat, stage):
    def model(request):
        if "Lead" not in request.text:
            return "quit('from' + ' below')"
        return "quit(child.result())" if "on hold" in told(request) else f"child = me.spawn('Help.')\n{WAIT}{ON}"

    user = chat(model, "--confirm")
    user.send("Lead")
    user.see("Run cell 1?")
    user.send("y")
    user.see("Run the sub-agent's cell?")
    stage.write("go", "")
    user.see("wakes the model")
    eventually(lambda: '"cell_end", "n": 1' in stage.cli("show", "--json").stdout)
    assert "Run cell 2?" not in user.text
    user.send("y")
    user.see("Run cell 2?")
    user.send("y")
    user.rests("● from below")
    assert "edited" not in user.text


def test_a_question_goes_when_its_cell_ends_so_that_it_swallows_no_message(chat, stage):
    asks = f"import threading; threading.Thread(target=input, args=('Well?',)).start()\n{WAIT}os._exit(1)"
    user = chat([asks, Say("Half a thought").stalled()])
    user.send("Work")
    user.see("waits for your answer")
    stage.write("go", "")
    user.see("Half a")
    user.send("Use metres")
    user.see("goes to the next wake")


def test_a_refused_message_or_export_loses_neither_the_chat_nor_the_word_of_an_undo(chat, stage):
    user = chat(["open('a.txt', 'w'); quit('Made.')", Say("Noted.")])
    user.send("Work")
    user.rests("✓ Done")
    (stage.workspace / "loop.md").symlink_to("loop.md")
    user.send("/undo\r/export loop.md")
    user.rests("Cannot write loop.md")
    next(stage.home.glob("runs/*/given")).rmdir()  # So that the file cannot be copied there.
    user.send(f"See @../{stage.write('b.txt', '', stage.folder).name} please")
    user.see("cannot read")
    user.rests("❯ See @")
    user.send(f"{CTRL_C}Never mind")
    user.rests("Noted.")
    assert "undone your changes to a.txt" in told(user.endpoint.request(1))


def test_at_a_limit_it_asks_whether_to_go_on(chat):
    user = chat([ON, ON, ON, "quit('All done.')"], "--max-cells", 3)
    user.send("Work")
    user.see("Yes, for 3 more cells")
    user.send("y")
    user.rests("● All done.")


def test_a_completed_file_is_attached_and_an_image_as_an_image(chat, stage):
    stage.write("art/red dot.png", PNG)
    stage.write("secret.txt", "not for the model", stage.folder)
    (stage.workspace / "link.txt").symlink_to(stage.folder / "secret.txt")
    user = chat([Say("A dot.")])
    user.press("Ask me@example.com and @link.txt about @red")
    user.see("art/red dot.png")
    user.press("\t")
    user.see('@"art/red dot.png"')
    user.send(" please")
    user.rests("A dot.")
    assert "no file link.txt to attach" in user.text and "example.com to attach" not in user.text
    assert b"data:image/png;base64" in user.endpoint.bodies[0] and b"not for the model" not in user.endpoint.bodies[0]


def test_text_stays_text_and_history_is_private_and_holds_no_key(chat, stage):
    trap = "\x1b]52;c;eA==\x07[red]x[/red]"
    cell = f"print({trap!r}); open({trap[:12]!r}, 'w'); quit('[link](http://example.com) <b>bold</b> &#x202e;')"
    user = chat([Cell(cell, trap, trap)], env={"FIBONA_API_KEY": KEY, "NO_COLOR": "1"})
    user.send(f"My key is {KEY}")
    user.rests("✓ Done")
    assert b"\x1b]" not in user.raw and b"38;5" not in user.raw and "\u202e".encode() not in user.raw
    assert "[red]x[/red]" in user.text and "<b>bold</b>" in user.text
    history = stage.home / "history"
    assert history.stat().st_mode & 0o777 == 0o600 and KEY not in history.read_text()
    again = chat([])
    again.rests("scripted")
    again.press(UP)
    again.see("❯ My key is [key removed]")


def test_the_first_start_leads_through_choosing_a_model(chat, stage):
    config, endpoint = (
        stage.write("config.toml", "# mine\nmax_cost = 2\n", stage.home),
        stage.endpoint([Say("Hello there.")]),
    )
    user = chat(None)
    steps = {
        "Whose model": "7",
        "No Ollama": "8",
        "server's address": endpoint.url,
        "Its key": KEY,
        "Which model?": "scripted",
        "Using scripted": "Hi",
    }
    for asked, answer in steps.items():
        user.see(asked)
        # An answer that comes before its question is a message.
        user.see("Ask, or give a task" if answer == "Hi" else "\n? ")
        user.send(answer)
    user.rests("Hello there.")
    assert KEY in endpoint.headers[0]["authorization"] and KEY.encode() not in user.raw
    assert tomllib.loads(config.read_text()) == {
        "model": "scripted",
        "base_url": endpoint.url,
        "max_cost": 2,
        "keys": {"FIBONA_API_KEY": KEY},
    }
    assert config.stat().st_mode & 0o777 == 0o600 and "# mine" in config.read_text()
    assert KEY not in (stage.home / "history").read_text()


def test_choosing_a_provider_drops_the_former_servers_address_and_key(stage):
    config = stage.write(
        "config.toml", 'model = "m"\nbase-url = "http://box"\n[keys]\nFIBONA_API_KEY = "old"', stage.home
    )
    answers, complaints = iter(["2", "", "claude-x", "2", KEY, "claude-x"]), []
    chooser.keep(chooser.ask_for_model(lambda _: next(answers), complaints.append, {}), config)
    assert "needs a key" in complaints[0]
    assert tomllib.loads(config.read_text()) == {"model": "anthropic/claude-x", "keys": {"ANTHROPIC_API_KEY": KEY}}


def test_keeping_a_choice_leaves_a_line_within_the_users_own_text(stage):
    config = stage.write("config.toml", 'instructions = """Write:\nmodel = load()\n"""\nmodel = "old"\n', stage.home)
    chooser.keep(chooser.Choice("new", None, {}), config)
    assert tomllib.loads(config.read_text()) == {"model": "new", "instructions": "Write:\nmodel = load()\n"}


def test_a_closed_window_loses_nothing(chat):
    user = chat(["kept = 7\n" + WAIT])
    user.send("Work")
    user.see("on hold")
    assert user.hang_up() == 0
    again = chat(["quit(f'kept is {kept}')"], "--resume")
    again.see("Go on from where it stopped?")
    again.send("y")
    again.rests("kept is 7")


def test_a_long_run_opens_at_its_last_cells(chat, stage):
    stage.play([*(f"print('step', {n}); {ON}" for n in range(70)), "quit('Counted.')"])
    user = chat([], "--resume")
    user.rests("is open again")
    assert "12 earlier cells" in user.text and "step 69" in user.text and "step 9\n" not in user.text
