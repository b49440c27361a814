"""Connections: kept, shared between threads, through proxies, and all gone after `close`."""

import json
import shutil
import socket
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.parse import urlsplit

import pytest
from models.model_port import Log, ask, endpoint_at, served

from fibona.core.records import prose
from fibona.errors import ProviderError, Stopped
from fibona.models.address import proxy_for
from fibona.testing import Say, ScriptedEndpoint


def test_a_kept_connection_that_the_server_closed_costs_no_attempt():
    log = Log()
    with served([Say("a"), Say("b")]) as (endpoint, model):
        ask(model)
        endpoint.server.hang_up()
        assert prose(ask(model, log=log).output) == "b"
    assert not log.losses


def test_64_requests_are_in_flight_at_once():
    everyone = threading.Barrier(64, timeout=60)
    with served(lambda _: Say(str(everyone.wait()))) as (_, model), ThreadPoolExecutor(64) as pool:
        answers = pool.map(lambda _: int(prose(ask(model).output)), range(64))
        assert sorted(answers) == list(range(64))


def test_closing_ends_a_request_in_flight():
    arrived = threading.Event()
    with served(lambda _: arrived.set() or Say("a").stalled()) as (_, model), ThreadPoolExecutor() as pool:
        asking = pool.submit(ask, model)
        arrived.wait()
        model.close()
        assert isinstance(asking.exception(), Stopped)


def test_a_server_that_is_down_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        where = f"127.0.0.1:{closed.getsockname()[1]}"
        with (
            endpoint_at(f"http://{where}/v1") as model,
            pytest.raises(ProviderError, match=f"no connection to {where}"),
        ):
            ask(model)


def test_plain_http_goes_through_the_proxy():
    with ScriptedEndpoint([Say("a")]) as proxy:
        environ = {"http_proxy": f"http://me:pw@localhost:{proxy.server.port}"}
        with endpoint_at("http://models.test/v1?version=1", environ=environ) as model:
            ask(model)
    assert proxy.paths == ["http://models.test/v1/chat/completions?version=1"]
    assert proxy.headers[0]["proxy-authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize(
    ("host", "proxied"),
    [("a.test", True), ("notinner.test", True), ("x.inner.test", False), ("10.1.2.3", False), ("[::1]:1", False)],
)
def test_loopback_and_exempt_hosts_are_not_proxied(host, proxied):
    environ = {"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": ".inner.test, 10.0.0.0/8"}
    assert bool(proxy_for(urlsplit(f"https://{host}"), environ)) == proxied


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_is_tunnelled_and_the_certificate_is_checked(tmp_path):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=t"
    names = ["-addext", "subjectAltName=DNS:models.test"]
    subprocess.run([*command.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")

    def be_proxy_and_server():
        with proxy.accept()[0] as connection, suppress(OSError):
            assert connection.recv(4096).startswith(b"CONNECT models.test:443 ")
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with context.wrap_socket(connection, server_side=True) as secure:
                while not secure.recv(4096).endswith(b"]}"):
                    pass
                body = json.dumps({"choices": [{"message": {"content": "Secure."}}]})
                secure.sendall(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
                secure.recv(1)

    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor() as pool:
        proxy.settimeout(60)
        environ = {"HTTPS_PROXY": f"127.0.0.1:{proxy.getsockname()[1]}"}
        pool.submit(lambda: [be_proxy_and_server() for _ in range(2)])
        url = "https://models.test/v1"
        with endpoint_at(url, environ=environ) as model, pytest.raises(ProviderError, match="not trusted"):
            ask(model)
        with endpoint_at(url, environ=environ | {"SSL_CERT_FILE": str(tmp_path / "cert")}) as model:
            assert prose(ask(model).output) == "Secure."


def test_little_is_imported_and_nothing_is_left_behind():
    program = """
import sys, threading
from fibona.models import connect
import fibona.testing

connect(model="x", base_url="https://models.test/v1", environ={}).close()
unwanted = {"http.client", "ssl", "fibona.models.responses", "fibona.testing.server"}
assert not unwanted & sys.modules.keys(), unwanted & sys.modules.keys()

import psutil
from fibona.core.cancel import Cancel
from fibona.core.records import Prompt, Segment, user_message
from unittest.mock import Mock

me = psutil.Process()
before = me.num_fds()
with fibona.testing.ScriptedEndpoint(["1"]) as server:
    used, unused = (connect(model=name, base_url=server.url, environ={}) for name in ("gpt-4o", "o3"))
    assert used.complete(Prompt(used.name, None, Segment(None, [user_message("a")])), Mock(), Cancel()).cost > 0
    unused.warm()
    used.close(), unused.close()
assert (me.num_fds(), me.children(), threading.active_count()) == (before, [], 1)
assert "genai_prices" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
