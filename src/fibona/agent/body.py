"""The host's side of the body: it hands the text to the guest, and makes a version of each change that comes back."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from fibona.core import events
from fibona.core.calls import Call
from fibona.core.inputs import expect
from fibona.core.records import Failure, Json
from fibona.core.text import scrub
from fibona.errors import BadInput, CellError, SetupError, StoreError
from fibona.session.guest import Prelude
from fibona.store.bodies import Bodies, Changes, Throwaway, Tree, body_name, difference

if TYPE_CHECKING:
    from fibona.agent.session import Session

ADVICE = (
    "If the fault is in your body, mend it for later runs too: `print(skills.source(PATH))` shows a file, "
    "`skills.save(PATH, text)` replaces it, `skills.revert(paths=[PATH])` puts back its last good version, and "
    "`skills.revert()` that of the whole body. kit.py and boot.py run at the start. Then go on with the task."
)
PRELUDE = Prelude("the body", "skills._start()", ADVICE)
#: Settings by which the user has named no body.
UNNAMED: tuple[object, ...] = ("none", "workspace", {})


class Body:
    def __init__(self, session: Session) -> None:
        self._session, setting = session, session.options["body"]
        self._name = "" if isinstance(setting, dict) else body_name(setting, session.workspace)
        self._unusable = session.options["runtime"] != "python"
        self.on = self._name is not None and not self._unusable
        self._store: Bodies | Throwaway
        if self.on and self._name:
            if session.home is None:
                raise SetupError("A lasting body needs the journal. Leave out `journal=None`, or pass `body={}`.")
            self._store = Bodies(session.home)
        else:
            self._store = Throwaway(setting if self.on else {})
        self._loads = self.on and session.options["boot"] == "standard"
        tree = self._store.read(self.name) if self._loads else {}
        #: The body's own boot cell.
        self.boot = tree.get("boot.py", "").strip() or None
        self._has_kit = "kit.py" in tree
        #: The version that the guest has just loaded, which is good if the cell after that ends well.
        self._on_trial: int | None = None

    @property
    def name(self) -> str:
        return self._name or ""

    def serve(self) -> None:
        session = self._session
        services = {"body_read": self._read, "body_save": self._save, "body_revert": self._revert}
        session.calls.services |= {name: self._served(service) for name, service in services.items()}
        session.ledger.listeners.append(self._watch)
        if self._loads:
            session.guest.preludes.append(PRELUDE)
            session.overseer.hints.append(self._hint)
        if self._has_kit:  # Then even the wake line runs code that may change files.
            session.tracker.harmless.clear()

    def _served(self, service: Callable[[Call], Json]) -> Callable[[Call], Json]:
        def serve(call: Call) -> Json:
            if not self.on:
                raise CellError("This run has no body (`--body none`), so nothing can be kept for later runs.")
            try:
                return service(call)
            except SetupError as error:
                raise BadInput(str(error)) from None
            except StoreError as error:
                raise CellError(str(error)) from None

        return serve

    def _read(self, call: Call) -> Tree:
        version = self._store.latest(self.name)
        if call.arguments.get("starting"):
            self._on_trial = version
        return self._store.read(self.name, version if self._name else None)

    def _save(self, call: Call) -> Json:
        """Files in `expected` must still have that text. If not, nothing is saved and the answer has what they hold."""
        changes = scrub(expect(call.arguments.get("changes"), dict, "changes"), self._session.ledger.secrets)
        expected = expect(call.arguments.get("expected", {}), dict, "expected")
        stale: dict[str, str | None] = {}

        def change(tree: Tree) -> Changes:
            stale.update({path: tree.get(path) for path, text in expected.items() if tree.get(path) != text})
            return {} if stale else changes

        return {"version": self._commit(call, change, call.text("summary")), "stale": stale}

    def _revert(self, call: Call) -> Tree:
        version = self._last_good() if call.arguments.get("version") is None else call.number("version")
        paths, old = expect(call.arguments.get("paths", []), list, "paths"), self._store.read(self.name, version)

        def change(tree: Tree) -> Changes:
            return {path: text for path, text in difference(tree, old).items() if not paths or path in paths}

        self._commit(call, change, f"revert {', '.join(map(str, paths)) or 'all'} to version {version}")
        return self._store.read(self.name)

    def _commit(self, call: Call, change: Callable[[Tree], Changes], summary: str) -> int | None:
        session = self._session
        if self._name and session.options["read_only"]:
            # What it saved would run later, in a run that may write.
            raise CellError("A run with `--read-only` cannot change its body. Go on without saving.")
        summary = scrub(" ".join(summary.split()), session.ledger.secrets)[:200]
        version = self._store.commit(self.name, change, summary, run=session.id, cell=call.cell)
        if version:
            session.notice(f"Body version {version}: {summary}", "body", version=version, cell=call.cell)
            if self._loads and PRELUDE not in session.guest.preludes:  # It was left out, and may be mended now.
                session.guest.preludes.append(PRELUDE)
        return version

    def _last_good(self) -> int:
        """Never the latest, since it is asked for when that has failed."""
        return min(self._store.latest(self.name, good=True), max(self._store.latest(self.name) - 1, 0))

    def _hint(self, failure: Failure) -> str | None:
        at_start = (
            self._on_trial and (self.boot or self._has_kit) and failure.kind in ("raised", "timed out", "crashed")
        )
        if not (at_start or ADVICE in failure.detail or 'File "<body/' in failure.detail):
            return None
        with suppress(StoreError):
            return f"{ADVICE * (ADVICE not in failure.detail)} The last good version is {self._last_good()}.".strip()
        return None

    def _watch(self, event: events.Event) -> None:
        if isinstance(event, events.Started) and self._unusable and self._session.options["body"] not in UNNAMED:
            self._session.notice(f"The body is off: it is Python, and cells are {self._session.options['runtime']}.")
        elif isinstance(event, events.CellEnded) and (version := self._on_trial):
            self._on_trial = None
            booted = self._session.ledger.cells[event.n].start.origin == "boot"
            if not event.error and (booted or not self.boot) and PRELUDE in self._session.guest.preludes:
                with suppress(StoreError):
                    self._store.mark_good(self.name, version)
