"""Fibona as an agent for Harbor: `harbor run --agent fibona.lab.harbor:Fibona`.

This very copy of Fibona is installed in the task's container, which stands in for the sandbox.
"""

from __future__ import annotations

import json
import shlex
import shutil
from contextlib import suppress
from importlib.metadata import requires
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from fibona import __version__
from fibona.core.budget import Budget, Limits
from fibona.models import KEY_VARIABLES, PROVIDERS
from fibona.session.runtimes import PACKAGE
from fibona.store.bodies import read_tree, write_tree

if TYPE_CHECKING:  # Harbor needs Python 3.12, and Fibona's types are checked on 3.11.
    from pydantic import BaseModel as InstalledAgentOptions

    class BaseInstalledAgent:
        def __getattr__(self, name: str) -> Any: ...

    AgentCapabilities: Any
else:
    from harbor.agents.capabilities import AgentCapabilities
    from harbor.agents.installed.base import BaseInstalledAgent
    from harbor.agents.options import InstalledAgentOptions

ROOT = "/installed-agent/fibona"
FIBONA = f"FIBONA_HOME={ROOT}/state {ROOT}/env/bin/python -I -m fibona"
INSTALL = f"""
set -eu
cd {ROOT}
export UV_PYTHON_INSTALL_DIR={ROOT}/python PATH="$PATH:{ROOT}/uv"
command -v uv || curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={ROOT}/uv sh
uv venv --quiet --no-project --python '>=3.11' env
uv pip install --quiet --python env -r requirements.txt
mv fibona env/lib/python3*/site-packages/
# Cells run on the image's Python if it is recent. If not, on ours under another name, so `python` stays the image's.
if python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then command -v python3 >cells
else mkdir bin && ln -s "$(readlink -f env/bin/python)" bin/cells && echo {ROOT}/bin/cells >cells; fi
mkdir state
chmod -R a+rX .
"""
#: The statuses 0, 1 and 3 are the agent's own doing. The others are trouble, which Harbor should see and may retry.
RUN = """
[ "$PWD" != / ] || cd "$(mktemp -d)"
{fibona} run - {flags} --python "$(cat {root}/cells)" <{root}/task >{logs}/events.jsonl
code=$?
{fibona} export --format atif >{logs}/trajectory.json || rm -f {logs}/trajectory.json
case $code in 0|1|3) ;; *) exit $code ;; esac
"""


class Options(InstalledAgentOptions):
    #: More flags for `fibona run`, and a folder with a body, such as an evolution's `best`.
    flags: str = ""
    body: str | None = None


class Fibona(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True, reasoning_effort=True)
    options_model = Options

    @staticmethod
    def name() -> str:
        return "fibona"

    def version(self) -> str:
        return __version__

    async def install(self, environment: Any) -> None:
        if (await environment.exec(command="command -v uv", user="root")).return_code:
            await self.ensure_system_dependencies(environment, ("curl",))
        with TemporaryDirectory() as folder:
            shutil.copytree(PACKAGE, Path(folder, "fibona"), ignore=shutil.ignore_patterns("__pycache__"))
            needed = [line for line in requires("fibona") or () if "extra ==" not in line]
            Path(folder, "requirements.txt").write_text("\n".join(needed))
            if self.options.body:
                write_tree(read_tree(Path(self.options.body).expanduser().resolve()), Path(folder, "body"))
            await self.exec_as_root(environment, f"mkdir -p {ROOT}")
            await environment.upload_dir(folder, ROOT)
        await self.exec_as_root(environment, INSTALL)
        if environment.default_user is not None:
            await self.exec_as_root(environment, f"chown {shlex.quote(str(environment.default_user))} {ROOT}/state")
        if self.options.body:
            await self.exec_as_agent(environment, f"{FIBONA} body import {ROOT}/body --body harbor --workspace {ROOT}")

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        if not self.model_name:
            raise ValueError("Name a model, such as `--model anthropic/claude-sonnet-4-5`.")
        task = self.render_instruction(instruction)
        await self._upload_config_text(environment, content=task, remote_path=f"{ROOT}/task", filename="task")
        # The image's variables are part of the task, and cells get only those that are named.
        names = (await self.exec_as_agent(environment, "bash -c 'compgen -e'")).stdout.split()
        own = (*KEY_VARIABLES, "FIBONA_", "_", "PWD", "OLDPWD", "SHLVL")
        flags = [
            *("--json", "--sandbox=none", f"--model={self.model_name}"),
            f"--body={'harbor' if self.options.body else 'none'}",
            *(f"--env={name}" for name in names if not name.startswith(own)),
            *([f"--effort={self.options.reasoning_effort}"] if self.options.reasoning_effort else []),
            *shlex.split(self.options.flags),
        ]
        provider = PROVIDERS.get(self.model_name.partition("/")[0])
        wanted = ["FIBONA_API_KEY", "FIBONA_BASE_URL", "FIBONA_API", provider and provider.key_variable]
        env = {name: value for name in filter(None, wanted) if (value := self._get_env(name))}
        logs = shlex.quote(str(self.environment_logs_dir))
        await self.exec_as_agent(
            environment, RUN.format(fibona=FIBONA, root=ROOT, logs=logs, flags=shlex.join(flags)), env=env
        )

    def populate_context_post_run(self, context: Any) -> None:
        """From the replies, since a run that Harbor's timeout cuts off has no `end`. A cell may have written these."""
        spent, path = Budget(Limits()), self.logs_dir / "events.jsonl"
        for line in path.read_bytes().splitlines() if path.is_file() else ():
            with suppress(ValueError, KeyError, TypeError):
                if (event := json.loads(line))["type"] in ("reply", "lost"):
                    spent.charge(event["usage"], event["cost"])
                elif event["type"] == "end":
                    (spent := Budget(Limits())).charge(event["usage"], event["cost"])  # With its sub-agents'.
                    context.metadata = {name: event[name] for name in ("run", "status", "cells", "repairs")}
        context.n_input_tokens, context.n_cache_tokens = spent.usage["input_tokens"], spent.usage["cached_tokens"]
        context.n_output_tokens, context.cost_usd = spent.usage["output_tokens"], spent.cost
