"""The handle of a sub-agent. It holds only the run's id, so it survives a crash and a resume like any variable."""

from __future__ import annotations

from typing import Any

from fibona.guest.python.api import host


class Child:
    def __init__(self, run: str) -> None:
        self.run = run

    def result(self, timeout: float | None = None) -> Any:
        """Wait for what it gave to `quit`, without using up the cell's time. Raises unless it ended `done`."""
        outcome = host("child_wait", run=self.run, seconds=timeout)
        if outcome is None:
            raise TimeoutError(f"Sub-agent {self.run} is still running after {timeout} seconds.")
        if outcome["status"] != "done":
            why = outcome["reason"] or outcome["result"] or "It gave no reason."
            raise RuntimeError(f"Sub-agent {self.run} ended as {outcome['status']}: {why}")
        return outcome["result"]

    def done(self) -> bool:
        """Whether it has ended, well or not."""
        return host("child_wait", run=self.run, seconds=0) is not None

    def cancel(self) -> None:
        """End it, and its own sub-agents."""
        host("child_cancel", run=self.run)

    def __repr__(self) -> str:
        return f"<sub-agent {self.run}: .result(), .done(), .cancel()>"


def spawn(task: str, inputs: dict[str, Any] | None) -> Child:
    return Child(host("spawn", task=task, inputs=inputs))
