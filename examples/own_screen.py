"""A cell that builds a chat screen of its own: run `fibona --boot examples/own_screen.py`, and send any message.

Within `me.terminal()` the cell has the screen and the keys. Each line goes to the self through `call_me`. When the
self answers with a cell, such as one that rewrites `draw`, the screen closes and that cell runs.
"""

import os
import textwrap

ABOUT = (
    "We talk through a screen that your own session draws with `screen()` and `draw()`. Reply in words. If I ask for "
    "work or for another look, set a cell, and end it with `screen()`."
)
talk = []
last_wake = None


def draw():
    columns, rows = os.get_terminal_size()
    lines = []
    for who, text in talk:
        wrapped = [line for part in text.split("\n") for line in textwrap.wrap(part, columns - 10) or [""]]
        label = f"\x1b[1;{36 if who == 'you' else 33}m{who:>7}\x1b[0m  "
        lines += [(" " * 9 if index else label) + line for index, line in enumerate(wrapped)] + [""]
    title = " My own screen. /back returns to Fibona's.".ljust(columns)
    print(f"\x1b[H\x1b[2J\x1b[7m{title}\x1b[0m\n", *lines[-(rows - 4) :], sep="\n", end=f"\x1b[{rows - 1};1H")


def screen(text=None):
    global last_wake
    with me.terminal():
        while text != "/back":
            if text:
                talk.append(("you", text))
                draw()
                reply = call_me([{"type": "wake", "id": last_wake} if last_wake else ABOUT, text])
                last_wake = reply.id
                talk.append(("fibona", reply.output_text))
                if any(item["type"] == "function_call" for item in reply.output):
                    return
            draw()
            try:
                text = input("> ").strip()
            except (EOFError, KeyboardInterrupt):
                break
    quit("The screen is closed. Send a message to open it again.")


me.wake_cell = "screen(me.task)"
screen(me.task)
