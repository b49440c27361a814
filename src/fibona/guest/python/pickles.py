"""Variables to pickles and back. Each has its own, yet all share one memo, so that aliases stay aliases."""

from __future__ import annotations

import io
import linecache
import marshal
import pickle
import time
from importlib import import_module
from importlib.util import MAGIC_NUMBER
from types import CodeType, FunctionType, ModuleType
from typing import Any, BinaryIO

from fibona.guest.python import cells, environment

environment.borrow("cloudpickle")

import cloudpickle  # noqa: E402

# A cautious guess, to give up on a large array before writing it.
BYTES_PER_SECOND = 400e6


def live_globals() -> dict[str, Any]:
    return vars(cells.main)


def load_code(magic: bytes, data: bytes) -> Any:
    if magic != MAGIC_NUMBER:
        raise pickle.UnpicklingError("compiled by another version of Python")
    return marshal.loads(data)


class _LiveGlobals:
    def __reduce__(self) -> tuple[Any, ...]:
        return live_globals, ()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: _Timed) -> None:
        super().__init__(file, protocol=5)
        self.globals_ref[id(live_globals())] = _LiveGlobals()
        self.sources: dict[str, str] = {}

    def reducer_override(self, value: object) -> Any:
        # A file would come back as a copy of its text at best. At worst it is opened again, and emptied.
        if isinstance(value, io.IOBase) and not isinstance(value, io.BytesIO | io.StringIO):
            raise pickle.PicklingError("a file")
        if type(value) is CodeType:  # cloudpickle would forget which cell it is from, and so its source.
            return load_code, (MAGIC_NUMBER, marshal.dumps(value))
        if value is cells.main:
            return import_module, ("__main__",)
        if isinstance(value, ModuleType) and getattr(value, "__spec__", None):
            return import_module, (value.__name__,)
        reduced = super().reducer_override(value)
        if type(value) is FunctionType and value.__globals__ is live_globals() and isinstance(reduced, tuple):
            # It finds its globals in the session, so one that cannot be kept does not take the function with it.
            reduced[2][1]["__globals__"] = {}
            filename = value.__code__.co_filename
            self.sources[filename] = "".join(linecache.getlines(filename))
        return reduced


class _Timed:
    def __init__(self, file: BinaryIO, deadline: float) -> None:
        self._file, self._deadline = file, deadline
        self.failure: OSError | None = None

    def write(self, data: Any) -> None:
        try:
            if time.monotonic() + memoryview(data).nbytes / BYTES_PER_SECOND > self._deadline:
                raise TimeoutError
            self._file.write(data.raw() if isinstance(data, pickle.PickleBuffer) else data)
        except OSError as failure:
            self.failure = failure
            raise


def dump(values: dict[str, Any], unfit: dict[str, int], file: BinaryIO, deadline: float) -> dict[str, Any]:
    """Write all that can be pickled, add the rest to `unfit`, and return the index. `OSError` if time or room ends."""
    while True:
        timed = _Timed(file, deadline)
        pickler, ends, spoiled = _Pickler(timed), {}, False
        for name in [name for name in values if name not in unfit]:
            try:
                pickler.dump(values[name])
                ends[name] = file.tell()
            except Exception:
                if timed.failure:
                    raise timed.failure from None
                # The memo now names things that were never written. Find the other misfits, then start again.
                unfit[name], pickler, spoiled = id(values[name]), _Pickler(timed), True
        if not spoiled:
            return {"ends": ends, "unfit": list(unfit), "sources": pickler.sources}
        file.seek(0)
        file.truncate()


def load(index: dict[str, Any], file: BinaryIO) -> list[str]:
    """Bind what loads, and return the names of the rest."""
    for filename, source in index["sources"].items():
        cells.remember(filename, source)
    file.seek(0)
    try:
        unpickler = pickle.Unpickler(file)
        for name in index["ends"]:
            live_globals()[name] = unpickler.load()
    except Exception:
        return [*index["unfit"], *_salvage(index["ends"], file)]
    return list(index["unfit"])


class _Memo(dict[int, Any]):
    """In which what a failed pickle would have made is a hole that fails whoever refers to it."""

    def __getitem__(self, number: int) -> Any:
        if (value := super().__getitem__(number)) is self:
            raise KeyError(number)
        return value


def _salvage(ends: dict[str, int], file: BinaryIO) -> list[str]:
    """Load past a failure, with the slow unpickler, whose memo can be kept in step."""
    from pickletools import genops

    unpickler: Any = pickle._Unpickler(file)
    unpickler.memo = memo = _Memo()
    gone, start = [], 0
    for name, end in ends.items():
        file.seek(start)
        first = len(memo)
        try:
            live_globals()[name] = unpickler.load()
        except Exception:
            gone.append(name)
            live_globals().pop(name, None)
            file.seek(start)
            number, text = first, None
            for operation, argument, _ in genops(file):
                if operation.name == "MEMOIZE":
                    # Names of modules and attributes are shared between pickles, and are whole. Containers may not be.
                    made = memo.get(number, memo)
                    memo[number] = text if text is not None else made if callable(made) else memo
                    number += 1
                text = argument if operation.name.endswith("UNICODE") else None
        start = end
    return gone
