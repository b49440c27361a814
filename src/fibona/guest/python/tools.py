"""The host's tools as plain functions: `mcp.SERVER.TOOL(...)`, and the caller's own by their names."""

from __future__ import annotations

import re
from functools import cache
from inspect import Parameter, Signature
from keyword import iskeyword
from typing import Any

from fibona.guest.python import cells
from fibona.guest.python.api import host
from fibona.guest.python.data import as_data

# Of the first context. Past these it has only names, and then only counts.
LINES, NAMES = 40, 150


class _Text(str):
    """Shown in a signature as it is."""

    def __repr__(self) -> str:
        return str(self)


def identifier(name: str) -> str:
    name = re.sub(r"\W", "_", name)
    return "_" * name[:1].isdigit() + name + "_" * iskeyword(name)


class Tool:
    def __init__(self, told: dict[str, Any]) -> None:
        self._key = told["server"], told["name"]
        self.__name__, self.__doc__ = identifier(told["name"]), told["about"]
        self._spelled = {identifier(each["name"]): each["name"] for each in told["parameters"]}
        parameters = [
            Parameter(
                identifier(each["name"]),
                each["kind"],
                default=_Text(each["default"]) if "default" in each else Parameter.empty,
                annotation=_Text(each["type"]) if "type" in each else Parameter.empty,
            )
            for each in told["parameters"]
            if self._spelled[identifier(each["name"])] == each["name"] and each["name"]
        ]
        self.__signature__ = Signature(parameters)

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        named = {self._spelled.get(name, name): value for name, value in named.items()}
        return host("tool", server=self._key[0], name=self._key[1], args=as_data(args), named=as_data(named))

    def line(self) -> str:
        about = (self.__doc__ or "").partition("\n")[0]
        return f"{self.__name__}{self.__signature__}"[:300] + f"  # {about:.120}" * bool(about)

    def __repr__(self) -> str:
        return f"{self.__name__}{self.__signature__}\n{self.__doc__}".strip()

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, self._key


class Group:
    """Tools or servers, as attributes and by their exact names."""

    def __init__(self, members: dict[str, Any]) -> None:
        self.__members = members
        vars(self).update({identifier(name): member for name, member in members.items()})

    def __getitem__(self, name: str) -> Any:
        return self.__members[name]

    def __getattr__(self, name: str) -> Any:
        known = ", ".join(key for key in vars(self) if not key.startswith("_Group"))
        raise AttributeError(f"There is no {name!r} here, only: {known}")

    def __repr__(self) -> str:
        members = self.__members.items()
        return "\n".join(one.line() if isinstance(one, Tool) else f"mcp.{identifier(name)}" for name, one in members)


@cache
def _servers() -> dict[str, dict[str, Tool]]:
    servers: dict[str, dict[str, Tool]] = {}
    for told in host("tools"):
        servers.setdefault(told["server"], {})[told["name"]] = Tool(told)
    return servers


def _find(server: str, name: str) -> Tool:
    return _servers()[server][name]


def bind() -> None:
    session = vars(cells.main)
    if own := _servers().get(""):
        session.update(own, tools=Group(own))
    if served := {name: Group(tools) for name, tools in _servers().items() if name}:
        session["mcp"] = Group(served)


def guide() -> str:
    lines, count = [], sum(map(len, _servers().values()))
    for server, tools in _servers().items():
        group = f"mcp.{identifier(server)}" if server else "tools"
        if count <= LINES:
            lines += [f"{group}." * bool(server) + tool.line() for tool in tools.values()]
        else:
            names = ", ".join(map(identifier, tools)) if count <= NAMES else f"{len(tools)} tools"
            lines.append(f"print({group}) lists: {names}")
    return "\n".join(["The user's tools are loaded too. print(TOOL) shows all that is known of one.", *lines])
