"""Everyday tools work. Packages come from an index that the test serves."""

import functools
import hashlib
import http.server
import json
import os
import shutil
import sys
import tarfile
import threading
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from sandbox_rig import USERS, Rig, both, need, under

#: For what lives in the tests' own environment, which another user may be unable to read.
as_the_tester = pytest.mark.parametrize(
    "rig", [("bubblewrap", USERS[0]), ("landlock", USERS[0])], indirect=True, ids="-".join
)


def need_program(rig: Rig, name: str) -> None:
    found = shutil.which(name, path=f"{rig.environ['PATH']}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    need(found, name)
    rig.environ["PATH"] += f":{os.path.dirname(str(found))}"


@pytest.fixture
def index(tmp_path: Path) -> Iterator[str]:
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        (tmp_path / "simple/decoy").mkdir(parents=True)
        with zipfile.ZipFile(tmp_path / "simple/decoy/decoy-1-py3-none-any.whl", "w") as wheel:
            wheel.writestr("decoy.py", "")
            wheel.writestr("decoy-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: decoy\nVersion: 1\n")
            wheel.writestr("decoy-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr("decoy-1.dist-info/RECORD", "")
        package = {"name": "decoy", "version": "1.0.0"}
        (tmp_path / "package.json").write_text(json.dumps(package))
        with tarfile.open(tmp_path / "decoy.tgz", "w:gz") as archive:
            archive.add(tmp_path / "package.json", "package/package.json")
        dist = {
            "tarball": f"{url}/decoy.tgz",
            "shasum": hashlib.sha1((tmp_path / "decoy.tgz").read_bytes()).hexdigest(),
        }
        listing = {"name": "decoy", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": package | {"dist": dist}}}
        (tmp_path / "decoy").write_text(json.dumps(listing))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield url
        server.shutdown()


@as_the_tester
def test_pip_and_uv_install_from_the_users_index(rig: Rig, index: str) -> None:
    need_program(rig, "uv")
    pip = f"[global]\nindex_url = {index}/simple\ncache-dir = {rig.home}/cache\ndisable-pip-version-check = true\n"
    rig.write(rig.home / ".config/pip/pip.conf", pip)
    rig.write(rig.home / ".config/uv/uv.toml", f'cache-dir = "{rig.home}/cache"\nindex-url = "{index}/simple"\n')
    rig.ok(f"{rig.python} -m pip install -q --target a decoy; uv pip install -q -p {rig.python} --target b decoy")
    assert (rig.workspace / "a/decoy.py").exists() and (rig.workspace / "b/decoy.py").exists()


@both
def test_npm_installs_from_the_users_registry_without_their_publishing_token(rig: Rig, index: str) -> None:
    need_program(rig, "npm")
    lines = f"registry={index}", f"{index[5:]}/:_authToken=reading", "//registry.npmjs.org/:_authToken=publishing"
    rig.write(rig.home / ".npmrc", "\n".join(lines))
    rig.write(rig.workspace / "package.json", "{}")
    rig.open(max_memory=256)
    settings = rig.ok("npm install -s --no-audit --no-update-notifier decoy; cat $NPM_CONFIG_USERCONFIG")
    assert (rig.workspace / "node_modules/decoy/package.json").exists()
    assert "reading" in settings and "publishing" not in settings


@both
def test_gcc_builds_a_program_that_runs(rig: Rig) -> None:
    need_program(rig, "gcc")
    rig.write(rig.workspace / "a.c", 'int puts(const char *); int main() { puts("built"); }')
    assert rig.ok("gcc a.c; tar cf a.tar --owner=7 a.out; rm a.out; tar xf a.tar; ./a.out") == "built\n"


@as_the_tester
def test_the_default_cap_lets_a_program_map_far_more_than_it_uses(rig: Rig) -> None:
    no_reserve = 0x4000
    assert rig.py(f"import mmap; mmap.mmap(-1, 1 << 38, flags=mmap.MAP_PRIVATE | {no_reserve})").code == 0


@as_the_tester
def test_pytest_numpy_and_matplotlib_work_under_a_small_cap(rig: Rig) -> None:
    test = """
import numpy, matplotlib.pyplot as plt
def test_plot():
    plt.plot(numpy.ones((200, 200)) @ numpy.arange(200))
    plt.savefig("chart.png")
"""
    rig.write(rig.workspace / "test_plot.py", test)
    rig.open(max_memory=300, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    rig.ok(f"{rig.python} -m pytest -q")
    assert (rig.workspace / "chart.png").exists()


@under("bubblewrap", "landlock", "landlock-4", "landlock-4-docker")
def test_headless_chromium_renders_a_page(rig: Rig) -> None:
    need_program(rig, "chromium")
    rig.write(rig.workspace / "page.html", "<script>document.write(6 * 7)</script>")
    quiet = "--disable-background-networking --disable-component-update --disable-sync --no-first-run --disable-gpu"
    rig.open(max_memory=1024, network=False)
    assert "42</body>" in rig.ok(f"chromium --headless --no-sandbox {quiet} --dump-dom file://$PWD/page.html")
