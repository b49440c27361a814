"""Which server, model and key. No test here sends anything to a provider's host or to Ollama's usual port."""

import json
import socket
from contextlib import closing, contextmanager

import pytest
from models.model_port import ask, every_api, served, transcript

from fibona.errors import Overflow, SetupError
from fibona.models import KEY_VARIABLES, connect
from fibona.testing import Say
from fibona.testing.server import Outgoing, Server

USUAL_KEYS = {name: f"secret-of-{name}" for name in KEY_VARIABLES if name != "FIBONA_API_KEY"}


@pytest.fixture
def no_ollama():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield {"OLLAMA_HOST": f"127.0.0.1:{closed.getsockname()[1]}"}


@contextmanager
def ollama():
    loaded, paths = [], []

    def answer(incoming):
        paths.append(incoming.path)
        model = json.loads(incoming.body or "{}").get("model")
        if incoming.path == "/api/generate":
            loaded.append({"name": model, "context_length": 2048})
        body = {
            "/api/tags": {"models": [{"name": "embed:latest"}, {"name": "smol:latest"}]},
            "/api/show": {"capabilities": ["tools"] if model == "smol:latest" else ["embedding"]},
            "/api/ps": {"models": loaded},
            "/v1/chat/completions": {"choices": [{"message": {"content": "Hi."}}]},
        }.get(incoming.path, {})
        return Outgoing(200, {}, json.dumps(body).encode())

    with closing(Server(answer)) as server:
        yield {"OLLAMA_HOST": f":{server.port}"}, paths


@pytest.mark.parametrize(
    ("model", "base_url", "name", "api", "source"),
    [
        (None, None, "gpt-6.2-sol", "responses", "OPENAI_API_KEY"),
        ("claude-opus-5-6", None, "claude-opus-5-6", "messages", "ANTHROPIC_API_KEY"),
        ("gemini/gemini-3.8-flash", None, "gemini-3.8-flash", "chat", "GEMINI_API_KEY"),
        ("deepseek", None, "deepseek-flash", "chat", "DEEPSEEK_API_KEY"),
        ("deepseek/x", "https://api.deepseek.com/anthropic", "x", "messages", "DEEPSEEK_API_KEY"),
        ("openrouter/anthropic/x", None, "anthropic/x", "chat", "OPENROUTER_API_KEY"),
        ("openrouter/auto", None, "openrouter/auto", "chat", "OPENROUTER_API_KEY"),
        ("openai/x", "https://openrouter.ai/api/v1/", "openai/x", "chat", "OPENROUTER_API_KEY"),
        ("ollama/x", "https://ollama.com", "x", "chat", "OLLAMA_API_KEY"),
        ("gpt-oss:20b", None, "gpt-oss:20b", "chat", "no key"),
        ("vllm/a/b", None, "a/b", "chat", "VLLM_API_KEY"),
        ("vllm/a/b", "http://gpu.test:8000/v1", "a/b", "chat", "no key"),
        ("openai/x", "https://gateway.test/v1", "openai/x", "chat", "no key"),
        ("x", "https://gateway.test/v1/messages", "x", "messages", "no key"),
        ("gpt-4o", "http://api.openai.com/v1", "gpt-4o", "chat", "no key"),
        ("gpt-4o", "https://api.openai.com.other.test/v1", "gpt-4o", "chat", "no key"),
    ],
)
def test_the_model_format_and_key_are_chosen_and_can_be_chosen_again(no_ollama, model, base_url, name, api, source):
    environ = USUAL_KEYS | no_ollama
    first = connect(model=model, base_url=base_url, environ=environ)
    again = connect(model=first.spec, base_url=first.base_url, api=first.api, environ=environ)
    for endpoint in first, again:
        assert (endpoint.name, endpoint.api, endpoint.key_source) == (name, api, source)
        assert (endpoint.base_url, endpoint.spec) == (first.base_url, first.spec)
        assert endpoint.secrets == ((USUAL_KEYS[source],) if source in USUAL_KEYS else ())


@every_api
def test_another_host_gets_only_the_key_that_was_meant_for_it(api, monkeypatch):
    monkeypatch.setenv("FIBONA_API_KEY", "secret-of-the-process")
    with served([Say(".")], api, model="gpt-4o", environ=USUAL_KEYS) as (endpoint, model):
        ask(model)
    assert "secret" not in str(endpoint.headers)
    with served([Say(".")], api, environ=USUAL_KEYS | {"FIBONA_API_KEY": "mine\n"}) as (endpoint, model):
        ask(model)
    assert endpoint.headers[0]["authorization"] == "Bearer mine"


def test_secrets_cover_headers_and_the_url():
    headers = {"Authorization": "Bearer token-1", "X-Title": "plain"}
    endpoint = connect(model="x", base_url="https://me:p%40ss@a.test/v1?key=token-2", headers=headers, environ={})
    assert {"token-1", "token-2", "p@ss", "p%40ss"} <= set(endpoint.secrets)
    assert "plain" not in endpoint.secrets
    assert endpoint.base_url == "https://a.test/v1?key=token-2"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "No model is set up.*\n.*Ollama.*\n.*--base-url"),
        ({"model": "openai/x"}, "OPENAI_API_KEY"),
        ({"model": "mystery"}, "PROVIDER/mystery"),
        ({"model": "anthropic/x", "api": "chat"}, "--api messages"),
        ({"model": "openai/x", "api_key": "a\nb"}, "Copy it again"),
        ({"base_url": "https://a.test"}, "--model"),
        ({"base_url": "localhost:8000"}, "not a valid URL"),
        ({"api": "grpc"}, "responses, chat, messages"),
        ({"params": {"tools": []}}, "cannot set 'tools'"),
        ({"headers": {"X-A": "a\r\nb"}}, "one line"),
    ],
)
def test_a_bad_set_up_says_what_to_do(no_ollama, options, words):
    with pytest.raises(SetupError, match=words):
        connect(environ=no_ollama, **options)


def test_a_running_ollama_is_found_and_never_sent_more_than_it_would_read():
    with ollama() as (environ, paths), closing(connect(environ=environ)) as model:
        assert (model.spec, model.key_source, model.window()) == ("ollama/smol:latest", "no key", 2048)
        with pytest.raises(Overflow, match="OLLAMA_CONTEXT_LENGTH") as caught:
            ask(model, transcript("long", tokens=3000))
        assert caught.value.window == 2048
        assert "/v1/chat/completions" not in paths
        assert ask(model).cost is None


def test_another_model_of_the_endpoint_may_be_spelled_with_its_prefix():
    with served([Say(".")], model="vllm/big") as (endpoint, model):
        ask(model, model="vllm/small")
    assert endpoint.request(0).model == "small"
