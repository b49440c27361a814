"""Gives an open session what lies outside its self: tools, a body and sub-agents. docs/growing.md lists the calls."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from fibona.agent.body import Body
from fibona.agent.children import Children
from fibona.agent.family import MAX_DEPTH, MAX_WIDTH
from fibona.core.events import Kept
from fibona.core.text import clip

if TYPE_CHECKING:
    from fibona.agent.session import Session


def grow(session: Session, body: Body, stack: ExitStack) -> None:
    family = session.family
    if family.toolbox:  # Before the body, whose code may use them.
        family.toolbox.serve(session)
    session.overseer.gates.append(partial(_tell_of_tools, session))
    body.serve()
    children = Children(session)
    session.finishers.append(children.end)
    stack.callback(children.end)
    abilities = {"body": body.on, "spawn": MAX_WIDTH * (family.depth < MAX_DEPTH), "tools": bool(family.toolbox)}
    session.calls.services["abilities"] = lambda call: abilities


def _tell_of_tools(session: Session, *_: object) -> None:
    """Functions belong to one process, so a run that is resumed in another may have none, or others."""
    tools = session.family.toolbox.tools if session.family.toolbox else []
    if (names := ", ".join(tool.name for tool in tools if not tool.server)) != session.ledger.kept.get("tools", ""):
        session.ledger.emit(Kept("tools", names))
        if session.ledger.cells:
            session.loop.output(f"[The user's functions have changed. They are now: {clip(names, 1500) or 'none'}.]\n")
