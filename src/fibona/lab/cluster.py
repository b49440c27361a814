"""Attempts on a Ray cluster. The driver keeps the results; a tally on its node keeps the one budget."""

from __future__ import annotations

import io
import logging
import os
import socket
import tarfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from fibona.agent.runner import Caller
from fibona.agent.settings import BOOTS, checked, environment, passed_on, read_text
from fibona.core import events
from fibona.core.budget import Limits
from fibona.core.cancel import Cancel
from fibona.errors import SetupError
from fibona.lab.attempt import Attempt, Perform, fresh_workspace, perform
from fibona.lab.purse import NOTHING, Purse, Total, added, less
from fibona.lab.results import Outcome
from fibona.models import KEY_VARIABLES
from fibona.store.bodies import Tree

#: An attempt mostly waits for its model.
CPUS = 0.25
RETRIES = 3
SYNC_SECONDS = 0.25


class Tally:
    """An actor. Each party reports its own total, so a lost worker's spending stays and none is counted twice."""

    def __init__(self) -> None:
        self._totals: dict[str, Total] = {}
        self._stopping = False

    def report(self, party: str, total: Total, stop: bool) -> tuple[Total, bool]:
        self._totals[party] = total
        self._stopping |= stop
        return added(total for other, total in self._totals.items() if other != party), self._stopping


class Link:
    """Keeps a purse, and the signal to stop, in step with the tally."""

    def __init__(self, tally: Any, purse: Purse, cancel: Cancel) -> None:
        self._tally, self._purse, self._cancel = tally, purse, cancel
        self._party, self._others = os.urandom(8).hex(), NOTHING
        self._lock = threading.Lock()

    def sync(self) -> None:
        import ray

        with self._lock:
            *own, _ = less(total := self._purse.total(), self._others)
            try:
                others, stop = ray.get(self._tally.report.remote(self._party, (*own, total[-1]), self._cancel.is_set()))
            except ray.exceptions.RayError:  # The driver is gone, so nothing counts what is spent.
                others, stop = self._others, True
            self._purse.add(less(others, self._others))
            self._others = others
        if stop:
            self._cancel.set()

    @contextmanager
    def kept_up(self) -> Iterator[None]:
        over = threading.Event()

        def keep_up() -> None:
            while not over.wait(SYNC_SECONDS):
                self.sync()

        self.sync()
        (thread := threading.Thread(target=keep_up, name="fibona-tally", daemon=True)).start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            self.sync()


@contextmanager
def on_cluster(address: str, purse: Purse, cancel: Cancel) -> Iterator[Perform]:
    """What `Batch` takes as `perform`."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
    except ImportError:
        raise SetupError('--ray needs Ray, here and on every node. In the clone, run `pip install ".[ray]"`.') from None
    try:
        if address.strip().lower() in ("", "local"):
            raise ValueError("that would start a new cluster")
        if (where := urlsplit(address if "://" in address else f"//{address}")).port:  # Ray would try for minutes.
            socket.create_connection((where.hostname, where.port), 10).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise SetupError(f"--ray: cannot join {address}: {error}\nGive the address of a running cluster.") from None
    try:
        # Through Ray Client the driver is on no node, and the head stands in for it.
        node = None if "://" in address else ray.get_runtime_context().get_node_id()
        here = {"scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)} if node else {}
        tally = ray.remote(num_cpus=0, **(here or {"resources": {"node:__internal_head__": 0.001}}))(Tally).remote()
        work = ray.remote(num_cpus=CPUS, max_retries=RETRIES, scheduling_strategy="SPREAD")(_work)
        link, packed = Link(tally, purse, cancel), cache(lambda folder: ray.put(_pack(folder)))

        def remotely(attempt: Attempt, purse: Purse, caller: Caller) -> tuple[Outcome, Tree | None]:
            folders = {name: packed(folder) for name, folder in attempt.task.folders().items()}
            try:
                done: tuple[Outcome, Tree | None] = ray.get(
                    work.remote(*_portable(attempt), purse.limits, tally, **folders)
                )
            except ray.exceptions.RayError as error:
                done = attempt.outcome("error", f"Ray could not run it: {error}"), None
            link.sync()
            return done

        with link.kept_up():
            if cancel.is_set():
                raise SetupError("--ray: the cluster cannot run Fibona's code. Install the same version on every node.")
            yield remotely
    finally:
        ray.shutdown()


def _pack(folder: Path) -> bytes:
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        archive.add(folder, ".")
    return buffer.getvalue()


def _portable(attempt: Attempt) -> tuple[Attempt, str | None]:
    """Without what only this machine has, and with the text of its boot file. Of the environment, the keys go."""
    settings = attempt.configuration.settings
    environ, boot = environment(settings), settings.get("boot", BOOTS[0])
    keys = {name: environ[name] for name in KEY_VARIABLES if name in environ}
    env = passed_on(settings.get("env", ()), environ)
    sent = checked({**settings, "environ": keys, "env": env, "env_file": None})
    sent.pop("journal", None)
    configuration = attempt.configuration._replace(settings=sent)
    return attempt._replace(configuration=configuration), None if boot in BOOTS else read_text(boot, "--boot")


def _work(
    attempt: Attempt, boot: str | None, limits: Limits, tally: Any, **folders: bytes
) -> tuple[Outcome, Tree | None]:
    import ray

    link = Link(tally, purse := Purse(limits), cancel := Cancel())

    def on_event(event: events.Event) -> None:
        if isinstance(event, events.Reply | events.Lost):
            link.sync()

    with link.kept_up(), fresh_workspace() as parcel:
        for name, data in folders.items():
            with tarfile.open(fileobj=io.BytesIO(data)) as archive:
                archive.extractall(parcel / name, filter="tar")
        settings = attempt.configuration.settings
        settings["environ"] = {**os.environ, **settings["environ"]}
        if boot is not None:
            (parcel / "boot").write_text(boot)
            settings["boot"] = parcel / "boot"
        paths: dict[str, Any] = {name: parcel / name for name in folders}
        outcome, body = perform(attempt._replace(task=replace(attempt.task, **paths)), purse, Caller(on_event, cancel))
    outcome.node = f"{ray.util.get_node_ip_address()}/{ray.get_runtime_context().get_node_id()[:8]}"
    return outcome, body
