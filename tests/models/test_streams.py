"""No bytes make a reader crash, hang or fill the memory."""

import json
import tracemalloc
from itertools import chain, repeat

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models.model_port import Log, calls_in, every_api

from fibona.core.records import prose, usage
from fibona.models.chat import ChatReader
from fibona.models.faults import Fault
from fibona.models.messages import MessagesReader
from fibona.models.responses import ResponsesReader
from fibona.testing import Cell
from fibona.testing.answers import Answer

READERS = {"responses": ResponsesReader, "chat": ChatReader, "messages": MessagesReader}
ANSWER = Answer(Cell("go()", text="Now.", reasoning="Hm."), 0, "m", usage(9, 0, 9), "signature")
JUNK = st.sampled_from([None, True, -1, 1e400, 10**400, "", "x", "\ud83d", [], [None], [[]], {}, {"type": 1}])
quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def read(api, chunks, **options):
    reader = READERS[api](Log().delta)
    reader.read(chunks, **options)
    return reader


def gives_items_or_a_fault(api, body):
    try:
        reader = read(api, [body])
    except Fault as fault:
        assert fault.message
    else:
        assert isinstance(prose(reader.output), str)
        assert all(isinstance(value, str) for call in calls_in(reader.output) for value in call.values())
        assert all(type(count) is int and count >= 0 for count in reader.tokens)


def slots(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from slots(value[key])


@every_api
@quick
@given(noise=st.binary(max_size=30), start=st.integers(0, 3000), length=st.integers(0, 3000))
def test_any_bytes_in_a_stream_give_items_or_a_clear_failure(api, noise, start, length):
    body = ANSWER.stream(api)
    gives_items_or_a_fault(api, body[:start] + noise + body[start + length :])


@every_api
@quick
@given(data=st.data(), junk=JUNK, streamed=st.booleans())
def test_json_of_any_shape_gives_items_or_a_clear_failure(api, data, junk, streamed):
    lines = [line[6:] for line in ANSWER.stream(api).splitlines() if line.startswith(b"data: {")]
    events = [json.loads(line) for line in (lines if streamed else [ANSWER.whole(api)])]
    places = list(slots(events))
    holder, key = places[data.draw(st.integers(0, len(places) - 1))]
    holder[key] = junk
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) if streamed else json.dumps(events[0])
    gives_items_or_a_fault(api, body.encode())


@every_api
def test_a_stream_cut_anywhere_before_its_end_fails(api):
    body = ANSWER.stream(api)
    for size in range(0, body.rindex(b"}"), 7):
        with pytest.raises(Fault) as caught:
            read(api, [body[:size]])
        assert caught.value.kind == "passing"


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"data: ", b"x" * 65536),
        (b"{", b" " * 65536),
        (b"", b"data: " + b"x" * 65536 + b"\n"),
        (b"", b'data: {"choices": [{"delta": {"content": "' + b"x" * 65536 + b'"}}]}\n\n'),
    ],
    ids=["line", "JSON", "event", "text"],
)
def test_an_endless_reply_fails_in_bounded_memory(start, piece):
    tracemalloc.start()
    try:
        with pytest.raises(Fault):
            read("chat", chain([start], repeat(piece)))
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


def test_a_stream_of_nothing_but_keep_alives_has_stalled():
    with pytest.raises(Fault, match="stalled"):
        read("chat", repeat(b": PROCESSING\n\n"), patience=0.01)


def chat_stream(*deltas):
    return [f"data: {json.dumps({'choices': [{'delta': d}]})}\n\n".encode() for d in deltas] + [b"data: [DONE]\n\n"]


def test_gemini_calls_without_index_or_id_stay_apart_and_their_signature_is_reasoning():
    signature = {"google": {"thought_signature": "signed"}}
    calls = [{"id": "", "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    stream = chat_stream({"tool_calls": [calls[0] | {"extra_content": signature}]}, {"tool_calls": calls[1:]})
    reasoning, first, second = read("chat", stream).output
    assert reasoning["calls"] == {first["call_id"]: signature}
    assert first["call_id"] != second["call_id"]
    assert "signed" not in json.dumps([first, second])


def test_a_surrogate_pair_split_between_events_is_mended():
    assert prose(read("chat", chat_stream({"content": "\ud83d"}, {"content": "\ude00"})).output) == "😀"
