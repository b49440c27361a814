"""Tools that run on the host's side and that cells call as plain functions: the caller's own, and MCP servers'."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Sequence
from functools import cache, partial
from keyword import iskeyword
from typing import TYPE_CHECKING, Any, NamedTuple

from fibona.agent.given import CELL_NAMES
from fibona.core import events
from fibona.core.calls import Call
from fibona.core.cancel import Cancel
from fibona.core.inputs import expect
from fibona.core.records import Json
from fibona.core.text import clip, scrub
from fibona.errors import BadInput, CellError, SetupError, Stopped
from fibona.session.guest import Prelude

if TYPE_CHECKING:
    from fibona.agent.session import Session

MAX_RESULT_BYTES = 16 << 20
PRELUDE = Prelude("the tools", "__import__('fibona.guest.python.tools', fromlist=['bind']).bind()")
TAKEN = (*CELL_NAMES, "context", "skills", "mcp", "tools")


class Tool(NamedTuple):
    #: Empty for a function of the caller's.
    server: str
    name: str
    about: str
    #: Each has `name` and `kind` (as `inspect` numbers them), and may have `type` and `default`, both as text.
    parameters: list[dict[str, Json]]
    #: Given the arguments by position and by name.
    run: Callable[[list[Json], dict[str, Json], Cancel], Json]


class Toolbox:
    def __init__(self, functions: Sequence[Callable[..., object]], call_back: Callable[..., Any]) -> None:
        if not isinstance(functions, list | tuple):
            raise SetupError(f"`tools` is a list of functions, not {functions!r:.100}.")
        self.tools = [_from_function(function, call_back) for function in functions]
        names = [tool.name for tool in self.tools]
        for name in {name for name in names if names.count(name) > 1}:
            raise SetupError(f"tools: two functions are called {name}. Rename one.")
        #: Of the MCP file and the programs that it names, as they were when the servers started.
        self.fingerprint = ""

    def serve(self, session: Session) -> None:
        listing = [{name: getattr(tool, name) for name in Tool._fields[:-1]} for tool in self.tools]
        session.calls.services["tools"] = lambda call: scrub(listing, session.ledger.secrets)
        session.calls.services["tool"] = partial(self._call, session)
        if session.options["runtime"] == "python":
            session.guest.preludes.append(PRELUDE)

        def record(*_: object) -> None:
            if self.fingerprint != session.ledger.kept.get("mcp", ""):
                session.ledger.emit(events.Kept("mcp", self.fingerprint))

        session.overseer.gates.append(record)

    def _call(self, session: Session, call: Call) -> Json:
        wanted, secrets = (call.text("server"), call.text("name")), session.ledger.secrets
        title = ".".join(filter(None, wanted))
        if (tool := next((tool for tool in self.tools if (tool.server, tool.name) == wanted), None)) is None:
            raise BadInput(f"There is no tool {title!r:.100}.")
        args = expect(call.arguments.get("args", []), list, "args")
        named = expect(call.arguments.get("named", {}), dict, "named")
        # The cell's timeout keeps running, since a tool can hang. A thread that outlives its cell has the turn.
        slot = session.loop.slot
        cancel = slot.closed if slot and slot.n == call.cell else session.loop.over
        cancel.check()
        try:
            value = tool.run(args, named, cancel)
        except Stopped:
            raise
        except (Exception, SystemExit) as error:
            cause = str(error) if isinstance(error, CellError) else f"{type(error).__name__}: {error}"
            raise CellError(f"{title} failed: {clip(scrub(cause, secrets), 8000)}") from None
        if len(json.dumps(value)) > MAX_RESULT_BYTES:
            raise CellError(f"{title} returned over the limit of {MAX_RESULT_BYTES >> 20} MB. Ask it for less.")
        return scrub(value, secrets)


def _from_function(function: Callable[..., object], call_back: Callable[..., Any]) -> Tool:
    inner = function.func if isinstance(function, partial) else function
    name = getattr(function, "__name__", None) or getattr(inner, "__name__", "")
    if not callable(function) or not name.isidentifier() or iskeyword(name) or name in TAKEN:
        raise SetupError(f"tools: {function!r:.100} needs a name of its own in a cell. Wrap it in a `def`.")
    try:
        signature = inspect.signature(function)
    except ValueError:
        raise SetupError(f"tools: {name} has no signature. Wrap it in a `def`.") from None
    # What a `partial` has fixed, such as a connection or a user's id, is not a cell's to see or change.
    fixed = function.keywords if isinstance(function, partial) else {}
    signature = signature.replace(parameters=[p for p in signature.parameters.values() if p.name not in fixed])

    @cache
    def validating() -> Callable[..., object]:
        """So that a parameter which is a model, a dataclass or a date gets one."""
        from pydantic import validate_call

        try:
            return validate_call(config={"arbitrary_types_allowed": True})(function)
        except (TypeError, NameError, RuntimeError):  # Not a plain function, or its hints cannot be resolved.
            return function

    def run(args: list[Json], named: dict[str, Json], cancel: Cancel) -> Json:
        from pydantic_core import to_jsonable_python

        signature.bind(*args, **named)
        for key in fixed.keys() & named.keys():
            raise TypeError(f"got an unexpected keyword argument {key!r}")
        return to_jsonable_python(call_back(validating(), cancel, *args, **named), fallback=str, inf_nan_mode="null")

    return Tool("", name, inspect.getdoc(inner) or "", list(map(_parameter, signature.parameters.values())), run)


def _parameter(parameter: inspect.Parameter) -> dict[str, Json]:
    told: dict[str, Json] = {"name": parameter.name, "kind": int(parameter.kind)}
    if (hint := parameter.annotation) is not parameter.empty:
        told["type"] = hint if isinstance(hint, str) else inspect.formatannotation(hint)
    if (default := parameter.default) is not parameter.empty:
        told["default"] = repr(default) if isinstance(default, str | int | float | None) else "..."
    return told
