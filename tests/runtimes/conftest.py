import os
import shutil

import pytest


@pytest.fixture
def need():
    """Gives a program's path. A missing one skips the test, but never in CI."""

    def find(name):
        if found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
            return found
        return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{name} is not on PATH")

    return find
