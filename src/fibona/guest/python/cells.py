"""Compiling and running cells in the real `__main__`."""

from __future__ import annotations

import _ast
import linecache
import os
import re
import sys
import warnings
from types import CodeType, ModuleType

from fibona.guest.python.api import Quiet

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from typing import Any

CO_COROUTINE = 0x80
ENGINE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))

main = ModuleType("__main__")
#: The names that the engine and the preludes bound, which are not the agent's variables.
given: dict[str, Any] = {}
#: Dotted imports such as `urllib.request`, which the name `urllib` alone would not bring back.
submodules: set[str] = set()
_loop: AbstractEventLoop | None = None


def variables() -> dict[str, Any]:
    names = vars(main).copy().items()
    return {name: value for name, value in names if name[:2] != "__" and given.get(name, given) is not value}


def compile_cell(source: str, filename: str) -> list[CodeType]:
    """The cell's statements, and then its trailing expression if it has one."""
    flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        tree: Any = compile(source, filename, "exec", flags | _ast.PyCF_ONLY_AST, dont_inherit=True)
    except SyntaxError:
        if not re.search(r"^\s*[!%]|=\s*[!%]", source, re.MULTILINE):
            raise
        from fibona.guest.python.magics import transform

        tree = compile(transform(source), filename, "exec", flags | _ast.PyCF_ONLY_AST, dont_inherit=True)
    last = tree.body.pop().value if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
    codes = [compile(tree, filename, "exec", flags, dont_inherit=True)]
    if last:
        codes.append(compile(_ast.Expression(last), filename, "eval", flags, dont_inherit=True))
    return codes


def check(source: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are shown when the cell runs.
            compile_cell(source, "<cell>")
    except Exception as error:
        return describe(error.with_traceback(None), chain=False)
    return None


def remember(filename: str, source: str) -> None:
    """Make the source known to tracebacks and to `inspect`."""
    linecache.cache[filename] = (len(source), None, [line + "\n" for line in source.split("\n")], filename)


def run(source: str, filename: str) -> None:
    remember(filename, source)
    if sys.version_info >= (3, 14) and sys.platform == "linux" and re.search("multiprocessing|ProcessPool", source):
        import multiprocessing

        # A fork server cannot import the functions of a session.
        multiprocessing.set_start_method(multiprocessing.get_start_method(allow_none=True) or "fork", force=True)
    value = None
    for code in compile_cell(source, filename):
        submodules.update(name for name in code.co_names if "." in name)
        value = eval(code, vars(main))
        if code.co_flags & CO_COROUTINE:
            value = _await(value)
    if value is not None and not isinstance(value, Quiet):
        print(repr(value))


def _await(coroutine: Any) -> Any:
    import asyncio

    # One loop for all cells, so that clients and tasks made in one still work in the next.
    global _loop
    if _loop is None or _loop.is_closed():
        _loop = asyncio.new_event_loop()
    task = _loop.create_task(coroutine)
    try:
        return _loop.run_until_complete(task)
    except BaseException:
        # Left pending, an interrupted cell would go on the next time that the loop runs.
        task.cancel()
        _loop.run_until_complete(asyncio.wait([task], timeout=0.2))
        if task.done() and not task.cancelled():
            task.exception()
        raise


def describe(error: BaseException, *, chain: bool = True) -> str:
    """The traceback, without the engine's frames."""
    from traceback import TracebackException

    whole = TracebackException.from_exception(error)
    pending = [whole]
    while pending:
        part = pending.pop()
        frames = [frame for frame in part.stack if not frame.filename.startswith(ENGINE + os.sep)]
        first = next((index for index, frame in enumerate(frames) if frame.filename.startswith("<cell")), 0)
        part.stack[:] = frames[first:]
        pending += filter(None, [part.__cause__, part.__context__, *(part.exceptions or [])])
    text = "".join(whole.format(chain=chain)).replace("fibona.guest.python.channel.", "").rstrip()
    if isinstance(error, SystemExit):
        text += "\nsys.exit does not end the task. To finish, call quit(result)."
    return text if len(text) < 100_000 else f"{text[:50_000]}\n[...]\n{text[-50_000:]}"
