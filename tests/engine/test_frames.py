"""Whatever a guest sends, the host reads it in bounded memory and the run is repaired."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stage import Stage

from fibona.session.frames import BrokenFrame, FrameReader, encode

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "id", "role", "content", "name", "n", "mark"]), inner)
    ),
    max_leaves=8,
)


@given(st.lists(st.binary(max_size=80) | JSON.map(lambda value: json.dumps(value).encode() + b"\n"), max_size=6))
def test_any_bytes_give_frames_or_a_clear_failure(chunks):
    reader = FrameReader(limit=100)
    try:
        for chunk in chunks:
            assert all(isinstance(frame["type"], str) for frame in reader.feed(chunk))
            assert len(reader._line) <= 100
    except BrokenFrame as broken:
        assert str(broken).startswith("sent ")


@given(st.lists(JSON, max_size=4), st.integers(1, 9))
def test_frames_survive_any_chunking(values, step):
    frames = [{"type": "x", "value": value} for value in values]
    data, reader = b"".join(map(encode, frames)), FrameReader()
    assert [frame for at in range(0, len(data), step) for frame in reader.feed(data[at : at + step])] == frames


@pytest.mark.parametrize("depth", [101, 100_000])
def test_deep_nesting_is_refused(depth):
    with pytest.raises(BrokenFrame):
        list(FrameReader().feed(b'{"type":"x","v":' + b"[" * depth + b"]" * depth + b"}\n"))


CALLS = ["call_me", "call_llm_api", "set_next_cell", "history", "get", "set", "recap", "news", "extend", "nothing"]
ARGUMENTS = st.dictionaries(
    st.sampled_from(["input", "params", "code", "n", "name", "text", "clip", "percent", "seconds"]), JSON
)


@settings(max_examples=8)
@given(calls=st.lists(st.tuples(st.sampled_from(CALLS), ARGUMENTS), min_size=30, max_size=30))
def test_any_call_is_served_or_refused_with_a_reason(tmp_path_factory, calls):
    code = f"""from fibona.guest.python.api import host
errors = []
for name, arguments in {calls!r}:
    try: host(name, **arguments)
    except Exception as error: errors.append(type(error).__name__)
quit(sorted(set(errors)))"""
    run = Stage(tmp_path_factory.mktemp("run")).play([code, *["pass"] * 30])
    assert run.result in ([], ["ValueError"])


@pytest.mark.parametrize(
    ("code", "said"),
    [("quit('x' * (40 << 20))", "limit is 33,554,432"), ("a = []; a.append(a); quit(a)", "holds itself")],
)
def test_a_result_past_a_limit_is_an_error_in_the_cell(stage, code, said):
    run = stage.play([code, "quit(1)"])
    assert run.result == 1 and said in run.error(1)
