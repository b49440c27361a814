"""A plugin system that the agent fills for itself: each file in plugins/ can add functions and rewrite its context.

fibona run --boot examples/plugins.py "Give yourself a clock, then tell me the time."
"""

import runpy
from pathlib import Path

from fibona.kit import context


def wake(*extra):
    """Load the plugins as they are now, and wake the self with what they make of its context."""
    extra = list(extra)
    for path in sorted(Path("plugins").glob("*.py")):
        try:
            plugin = runpy.run_path(str(path))
            globals().update({name: plugin[name] for name in plugin.get("EXPORTS", [])})
            extra = plugin.get("on_wake", list)(extra)
        except Exception as error:  # One bad plugin must not keep the self from being woken to mend it.
            extra.append(f"The plugin {path} failed: {error!r}")
    call_me(context(*extra))


me.wake_cell = "wake()"
me.notes = (
    "Hand over with wake(*extra). When you lack an ability, write plugins/NAME.py: names in its EXPORTS list become "
    "functions of the session, and its on_wake(extra) returns the list of extras that each wake is shown."
)
wake()
