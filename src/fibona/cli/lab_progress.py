"""A batch's progress on standard error: a bar on a terminal, and a line for each attempt in a log."""

import sys

from fibona.lab.purse import Purse
from fibona.lab.results import Outcome
from fibona.ui.escapes import harmless
from fibona.ui.words import counted, duration, money


def say(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


class Bar:
    def __init__(self, purse: Purse) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

        title, figures = TextColumn("{task.description}"), TextColumn("{task.fields[figures]}")
        columns = title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True), figures
        self._bar = Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty())
        self._purse = purse

    def begin(self, title: str, total: int, finished: int) -> None:
        self._total, self._finished, self._failed = total, finished, 0
        if finished or self._bar.disable:
            say(
                f"{title}: {counted(total - finished, 'attempt')} to make"
                + f", {finished} finished before" * bool(finished)
            )
        self._row = self._bar.add_task(title, total=total, completed=finished, figures="")
        if not self._bar.disable:
            self._bar.start()

    def advance(self, outcome: Outcome) -> None:
        word = outcome.status if outcome.passed is None else "passed" if outcome.passed else "failed its check"
        good = word in ("done", "passed")
        self._finished += outcome.finished
        self._failed += outcome.finished and not good
        self._bar.update(
            self._row, completed=self._finished, figures=f"{self._failed} failed, {money(self._purse.cost)}"
        )
        if self._bar.disable or (outcome.finished and not good):
            about = filter(None, [word, outcome.run and f"run {outcome.run}", duration(outcome.seconds)])
            say(f"[{self._finished}/{self._total}] {' '.join(str(outcome.id).split())}: {', '.join(about)}")

    def end(self) -> None:
        if not self._bar.disable:
            self._bar.stop()
        self._bar.remove_task(self._row)
