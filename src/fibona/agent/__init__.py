"""The library, which every interface uses.

api        `Agent`: settings, and a session for each task
session    `Session`: wires a model, a sandbox, a guest and the journal to the self, and takes turns
runner     run, stream, arun and astream, for both
settings   every option, its default and its check
given      files, piped input and variables that come with a task
answer     the shape that a result must have
overseer   what happens before a cell, and before a result is accepted
growth     adds the body, children (sub-agents) and tools, with mcp_file and mcp_servers, to a session
family     what a run shares with its sub-agents
"""

from fibona.agent.api import Agent
from fibona.agent.runner import Result
from fibona.agent.session import Session

__all__ = ["Agent", "Result", "Session"]
