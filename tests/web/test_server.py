"""Who the server answers, and what it says to bad input."""

import json
import socket
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from fibona.core import events
from fibona.core.budget import Budget, Limits
from fibona.store.journal import Journal, Recorder
from fibona.testing import ScriptedModel


def ask(url, path, body=None, token=None, **headers):
    address = urlsplit(url.strip())
    connection = HTTPConnection(address.netloc)
    query = address.query if token is None else f"token={token}"
    connection.request("GET" if body is None else "POST", f"{path}{'?&'['?' in path]}{query}", body, headers)
    with connection.getresponse() as response:
        response.text = response.read().decode()
    return response


def test_it_answers_only_its_own_page_with_the_token(serve):
    model = ScriptedModel(["quit()"])
    url = serve(model=model)
    port = urlsplit(url).port

    for path, body in (("/", None), ("/api/runs", None), ("/api/runs", '{"text": "Do it."}')):
        for wrong in (
            {"token": ""},
            {"token": "%C3%A9"},
            {"Host": f"other.test:{port}"},
            {"Origin": "http://127.0.0.1:1"},
        ):
            assert ask(url, path, body, **wrong).status == 403
    assert model.prompts == []
    page = ask(url, "/", Host=f"localhost:{port}", Origin=f"http://localhost:{port}")
    assert page.status == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    assert "Set-Cookie" not in page.headers


def test_the_token_is_in_no_file_and_is_replaced_once_it_shows_on_a_command_line(stage):
    server = stage.start("serve")
    url = server.stdout.readline()
    opened = {"Sec-Fetch-Mode": "navigate"}
    assert ask(url, "/", **opened).status == 200
    token = url.strip().rpartition("=")[2].encode()
    assert not [
        p for top in (stage.home, stage.folder) for p in top.rglob("*") if p.is_file() and token in p.read_bytes()
    ]
    if sys.platform != "linux":
        return

    browser = [sys.executable, "-c", "print(flush=True); input()", url]
    with subprocess.Popen(browser, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launched:
        launched.stdout.readline()
        moved = ask(url, "/", **opened)
        launched.communicate(b"\n")
    new = server.stdout.readline()
    assert new.strip().endswith(moved.headers["Location"])
    assert (ask(url, "/api/runs").status, ask(new, "/api/runs").status) == (403, 200)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux names the file behind a descriptor this way")
def test_it_does_not_print_its_token_into_the_workspace(stage):
    with open(stage.workspace / "serve.log", "w") as log:
        refused = stage.cli("serve", stdout=log)

    assert refused.returncode == 2
    assert "Cells could read the page's token" in refused.stderr
    assert (stage.workspace / "serve.log").read_text() == ""


def test_a_port_in_use_or_a_model_without_its_key_is_refused(stage):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another with --port" in stage.cli("serve", "--port", taken.getsockname()[1]).stderr
    assert "Export OPENAI_API_KEY" in stage.cli("serve", "--model", "openai/gpt-5").stderr


def test_bad_input_is_told_what_is_wrong(stage, serve):
    run, url = f"/api/runs/{stage.play(['quit()']).run}", serve()

    for path, body, headers, status, words in [
        ("/api/runs", "{", {}, 400, "must be a JSON object"),
        ("/api/runs", '{"text": " "}', {}, 400, "message is empty"),
        ("/api/runs", "", {"Content-Length": "99999999"}, 400, "limit of 8 MB"),
        ("/api/runs?start=-1", None, {}, 400, "whole number"),
        ("/api/runs/zzz", None, {}, 400, "No run starts with"),
        (f"{run}/requests/9", None, {}, 404, "has no request 9"),
        (f"{run}/pictures/0", None, {}, 404, "no readable picture"),
        (f"{run}/say", '{"limits": {"sandbox": "none"}}', {}, 400, "takes only max_cost"),
        (f"{run}/stop", None, {}, 404, "nothing to GET"),
        ("/static/../server.py", None, {}, 404, "nothing to GET"),
    ]:
        answer = ask(url, path, body, **headers)
        assert (answer.status, words in answer.text) == (status, True), answer.text


def test_odd_text_does_not_keep_a_run_from_opening(stage, serve):
    odd = "'*' * 3000 + 'deep' + '*' * 3000 + chr(0xD800)"
    run = stage.play([f"print('10%\\r100%\\x1b[31m red')\nquit({odd})"])

    *_, cell, end = json.loads(ask(serve(), f"/api/runs/{run.run}").text)["entries"]
    assert cell["parts"] == [{"type": "output", "text": "100% red"}]
    assert "*deep*" in end["result"][0][2]


def test_the_list_comes_a_page_at_a_time(stage, serve):
    with Journal(stage.home) as journal:
        for n in range(120):
            recorder = Recorder(journal, f"{n:010}")
            for event in (events.Started(f"{n:010}", n, *"mksWis", {}, {}), events.Message("task", f"Task {n}.", n)):
                recorder.record(event, Budget(Limits()))
            recorder.close()
    url, tasks, start = serve(), [], 0

    while start is not None:
        answer = json.loads(ask(url, f"/api/runs?start={start}").text)
        assert len(answer["runs"]) <= 50
        tasks, start = tasks + [run["task"] for run in answer["runs"]], answer["older"]
    assert tasks == [f"Task {n}." for n in reversed(range(120))]
