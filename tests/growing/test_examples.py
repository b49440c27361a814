"""Each boot file in examples/, played by a scripted model."""

import re
from pathlib import Path

from fibona.testing import Call, Say

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_react_acts_observes_and_answers_in_one_cell(stage):
    stage.write("note.txt", "pelican")
    replies = [Call("shell", {"command": "ls"}), Call("read", {"path": "gone"}), Call("read", {"path": "note.txt"})]
    run = stage.play([*replies, lambda request: Say(request.texts[-1])], boot=EXAMPLES / "react.py", api="chat")
    assert (run.result, run.cells) == ("pelican", 1)


def test_a_recursive_model_finds_one_fact_in_ten_million_characters(stage):
    filler = "Nothing of note happened on this day.\n" * 135_000
    assert stage.write("document.txt", f"{filler}The vault's code is 4711.\n{filler}").stat().st_size > 10**7

    def model(request):
        if request.tools:
            return "quit(ask('What is the code?', document))"
        found = re.search(r"The vault's code is \d+", request.text)
        return Say(found[0] if found else "NOTHING")

    run = stage.play(model, boot=EXAMPLES / "recursive.py")
    assert run.result == "The vault's code is 4711" and run.requests > 100
    assert max(prompt.transcript.tokens for prompt in run.model.prompts) < 40_000


def test_a_playbook_grows_from_reflection_and_drops_what_proves_wrong(stage):
    settings = {"boot": EXAMPLES / "playbook.py", "body": "workspace"}
    first = stage.play(["open('data.csv')", "finish(1)", Say("ADD: The data is in in/.\nADD: Use tabs.")], **settings)
    assert "FileNotFoundError" in first.sent(2)
    second = stage.play(["finish(2)", Say("DROP: Use tabs.")], **settings)
    assert "- The data is in in/.\n- Use tabs." in second.sent(0)
    assert stage.play(["quit(skills.lessons)"], **settings).result == ["The data is in in/."]


def test_the_agent_writes_a_plugin_and_mends_it(stage):
    plugin = "EXPORTS = ['double']\ndef double(x): return 2 * x\ndef on_wake(extra): return [*extra, 'Doubling is on.']"
    write = "Path('plugins').mkdir(exist_ok=True); Path('plugins/maths.py').write_text({!r}); wake()"
    run = stage.play([write.format("1/0"), write.format(plugin), "quit(double(21))"], boot=EXAMPLES / "plugins.py")
    assert "plugins/maths.py failed" in run.sent(1) and "Doubling is on." in run.sent(2)
    assert (run.result, run.repairs) == (42, 0)


def test_the_agent_gives_itself_eyes_and_ears(stage):
    stage.write("chart.png", b"\x89PNG chart")
    stage.write("memo.wav", b"RIFF memo")
    senses = """
from base64 import b64encode
def perceive(path, kind):
    return {'type': f'input_{kind}', f'{kind}_url': f'data:{kind}/{path[-3:]};base64,' + b64encode(open(path, 'rb').read()).decode()}
call_me([me.task, perceive('chart.png', 'image'), perceive('memo.wav', 'audio')])
"""
    run = stage.play([senses, "quit('seen and heard')"], boot=EXAMPLES / "senses.py", api="chat")
    media = [entry.text for entry in run.model.request(1).entries if entry.kind == "media"]
    assert run.repairs == 0 and "image/png" in media[0] and "input_audio" in media[1]
