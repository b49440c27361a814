import json
import socket
from pathlib import Path

import pytest


@pytest.fixture
def write_tasks(stage):
    def write(tasks, name="suite/tasks.jsonl"):
        return stage.write(name, "".join(json.dumps(task) + "\n" for task in tasks), stage.folder)

    return write


@pytest.fixture
def loopback_only():
    def is_up(name):
        return name.startswith("lo") or f"\n{name}\t" in Path("/proc/net/route").read_text()

    if not Path("/proc/net/route").exists() or [name for _, name in socket.if_nameindex() if is_up(name)] != ["lo"]:
        pytest.skip("run it through tests/lab/loopback-only")
