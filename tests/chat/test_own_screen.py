from pathlib import Path

from stage import told

from fibona.testing import Say
from fibona.ui.chat.drawing import Sieve

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_screen.py"


def test_the_example_talks_through_a_screen_of_its_own(chat):
    user = chat([Say("First reply."), Say("Second reply.")], "--boot", EXAMPLE)
    user.send("Hello")
    user.see("fibona  First reply.")
    user.send("你好吗\x7f")
    user.see("fibona  Second reply.")
    assert told(user.endpoint.request(1)).endswith("你好")
    user.send("/back")
    user.rests("● The screen is closed")


def test_the_screen_has_no_timeout_and_comes_back_however_the_cell_ends(chat):
    hog = "import os, time, tty\nwith me.terminal():\n    tty.setraw(0); time.sleep(1.5); print('\\x1b[?1000h\\x1b]0;title\\x07')\n    while True: print('\\r', os.get_terminal_size().columns, 'wide', end=''); time.sleep(0.05)"
    crash = "with me.terminal():\n    try: input('press' + ' it')\n    except KeyboardInterrupt: os._exit(1)"
    user = chat([hog, crash, "with me.terminal(): input('last' + ' one')"], "--cell-timeout", 1)
    user.send("Build a screen")
    user.see("80 wide")
    user.resize(100)
    user.see("100 wide")
    user.press("\x1d")
    user.rests("■ Stopped")
    assert b"\x1b]0;" not in user.raw and user.raw.rindex(b"?1000l") > user.raw.rindex(b"?1000h")
    user.send("Again")
    user.see("press it")
    user.press("\x03")
    user.see("last one")
    assert "crashed" in told(user.endpoint.request(2))
    user.process.terminate()
    assert user.ends() == 0 and user.raw.count(b"?1049h") == user.raw.count(b"?1049l") == 3


def test_the_manuals_cell_asks_on_its_own_screen(chat):
    cell = (EXAMPLE.parents[1] / "docs/chat.md").read_text().split("```python chat\n")[1].split("```")[0]
    user = chat([f"{cell}quit(name * 2)"])
    user.send("Greet me")
    user.until(lambda: b"?1049h" in user.raw and b"Your name? " in user.raw.split(b"?1049h")[-1])
    user.send("ab")
    user.rests("● abab")


def test_outside_the_chat_there_is_no_terminal(stage):
    run = stage.play(["with me.terminal(): pass", "quit()"])
    assert "works only in the chat" in run.error(1)


def test_only_drawing_passes_wherever_the_stream_is_split():
    stream = "a\x1b[1;31mb\x1b]52;c;eA==\x1b\\c\x1b[3J\x1b[21t\x1bP$q\x07\x1bc\x9b\x1b[2;3Hd"
    for cut in range(len(stream)):
        sieve = Sieve()
        assert sieve.sift(stream[:cut]) + sieve.sift(stream[cut:]) == "a\x1b[1;31mbc\x1b[2;3Hd"
