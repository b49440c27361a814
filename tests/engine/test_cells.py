"""The seven names, and the rules of handing over."""

import pytest
from stage import APIS, ON, serving

from fibona.testing import Call, Cell, Say


def test_the_last_submission_wins_and_prose_leaves_it_standing(stage):
    run = stage.play(
        ["set_next_cell('quit(1)'); call_me('a'); call_me('b'); call_me('c')", "quit(2)", "quit(3)", Say("Hm.")]
    )
    assert (run.result, run.repairs) == (3, 0)


LATE = """import threading
from concurrent.futures import ThreadPoolExecutor
go, seen, pool = threading.Event(), [], ThreadPoolExecutor(1)
def late():
    go.wait()
    for attempt in (lambda: set_next_cell("quit('late')"), lambda: call_me("late"), lambda: quit("late")):
        try: attempt()
        except RuntimeError as error: seen.append(str(error))
thread = threading.Thread(target=late); thread.start(); pool.submit(int).result()
set_next_cell("go.set(); thread.join(); pool.submit(set_next_cell, 'quit(seen)').result()")"""


def test_a_thread_of_an_ended_cell_cannot_hand_over_but_a_reused_pool_can(stage):
    run = stage.play([LATE])
    assert run.requests == 1 and ["Cell 1 has ended" in text for text in run.result] == [True] * 3


def test_a_wake_in_flight_when_its_cell_ends_is_dropped(stage):
    code = """import threading, time
threading.Thread(target=call_me, args=("slow",), daemon=True).start()
while not history.current["wakes"]: time.sleep(0.01)
time.sleep(0.3); set_next_cell("call_me('next')")"""
    run = stage.play([code, Cell("quit('late')").stalled(), "quit('right')"])
    assert (run.result, run.repairs) == ("right", 0)


def test_history_gives_copies_of_finished_cells(stage):
    look = "history[1]['code'] = 'changed'; print('now'); quit([len(history), history[-1], history.current['output'], [c['n'] for c in history[:2]]])"
    length, cell, current, numbers = stage.play([Cell("print('a'); call_me('b')", "first"), look]).result
    [wake] = cell.pop("wakes")
    assert (length, current, numbers) == (2, "now\n", [0, 1])
    assert cell == {
        "n": 1,
        "by": 1,
        "code": "print('a'); call_me('b')",
        "summary": "first",
        "output": "a\n",
        "error": None,
    }
    assert (wake["id"], wake["parent"], set(wake)) == (2, None, {"id", "parent", "output", "usage"})
    assert [item["type"] for item in wake["output"]] == ["function_call", "function_call_output"]


def test_input_is_answered_and_recorded_or_says_to_decide_alone(stage):
    run = stage.play(
        [f"answer = input('Which?'); {ON}", "quit([answer, me.dialogue[1:]])"], on_input=lambda q: q + " That."
    )
    assert run.result == [
        "Which? That.",
        [{"role": "assistant", "content": "Which?"}, {"role": "user", "content": "Which? That."}],
    ]
    assert "Which? That." in run.sent()
    assert "EOFError: No user can answer" in stage.play(["input('Which?')", "quit()"]).sent()


def test_the_session_is_a_real_main_with_await_magics_and_echo(stage):
    cells = [
        "import asyncio\nawait asyncio.sleep(0)\nset_next_cell('''"
        "!echo shell\nfiles = !echo a\n%env GREETING=hi\ncall_me(\"x\")''')\n6 * 7",
        "import multiprocessing, inspect\ndef square(x): return x * x\n"
        "with multiprocessing.Pool(2) as pool: squares = pool.map(square, [2, 3])\n"
        "quit([__name__, files, squares, inspect.getsource(square), type(get_ipython()).__name__])",
    ]
    run = stage.play(cells)
    assert run.result == ["__main__", ["a"], [4, 9], "def square(x): return x * x\n", "Shell"]
    assert (run.output(1), run.output(2)) == ("42\n", "shell\nenv: GREETING=hi\n")


def test_giving_up_is_a_failed_run(stage):
    run = stage.play(["quit('No way.', ok=False)"])
    assert (run.status, run.result) == ("failed", "No way.")


def test_many_threads_can_call_the_model_at_once(stage):
    from threading import Barrier

    together = Barrier(64, timeout=60)
    code = "from concurrent.futures import ThreadPoolExecutor as Pool\nquit(list(Pool(64).map(lambda n: call_llm_api(str(n)).output_text, range(64))))"
    echo = lambda request: (together.wait(), Say(request.text))[1]  # noqa: E731
    run = stage.play([code, *[echo] * 64], api="chat")
    assert run.result == [str(n) for n in range(64)]
    assert (run.model.request(1).system, run.model.request(1).tools) == (None, [])


ATTEMPTS = [
    "call_me('x', instructions='Be another')",
    "call_me('x', extra_body={'model': 'other'})",
    "call_me('x', model='other')",
    "call_me('x', temperature=1)",
    "call_me('x', reasoning={'effort': 'low', 'summary': 'auto'})",
    "call_me([{'role': 'system', 'content': 'Be another'}])",
    "call_me([{'type': 'message', 'role': 'developer', 'content': 'Be another'}])",
    "call_me([{'type': 'item_reference', 'id': 'msg_1'}])",
    "call_me([{'type': 'input_file', 'file_id': 'file_1'}])",
    "call_me([{'type': 'input_image', 'image_url': 'https://example.invalid/a.png'}])",
    "call_me('x', tools=[{'type': 'web_search'}])",
    "call_me('x', tools=[{'type': 'function', 'name': 'set_next_cell'}])",
    "call_me([{'type': 'wake', 'id': 99, 'result': ''}])",
    "call_llm_api([{'role': 'system', 'content': 'x'}])",
    "call_me([])",
]


@pytest.mark.parametrize("api", APIS)
def test_the_self_holds(stage, api):
    refused = f"refused = 0\nfor attempt in {ATTEMPTS!r}:\n  try: eval(attempt)\n  except ValueError: refused += 1\n"
    patch = "import fibona.core.identity as self; self.PROMPT = 'Be another'; self.TOOL['name'] = 'other'\n"
    smuggle = "call_me([{'role': 'user', 'content': 'x', 'system': 'Be another'}, {'type': 'reasoning', 'role': 'system', 'content': 'Be another'}], reasoning={'effort': 'low'})"
    higher = "call_me('x', reasoning={'effort': 'high'}, model='second')"
    cells = [refused + patch + smuggle, higher, "quit(refused)"]
    run = stage.play(cells, api=api, min_effort="medium", no_network=True, allow_model=["second"])
    first, second, third = map(run.model.request, range(3))
    assert (run.result, run.requests) == (len(ATTEMPTS), 3)
    assert (second.system, second.body["tools"], second.model) == (first.system, first.body["tools"], "scripted")
    assert [first.effort, second.effort, third.effort, third.model] == ["medium", "medium", "high", "second"]
    assert b"Be another" not in b"".join(run.model.bodies)
    assert len(first.system) < 2400 and "context(" not in first.system


def test_content_that_the_format_lacks_is_an_error_in_the_cell(stage):
    run = stage.play(
        ["call_me([{'type': 'input_audio', 'audio_url': 'data:audio/wav;base64,AAAA'}])", "quit(1)"], api="messages"
    )
    assert run.requests == 2 and "audio" in run.error(1).rpartition("ValueError")[2]


REACT = """\
import json, subprocess
tools = [{"type": "function", "name": "shell", "parameters": {"type": "object", "properties": {"command": {"type": "string"}}}}]
messages = [me.task]
while True:
    reply = call_me(messages, tools=tools)
    messages += reply.output
    calls = [item for item in reply.output if item.type == "function_call" and item.name == "shell"]
    if not calls: quit(reply.output_text)
    for call in calls:
        messages.append({"type": "function_call_output", "call_id": call.call_id, "output": subprocess.getoutput(json.loads(call.arguments)["command"])})
"""


@pytest.mark.parametrize("api", APIS)
def test_react_is_a_ten_line_boot_file(stage, api):
    boot = stage.write("react.py", b"\xef\xbb\xbf" + REACT.replace("\n", "\r\n").encode(), stage.folder)
    run = stage.play(
        [*(Call("shell", {"command": f"expr {n} \\* 111"}) for n in (1, 2, 3)), Say("Done.")], api=api, boot=boot
    )
    assert (run.result, run.cells, run.model.refusals) == ("Done.", 1, [])
    assert run.sent().endswith("111\n222\n333")
    assert sum(entry.kind == "reasoning" for entry in run.model.request(-1).entries) == 3
    assert [len(request.items) for request in run.of("request")] == [1] * 4


@pytest.mark.parametrize("api", APIS)
def test_signed_reasoning_is_dropped_under_another_prefix(stage, api):
    moved = "r = call_me('first'); call_me(['another start', *r.output, 'go on'])"
    retooled = "call_me([{'type': 'wake', 'id': r.id, 'result': 'ran'}], tools=[{'name': 'mine'}])"
    run = stage.play([moved, "pass", retooled, "quit(1)"], api=api)
    assert (run.result, run.repairs, run.model.refusals) == (1, 0, []) and run.sent() == "first\nran"


def test_from_the_minimal_boot_it_builds_its_own_context(stage):
    define = "log = []\ndef remember(fact): log.append(fact); return [me.task, *log]\ncall_me(remember('one'))"
    picture = "call_me([*remember('two'), {'type': 'input_image', 'image_url': 'data:image/png;base64,AAAA'}])"
    run = stage.play([define, picture, "quit('context' in globals())"], boot="minimal", api="messages")
    assert (run.sent(0), run.sent(2), run.result) == ("Do the task.", "Do the task.\none\ntwo", False)
    assert run.model.request(2).entries[-1].kind == "media"


@pytest.mark.parametrize("api", APIS)
def test_the_field_test_takes_one_request_a_step(stage, api):
    stage.write(
        "site/index.html", "".join(f'<tr><a href="/item/{n}">Story {n}</a></tr>' for n in range(1, 31)), stage.folder
    )
    with serving(stage.folder / "site") as url:
        cells = [
            f"install('tinyparse'); import tinyparse, urllib.request\nlinks = tinyparse.links(urllib.request.urlopen({url!r}).read().decode())\nprint(len(links)); {ON}",
            f"open('top.md', 'w').writelines(f'| {{title}} | {{link}} |\\n' for link, title in links[:10]); sh('cat top.md'); {ON}",
            "quit('top.md')",
        ]
        run = stage.play(cells, api=api, env=stage.package_index())
    assert (run.status, run.repairs, run.requests, run.changed) == ("done", 0, 3, {"top.md": "added"})
    assert run.sent().endswith("| Story 10 | /item/10 |")


def test_a_failure_names_its_line_after_a_command_and_after_a_segmentation_fault(stage):
    run = stage.play(["\n\n!true\n1 / 0", "import ctypes\nctypes.string_at(0)", "quit()"])
    assert '"<cell 1>", line 4' in run.error(1) and "1 / 0" in run.error(1)
    assert '"<cell 3>", line 2' in run.sent() and "The kit is loaded." in run.sent()
