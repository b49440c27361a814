import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier
from urllib.request import Request, urlopen

from stage import KEY

SERVICE = Path(__file__).parents[2] / "examples/service.py"
WRITE = "open('mine.txt', 'w').write(data); call_me(context())"
LOOK = "import glob, os; quit([open(path).read() for path in glob.glob(os.path.dirname(os.getcwd()) + '/*/mine.txt')])"


def test_the_example_service_runs_fifty_tasks_at_once_and_none_sees_another(stage):
    everyone_has_written = Barrier(50, timeout=150)

    def reply(request):
        if len(request.entries) == 1:
            return WRITE
        everyone_has_written.wait()
        return LOOK

    endpoint = stage.endpoint(reply)
    env = os.environ | {"FIBONA_MODEL": "scripted", "FIBONA_BASE_URL": endpoint.url}
    service = stage.stack.enter_context(
        subprocess.Popen([sys.executable, SERVICE, "0"], env=env, stdout=subprocess.PIPE, text=True)
    )
    stage.stack.callback(service.kill)
    url = service.stdout.readline().strip()

    def ask(n):
        body = json.dumps({"task": f"Task {n}.", "data": f"secret {n}"}).encode()
        with urlopen(Request(url, body, {"Authorization": f"Bearer {KEY}-{n}"})) as response:
            return json.load(response)["result"]

    with ThreadPoolExecutor(50) as pool:
        assert list(pool.map(ask, range(50))) == [[f"secret {n}"] for n in range(50)]
    for n, headers in enumerate(endpoint.headers):
        assert f"Task {headers['authorization'].rpartition('-')[2]}." in endpoint.request(n).text
    assert os.listdir(stage.home) == []
