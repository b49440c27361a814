"""Scraping. The host serves each site on loopback, and its files are not in the workspace."""

import json
from itertools import pairwise
from random import Random

from fibona.lab.starter.instance import THINGS, Instance, people, question


def _slugs(random: Random, count: int) -> list[str]:
    return [f"{number:x}" for number in random.sample(range(1 << 20, 1 << 24), count)]


def _page(body: str) -> str:
    return f'<!doctype html><meta charset="utf-8"><title>Hardware</title>\n{body}\n'


def scrape_catalog(random: Random) -> Instance:
    site, total, wanted = {}, 0, random.choice(THINGS[:5])
    for page, following in pairwise(["index", *_slugs(random, random.randint(7, 12)), ""]):
        cards = []
        for _ in range(15):
            thing, cents, stocked = random.choice(THINGS[:5]), random.randint(500, 250_000), random.random() < 0.75
            was = f"<del>${cents * 1.2 / 100:,.2f}</del> " * (random.random() < 0.3)
            stock = "In stock" if stocked else "Not in stock"
            cards.append(f"<li><h2>{thing}</h2><p>{was}<b>${cents / 100:,.2f}</b><p>{stock}</li>")
            total += cents * (stocked and thing == wanted)
        more = following and f'<a rel="next" href="{following}.html">Next page</a>'
        site[f"{page}.html"] = _page("\n".join(["<ul>", *cards, "</ul>", more]))
    task = f"At the shop {{url}}, what would one of every {wanted} in stock cost today, as a number of dollars?"
    return question(task, total / 100, site=site, within=0.005)


def broken_links(random: Random) -> Instance:
    paths = ["index.html", *(f"{random.choice(['guide', 'blog'])}/{slug}.html" for slug in _slugs(random, 36))]
    pages, missing = paths[:32], paths[32:]
    links: dict[str, list[str]] = {page: random.sample(pages, 2) for page in pages}
    for place, target in enumerate(paths[1:], 1):
        links[random.choice(pages[:place])].append(target)

    def href(page: str, target: str) -> str:
        return random.choice(["/", "../" * page.count("/")]) + target + random.choice(["", "#top"])

    site = {page: _page("\n".join(f'<a href="{href(page, to)}">more</a>' for to in links[page])) for page in pages}
    task = "Crawl {url} and list the paths that are linked to but missing, sorted, each as /folder/name.html."
    return question(task, sorted(f"/{path}" for path in missing), site=site)


def paged_api(random: Random) -> Instance:
    names, site, state = people(random, 6), {}, dict[object, object]()
    for cursor, following in pairwise(["events", *_slugs(random, random.randint(8, 14)), ""]):
        events = [
            {"ticket": random.randint(1, 90), "owner": random.choice(names), "state": random.choice(["open", "closed"])}
            for _ in range(25)
        ]
        state |= {event["ticket"]: (event["owner"], event["state"]) for event in events}
        site[f"api/{cursor}.json"] = json.dumps({"events": events, "next": f"{following}.json" if following else None})
    task = (
        "{url}/api/events.json starts a paged feed of changes to tickets, oldest first. "
        f"List the numbers of the tickets that are now open and owned by {names[0]}, ascending."
    )
    return question(task, sorted(ticket for ticket, now in state.items() if now == (names[0], "open")), site=site)


KINDS = [scrape_catalog, broken_links, paged_api]
