"""A Harbor environment without Docker: bubblewrap shows the system read-only, and folders of its own at the top."""

import asyncio
import os
import shutil
import sys
from pathlib import Path

from harbor.environments.base import BaseEnvironment, ExecResult

OWN = ("app", "logs", "tests", "installed-agent")


class Box(BaseEnvironment):
    @staticmethod
    def type():
        return "box"

    def _validate_definition(self):
        pass

    def _at(self, path):
        return Path(os.environ["BOX_ROOT"], str(path).lstrip("/"))

    async def start(self, force_build):
        for name in (*OWN, "logs/agent", "logs/verifier", "logs/artifacts"):
            self._at(name).mkdir(parents=True, exist_ok=True)

    async def stop(self, delete):
        pass

    async def upload_file(self, source_path, target_path):
        shutil.copy(source_path, self._at(target_path))

    async def upload_dir(self, source_dir, target_dir):
        shutil.copytree(source_dir, self._at(target_dir), dirs_exist_ok=True)

    async def download_file(self, source_path, target_path):
        shutil.copy(self._at(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        shutil.copytree(self._at(source_dir), target_dir, dirs_exist_ok=True)

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        shown = ["/usr", "/bin", "/lib", "/lib64", "/etc", sys.prefix, sys.base_prefix, os.environ["BOX_WHEELS"]]
        mounts = [word for path in shown for word in ("--ro-bind-try", path, path)]
        mounts += [word for name in OWN for word in ("--bind", str(self._at(name)), f"/{name}")]
        image = {"PATH": f"{sys.prefix}/bin:{sys.base_prefix}/bin:/usr/bin:/bin", "HOME": "/tmp", "GREETING": "hello"}
        image |= {"UV_NO_INDEX": "1", "UV_OFFLINE": "1", "UV_FIND_LINKS": os.environ["BOX_WHEELS"]}
        process = await asyncio.create_subprocess_exec(
            *(shutil.which("bwrap"), "--die-with-parent", "--unshare-pid", "--proc", "/proc", "--dev", "/dev"),
            *("--tmpfs", "/tmp", *mounts, "--chdir", cwd or "/app", "bash", "-c", command),
            env=image | (self._merge_env(env) or {}),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        out, err = await process.communicate()
        return ExecResult(stdout=out.decode(), stderr=err.decode(), return_code=process.returncode)
