"""A real model, opt-in: FIBONA_TEST_OLLAMA=http://HOST:PORT/v1 FIBONA_TEST_MODEL=smol pytest -s tests/engine/test_ollama.py

A small model may well fail the task. What must hold is that each format carries its replies, and the run ends in order.
"""

import os
import sys

import pytest
from stage import APIS

from fibona import Agent
from fibona.ui.progress import Progress

URL, MODEL = os.environ.get("FIBONA_TEST_OLLAMA"), os.environ.get("FIBONA_TEST_MODEL", "smol")


@pytest.mark.skipif(not URL, reason="set FIBONA_TEST_OLLAMA to the address of an Ollama")
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("api", APIS)
def test_a_real_model_is_understood(api):
    agent = Agent(model=f"ollama/{MODEL}", base_url=URL, api=api, boot="minimal", max_repairs=2, max_cells=6)
    show, events = Progress(sys.stdout), []
    result = agent.run("Compute 17 * 23 and finish with the number.", on_event=lambda e: (show(e), events.append(e)))
    replies = [event for event in events if event.type == "reply"]
    assert result.status in ("done", "failed", "limit")
    assert not [event for event in events if event.type == "refused"]
    assert any(reply.output for reply in replies) and all(reply.usage["input_tokens"] for reply in replies)
