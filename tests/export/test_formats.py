"""The formats for reading, on a run whose every text tries to be markup."""

import json
from html.parser import HTMLParser

import pytest
from stage import ON, json_lines

from fibona.core import events
from fibona.testing import Call, Cell, Say
from fibona.ui.export import FORMATS, export

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
MARKUP = "</pre><script>x</script>\n```\n# Out\n``\x1b[0m``\n![x](http://127.0.0.1/x.png)\x1b]0;title\x07"


@pytest.fixture
def run(stage):
    look = f"import base64; print({MARKUP!r}); call_me(context(image(base64.b64decode({PIXEL!r}))))"
    tool = f"r = call_llm_api('Hi', tools=[{{'name': 'f'}}]); call_llm_api([{{'type': 'wake', 'id': r.id}}]); {ON}"
    replies = [
        Cell(look, MARKUP, text=MARKUP),
        Cell(tool, text="An open fence:\n```"),
        *[Call("f", "not JSON"), Say("Fine.")],
        f"raise ValueError({MARKUP!r})",
        f"quit({MARKUP!r})",
    ]
    return stage.play(replies, task=MARKUP)


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found, self.addresses = [], set()
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.found.append(tag)
        self.addresses |= {value for name, value in attrs if name in ("src", "href") and value[0] != "#"}


def test_text_stays_text_in_markdown_and_in_the_page(run):
    from markdown_it import MarkdownIt

    for text, render in ((export(run.events, "md"), MarkdownIt().render), (export(run.events, "html"), str)):
        tags = Tags(render(text))
        assert "script" not in tags.found and "\x1b" not in text
        assert (tags.found.count("h1"), tags.found.count("h3")) == (1, run.cells)
        assert tags.addresses == {f"data:image/png;base64,{PIXEL}"}


def test_a_long_list_of_prices_does_not_hang_the_export():
    start = events.Started("run", 0, *"mksWis", {}, {})
    prices = events.Message("task", "anvil, $5\n" * 300_000, 0)
    assert export([start, prices], "md").count("> anvil, $5\n") == 300_000
    assert "```text\n$5 or $\\href{x}$" in export([start, events.Message("task", "$5 or $\\href{x}$", 0)], "md")


def test_the_notebook_is_valid_and_has_output_images_and_errors(run):
    import nbformat

    notebook = nbformat.reads(export(run.events, "ipynb"), 4)
    nbformat.validate(notebook)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.source for cell in cells] == [event.code for event in run.of("cell")]
    assert "# Out" in cells[1].outputs[0].text and cells[1].outputs[1].data["image/png"] == PIXEL
    assert cells[3].outputs[0].output_type == "error"


def test_harbor_accepts_the_trajectory_whole_or_cut_short(run):
    models = pytest.importorskip("harbor.models.trajectories")
    for count in range(1, len(run.events) + 1):
        models.Trajectory.model_validate_json(export(run.events[:count], "atif"))


def test_a_trajectory_pairs_each_reply_with_its_cell_and_adds_up(run):
    trajectory = json.loads(export(run.events, "atif"))
    replies = [step for step in trajectory["steps"] if "metrics" in step]
    assert "# Out" in replies[0]["observation"]["results"][0]["content"]
    assert len(replies) == run.requests
    assert trajectory["final_metrics"]["total_prompt_tokens"] == run.usage["input_tokens"]


def test_a_run_can_be_exported_at_any_moment(run):
    for format in FORMATS:
        for count in range(1, len(run.events), 3):
            assert export(run.events[:count], format).encode()


def test_the_command_takes_the_format_from_the_ending_and_follows_no_link_of_a_cells(stage, run):
    precious = stage.write("precious", "mine", stage.folder)
    (stage.workspace / "run.html").symlink_to(precious)

    assert stage.cli("export", "--out", "run.html").returncode == 0
    assert (stage.workspace / "run.html").read_text().startswith("<!doctype") and precious.read_text() == "mine"
    assert json_lines(stage.cli("export", run.run, "--format", "jsonl").stdout)[-1]["status"] == "done"
    notes = stage.write("notes.md", "mine", stage.folder)
    (stage.workspace / "reports").symlink_to(stage.folder)
    mistakes = {"run.pdf": "Choose one of md, py", "no/run.md": "a folder that exists", "reports/notes.md": "a link"}
    for out, advice in mistakes.items():
        refused = stage.cli("export", "--out", out)
        assert refused.returncode == 2 and advice in refused.stderr
    assert notes.read_text() == "mine"
