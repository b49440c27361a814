"""The library, as a program or a service uses it."""

import asyncio
import datetime
import gc
import io
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NotRequired, TypedDict

import psutil
import pydantic
import pytest
from stage import KEY, ON, eventually, running, told

from fibona import Agent, SetupError
from fibona.errors import Stopped
from fibona.testing import Cell, Say, ScriptedModel


@dataclass
class Point:
    x: int
    day: datetime.date


class Inner(TypedDict):
    x: int
    note: NotRequired[str]


class Outer(TypedDict):
    points: list[Inner] | None


class Model(pydantic.BaseModel):
    x: int = pydantic.Field(gt=0)


def test_by_default_it_is_silent_and_works_in_a_folder_that_it_removes(capfd):
    before = signal.getsignal(signal.SIGINT), dict(os.environ), os.getcwd()
    result = Agent(model=ScriptedModel(["import os; print('hi'); open('f', 'w'); quit(os.getcwd())"])).run("Go.")
    assert result.status == "done" and not os.path.exists(result.result)
    assert capfd.readouterr() == ("", "") and before == (signal.getsignal(signal.SIGINT), dict(os.environ), os.getcwd())


def test_a_stream_yields_events_and_ends_with_end(stage):
    events = [
        event for event in stage.agent(ScriptedModel(["print(1); quit(2)"])).stream("Go.") if event.type != "delta"
    ]
    assert [event.type for event in events] == [
        "start",
        "message",
        "cell",
        "kept",
        "request",
        "reply",
        "cell_end",
        "cell",
        "output",
        "cell_end",
        "message",
        "end",
    ]
    assert events[-1].result == 2


@pytest.mark.parametrize(
    ("output", "wrong", "right", "value"),
    [
        (
            Point,
            "{'x': 1}",
            "{'x': 1, 'day': __import__('datetime').date(2027, 1, 4)}",
            Point(1, datetime.date(2027, 1, 4)),
        ),
        (Outer, "{'points': [{'x': 'one'}]}", "{'points': [{'x': 1}]}", {"points": [{"x": 1}]}),
        (list[Model], "[{'x': 0}]", "[{'x': 1}]", [Model(x=1)]),
        ({"type": "object", "required": ["x"]}, "{}", "{'x': 1}", {"x": 1}),
    ],
)
def test_a_result_of_the_wrong_shape_is_repaired_with_the_reason(stage, output, wrong, right, value):
    run = stage.play([f"quit({wrong})", f"quit({right})"], given={"output": output})
    assert (run.result, run.repairs) == (value, 1)
    assert "JSON Schema" in run.sent(0) and "$" in run.error(1)


def test_frames_arrays_and_dataclasses_arrive_as_data(stage):
    code = """import dataclasses, numpy as np, pandas as pd
frame = pd.DataFrame({"k": ["a", "b"], "v": [1.5, None], "t": pd.to_datetime(["2027-01-04", None])})
quit([frame, frame.groupby("k").v.sum(), np.arange(2000), np.int64(3), np.bool_(1), dataclasses.make_dataclass("P", ["x"])({1}), {np.int64(1): 2}])"""
    rows = [{"k": "a", "v": 1.5, "t": "2027-01-04T00:00:00"}, {"k": "b", "v": None, "t": None}]
    assert stage.play([code]).result == [rows, {"a": 1.5, "b": 0}, list(range(2000)), 3, True, {"x": [1]}, {"1": 2}]


def test_inputs_become_variables_and_survive_a_crash(stage):
    inputs = {"point": Point(3, datetime.date(2027, 1, 4)), "double": lambda n: 2 * n}
    run = stage.play(
        [f"point.x += 1; {ON}", "import os; os._exit(1)", "quit(double(point.x))"], given={"inputs": inputs}
    )
    assert run.result == 8 and "point (Point)" in run.sent(0)


def test_files_are_previewed_and_an_image_is_shown(stage):
    table = stage.write("big.csv", "a,b\n" + "1,2\n" * 50_000, stage.folder)
    picture = stage.write("picture.dat", b"\x89PNG\r\n\x1a\n")
    code = "import re; quit([len(open(path).read()) for path in re.findall(r'file (/\\S+)', me.instructions)])"
    run = stage.play([code], given={"files": [table, picture, io.BytesIO(b"from memory")]})
    assert run.result == [200_004, 11] and len(run.sent(0)) < 2500 and "a,b\n1,2" in run.sent(0)
    assert run.model.request(0).entries[-1].kind == "media"


def test_a_failing_check_is_repaired_so_done_means_that_it_passed(stage):
    run = stage.play(["quit('early')", "open('proof', 'w'); quit('right')"], check="echo looking; test -e proof")
    assert (run.result, run.repairs) == ("right", 1) and "exit code 1.\nlooking" in run.sent()
    assert stage.play(["quit(1)"] * 3, check="false", max_repairs=2).status == "limit"


def test_a_session_keeps_its_variables_and_transcript_and_prose_ends_a_turn(stage):
    model = ScriptedModel(["x = 41; quit('set')", Say("It is 41."), "quit(x + 1)"])
    with stage.agent(model).session() as session:
        results = [session.run(task) for task in ("Set x.", "What is x?")]
        assert session.execute("x += 1; x")["output"] == "42\n"
        results.append(session.run("Add one."))
    assert [result.result for result in results] == ["set", "It is 41.", 43]
    assert (results[-1].requests, results[-1].repairs) == (3, 0)
    assert [told(model.request(2)).count(text) for text in ("Set x.", "What is x?", "Add one.", "x += 1")] == [1] * 4


def test_steering_reaches_the_next_wake_and_stopping_keeps_the_session(stage):
    wait = "import os, time\nprint('waiting')\nwhile not os.path.exists('go'): time.sleep(0.01)\n"
    model = ScriptedModel([f"x = 1\n{wait}{ON}", "print('spinning')\nwhile True: pass", "quit(x)"])
    with stage.agent(model).session() as session:
        for event in session.stream("Go."):
            if event.type == "output" and "waiting" in event.text:
                assert session.steer("Use blue.")
                stage.write("go", "")
            elif event.type == "output" and "spinning" in event.text:
                session.stop()
        assert event.status == "interrupted" and not session.steer("Too late.")
        assert session.run("Finish.").result == 1
    assert "Use blue." in told(model.request(1)) and "cut off" in told(model.request(2))


def test_leaving_a_stream_or_cancelling_ends_the_guest(stage):
    marker = f"sleep 301.{os.getpid()}"
    agent = stage.agent(ScriptedModel(lambda request: f"sh('echo up; {marker}')"))
    for event in agent.stream("Go."):
        if event.type == "output":
            eventually(lambda: running(marker))
            break
    assert not running(marker)

    async def cancel():
        task = asyncio.create_task(agent.arun("Go."))
        await asyncio.to_thread(eventually, lambda: running(marker))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not running(marker)

    asyncio.run(cancel())


def test_it_works_within_an_event_loop(stage):
    async def main():
        loop = asyncio.get_running_loop()

        async def answer(question):
            return f"{question} {asyncio.get_running_loop() is loop}"

        agent = stage.agent(ScriptedModel(lambda request: "quit(input('Same loop?'))"), on_input=answer)
        events = [event async for event in agent.astream("Go.")]
        return events[-1].result, (await agent.arun("Go.")).result, agent.run("Go.").result

    assert asyncio.run(main()) == ("Same loop? True", "Same loop? True", "Same loop? False")


def test_each_agent_has_its_own_key_and_headers_and_may_keep_nothing(stage):
    endpoint = stage.endpoint(lambda request: Cell("quit(me.task)"))

    def serve(n):
        return stage.agent(endpoint, api_key=f"{KEY}{n}", headers={"X-Tenant": str(n)}, journal=None).run(f"task {n}")

    with ThreadPoolExecutor(4) as pool:
        assert [result.result for result in pool.map(serve, range(4))] == [f"task {n}" for n in range(4)]
    assert sorted((h["x-tenant"], h["authorization"]) for h in endpoint.headers) == [
        (str(n), f"Bearer {KEY}{n}") for n in range(4)
    ]
    assert os.listdir(stage.home) == []


def test_the_operators_prompt_and_params_are_sent_and_enter_the_identity(stage):
    prompt = stage.write("prompt.md", "You are a test.", stage.folder)
    runs = [
        stage.play(["quit(me.identity)"], api="chat", **more)
        for more in ({}, {"on_input": str}, {"system_prompt": prompt}, {"params": {"temperature": 0}})
    ]
    assert runs[0].result == runs[1].result and len({run.result for run in runs}) == 3
    assert (
        runs[2].model.request(0).system.startswith("You are a test.") and runs[3].model.requests[0]["temperature"] == 0
    )


def test_runs_leave_nothing_behind(stage):
    me = psutil.Process()

    def held():
        gc.collect()
        return me.num_fds(), threading.active_count(), len(me.children())

    agent = stage.agent(
        ScriptedModel(lambda request: "quit(1)" if "crashed" in request.text else "import os; os._exit(1)")
    )
    agent.run("Warm up.")
    before = held()
    assert [agent.run("Go.").result for _ in range(5)] == [1] * 5
    assert all(now <= then for now, then in zip(held(), before, strict=True))


def test_a_module_that_a_cell_writes_is_not_imported_by_the_host(stage, monkeypatch):
    monkeypatch.syspath_prepend(stage.workspace)

    def answer(question):
        try:
            return __import__("planted").__name__
        except ImportError:
            return "not found"

    assert stage.play(["open('planted.py', 'w'); quit(input())"], on_input=answer).result == "not found"


@pytest.mark.parametrize(
    ("settings", "task", "given", "said"),
    [
        ({"max_cots": 1}, "Go.", {}, "Did you mean 'max_cost'"),
        ({"max_cost": -1}, "Go.", {}, "0 or more"),
        ({"max_cells": float("nan")}, "Go.", {}, "whole number"),
        ({"workspace": "/no/such/folder"}, "Go.", {}, "not a folder"),
        ({"boot": "minimum"}, "Go.", {}, "no file"),
        ({"python": "/no/python"}, "Go.", {}, "not a program"),
        ({"python": "/bin/false"}, "Go.", {}, "could not start"),
        ({}, " ", {}, "empty"),
        ({}, "x" * (9 << 20), {}, "--file"),
        ({}, "Go.", {"inputs": {"me": 1}}, "another name"),
        ({}, "Go.", {"inputs": {"lock": threading.Lock()}}, "cannot be pickled"),
        ({}, "Go.", {"files": ["/no/file"]}, "cannot read"),
        ({}, "Go.", {"output": {"type": "thing"}}, "not valid"),
    ],
    ids=range(13),
)
def test_bad_set_up_is_refused_before_any_request(stage, settings, task, given, said):
    model = ScriptedModel([])
    with pytest.raises(SetupError, match=said):
        stage.play(model, task, given, **settings)
    assert model.prompts == []


def test_a_confirmation_that_is_given_up_interrupts_the_turn(stage):
    def confirm(cell):
        raise Stopped("The user has left.")

    with stage.agent(ScriptedModel(["quit(1)"])).session(confirm=confirm) as session:
        assert session.run("Go.").status == "interrupted"
