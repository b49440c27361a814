"""Starting, steering, answering, stopping and resuming runs from the page."""

import signal

from playwright.sync_api import expect
from stage import ON, json_lines, told

from fibona.testing import Say, ScriptedModel

WAIT = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.02)\n"


def type_in(page, hint, text):
    page.get_by_placeholder(hint).fill(text)
    page.keyboard.press("Enter")


def status(page):
    return page.locator(".about .badge")


def test_a_run_is_started_steered_answered_and_followed_up_in_one_session(stage, serve, page):
    ask = "import os\nmine = (os.getpid(), input('Which colour?'))\nquit(mine[1])"
    model = ScriptedModel([WAIT + ON, ask, "quit(f'same guest: {mine[0] == os.getpid()}')", Say("You are welcome.")])
    page.goto(serve(model=model))

    type_in(page, "Describe a task", "Paint the fence.")
    expect(page.locator(".output")).to_have_text("waiting")
    type_in(page, "Add a message", "也漆大门")
    expect(page.locator(".speech", has_text="也漆大门")).to_be_visible()
    stage.write("go", "")
    expect(page.locator("[data-kind=question]")).to_contain_text("Which colour?")
    assert "也漆大门" in told(model.request(1))
    type_in(page, "Type your answer", "green")
    expect(page.locator(".end .prose")).to_have_text(["green"])

    type_in(page, "Follow up", "Are you still there?")
    expect(page.locator(".end .prose")).to_have_text(["green", "same guest: True"])
    type_in(page, "Follow up", "Thanks.")
    expect(page.locator(".end").last).to_contain_text("You are welcome.")
    expect(page.locator(".prose", has_text="You are welcome.")).to_have_count(1)


def test_a_run_is_stopped_at_a_question_resumed_and_let_past_a_limit(stage, serve, page):
    page.goto(serve(model=ScriptedModel(["kept = 41\ninput('Well?')", "quit(kept + 1)"]), max_cells=3))
    type_in(page, "Describe a task", "Count.")
    expect(page.get_by_placeholder("Type your answer")).to_be_visible()

    page.get_by_role("button", name="Stop").click()
    expect(status(page)).to_have_text("interrupted")
    page.get_by_role("button", name="Resume").click()
    expect(status(page)).to_have_text("limit")
    page.get_by_label("Cells").fill("2.5")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".composer .error")).to_contain_text("whole number")
    page.get_by_label("Cells").fill("10")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".end .prose")).to_have_text("42")


def test_a_reply_shows_as_it_streams_and_the_page_keeps_to_the_end(stage, serve, page):
    endpoint = stage.endpoint([*[f"print('line\\n' * 15)\n{ON}"] * 3, Say("Let me think about that.").stalled()])
    page.goto(serve(model="scripted", base_url=endpoint.url))
    type_in(page, "Describe a task", "Think.")

    expect(page.locator(".draft")).to_contain_text("Let")
    expect(page.locator(".draft")).to_be_in_viewport()
    page.get_by_role("button", name="Stop").click()
    expect(status(page)).to_have_text("interrupted")
    expect(page.locator(".draft")).to_be_hidden()


def test_a_run_that_cannot_start_says_why_and_keeps_the_task(stage, serve, page):
    page.goto(serve(model=ScriptedModel([]), boot=stage.folder / "gone.py"))
    type_in(page, "Describe a task", "A task that took long to write.")

    expect(page.locator(".composer .error")).to_contain_text("there is no file")
    expect(page.locator("textarea")).to_have_value("A task that took long to write.")


def test_a_run_of_another_process_is_followed_live_and_resumed_after_that_is_killed(stage, serve, page):
    endpoint = stage.endpoint([WAIT, "quit('taken over')"])
    process = stage.start("run", "Wait for me.", endpoint=endpoint)
    page.goto(serve(model="scripted"))
    page.get_by_role("link", name="Wait for me.").click()
    expect(page.locator(".output")).to_have_text("waiting")
    expect(page.get_by_text("belongs to another process")).to_be_visible()

    process.kill()
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".end .prose")).to_have_text("taken over")


def test_with_no_key_the_command_plays_the_demo(stage, page):
    server = stage.start("serve", env={"TMPDIR": str(stage.folder)})
    page.goto(server.stdout.readline())

    expect(page.get_by_text("This is a demo")).to_be_visible()
    expect(page.locator(".end").last).to_contain_text("Jun was best")
    expect(page.locator(".cell img")).to_be_visible()
    server.send_signal(signal.SIGINT)
    assert server.wait() == 0
    expect(page.locator("#trouble")).to_contain_text("run `fibona serve` again")


def test_the_demo_can_be_stopped_and_resumed(stage, serve, page, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(stage.folder))
    monkeypatch.setattr("fibona.ui.web.api.DEMO_PAUSE", 600)
    page.goto(serve())
    expect(page.get_by_role("link", name="Wake 1")).to_be_visible()
    page.get_by_role("button", name="Stop").click()

    monkeypatch.setattr("fibona.ui.web.api.DEMO_PAUSE", 0)
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".end").last).to_contain_text("Jun was best")


def test_ctrl_c_leaves_a_running_run_resumable(stage, page):
    endpoint = stage.endpoint([WAIT, "quit('later')"])
    server = stage.start("serve", endpoint=endpoint)
    page.goto(server.stdout.readline())
    type_in(page, "Describe a task", "Wait.")
    expect(page.locator(".output")).to_have_text("waiting")

    server.send_signal(signal.SIGINT)
    assert server.wait() == 0
    assert [run["status"] for run in json_lines(stage.cli("runs", "--json").stdout)] == ["interrupted"]
    assert stage.cli("resume").stdout == "later\n"
