"""Fibona: an agent that writes its own loop."""

# The guest imports this package too, so nothing is loaded until it is asked for, `typing` included.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from fibona.agent import Agent, Result, Session
    from fibona.errors import FibonaError, SetupError

__version__ = "0.1.0"
__all__ = ["Agent", "FibonaError", "Result", "Session", "SetupError", "__version__"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'fibona' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("fibona.errors" if name.endswith("Error") else "fibona.agent"), name)
