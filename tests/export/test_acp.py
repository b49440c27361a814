"""`fibona acp`, driven by the protocol's own client."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import pytest
from stage import FIBONA, ON, told

from fibona.testing import Cell, Fail, Say

acp = pytest.importorskip("acp")


class Editor:
    def __init__(self):
        self.updates, self.printed = [], asyncio.Event()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)
        if update.session_update == "tool_call_update" and "\ngoing\n" in update.content[-1].content.text:
            self.printed.set()

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def said(self, who="agent"):
        return "".join(update.content.text for update in self.of(f"{who}_message_chunk"))

    async def ask(self, session, text, *more):
        prompt = [acp.schema.TextContentBlock(text=text), *more]
        return (await self.agent.prompt(session_id=session, prompt=prompt)).stop_reason


@asynccontextmanager
async def opened(endpoint):
    editor, flags = Editor(), ["acp", "--model", "scripted", "--base-url", endpoint.url]
    options = {"env": dict(os.environ), "transport_kwargs": {"stderr": None, "shutdown_timeout": 60}}
    async with acp.spawn_agent_process(editor, *FIBONA, *flags, **options) as (editor.agent, _):
        assert (await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)).agent_capabilities.load_session
        yield editor


def test_an_editor_prompts_answers_cancels_and_comes_back_to_its_session(stage):
    endpoint = stage.endpoint(
        [
            Cell(f"name = input('Who?'); print(name * 2); {ON}", "Ask", text="I will ask."),
            Say("Hello."),
            "import time; print('going'); time.sleep(600)",
            "quit(f'Still {name}.')",
        ]
    )
    cwd = str(stage.workspace)

    async def story():
        async with opened(endpoint) as editor:
            session = (await editor.agent.new_session(cwd=cwd, mcp_servers=[])).session_id
            link = acp.schema.ResourceContentBlock(name="a b.py", uri=f"file://{cwd}/a%20b.py")
            assert await editor.ask(session, "Greet me.", link) == "end_turn"
            assert editor.said().endswith("I will ask.\n\nWho?\n\n") and "/a b.py" in told(endpoint.request(0))
            assert await editor.ask(session, "Ada") == "end_turn"
            assert editor.said().count("Hello.") == 1
            assert [call.title for call in editor.of("tool_call")] == ["Boot", "Ask"]
            last = editor.of("tool_call_update")[-1]
            assert last.status == "completed" and "AdaAda" in last.content[-1].content.text

            waiting = asyncio.create_task(editor.ask(session, "Wait."))
            await editor.printed.wait()
            await editor.agent.cancel(session_id=session)
            assert await waiting == "cancelled" and editor.of("tool_call_update")[-1].status == "failed"

        async with opened(endpoint) as editor:
            await editor.agent.load_session(cwd=cwd, session_id=session, mcp_servers=[])
            assert await editor.ask(session, "Who am I?") == "end_turn"
            assert editor.said("user").endswith("AdaWait.") and "Hello." in editor.said()
            assert "Still Ada." in editor.said()

    asyncio.run(story())


def test_errors_reach_the_editor_in_words_and_its_mcp_servers_reach_cells(stage):
    pytest.importorskip("mcp")
    source = "import os\nfrom mcp.server import MCPServer\nserver = MCPServer('desk')\n@server.tool()\ndef length() -> int:\n    return len(os.environ['TOKEN'])\nserver.run()"
    token = acp.schema.EnvVariable(name="TOKEN", value="decoy-token-0123456789")
    server = acp.schema.McpServerStdio(name="desk", command=sys.executable, args=["-c", source], env=[token])
    endpoint = stage.endpoint([Fail(401, "Bad key."), "quit(f'It has {mcp.desk.length()}.')"])

    async def story():
        async with opened(endpoint) as editor:
            with pytest.raises(acp.RequestError, match="No run starts with"):
                await editor.agent.load_session(cwd=str(stage.workspace), session_id="nothing", mcp_servers=[])
            session = (await editor.agent.new_session(cwd=str(stage.workspace), mcp_servers=[server])).session_id
            with pytest.raises(acp.RequestError, match="Bad key"):
                await editor.ask(session, "Hello.")
            await editor.ask(session, "Again.")
            assert "It has" in editor.said() and "22" in editor.said().partition("It has")[2]

    asyncio.run(story())
    assert token.value not in next(stage.home.glob("editor/*.json")).read_text()


def test_without_the_sdk_the_command_says_what_to_install(stage):
    stage.write("hide/sitecustomize.py", "import sys; sys.modules['acp'] = None", stage.folder)
    refused = stage.cli("acp", env={"PYTHONPATH": str(stage.folder / "hide")})
    assert refused.returncode == 2 and ".[acp]" in refused.stderr
