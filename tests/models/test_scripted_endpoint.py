"""The scripted endpoint passes for a provider with the official SDKs, and is as fussy as one."""

import anthropic
import openai
import pytest
from models.model_port import ask, call, every_api, result, served, transcript

from fibona.errors import InputRefused, ProviderError
from fibona.testing import Cell, Say, ScriptedEndpoint, ScriptedModel

HELLO = [{"role": "user", "content": "Hello."}]


def test_the_official_sdks_read_its_streams():
    with ScriptedEndpoint(lambda _: Cell("go()", text="Now."), reasoning=True) as endpoint:
        with openai.OpenAI(base_url=endpoint.url, api_key="unused") as client:
            with client.responses.stream(model="m", input=HELLO) as stream:
                assert stream.get_final_response().output_text == "Now."
            with client.chat.completions.stream(model="m", messages=HELLO) as stream:
                assert "go()" in stream.get_final_completion().choices[0].message.tool_calls[0].function.arguments
        with (
            anthropic.Anthropic(base_url=endpoint.url.removesuffix("/v1"), api_key="unused") as client,
            client.messages.stream(model="m", messages=HELLO, max_tokens=9) as stream,
        ):
            assert stream.get_final_message().content[-1].input["code"] == "go()"
    assert [endpoint.texts(n) for n in range(3)] == [["Hello."]] * 3


@every_api
@pytest.mark.parametrize(
    ("segments", "words"),
    [(["a", [call("x")], "b"], "No tool output found"), (["a", [result("x")]], "No tool call found")],
)
def test_it_refuses_unpaired_calls_and_keeps_the_reply(api, segments, words):
    with served([Say("Kept.")], api) as (endpoint, model):
        with pytest.raises(InputRefused, match=words):
            ask(model, transcript(*segments))
        assert ask(model).output
    assert len(endpoint.refusals) == 1


@pytest.mark.parametrize(
    ("items", "words"),
    [
        ([call("x", '{"cut'), result("x")], "not a JSON object"),
        ([{"type": "reasoning"}, *HELLO], "required following item"),
        ([call("x") | {"id": "fc_r"}, result("x")], "required 'reasoning' item"),
    ],
)
def test_it_refuses_what_fibona_itself_never_sends(items, words):
    with (
        ScriptedEndpoint([]) as endpoint,
        openai.OpenAI(base_url=endpoint.url, api_key="unused") as client,
        pytest.raises(openai.BadRequestError, match=words),
    ):
        client.responses.create(model="m", input=[*HELLO, *items])


def test_an_assertion_in_a_script_fails_the_test():
    def expecting(request):
        assert "missing" in request.text

    with pytest.raises(AssertionError), served([expecting]) as (_, model), pytest.raises(ProviderError):
        ask(model)


@every_api
def test_for_benchmarks_it_keeps_only_the_times(api):
    with served(["1"], api, {"record": False}) as (endpoint, model):
        assert ask(model).output
    assert (len(endpoint.times), endpoint.bodies) == (1, [])


def test_the_model_within_the_process_shows_requests_in_the_same_terms():
    model = ScriptedModel(lambda request: Say(request.texts[-1].upper()))
    assert ask(model, transcript("a", [call("x")], [result("x")])).output[0]["content"][0]["text"] == "OK"
    assert (model.texts(0), model.request(0).system) == (["a", "{}", "ok"], "Be brief.")
