"""`--ray` on a real cluster of two nodes."""

import os
import re
import threading
from importlib.util import find_spec
from tempfile import TemporaryDirectory

import psutil
import pytest
from stage import eventually, json_lines

from fibona.testing import Cell

pytestmark = pytest.mark.skipif(not find_spec("ray"), reason="needs Ray")


@pytest.fixture
def cluster(stage, monkeypatch, loopback_only, nobody_listens):
    """Its address, and the process of its second node."""
    # Without this file Ray asks the clouds' metadata services where it is, even with usage reporting off.
    stage.write("home/ray_bootstrap_config.yaml", "max_workers: 1\n", stage.folder)
    monkeypatch.setenv("HOME", str(stage.folder / "home"))
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_USAGE_STATS_REPORT_URL", f"http://{nobody_listens}/")  # It reports that reporting is off.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # On any system, this keeps Ray to loopback.
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", os.urandom(32).hex())
    from ray.cluster_utils import Cluster

    folder = stage.stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))  # Sockets need a short path.
    monkeypatch.setenv("RAY_TMPDIR", folder)
    each = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "object_store_memory": 80_000_000}
    nodes = Cluster(initialize_head=True, head_node_args=each | {"include_dashboard": False})
    stage.stack.callback(nodes.shutdown)
    return nodes.address, psutil.Process(nodes.add_node(**each).all_processes["raylet"][0].process.pid)


def test_a_batch_runs_on_two_nodes_under_one_budget_and_survives_a_killed_worker(stage, cluster, write_tasks):
    address, second = cluster
    stage.write("suite/data/n.txt", "40", stage.folder)
    stage.write("suite/secret/n.txt", "40", stage.folder)
    check = '[ "$(cat $RESULT)" -ge "$(cat $HIDDEN/n.txt)" ]'
    tasks = write_tasks(
        {"id": n, "task": f"Add {n}.", "files": "data", "hidden": "secret", "check": check} for n in range(14)
    )
    killed = threading.Event()

    def model(request):
        if "Working" not in request.text:
            return Cell("print('Working'); call_me(context())").using(100, 10, cost=0.1)
        if not killed.is_set():
            killed.wait(120)
        number = re.search(r"Add (\d+)", request.text)[1]
        return Cell(f"quit(int(open('n.txt').read()) + {number})").using(100, 10, cost=0.1)

    endpoint, out = stage.endpoint(model), stage.folder / "out.jsonl"
    words = ["eval", tasks, "--out", out, "--jobs", 4, "--ray", address]
    driver = stage.start(*words, "--max-cost", 1.5, endpoint=endpoint)
    eventually(lambda: len(endpoint.times) >= 8 or driver.poll() is not None, 120)
    assert driver.poll() is None, driver.stderr.read()
    busy = [each for each in second.children(recursive=True) if each.name().startswith("ray::_work")]
    busy[0].kill()
    killed.set()

    assert driver.wait(120) == 3
    said = driver.stderr.read()
    assert "limit of $1.5" in said
    # The killed worker's first reply is counted, and the one that it never got is not.
    assert f"${(len(endpoint.times) - 1) * 0.1:.2f}." in said and len(endpoint.times) <= 15 + 4 + 1

    assert stage.cli(*words, endpoint=endpoint).returncode == 0
    results = json_lines(out.read_text())
    assert sorted((each["id"], each["result"], each["passed"]) for each in results) == [
        (n, 40 + n, True) for n in range(14)
    ]
    assert len({each["node"] for each in results}) == 2
