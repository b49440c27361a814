"""What most tests share: a workspace, a scripted model, and real runs through the library or the command line."""

import json
import os
import subprocess
import sys
import time
import zipfile
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import psutil

from fibona import Agent
from fibona.testing import ScriptedEndpoint, ScriptedModel

APIS = ["responses", "chat", "messages"]
FIBONA = [sys.executable, "-m", "fibona"]
KEY = "sk-decoy-0123456789abcdef"
ON = "call_me(context())"


class Played:
    """A finished run: the result's fields, its events, and the model that it talked to."""

    def __init__(self, result, events, model):
        vars(self).update(vars(result))
        self.events, self.model = events, model

    def of(self, kind):
        return [event for event in self.events if event.type == kind]

    def output(self, n):
        return "".join(event.text for event in self.of("output") if event.n == n)

    def error(self, n):
        return self.of("cell_end")[n].error

    def sent(self, n=-1):
        """What the host and the cells told the model in a request, without the model's own replies."""
        return told(self.model.request(n))


def told(request):
    return "\n".join(entry.text for entry in request.entries if entry.kind in ("user", "result"))


class Stage:
    def __init__(self, folder):
        self.folder = folder
        self.workspace = folder / "work"
        self.workspace.mkdir()
        self.home = Path(os.environ["FIBONA_HOME"])
        self.stack = ExitStack()

    def close(self):
        self.stack.close()

    def write(self, name, content, folder=None):
        path = (folder or self.workspace) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def endpoint(self, replies, **options):
        return self.stack.enter_context(ScriptedEndpoint(replies, **options))

    def agent(self, model, **settings):
        if isinstance(model, ScriptedEndpoint):
            return Agent(**{"model": "scripted", "base_url": model.url, "workspace": self.workspace, **settings})
        return Agent(**{"model": model, "workspace": self.workspace, **settings})

    def play(self, replies, task="Do the task.", given=None, **settings):
        """With an `api`, over HTTP to an endpoint that signs its reasoning and refuses what real ones do."""
        model = replies
        if not isinstance(replies, ScriptedModel | ScriptedEndpoint):
            model = self.endpoint(replies, reasoning=True) if "api" in settings else ScriptedModel(replies)
        events = []
        result = self.agent(model, **settings).run(task, on_event=events.append, **given or {})
        return Played(result, events, model)

    def start(self, *words, endpoint=None, env=None, **options):
        flags = ["--model", "scripted", "--base-url", endpoint.url] if endpoint else []
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [*FIBONA, *map(str, words), *flags]
        process = subprocess.Popen(command, env=os.environ | (env or {}), **{"cwd": self.workspace} | pipes | options)
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def cli(self, *words, input=None, **options):
        process = self.start(*words, **options, **({} if input is None else {"stdin": subprocess.PIPE}))
        out, err = process.communicate(input, timeout=120)
        return subprocess.CompletedProcess(words, process.returncode, out, err)

    def package_index(self):
        """Settings with which pip finds only `tinyparse`, a package made here."""
        wheel = self.folder / "wheels" / "tinyparse-1.0-py3-none-any.whl"
        wheel.parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr(
                "tinyparse.py", "import re\ndef links(page): return re.findall('<a href=\"(.*?)\">(.*?)<', page)"
            )
            archive.writestr(
                "tinyparse-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tinyparse\nVersion: 1.0\n"
            )
            archive.writestr(
                "tinyparse-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
            )
            archive.writestr("tinyparse-1.0.dist-info/RECORD", "")
        return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": self.stack.enter_context(serving(wheel.parent))}


@contextmanager
def serving(folder):
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server:
        Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def running(marker):
    """The live processes that have `marker` in their command line."""
    found = psutil.process_iter(["cmdline", "status"])
    return [p for p in found if marker in " ".join(p.info["cmdline"] or []) and p.info["status"] != "zombie"]
