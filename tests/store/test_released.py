"""What each released format stored still opens, whole. The folders in `released/` never change."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from stage import json_lines, told

from fibona.ui.export import FORMATS


@pytest.mark.parametrize("stored", sorted(Path(__file__).with_name("released").iterdir()), ids=lambda path: path.name)
def test_a_stored_run_and_body_are_read_and_go_on(stage, stored):
    for dump in stored.glob("*.sql"):
        with closing(sqlite3.connect(stage.home / f"{dump.stem}.db")) as db:
            db.executescript(dump.read_text())
    [run] = [row["run"] for row in json_lines(stage.cli("runs", "--json").stdout)]
    events = json_lines(stage.cli("show", run, "--json").stdout)
    assert len(events) == (stored / "journal.sql").read_text().count('INSERT INTO "events"')
    assert events[-1]["result"] == {"total": 6}
    for format in FORMATS:
        assert "Price two teas." in stage.cli("export", run, "--format", format).stdout
    endpoint = stage.endpoint(["quit([skills.double(4), skills.lessons, me.notes, history[1]['output']])"])
    done = stage.cli("resume", run, "--workspace", ".", "--message", "Again.", "--json", endpoint=endpoint)
    assert json_lines(done.stdout)[-1]["result"] == [8, ["Prices are in euros."], "tea is 3", "é😀 tea\n"]
    assert "Price two teas." in told(endpoint.request(0))
