"""Events as lines. What can no longer change goes to the scrollback; `live` draws the rest."""

import json
from collections.abc import Callable, Collection

from fibona.core import events
from fibona.core.records import Submission, prose
from fibona.core.text import clip
from fibona.ui import words
from fibona.ui.chat import frame, paint
from fibona.ui.chat.look import DOT, GOLD, GREEN, GREY, RED, VIOLET, ink
from fibona.ui.progress import FILES

CHANGES = {"added": ("+", GREEN), "modified": ("~", GOLD), "deleted": ("-", RED)}
DRAFT_LINES = 12
# No key is read while a result is drawn, which takes several seconds for a megabyte.
RESULT_BYTES = 40_000


class Transcript:
    def __init__(self, emit: Callable[[list[str]], object], width: Callable[[], int]) -> None:
        self._emit, self._width = emit, width
        #: What the agent is doing, in a word or two.
        self.activity = "Working"
        #: Wake cells that are the same at every message, and so not worth showing.
        self.routine: Collection[str] = ()
        self.language = "python"
        self._cell: events.CellStarted | None = None
        #: The output of the cell whose frame is open.
        self._tape: frame.Tape | None = None
        self._previewed: str | None = None
        self._prose = self._arguments = self._said = ""
        self._speaking = self._streamed = self._in_turn = self._stopped = False
        self._steers: list[str] = []
        self._worked = 0
        self._began = self._now = 0.0
        self._reason = ""

    def __call__(self, event: events.Event) -> None:
        self._now = getattr(event, "time", self._now)
        match event:
            case events.Started():
                self._in_turn = False  # A turn that was killed has no end.
                self.note(DOT.join(words.opening(event)))
                if event.former:
                    self.note(words.change_of_self(event), GOLD)
            case events.Message():
                self._message(event)
            case events.CellStarted():
                self._start(event)
            case events.Output():
                self._open().add(event.text)
            case events.CellEnded():
                self._end_cell(event)
            case events.Request(plain=False):
                self._close("wakes the model")
                self._hear()
                self.activity = "Thinking"
            case events.Delta(plain=False):
                self._delta(event)
            case events.Reply(plain=False):
                self._reply(event)
            case events.Lost():
                self._settle()
                if event.wait is not None:
                    self.note(words.retry(event.error, event.wait), GOLD)
            case events.Notice(kind="stop"):
                self._reason = event.text
            case events.Notice():
                self.note(event.text)
            case events.Changed():
                self._changed(event.files)
            case events.End():
                self._end_turn(event)

    def live(self) -> list[str]:
        width, lines = self._width() - 2, []
        if self._tape and self._cell and (output := self._tape.lines(self._cell.n, width)):
            lines += [frame.divider(), *frame.barred(output)]
        if self._prose.strip():
            lines += ["", *self._spoken(self._prose)]
        if draft := frame.code_so_far(self._arguments).rstrip():
            latest = paint.code("\n".join(draft.split("\n")[-4 * DRAFT_LINES :]), self.language, width)
            lines += ["", *frame.title("next cell", "", "model", width), *frame.barred(latest[-DRAFT_LINES:])]
        for text in self._steers:
            lines += ["", *self._typed(text), ink("  goes to the next wake", GREY)]
        return lines

    def block(self, lines: list[str]) -> None:
        if lines:
            self._emit(["", *lines])

    def note(self, text: str, colour: int = GREY) -> None:
        lines = paint.text(text, self._width() - 2, colour)
        if self._tape:
            self._emit(frame.barred(lines))
        else:
            self.block(paint.hung(lines, "  "))

    def echo(self, text: str) -> None:
        self.block(self._typed(text))

    def preview(self, cell: Submission, n: int | None) -> None:
        """Show the whole of a cell that waits for the user's word. A sub-agent's has no number here."""
        self._head(cell, n, whole=True)
        if n is None:
            self._emit([frame.foot("")])
        else:
            self._previewed = cell.code

    def _typed(self, text: str) -> list[str]:
        return paint.hung(paint.text(text, self._width() - 2, bold=True), ink("❯ ", GOLD, bold=True))

    def _spoken(self, source: str) -> list[str]:
        return paint.hung(paint.markdown(source, self._width() - 2), "  " if self._speaking else ink("● ", GOLD))

    def _speak(self, source: str) -> None:
        if source.strip():
            self.block(self._spoken(source))
            self._speaking = True

    def _settle(self) -> None:
        """End the reply that was arriving."""
        self._speak(self._prose)
        self._prose = self._arguments = ""
        self._speaking = self._streamed = False

    def _hear(self) -> None:
        while self._steers:
            self.echo(self._steers.pop(0))

    def _message(self, message: events.Message) -> None:
        match message.kind:
            # Within a turn, a task repeats what was typed too late for the last wake.
            case "task" if not self._in_turn:
                self._in_turn, self._began = True, message.time
                self.echo(message.text)
                if message.images:
                    self._emit([ink(f"  {words.counted(len(message.images), 'image')} attached", GREY)])
            case "steer":
                self._steers.append(message.text)
            case "question":
                self._close("asks you")
                self._prose = message.text
                self._settle()
            case "answer":
                self.echo(message.text)

    def _start(self, cell: events.CellStarted) -> None:
        self._cell, self._began = cell, self._began or cell.time
        self.activity = f"Running cell {cell.n}"
        self._worked += cell.origin in ("model", "code")
        previewed, self._previewed = self._previewed, None
        if previewed not in (None, cell.code):
            self._emit([frame.foot("edited")])
        if cell.origin == "repair":
            # After the user's own stop nothing is broken, although the same cell runs.
            if not self._stopped:
                label = ink(f"↻ cell {cell.n}  Repair", VIOLET, bold=True)
                self.block([f"{label}  {ink(cell.code, GREY)}"])
        elif cell.origin not in ("boot", "message") or cell.code not in self.routine:
            if previewed != cell.code:
                self._head(Submission(cell.code, cell.summary, cell.origin), cell.n)
            self._tape = frame.Tape()

    def _head(self, cell: Submission, n: int | None, *, whole: bool = False) -> None:
        width, most, label = self._width(), frame.CODE_LINES, "sub-agent" if n is None else f"cell {n}"
        code = paint.code(cell.code, self.language, width - 2)
        if n is not None and not whole and len(code) > most + 1:
            # The last lines say how the cell hands over.
            code = [*code[: most - 4], *frame.folded(len(code) - most, n), *code[-4:]]
        self.block([*frame.title(label, cell.summary, cell.origin, width), *frame.barred(code)])

    def _open(self) -> frame.Tape:
        """A cell can go on after it has woken the model, and then has a second frame."""
        if self._tape is None:
            assert self._cell is not None
            self.block(frame.title(f"cell {self._cell.n}", "goes on", "code", self._width()))
            self._tape = frame.Tape()
        return self._tape

    def _close(self, how: str, colour: int = GREY, error: str = "") -> None:
        if self._tape is None or self._cell is None:
            return
        n, width, trouble = self._cell.n, self._width() - 2, frame.Tape()
        trouble.add(frame.gist(error))
        lines = self._tape.lines(n, width) + trouble.lines(n, width, RED)
        took = self._now - self._cell.time
        how += f"{DOT}{words.duration(took)}" * (took >= 0.1)
        self._emit([*[frame.divider()] * bool(lines), *frame.barred(lines), frame.foot(how, colour)])
        self._tape = None

    def _end_cell(self, end: events.CellEnded) -> None:
        self._settle()
        self._now = self._cell.time + end.seconds if self._cell else self._now
        if not (self._cell and self._cell.origin == "user"):
            self._stopped = end.failure == "was cut off"
        if end.failure == "was cut off":
            self._close("stopped", GOLD)
        elif end.failure:
            self._open()
            self._close(f"✗ {end.failure}", RED, end.error or "")
        else:
            self._close("quits" if end.quit else "sets the next cell" if end.next else "done")
        if end.quit and (result := end.quit["result"]) is not None:
            text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, indent=2)
            text = clip(text, RESULT_BYTES, "in `fibona show`")
            if not isinstance(result, str):
                self.block(paint.hung(paint.code(text, "json", self._width() - 2), ink("● ", GOLD)))
            elif result.strip() != self._said:
                self._prose = text
                self._settle()
        self._said = ""

    def _delta(self, delta: events.Delta) -> None:
        if delta.kind == "text":
            self._streamed, self.activity = True, "Answering"
            self._prose += delta.text
            if "\n" in delta.text:
                done, self._prose = paint.settled(self._prose.replace("\r", ""))
                self._speak(done)
        elif delta.kind == "arguments":
            self._arguments += delta.text
            self.activity = "Writing the next cell"

    def _reply(self, reply: events.Reply) -> None:
        self._said = prose(reply.output).strip()
        if not self._streamed:
            self._prose = self._said
        self._settle()
        self.activity = "Working"
        if reply.rejected:
            self.note(reply.rejected.partition("\n")[0], GOLD)

    def _changed(self, files: dict[str, str]) -> None:
        lines = [ink(f"  {words.counted(len(files), 'file')} changed", bold=True) + ink(f"{DOT}/diff{DOT}/undo", GREY)]
        for path, kind in list(files.items())[:FILES]:
            lines.append(f"  {ink(*CHANGES[kind])} {ink(path)}")
        self.block(lines + [ink(f"  and {len(files) - FILES:,} more", GREY)] * (len(files) > FILES))

    def _end_turn(self, end: events.End) -> None:
        if self._previewed is not None:
            self._emit([frame.foot("not run", GOLD)])
            self._previewed = None
        self._settle()
        self._hear()
        figures = DOT.join(["", words.counted(self._worked, "cell"), words.duration(self._now - self._began)])
        if end.status == "interrupted":
            self.block([ink("■ Stopped.", GOLD) + ink(" The session is kept: say what to do next.", GREY)])
        elif end.status == "limit":
            self.block([ink(f"■ {self._reason.partition(' Resume')[0]}", GOLD)])
        elif end.status != "done":
            reason = paint.text(self._reason or "The agent could not do it.", self._width() - 2, RED)
            self.block(paint.hung(reason, ink("✗ ", RED)))
        elif self._worked:
            self.block([ink("✓ Done", GREEN) + ink(figures, GREY)])
        self._in_turn, self._worked, self._began, self._reason = False, 0, 0.0, ""
