"""What the model is shown. This is policy only: the host works out what is new."""

from __future__ import annotations

from fibona.guest.python import variables as session
from fibona.guest.python.api import host, me
from fibona.kit import workspace
from fibona.kit.body import skills

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

OUTPUT_BYTES = 4000
EXTRA_CHARACTERS = 60_000
#: The transcript is compacted when it would fill more of the window than this.
PERCENT = 70

GUIDE = f"""\
Hand over with `call_me(context())`, as in `sh("ls"); call_me(context())`: context() builds the whole input for you. \
These functions are always loaded, and you may replace them:
context(*extra): this conversation, plus what your cell printed (head and tail, {OUTPUT_BYTES} bytes) and each extra: \
a long text to read whole, or an image(path_or_figure)
sh(command, timeout=None, background=False): bash, with this Python first on PATH; prints the output, returns .output \
and .code, never raises; in the background, returns a handle with .wait(), .tail(), .kill()
edit(path, old, new): replaces the one match
install(*packages): pip; skips what is there, and the rest is importable at once
clip(value, limit=2000) shortens text; variables() lists yours"""

SPAWN = "me.spawn(task, inputs={{name: JSON}}) starts a sub-agent, {} at most at once; .result() waits for it"
BODY = "skills.save(function) keeps code for later runs, skills.remember(text) a lesson; skills.forget(name) drops one"


def _abilities() -> str:
    can = host("abilities")
    lines = [SPAWN.format(can["spawn"])] * bool(can["spawn"]) + [BODY] * can["body"]
    if can["body"] and skills._files:
        from fibona.kit import listing

        lines.append(listing.summary(skills._files, me.task))
    if can["tools"]:
        from fibona.guest.python import tools

        lines.append(tools.guide())
    return "\n".join(filter(None, lines))


#: Each gives more text for the guide, such as a list of skills or tools.
sections: list[Callable[[], str]] = [_abilities]


def context(*extra: object) -> list[Any]:
    """The input for the next wake: the conversation so far, all that is new, and each extra."""
    items = me.news(OUTPUT_BYTES, PERCENT)
    if items is None:
        me.guidance = "\n\n".join(filter(None, [GUIDE, *(section() for section in sections), workspace.rules()]))
        items = me.recap(workspace.glance(), OUTPUT_BYTES)
    return items + [_shown(value, len(extra)) for value in extra]


def _shown(value: object, among: int) -> object:
    if isinstance(value, dict) and str(value.get("type")).startswith(("input_", "function_call", "message")):
        return value
    if hasattr(value, "savefig") or hasattr(value, "_repr_png_"):
        from fibona.kit.files import image

        return image(value)
    text = str(getattr(value, "output", value)) or "(empty)"
    # A character to each token of the window is a quarter of it. Short texts need not wait to learn the window.
    return text if len(text) <= 2000 else clip(text, min(EXTRA_CHARACTERS, me.budget.window // among))


def clip(value: object, limit: int = 2000) -> str:
    """The value as text, cut to its head and tail if it is longer than `limit` characters."""
    text = str(value)
    if len(text) <= limit:
        return text
    half = max(limit // 2, 1)
    return f"{text[:half]}\n[{len(text) - 2 * half} characters left out: slice the value to see them]\n{text[-half:]}"


def variables() -> str:
    """The session's variables, with their types and signatures."""
    return "\n".join(session.lines())
