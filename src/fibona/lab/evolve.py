"""Rounds in which the agent changes a copy of its body, and the change is kept only if it is shown to help."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random

from fibona.agent.runner import Caller
from fibona.core.records import Status
from fibona.errors import SetupError, Stopped
from fibona.lab import inference
from fibona.lab.archive import Candidate, Evolution, folder_of, read_evolution, replace_file, save_evolution
from fibona.lab.batch import Batch
from fibona.lab.configuration import Configuration, home_of
from fibona.lab.proposal import propose
from fibona.lab.report import report
from fibona.lab.results import Outcome
from fibona.lab.scores import BETTER, CHEAPER, Comparison, attempts_for, compare
from fibona.lab.tasks import Task, digest_of
from fibona.store.bodies import write_tree
from fibona.store.home import remove_tree
from fibona.ui.words import counted, result_text

#: Of every ten tasks.
PATTERN = ("validation", "train", "test") * 3 + ("validation",)
#: How often the parent is drawn from the whole archive, rather than being the best.
EXPLORE = 0.3


@dataclass
class Plan:
    """All that is settled before anything is spent. The same plan is the same evolution, and so goes on with it."""

    suite: str
    splits: dict[str, list[Task]]
    configuration: Configuration
    repeats: int
    seed: int

    @classmethod
    def of(
        cls, suite: str, tasks: Sequence[Task], configuration: Configuration, repeats: int = 1, seed: int = 0
    ) -> Plan:
        settings = configuration.settings
        if settings.get("boot", "standard") != "standard" or settings.get("runtime", "python") != "python":
            raise SetupError("Only the standard boot in Python loads a body. Leave out --boot and --runtime.")
        # A task that is there twice could be both trained on and judged on.
        distinct = {task.digest: task for task in tasks}.values()
        ordered = sorted(distinct, key=lambda task: (digest_of(seed, task.kind), digest_of(seed, task.digest)))
        splits: dict[str, list[Task]] = {"train": [], "validation": [], "test": []}
        for place, task in enumerate(ordered):
            splits[PATTERN[place % len(PATTERN)]].append(task)
        if len(splits["validation"]) < inference.fewest_wins(BETTER):
            raise SetupError(
                f"With {counted(len(ordered), 'different task')}, no change could be told from luck. Give at least 11, "
                "and 100 or more to find a moderate gain. `fibona suite FOLDER` writes some."
            )
        return cls(suite, splits, configuration._replace(body=configuration.body or {}), repeats, seed)

    @property
    def id(self) -> str:
        tasks = {name: [(task.id, task.digest) for task in tasks] for name, tasks in self.splits.items()}
        return digest_of(tasks, self.configuration.signature(), self.repeats)

    def describe(self, rounds: int) -> str:
        train, validation, test = map(len, self.splits.values())
        wins, alpha = inference.fewest_wins(BETTER), BETTER + CHEAPER
        noisy = inference.detectable(validation, self.repeats, BETTER)
        sure = (
            f"a gain of {100 * noisy:.0f} points is found 4 times in 5" if noisy < 1 else "even a large gain is missed"
        )
        attempts = rounds * (train + 2 * validation * self.repeats) + 2 * test * self.repeats
        return (
            f"{train} tasks to train on, {validation} to choose on, {test} for the final figure.\n"
            f"The smallest gain that this suite can detect is {100 * wins / validation:.0f} points: {wins} tasks won "
            f"and none lost. Where outcomes are as noisy as a coin, {sure}.\n"
            f"A change that does nothing is kept at most {alpha:.0%} of the time.\n"
            f"{counted(rounds, 'round')} and the final figure take up to {counted(attempts, 'attempt')}."
        )


class Evolver:
    """Its batch must write the `results.jsonl` of the evolution's folder, whose lock keeps a second one out."""

    def __init__(self, plan: Plan, batch: Batch, say: Callable[[str], object] = lambda text: None) -> None:
        self.plan, self.batch, self._say = plan, batch, say
        self._home = home_of(plan.configuration.settings)
        self.folder = folder_of(self._home, plan.id)
        if (self.folder / "evolution.json").exists():
            self.evolution = kept = read_evolution(self._home, plan.id)
            batch.purse.charge(kept.usage, kept.cost, 0)
        else:
            start = Candidate(0, None, plan.configuration.body or {}, "The body at the start.", verdict="start")
            splits = {name: [str(task.id) for task in tasks] for name, tasks in plan.splits.items()}
            self.evolution = Evolution(plan.id, plan.suite, plan.configuration.model, time.time(), splits, [start])
        # So that a killed host forgets only the spending of the attempts in flight.
        batch.after_each = self._save

    def run(self, rounds: int, parent: int | None = None) -> tuple[Status, str] | None:
        """Go on until there are `rounds` candidates and a final figure. Returns why it stopped short, if it did."""
        candidates = self.evolution.candidates
        if parent is not None and not 0 <= parent < len(candidates):
            raise SetupError(f"--parent: the candidates so far are 0 to {len(candidates) - 1}.")
        short: tuple[Status, str] | None = None
        try:
            self._save()
            while candidates[-1].verdict == "pending" or (len(candidates) <= rounds and not (short := self._scarce())):
                if candidates[-1].verdict != "pending":
                    self._propose(self._draw() if parent is None else candidates[parent])
                self._judge(candidates[-1])
                self._save()
            self._conclude()
        except Stopped:
            return self.batch.stopped
        finally:
            self._save()
            remove_tree(self.folder / "best")
            write_tree(candidates[self.evolution.best].tree, self.folder / "best")
            replace_file(self.folder / "report.html", report(self.evolution))
        return short

    def _save(self) -> None:
        self.evolution.usage, self.evolution.cost = self.batch.purse.usage, self.batch.purse.cost
        save_evolution(self._home, self.evolution)

    def _scarce(self) -> tuple[Status, str] | None:
        """Stop early rather than leave nothing for the final figure."""
        outcomes = self.batch.results.outcomes()
        train, validation, test = map(len, self.plan.splits.values())
        share = (train + 2 * (validation + test) * self.plan.repeats) / max(len(outcomes), 1)
        needs = {"cost": sum(each.cost or 0 for each in outcomes), "tokens": sum(each.tokens for each in outcomes)}
        for name, spent in needs.items():
            if (left := self.batch.purse.left(0)[name]) is not None and left < share * spent:
                return "limit", f"Too little is left for a round and the final figure. Raise `--max-{name}`."
        return None

    def _draw(self) -> Candidate:
        """Any candidate can be a parent, the more likely the better it scored and the fewer children it has."""
        candidates = [each for each in self.evolution.candidates if each.score is not None]
        random = Random(f"{self.plan.seed} {len(self.evolution.candidates)}")
        if not candidates or random.random() >= EXPLORE:
            return self.evolution.candidates[self.evolution.best]
        parents = [each.parent for each in self.evolution.candidates]
        weights = [((each.score or 0) + 0.05) / (1 + parents.count(each.id)) for each in candidates]
        return random.choices(candidates, weights)[0]

    def _propose(self, parent: Candidate) -> None:
        candidates, tasks, batch = self.evolution.candidates, self.plan.splits["train"], self.batch
        outcomes = self._measure(f"training {parent.id}", tasks, {f"train {parent.id}": parent}, 1)
        self._say(f"Proposing candidate {len(candidates)}, from {parent.id}.")
        training, caller = list(zip(tasks, outcomes, strict=True)), Caller(lambda event: None, batch.cancel)
        with batch.timed():
            result, tree = propose(parent, candidates[1:], training, self.plan.configuration, batch.purse, caller)
        if result.status not in ("done", "failed"):
            batch.stopped = batch.halted() or (
                None if result.status == "limit" else (result.status, result.reason or "")
            )
            if batch.stopped:
                raise Stopped
        summary = " ".join((result.reason or result_text(result.result)).split())[:300]
        candidates.append(Candidate(len(candidates), parent.id, tree, summary, result.run))
        self._save()

    def _judge(self, candidate: Candidate) -> None:
        evolution = self.evolution
        parent, best = evolution.candidates[candidate.parent or 0], evolution.candidates[evolution.best]
        # Trying one body twice would only give luck a second chance.
        if twin := next((each for each in evolution.candidates[: candidate.id] if each.tree == candidate.tree), None):
            kept, candidate.reason = False, f"Its body is that of candidate {twin.id}."
        else:
            # The parent runs again. Its earlier score is why it was drawn, so it would bias the test.
            comparison = self._compare(f"validation {candidate.id}", "validation", parent, candidate)
            for each, score in ((parent, comparison.a), (candidate, comparison.b)):
                if each.score is None:
                    each.score, each.cost, each.tokens = score.pass_rate, score.cost, score.tokens
            kept, candidate.reason = comparison.verdict()
        candidate.verdict = "kept" if kept else "rejected"
        if kept and (parent is best or (candidate.score or 0) > (best.score or 0)):
            evolution.best, evolution.final = candidate.id, None
        self._say(f"Candidate {candidate.id} is {candidate.verdict}. {candidate.reason}\n  {candidate.summary}")

    def _conclude(self) -> None:
        start, best = self.evolution.candidates[0], self.evolution.candidates[self.evolution.best]
        comparison = self._compare(f"test {best.id}", "test", start, best)
        self.evolution.final = {**comparison.to_json(), "best": best.id, "text": _conclusion(comparison, best)}

    def _compare(self, title: str, split: str, old: Candidate, new: Candidate) -> Comparison:
        a, b = f"{title}: {old.id}", f"{title}: {new.id}"
        comparison = compare(self._measure(title, self.plan.splits[split], {a: old, b: new}, self.plan.repeats), a, b)
        assert comparison is not None
        return comparison

    def _measure(self, title: str, tasks: list[Task], sides: dict[str, Candidate], repeats: int) -> list[Outcome]:
        bodies = {label: self.plan.configuration._replace(body=each.tree) for label, each in sides.items()}
        outcomes = self.batch.run(attempts_for(tasks, bodies, repeats), title)
        if self.batch.stopped:
            raise Stopped
        return outcomes


def _conclusion(comparison: Comparison, best: Candidate) -> str:
    if not best.id:
        return f"No candidate was kept. On the test split, the body at the start: {comparison.a}"
    sides = f"start: {comparison.a}\ncandidate {best.id}: {comparison.b}"
    return f"On the test split, which chose nothing:\n{sides}\ncandidate {best.id} against the start: {comparison}"
