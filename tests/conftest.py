import os
import shutil
import socket

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("stage")

from stage import Stage  # noqa: E402

from fibona.models import KEY_VARIABLES  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def nobody_listens():
    """An address of our own that refuses connections, so that no test looks for Ollama at its usual port."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path_factory, nobody_listens):
    for name in [*KEY_VARIABLES, "VIRTUAL_ENV", "CONDA_PREFIX", *(n for n in os.environ if n.startswith("FIBONA_"))]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("FIBONA_HOME", str(tmp_path_factory.mktemp("state")))
    monkeypatch.setenv("OLLAMA_HOST", nobody_listens)


@pytest.fixture
def stage(tmp_path, monkeypatch):
    monkeypatch.setenv("FIBONA_BACKOFF", "0.01")
    made = Stage(tmp_path)
    yield made
    made.close()


@pytest.fixture
def need():
    """Gives a program's path. A missing one skips the test, but never in CI."""

    def find(name):
        if found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
            return found
        return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not on PATH")

    return find
