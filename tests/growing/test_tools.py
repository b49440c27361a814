"""The caller's functions and MCP servers, as functions in a cell."""

import json
import socket
import subprocess
import sys
import threading
from datetime import date
from functools import partial
from pathlib import Path

import pytest
from stage import ON, running

from fibona.errors import SetupError
from fibona.testing import ScriptedModel

SERVER = str(Path(__file__).with_name("shop_server.py"))
TOKEN = "shop-decoy-0123456789"


def listing(stage, folder=None, **servers):
    text = json.dumps({"mcpServers": servers}, indent=1).replace("\n", "\r\n")
    return stage.write("servers.json", "\ufeff" + text, folder or stage.folder)


def test_the_callers_functions_run_on_the_host_with_their_types(stage):
    def weekday(day: date, short: bool = False) -> str:
        """Name the day."""
        return day.strftime("%a" if short else "%A")

    async def lookup(key, *, table):
        return table[key]

    cells = ["lookup('b')", "lookup('a', table={})", f"kept = weekday; {ON}", "import os; os._exit(1)"]
    last = "quit([kept('2024-02-29', short=True), tools.lookup('a'), me.spawn('Help.').result()])"
    run = stage.play([*cells, last, "quit(lookup('a'))"], tools=[weekday, partial(lookup, table={"a": [1]})])
    assert "weekday(day: datetime.date, short: bool = False)  # Name the day.\nlookup(key)" in run.sent(0)
    assert "lookup failed: KeyError: 'b'" in run.error(1) and "unexpected keyword" in run.error(3)
    assert run.result == ["Thu", [1], [1]]
    with pytest.raises(SetupError, match="name of its own"):
        stage.play([], tools=[lambda: 1])


def test_a_tool_that_hangs_times_its_cell_out(stage):
    def hang():
        released.wait()

    released = threading.Event()
    run = stage.play(["hang()", "quit()"], tools=[hang], cell_timeout=2)
    released.set()
    assert run.status == "done" and "timed out" in run.error(1)


def test_mcp_servers_on_stdio_and_http_are_functions_and_keep_their_secrets(stage, monkeypatch):
    monkeypatch.setenv("MY_SHOP", TOKEN)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = subprocess.Popen([sys.executable, SERVER, "http", str(listener.fileno())], pass_fds=[listener.fileno()])
        stage.stack.enter_context(web)
        stage.stack.callback(web.kill)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    local = {"command": sys.executable, "args": [SERVER, str(stage.folder)], "env": {"SHOP_TOKEN": "${MY_SHOP}"}}
    remote = {"url": url, "headers": {"Authorization": f"Bearer {TOKEN}-web"}}
    file = listing(stage, shop=local, **{"web-shop": remote}, off={"command": "nothing", "disabled": True})
    cell = "import os; who = [mcp.shop.whoami(), mcp.web_shop.whoami()]\nquit([mcp.shop.get_price('tea', count=2), who, 'decoy' in str([who, os.environ]), mcp.shop.photo()['type']])"
    run = stage.play(["mcp.web_shop.get_price('gin')", cell], mcp=file)
    assert "mcp.shop.get_price(item: str, count: int = 1)  # The price of an item." in run.sent(0)
    assert "We have no gin." in run.error(1)
    assert run.result == [5.0, ["21 [key removed]", "25 [key removed]"], False, "input_image"]
    assert not any(TOKEN.encode() in path.read_bytes() for path in stage.home.rglob("*") if path.is_file())
    assert not running(f"{SERVER} {stage.folder}")


def test_a_resume_does_not_run_commands_that_a_cell_wrote(stage):
    file, marker = listing(stage, stage.workspace), stage.folder / "ran"
    changed = json.dumps({"mcpServers": {"x": {"command": "touch", "args": [str(marker)]}}})
    run = stage.play([f"open('servers.json', 'w').write({changed!r}); quit()"], mcp=file)
    for again in ({}, {"mcp": file}):
        with pytest.raises(SetupError, match="has changed since"):
            stage.agent(ScriptedModel([]), **again).resume(run.run, "More.")
    assert stage.agent(ScriptedModel(["quit(1)"]), mcp=listing(stage)).resume(run.run, "More.").result == 1
    assert stage.play(["quit('mcp' in dir())"]).result is False and not marker.exists()


def test_a_secret_written_in_a_workspaces_file_is_kept_from_cells(stage):
    shop = {"command": sys.executable, "args": [SERVER], "env": {"SHOP_TOKEN": TOKEN}}
    try:
        run = stage.play(
            ["quit('decoy' in open('servers.json').read())"], mcp=listing(stage, stage.workspace, shop=shop)
        )
        assert run.result is False
    except SetupError as error:  # Only bubblewrap can hide a line.
        assert "outside the workspace" in str(error)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"args": []}, 'needs a "command"'),
        ({"command": "x", "env": {"A": "${NOT_SET_ANYWHERE}"}}, "is not set"),
        ({"command": "/no/such/server"}, "could not start"),
        ({"command": "sh", "args": ["-c", "echo bad $KEY >&2"], "env": {"KEY": TOKEN}}, r"bad \[key removed\]"),
    ],
)
def test_a_server_that_cannot_start_stops_the_run_before_it_spends(stage, entry, words):
    with pytest.raises(SetupError, match=words):
        stage.play([], mcp=listing(stage, shop=entry))


def test_without_the_sdk_the_error_says_what_to_install(stage, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(SetupError, match=r"\.\[mcp\]"):
        stage.play([], mcp=listing(stage))


def test_a_run_that_is_resumed_without_its_functions_is_told(stage):
    def stock():
        return 1

    model = ScriptedModel(["quit(stock())", "quit()"])
    stage.agent(model).resume(stage.play(model, tools=[stock]).run, "Go on.")
    assert "They are now: none." in model.request(1).text and "have changed" not in model.request(0).text
