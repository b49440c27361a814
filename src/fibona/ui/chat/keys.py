"""What the keys do, besides prompt_toolkit's own Emacs keys for editing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from prompt_toolkit.filters import Condition, has_completions, has_focus
from prompt_toolkit.key_binding import ConditionalKeyBindings, KeyBindings, KeyBindingsBase, KeyPressEvent

if TYPE_CHECKING:
    from fibona.ui.chat.screen import Screen

SHIFT_ENTER = "\x1b[27;2;13~"
HELP = {
    "Enter": "send; while the agent works, steer it",
    "Alt-Enter": "a new line; so do Ctrl-J, and \\ before Enter",
    "Esc, Ctrl-C": "stop the cell or the request, and keep the session",
    "@ and Tab": "attach a file; an image is shown to the model",
    "Up, Ctrl-R": "earlier messages",
    "Ctrl-D": "quit",
}


def bindings(screen: Screen) -> KeyBindingsBase:
    keys, buffer = KeyBindings(), screen.buffer
    choosing = Condition(lambda: bool(screen.question and screen.question.options and not buffer.text))

    @keys.add("enter")
    def send(event: KeyPressEvent) -> None:
        question, state = screen.question, buffer.complete_state
        if event.data == SHIFT_ENTER:
            buffer.newline(copy_margin=False)
        elif buffer.document.text_before_cursor.endswith("\\"):
            buffer.delete_before_cursor()
            buffer.newline(copy_margin=False)
        elif state and state.current_completion and not buffer.text.startswith("/"):
            buffer.complete_state = None
        elif question and (buffer.text or not question.options):
            screen.close_question(buffer.text)
        elif question and question.pointer is not None:
            screen.close_question(list(question.options)[question.pointer])
        elif (text := buffer.text).strip():
            buffer.reset(append_to_history=True)
            screen.submit(text)

    @keys.add("escape", "enter")
    @keys.add("c-j")
    def new_line(event: KeyPressEvent) -> None:
        buffer.newline(copy_margin=False)

    @keys.add("tab", filter=Condition(lambda: screen.question is not None))
    def indent(event: KeyPressEvent) -> None:
        buffer.insert_text("    ")

    @keys.add("tab", filter=~has_completions & Condition(lambda: screen.question is None))
    def complete(event: KeyPressEvent) -> None:
        buffer.start_completion(select_first=True)

    @keys.add("up", filter=choosing)
    @keys.add("down", filter=choosing)
    def point(event: KeyPressEvent) -> None:
        question = screen.question
        assert question is not None
        step = -1 if event.key_sequence[0].key == "up" else 1
        question.pointer = 0 if question.pointer is None else (question.pointer + step) % len(question.options)

    @keys.add("escape")
    def escape(event: KeyPressEvent) -> None:
        if buffer.complete_state:
            buffer.cancel_completion()
        elif screen.listener:
            screen.listener.stop()

    @keys.add("c-c")
    @keys.add("<sigint>")
    def interrupt(event: KeyPressEvent) -> None:
        if screen.listener and (screen.busy() or screen.question):
            screen.listener.stop()
        elif buffer.text:
            buffer.reset(append_to_history=True)
        elif screen.leaving:
            screen.leave()
        else:
            screen.leaving = True

    @keys.add("c-d", filter=Condition(lambda: not buffer.text))
    def leave(event: KeyPressEvent) -> None:
        screen.leave()

    @keys.add("c-z")
    def suspend(event: KeyPressEvent) -> None:
        event.app.suspend_to_background()

    return ConditionalKeyBindings(keys, has_focus(buffer))
