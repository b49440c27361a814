"""Server-sent events, from bytes that arrive in any pieces."""

from collections.abc import Iterable, Iterator

from fibona.models.faults import Fault

#: The last event of a Responses stream repeats the whole reply, which is at most about 2 MB.
LARGEST_EVENT = 8 << 20


def events(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Yields (name, data). A comment is a `ping`, so that the reader notices a stream that has nothing else."""
    name = b""
    data = bytearray()
    for line in _lines(chunks):
        field, _, value = line.partition(b":")
        if field == b"data":
            data += value.removeprefix(b" ") + b"\n"
            _check_size(data)
        elif field == b"event":
            name = value.strip()
        elif not line:
            if data.strip():
                yield name, bytes(data[:-1])
            name = b""
            data.clear()
        elif not field:
            yield b"ping", b""


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    partial = bytearray()
    after_return = False
    for chunk in filter(None, chunks):
        lines = chunk[after_return and chunk.startswith(b"\n") :].splitlines(keepends=True)
        after_return = chunk.endswith(b"\r")
        for line in lines:
            partial += line
            _check_size(partial)
            if line.endswith((b"\n", b"\r")):
                yield bytes(partial).rstrip(b"\r\n").removeprefix(b"\xef\xbb\xbf")
                partial.clear()
    # Some servers leave out the last blank line. An event that was cut instead will not be JSON.
    yield bytes(partial)
    yield b""


def _check_size(buffer: bytearray) -> None:
    if len(buffer) > LARGEST_EVENT:
        raise Fault("passing", f"the reply has an event of over {LARGEST_EVENT >> 20} MB", billed=True)
