"""Documents of about a million characters, more than most models can read at once."""

from random import Random

from fibona.lab.starter.instance import CITIES, THINGS, Instance, people, question, shuffled

FILLER = [
    "{who} reported that the {thing} stock in {city} was counted and came to {n} pieces.",
    "A visit to {city} was put off for {n} days at the request of {who}.",
    "The meeting thanked {who} for the review of the {thing} supplier, which ran to {n} pages.",
    "{who} asked whether the budget for {city} covers the {thing} order. No decision was taken.",
]


def _minutes(random: Random, facts: list[str]) -> str:
    """The facts in order, among much else."""
    names = people(random, 200)
    lines = [
        random.choice(FILLER).format(
            who=random.choice(names), thing=random.choice(THINGS), city=random.choice(CITIES), n=random.randint(2, 900)
        )
        for _ in range(12_000)
    ]
    for place, fact in zip(sorted(random.sample(range(len(lines)), len(facts))), facts, strict=True):
        lines[place] = fact
    return "".join(f"\n## Meeting {n // 40 + 1}\n" * (n % 40 == 0) + f"{line}\n" for n, line in enumerate(lines))


def amended_budget(random: Random) -> Instance:
    budgets = {city: random.randint(500, 900) * 100 for city in CITIES}
    facts = [f"The budget for {city} was set at {amount:,} euros." for city, amount in budgets.items()]
    for _ in range(70):
        city, step, sign = random.choice(CITIES), random.randint(1, 30) * 100, random.choice([1, -1])
        carried = random.random() < 0.65
        ending = random.choice(["was carried", "passed"] if carried else ["was not carried", "was withdrawn"])
        facts.append(f"A motion to {'raise' if sign > 0 else 'cut'} the {city} budget by {step:,} euros {ending}.")
        budgets[city] += sign * step * carried
    task = f"By the end of minutes.md, what is the budget for {(city := random.choice(CITIES))}, as a number of euros?"
    return question(task, budgets[city], {"minutes.md": _minutes(random, facts)})


def follow_references(random: Random) -> Instance:
    names, things = people(random, 48), random.sample(THINGS, 8)
    chains = [names[start : start + 6] for start in range(0, 48, 6)]
    spellings = ["{0} handed all duties over to {1}.", "{1} took over all duties from {0}."]
    facts = [f"{names[6 * n]} was put in charge of the {thing} contract." for n, thing in enumerate(things)]
    for step in range(5):
        facts += shuffled(random, (random.choice(spellings).format(*each[step : step + 2]) for each in chains))
    task = f"By the end of minutes.md, who is in charge of the {things[0]} contract? The answer is a full name."
    return question(task, chains[0][-1], {"minutes.md": _minutes(random, facts)})


KINDS = [amended_budget, follow_references]
