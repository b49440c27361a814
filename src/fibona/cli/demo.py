"""`fibona demo`."""

import sys
from argparse import ArgumentParser, Namespace

from fibona.agent.demo import NOTE, TASK, demo_agent
from fibona.agent.settings import CHOICES
from fibona.cli.running import add_json, watch


def demo_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--sandbox", default="auto", choices=CHOICES["sandbox"], help="default: auto")
    add_json(parser)


def demo(arguments: Namespace) -> int:
    agent = demo_agent(sandbox=arguments.sandbox, pause=0.6 * sys.stderr.isatty())
    print(f"{NOTE}\nIt works in {agent.settings['workspace']}\nTask: {TASK}\n", file=sys.stderr)
    return watch(agent.job(TASK, {}), as_json=arguments.json)
