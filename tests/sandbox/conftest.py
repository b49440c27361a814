import compileall
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

import fibona

# Not on `pythonpath`, since only these tests use it.
sys.path.append(str(Path(__file__).parent))
pytest.register_assert_rewrite("sandbox_rig")

from sandbox_rig import Rig  # noqa: E402


@pytest.fixture(scope="session")
def sandbox_source() -> Iterator[Path]:
    """A copy of the sandbox's code that any user can read."""
    with tempfile.TemporaryDirectory() as folder:
        source, original = Path(folder).resolve(), Path(fibona.__file__).parent
        shutil.copytree(original / "sandbox", source / "fibona/sandbox", ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(original / "errors.py", source / "fibona")
        (source / "fibona/__init__.py").touch()
        compileall.compile_dir(source, quiet=1)
        source.chmod(0o755)
        yield source


@pytest.fixture
def rig(request: pytest.FixtureRequest, sandbox_source: Path) -> Iterator[Rig]:
    # pytest's own folders are closed to other users, and too long for a socket's path.
    made = Rig(Path(tempfile.mkdtemp(dir="/tmp")).resolve(), sandbox_source, *request.param)
    yield made
    made.remove()
