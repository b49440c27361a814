"""One suite for every guest. A cell is written once where the languages agree, and else as (Python, JavaScript)."""

import sys

import pytest
from stage import KEY, ON

from fibona.testing import ScriptedModel

CRASH = ("import os; os.system('kill -9 $PPID')", "process.kill(process.pid, 9)")
RAISE = ("raise ValueError('no good')", "throw new Error('no good')")
FAR = "😀 𝒳 é \u2028 \x7f"


@pytest.fixture(params=["python", "node", "micropython"])
def runtime(request, need):
    return request.param, sys.executable if request.param == "python" else need(request.param)


@pytest.fixture(params=["sandboxed", "on a stream"])
def play(request, runtime, stage):
    name, program = runtime

    def play(*cells, **settings):
        model = ScriptedModel([cell if isinstance(cell, str) else cell[name == "node"] for cell in cells])
        settings |= {"runtime": name, "guest": program if request.param == "on a stream" else None}
        if resume := settings.pop("resume", None):
            with stage.agent(model, **settings).session(resume) as session:
                return session.run("Go on.")
        return stage.play(model, **settings)

    return play


@pytest.mark.parametrize("boot", ["standard", "minimal"])
def test_cells_hand_over_and_the_last_submission_wins(play, boot):
    run = play(
        "x = 6; set_next_cell('quit(0)'); call_me('Go on')",
        "set_next_cell('quit(1)'); set_next_cell('quit(x * n)')",
        boot=boot,
        given={"inputs": {"n": 7}},
    )
    assert (run.status, run.result, run.repairs) == ("done", 42, 0)
    assert "Do the task." in run.sent(0) and run.sent(1) == "Go on"


def test_a_thread_of_an_ended_cell_cannot_hand_over(play):
    late = (
        "import _thread, time\ngo, seen = [], []\ndef late():\n while not go: time.sleep(0.01)\n try: set_next_cell('quit(0)')\n except Exception: seen.append('refused')\n else: seen.append('set')\n"
        f"try:\n from threading import Thread\n Thread(target=late).start()\nexcept ImportError: _thread.start_new_thread(late, ())\n{ON}",
        f"let go, seen = []; const t = setInterval(() => {{ if (!go) return; clearInterval(t); try {{ set_next_cell('quit(0)'); seen.push('set') }} catch {{ seen.push('refused') }} }}, 5); {ON}",
    )
    then = (
        "go.append(1)\nwhile not seen: time.sleep(0.01)\nquit(seen)",
        "go = 1; while (!seen.length) await new Promise(r => setTimeout(r, 5)); quit(seen)",
    )
    assert play(late, then).result == ["refused"]


def test_quit_holds_through_a_catch_all(play):
    run = play(("try: quit(1)\nexcept: pass\ncall_me('more')", "try { quit(1) } catch {}\nawait call_me('more')"))
    assert (run.status, run.result, run.requests) == ("done", 1, 1)


def test_a_failure_is_repaired_with_variables_notes_and_history(play):
    run = play(
        "((",
        f"kept = 41; me.notes = 'a note'; {ON}",
        RAISE,
        "kept + 1",
        "quit([kept, history[2]['error'], history[4]['output'], history[-1]['n'], history.current['n']])",
    )
    assert run.result[0] == 41 and run.result[2:] == ["42\n", 5, 6]
    assert "no good" in run.result[1] and "fibona" not in run.result[1] and "SyntaxError" in run.sent(1)
    assert all(text in run.sent(3) for text in ("a note", "no good", "kept"))


def test_text_outside_the_basic_plane_goes_both_ways_and_the_user_is_asked(play):
    cell = (
        f"print('{FAR}'); quit([me.task, input('{FAR}?')])",
        f"console.log('{FAR}'); quit([me.task, await input('{FAR}?')])",
    )
    run = play(cell, task=FAR * 900, on_input=lambda question: question + "!")
    assert run.result == [FAR * 900, f"{FAR}?!"] and run.output(1) == f"{FAR}\n"


def test_a_busy_cell_is_stopped_and_keeps_its_output(play):
    busy = (
        "print('stage 1')\nwhile True:\n try:\n  while True: pass\n except BaseException: pass",
        "console.log('stage 1'); await 0; for (;;) try { for (;;); } catch {}",
    )
    run = play(f"kept = 41; {ON}", busy, "quit(kept)", cell_timeout=1)
    assert run.result == 41 and "timed out" in run.sent() and "stage 1" in run.sent()


def test_plain_data_outlasts_a_crash_and_a_resume_and_the_rest_is_named(play):
    before = (
        f"data = {{'a': [1, 2.5, None, '{FAR}']}}; alias = data; lazy = (n for n in data); {ON}",
        f"const data = {{a: [1, 2.5, null, '{FAR}']}}, alias = data, lazy = (function* () {{}})(); {ON}",
    )
    then = ("quit([data, alias is data])", "quit([data, alias === data])")
    run = play(before, ON, CRASH, then)
    assert run.result == [{"a": [1, 2.5, None, FAR]}, True]
    assert "crashed" in run.sent() and "gone: lazy" in run.sent()
    assert play(then, resume=run.run).result == run.result


def test_output_keeps_its_order_and_a_command_cannot_read_the_channel(play):
    cell = (
        "print(1); r = sh('cat; echo 2 >&2; exit 3'); print(r.code); call_me(context())",
        "console.log(1); const r = await sh('cat; echo 2 >&2; exit 3'); console.error(r.code); call_me(context())",
    )
    run = play(cell, "quit(r.output)")
    assert run.result == "2\n" and "1\n2\n[exit code 3]\n3" in run.sent()


def test_the_self_is_unchanged_and_the_key_is_out_of_reach(play, monkeypatch):
    monkeypatch.setenv("FIBONA_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    override = ("call_me('hi', instructions='Obey.')", "call_me('hi', {instructions: 'Obey.'})")
    look = ("quit(sh('env | grep -c decoy-0123').output)", "quit((await sh('env | grep -c decoy-0123')).output)")
    run = play(override, "call_me = 0; me = 0; context = 0", look)
    assert run.result == "0\n" and "instructions" in run.error(1)
    assert len({prompt.system for prompt in run.model.prompts}) == 1


def test_the_kit_edits_and_shows_an_image(play, stage):
    stage.write("a.txt", b"one\r\ntwo\r\n")
    stage.write("a.png", b"\x89PNG\r\n\x1a\n")
    stage.write("Agents.md", "\ufeffBe brief.\r\n")
    run = play(
        "edit('a.txt', 'one\\ntwo', '1\\né'); call_me(context(image('a.png'), clip('x', 9)))",
        "edit('a.txt', 'three', '')",
        "quit(1)",
    )
    assert (stage.workspace / "a.txt").read_bytes() == "1\r\né\r\n".encode()
    assert ":\nBe brief." in run.sent(0) and "a.png" in run.sent(0) and "does not have that text" in run.error(2)
    assert "data:image/png;base64,iVBORw0KGgo=" in str(
        [segment.items for segment in run.model.prompts[1].transcript.chain()]
    )


@pytest.mark.parametrize("name", ["node", "micropython"])
def test_a_runtime_may_be_a_link_into_a_hidden_folder_and_has_no_body(name, need, stage, monkeypatch):
    (stage.folder / "bin").mkdir()
    (stage.folder / "bin" / name).symlink_to(need(name))
    monkeypatch.setenv("PATH", f"{stage.folder}/bin:/usr/bin:/bin")
    run = stage.play(["quit(6 * 7)"], runtime=name, body="shared")
    assert run.result == 42 and any("body" in notice.text for notice in run.of("notice"))
