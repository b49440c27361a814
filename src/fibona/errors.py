"""Every error of the host, grouped by who can put it right.

FibonaError
├── SetupError          the user: bad usage or set-up (exit 2)
├── StoreError          the user: the journal cannot be read or written
├── CellError           a cell: raised in it, and repaired if it is not caught
│   ├── BadInput          the host refuses what the cell passed
│   ├── NoUser            `input()` with nobody to answer
│   └── InputRefused      the provider refuses what the cell passed
│       └── Overflow        because it is too long
├── ProviderError       the user: key, money, model or network. Ends the run, resumable
└── Stopped             nobody: the cell or the run is over
    └── LimitReached      because the budget is spent
"""


class FibonaError(Exception):
    """The message names the cause and the next step."""


class SetupError(FibonaError):
    pass


class StoreError(FibonaError):
    pass


class CellError(FibonaError):
    #: The guest raises the exception of this name; see docs/protocol.md.
    kind = "RuntimeError"


class BadInput(CellError):
    kind = "ValueError"


class NoUser(CellError):
    kind = "EOFError"


class InputRefused(CellError):
    kind = "ProviderError"


class Overflow(InputRefused):
    def __init__(self, message: str, window: int | None = None) -> None:
        super().__init__(message)
        #: The limit in tokens, where the provider states it.
        self.window = window


class ProviderError(FibonaError):
    pass


class Stopped(FibonaError):
    pass


class LimitReached(Stopped):
    pass
