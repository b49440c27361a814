"""The real `harbor run`, with a local environment. BOX_WHEELS is a folder with wheels of Fibona's dependencies."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from stage import KEY

from fibona.testing import Cell

# Without uv beside this Python, the adapter would fetch it from the internet.
READY = find_spec("harbor") and Path(sys.prefix, "bin/uv").exists() and os.environ.get("BOX_WHEELS")
pytestmark = pytest.mark.skipif(not READY, reason="needs Harbor, uv and BOX_WHEELS")


def test_harbor_installs_fibona_runs_a_task_and_gets_its_score(stage, loopback_only):
    task = stage.folder / "greet"
    stage.write("task.toml", 'version = "1.0"\n', task)
    stage.write("instruction.md", "--Write the image's $GREETING to `hello.txt`; it's \"urgent\".", task)
    stage.write("environment/Dockerfile", "FROM debian\nWORKDIR /app\n", task)
    stage.write(
        "tests/test.sh", '#!/bin/bash\n[ "$(cat /app/hello.txt)" = hello ] && echo 1 >/logs/verifier/reward.txt\n', task
    )
    stage.write("body/lessons.md", "- Greet in lower case.\n", stage.folder)
    work = Cell("sh('echo $GREETING >hello.txt; echo key=$FIBONA_API_KEY.'); call_me(context())").using(
        1000, 50, 200, cost=0.01
    )
    endpoint = stage.endpoint([work, Cell("quit('written')").using(1100, 10, cost=0.02)])
    env = {
        "HARBOR_TELEMETRY": "off",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "HOME": str(stage.folder),
        "PYTHONPATH": str(Path(__file__).parent),
        "BOX_ROOT": str(stage.folder / "box"),
        "FIBONA_BASE_URL": endpoint.url,
        "FIBONA_API_KEY": KEY,
    }
    command = [Path(sys.executable).with_name("harbor"), "run", "--path", task, "--env", "harbor_box:Box", "--quiet"]
    command += ["--agent", "fibona.lab.harbor:Fibona", "--model", "scripted", "--ak", f"body={stage.folder}/body"]
    command += ["--ak", "flags=--max-cells 9"]

    ran = subprocess.run(
        command, env=os.environ | env, cwd=stage.folder, capture_output=True, text=True, stdin=subprocess.DEVNULL
    )

    assert ran.returncode == 0, ran.stdout + ran.stderr
    [path] = stage.folder.glob("jobs/*/greet*/result.json")
    trial = json.loads(path.read_text())
    assert trial["exception_info"] is None, trial["exception_info"]["exception_message"]
    assert trial["verifier_result"]["rewards"] == {"reward": 1}
    spent = trial["agent_result"]
    assert (spent["n_input_tokens"], spent["n_cache_tokens"], spent["cost_usd"]) == (2100, 200, 0.03)
    assert spent["metadata"]["status"] == "done"
    assert 'to `hello.txt`; it\'s "urgent".' in endpoint.request(0).text
    assert "Greet in lower case." in endpoint.request(0).text
    assert "key=." in endpoint.request(1).text and KEY in endpoint.headers[0]["authorization"]
    assert json.loads((path.parent / "agent/trajectory.json").read_text())["steps"]
