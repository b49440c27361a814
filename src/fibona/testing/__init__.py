"""Scripted models, for tests that need no key and no network. See docs/providers.md.

`ScriptedModel` stands in for a model within the process. `ScriptedEndpoint` is a server on loopback that speaks all
three wire formats and refuses what real providers refuse. Both play the same replies.
"""

from typing import TYPE_CHECKING

from fibona.testing.model import ScriptedModel
from fibona.testing.request import Entry, Request
from fibona.testing.script import Call, Cell, Fail, Reply, Say

if TYPE_CHECKING:
    from fibona.testing.endpoint import ScriptedEndpoint

__all__ = ["Call", "Cell", "Entry", "Fail", "Reply", "Request", "Say", "ScriptedEndpoint", "ScriptedModel"]


def __getattr__(name: str) -> object:
    # `fibona demo` uses this package, and needs no server.
    if name == "ScriptedEndpoint":
        from fibona.testing.endpoint import ScriptedEndpoint

        return ScriptedEndpoint
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
