"""Gives an open session what lies outside its self: tools, a body and sub-agents. docs/growing.md lists the calls."""

from __future__ import annotations

from contextlib import ExitStack
from typing import TYPE_CHECKING

from fibona.agent.body import Body
from fibona.agent.children import Children
from fibona.agent.family import MAX_DEPTH, MAX_WIDTH

if TYPE_CHECKING:
    from fibona.agent.session import Session


def grow(session: Session, body: Body, stack: ExitStack) -> None:
    family = session.family
    if family.toolbox:  # Before the body, whose code may use them.
        family.toolbox.serve(session)
    body.serve()
    children = Children(session)
    session.finishers.append(children.end)
    stack.callback(children.end)
    abilities = {"body": body.on, "spawn": MAX_WIDTH * (family.depth < MAX_DEPTH), "tools": bool(family.toolbox)}
    session.calls.services["abilities"] = lambda call: abilities
