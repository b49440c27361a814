"""Real traffic reads here as it does in the official SDKs."""

import json
import random
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest
from models.model_port import Log, ask, calls_in, results_for, served, transcript
from openai.lib.streaming.chat import ChatCompletionStreamState

from fibona.core.records import prose
from fibona.errors import InputRefused, ProviderError
from fibona.models.catalog import PATHS
from fibona.models.chat import ChatReader
from fibona.models.messages import MessagesReader
from fibona.models.responses import ResponsesReader
from fibona.testing import Fail, Say

FOLDER = Path(__file__).parents[3] / "shared" / "recordings"
RECORDED = {
    f"{file.name[:2]}.{n}": exchange
    for file in sorted(FOLDER.glob("*.json"))
    for n, exchange in enumerate(json.loads(file.read_text()))
}
REPLIES = [name for name, exchange in RECORDED.items() if exchange["status"] == 200 and name not in ("15.0", "17.0")]
READERS = {"responses": ResponsesReader, "chat": ChatReader, "messages": MessagesReader}

pytestmark = pytest.mark.skipif(not RECORDED, reason="the recordings are not beside the repository")


def api_of(exchange):
    return next(api for api, path in PATHS.items() if path in exchange["url"])


def replaying(*names, **options):
    exchanges = [RECORDED[name] for name in names]
    replies = [Fail(e["status"], e["body"].encode(), {"content-type": e["content_type"]}) for e in exchanges]
    return served([*replies, Say("Next.")], api_of(exchanges[0]), {"strict": False}, **options)


def sdk(client_type, exchange):
    reply = httpx2.Response(200, headers={"content-type": exchange["content_type"]}, text=exchange["body"])
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: reply))
    return client_type(api_key="unused", base_url="http://sdk.test", http_client=http)


def by_responses_sdk(exchange, stream):
    reply = sdk(openai.OpenAI, exchange).responses.create(model="m", input="", stream=stream)
    if stream:
        reply = next(event.response for event in reply if event.type == "response.completed")
    calls = [(c.call_id, c.name, json.loads(c.arguments)) for c in reply.output if c.type == "function_call"]
    used = reply.usage
    return reply.output_text, calls, (used.input_tokens, used.input_tokens_details.cached_tokens, used.output_tokens)


def by_chat_sdk(exchange, stream):
    reply = sdk(openai.OpenAI, exchange).chat.completions.create(model="m", messages=[], stream=stream)
    if stream:
        state = ChatCompletionStreamState()
        for chunk in reply:
            state.handle_chunk(chunk)
        reply = state.current_completion_snapshot
    message, used = reply.choices[0].message, reply.usage
    calls = [(c.id, c.function.name, json.loads(c.function.arguments)) for c in message.tool_calls or ()]
    cached = used.prompt_tokens_details.cached_tokens if used.prompt_tokens_details else 0
    # Gemini's thinking is billed, but shows only in the total.
    return message.content or "", calls, (used.prompt_tokens, cached, used.total_tokens - used.prompt_tokens)


def messages_sdk_reply(exchange, stream):
    messages = sdk(anthropic.Anthropic, exchange).messages
    if not stream:
        return messages.create(model="m", messages=[], max_tokens=1)
    with messages.stream(model="m", messages=[], max_tokens=1) as events:
        return events.get_final_message()


def by_messages_sdk(exchange, stream):
    reply = messages_sdk_reply(exchange, stream)
    text = "".join(block.text for block in reply.content if block.type == "text")
    calls = [(block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"]
    used, cached = reply.usage, reply.usage.cache_read_input_tokens
    return text, calls, (used.input_tokens + cached + used.cache_creation_input_tokens, cached, used.output_tokens)


@pytest.mark.parametrize("name", REPLIES)
def test_a_recorded_reply_reads_as_in_the_sdk_however_it_is_chunked(name):
    exchange = RECORDED[name]
    api, body = api_of(exchange), exchange["body"].encode()
    oracle = {"responses": by_responses_sdk, "chat": by_chat_sdk, "messages": by_messages_sdk}[api]
    text, calls, usage = oracle(exchange, "event-stream" in exchange["content_type"])
    cuts = sorted(random.Random(name).sample(range(len(body)), 40))
    for chunks in (
        [body],
        [bytes([byte]) for byte in body],
        [bytes([byte]) for byte in body.replace(b"\n", b"\r\n")],
        [body[start:end] for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True)],
    ):
        log = Log()
        reader = READERS[api](log.delta)
        reader.read(chunks)
        assert "".join(prose([item]) for item in reader.output) == log.deltas["text"] == text
        for ours, (call_id, tool, arguments) in zip(calls_in(reader.output), calls, strict=True):
            assert (ours["name"], json.loads(ours["arguments"])) == (tool, arguments)
            assert ours["call_id"] == call_id or (ours["call_id"] and not call_id)
        assert (reader.tokens.input, reader.tokens.cached, reader.tokens.output) == usage
        assert reader.flaw is None


def next_request(name):
    with replaying(name) as (endpoint, model):
        output = ask(model).output
        ask(model, transcript("Go.", output, results_for(output) or "More."))
    return endpoint.requests[1]


@pytest.mark.parametrize("name", ["22.0", "23.0", "24.0"])
def test_thinking_blocks_go_back_unchanged(name):
    reply = messages_sdk_reply(RECORDED[name], "event-stream" in RECORDED[name]["content_type"])
    blocks = [block.model_dump(exclude_none=True) for block in reply.content if "thinking" in block.type]
    assert blocks
    assert next_request(name)["messages"][1]["content"][: len(blocks)] == blocks


def test_responses_reasoning_and_phase_go_back_unchanged():
    reasoning, *_, call = json.loads(RECORDED["04.0"]["body"])["output"]
    sent = next_request("04.0")["input"]
    assert (sent[2], sent[-2]["id"]) == (reasoning, call["id"])
    assert "commentary" in [item.get("phase") for item in next_request("03.0")["input"]]


@pytest.mark.parametrize(
    ("name", "field"), [("12.0", "extra_content"), ("13.0", "reasoning_content"), ("19.1", "reasoning")]
)
def test_chat_reasoning_goes_back_in_the_field_it_came_in(name, field):
    message = json.loads(RECORDED[name]["body"])["choices"][0]["message"]
    assert next_request(name)["messages"][2][field] == message[field]


def test_openrouter_reasoning_is_put_together_and_its_cost_is_believed():
    (detail,) = next_request("16.0")["messages"][2]["reasoning_details"]
    assert detail["text"].endswith("2+2 equals 4.")
    assert detail["signature"].startswith("Et0BCkgI")
    with replaying("16.0", model="gpt-4o") as (_, model):
        assert ask(model).cost == 0.000669


@pytest.mark.parametrize(("name", "flaw"), [("15.0", "did not match schema"), ("17.0", "cut off")])
def test_a_rejected_or_cut_off_reply_is_flawed_and_counted(name, flaw):
    with replaying(name) as (_, model):
        completion = ask(model)
    assert flaw in completion.flaw
    assert completion.usage["output_tokens"] > 0


@pytest.mark.parametrize(
    ("name", "error", "words"),
    [
        ("05.1", InputRefused, "required following item"),
        ("06.0", ProviderError, "--param temperature"),
        ("10.0", InputRefused, "No tool output found"),
        ("18.0", ProviderError, "rate-limited upstream"),
        ("20.0", ProviderError, "--model"),
        ("27.0", ProviderError, "--effort"),
    ],
)
def test_a_recorded_error_goes_to_whoever_can_put_it_right(name, error, words):
    options = {"params": {"temperature": -1}, "environ": {"FIBONA_RETRIES": "0"}}
    with replaying(name, **options) as (_, model), pytest.raises(error, match=words):
        ask(model)
