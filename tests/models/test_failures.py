"""What goes wrong at a provider, as the self sees it."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import repeat

import pytest
from models.model_port import Log, ask, endpoint_at, every_api, served, transcript

from fibona.core.cancel import Cancel
from fibona.core.records import prose, usage
from fibona.errors import InputRefused, Overflow, ProviderError, Stopped
from fibona.models.endpoint import Patience
from fibona.models.faults import classify
from fibona.testing import Cell, Fail, Say, ScriptedEndpoint, ScriptedModel


@pytest.fixture(params=["responses", "chat", "messages", "in process"])
def scripted(request):
    """Makes a model from replies. The one within the process must behave as the others do."""
    with ExitStack() as stack:
        if request.param == "in process":
            yield ScriptedModel
        else:
            yield lambda replies: stack.enter_context(served(replies, request.param))[1]


def test_errors_and_broken_streams_are_retried_and_no_half_cell_comes_back(scripted):
    model = scripted(
        [Fail(500), Fail(529), Fail(429), Cell("half()").cut_stream(), Cell("half()").failing(), "whole()"]
    )
    log = Log()
    (call,) = ask(model, log=log).output
    assert "whole()" in call["arguments"]
    assert [loss.usage for loss in log.losses[:3]] == [usage()] * 3
    assert [all(loss.usage[name] for name in ("input_tokens", "output_tokens")) for loss in log.losses[3:]] == [
        True
    ] * 2


def test_retries_end_with_the_providers_message(scripted):
    log = Log()
    with pytest.raises(ProviderError, match="7 times in a row: Down for repairs"):
        ask(scripted(repeat(Fail(503, "Down for repairs"))), log=log)
    assert [loss.wait for loss in log.losses] == [0] * 6 + [None]


def test_a_script_that_has_run_out_is_not_asked_again(scripted):
    log = Log()
    with pytest.raises(ProviderError, match="no reply for request 1"):
        ask(scripted([]), log=log)
    assert len(log.losses) == 1


def test_a_refusal_is_flawed_and_keeps_its_words(scripted):
    completion = ask(scripted([Say("No.").refused()]))
    assert (prose(completion.output), "refused" in completion.flaw) == ("No.", True)


def test_usage_is_as_reported_or_else_estimated(scripted):
    model = scripted([Say("a").using(900, 50, 800), Say("a" * 400).without_usage()])
    assert ask(model).usage == usage(900, 800, 50)
    assert ask(model).usage == pytest.approx(usage(100, 0, 100), abs=1)


@pytest.mark.parametrize("reply", [Cell("1").stalled(), Cell("1").after(600)], ids=["midway", "before the headers"])
def test_a_cancel_ends_a_blocked_read_and_the_attempt_is_billed(scripted, reply):
    cancel, log = Cancel(), Log()

    def cancelling(_):
        timer.start()
        return reply

    timer = threading.Timer(0.02, cancel.set)
    with pytest.raises(Stopped):
        ask(scripted([cancelling]), log=log, cancel=cancel)
    timer.join()
    assert [(loss.wait, loss.usage["input_tokens"] > 0) for loss in log.losses] == [(None, True)]


def test_a_cancel_ends_a_back_off(scripted):
    cancel, log = Cancel(), Log()
    log.lost = lambda *loss: (log.losses.append(loss[-1]), cancel.set())
    with pytest.raises(Stopped):
        ask(scripted([Fail(429, headers={"Retry-After": "100"})]), log=log, cancel=cancel)
    assert log.losses == [100]


def test_a_cancel_ends_a_handshake_that_is_never_answered():
    cancel, log = Cancel(), Log()
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        endpoint_at(f"https://127.0.0.1:{silent.getsockname()[1]}/v1") as model,
        ThreadPoolExecutor() as pool,
    ):
        asking = pool.submit(ask, model, log=log, cancel=cancel)
        with silent.accept()[0] as connection:
            connection.recv(1)
            cancel.set()
            assert isinstance(asking.exception(), Stopped)
    assert [loss.usage for loss in log.losses] == [usage()]


@every_api
def test_a_stalled_stream_is_given_up(api):
    environ = {"FIBONA_STALL_TIMEOUT": "0.1", "FIBONA_RETRIES": "1"}
    stalls = repeat(Cell("1").stalled())
    with served(stalls, api, environ=environ) as (_, model), pytest.raises(ProviderError, match=r"2 times.*stalled"):
        ask(model)


@every_api
def test_an_overflow_is_not_retried_and_states_the_window(api):
    with served([], api, {"window": 1000}) as (endpoint, model), pytest.raises(Overflow) as caught:
        ask(model, transcript("long " * 2000))
    assert (caught.value.window, len(endpoint.requests)) == (1000, 1)


def test_an_error_of_the_watchers_is_not_taken_for_the_providers():
    def broken_terminal(*_):
        raise BrokenPipeError

    log = Log()
    log.delta = broken_terminal
    with served([Say("a")]) as (_, model), pytest.raises(BrokenPipeError):
        ask(model, log=log)


def test_a_redirect_is_not_followed_and_an_error_never_shows_the_key():
    key = "sk-0123456789"
    with ScriptedEndpoint([]) as elsewhere:
        replies = [Fail(307, headers={"Location": f"{elsewhere.url}/chat/completions"}), Fail(401, f"Bad key {key}")]
        with served(replies, environ={"FIBONA_API_KEY": key}) as (_, model):
            with pytest.raises(ProviderError, match="Redirects are not followed"):
                ask(model)
            with pytest.raises(ProviderError, match="Check the key in FIBONA_API_KEY") as caught:
                ask(model)
    assert key not in str(caught.value)
    assert not elsewhere.requests


@pytest.mark.parametrize(
    ("status", "body", "headers", "kind"),
    [
        (400, {"error": {"message": "Invalid image."}}, {}, "input"),
        (404, {"error": {"message": "Item with id 'rs_1' not found."}}, {}, "input"),
        (400, {"error": {"code": "context_length_exceeded"}}, {}, "overflow"),
        (400, {"error": {"message": "Error", "metadata": {"raw": "maximum context length is 8"}}}, {}, "overflow"),
        (413, b"<html>Too big</html>", {}, "overflow"),
        (200, {"type": "error", "code": "context_length_exceeded", "message": "Long."}, {}, "overflow"),
        (400, {"error": {"code": "model_not_found", "message": "No."}}, {}, "fatal"),
        (400, [{"error": {"code": 400, "message": "API key not valid."}}], {}, "fatal"),
        (400, {"error": {"message": "Your credit balance is too low."}}, {}, "fatal"),
        (400, {"error": '"smol" does not support thinking'}, {}, "fatal"),
        (429, {"error": {"type": "insufficient_quota", "message": "Quota."}}, {}, "fatal"),
        (429, {"error": {"message": "No.", "details": {"error_code": "enforced_spend_limit_reached"}}}, {}, "fatal"),
        (429, b"", {"retry-after": "3600"}, "fatal"),
        (402, b"", {}, "fatal"),
        (402, b"", {"retry-after": "1"}, "passing"),
        (500, b"", {"x-should-retry": "false"}, "fatal"),
        (400, b"", {"x-should-retry": "true"}, "passing"),
        (503, b"", {"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, "passing"),
        (500, {"error": {"message": "error parsing tool call: raw='{'"}}, {}, "flaw"),
    ],
)
def test_the_body_decides_what_an_error_means(status, body, headers, kind):
    assert classify(status, body, headers).kind == kind


def test_a_plain_400_is_for_the_cell_to_repair(scripted):
    with pytest.raises(InputRefused, match="Not like that"):
        ask(scripted([Fail(400, "Not like that")]))


def test_the_back_off_doubles_up_to_eight_seconds():
    waits = [Patience().wait(attempt, classify(500, b"", {})) for attempt in range(1, 7)]
    assert waits == pytest.approx([0.5, 1, 2, 4, 8, 8], rel=0.25)
